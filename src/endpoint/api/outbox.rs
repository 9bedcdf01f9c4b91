//! Bounds the copies that the endpoint holds of messages whose async sends have returned.

use rustc_hash::FxHashMap;

use crate::endpoint::{Error, Peer};

/// What may be queued for one peer.
const WINDOW: usize = 2 << 20;
/// Covers a message's bookkeeping on both sides.
const OVERHEAD: usize = 512;

#[derive(Default)]
pub struct Outbox {
    /// Has no entry for a peer with nothing queued.
    charged: FxHashMap<Peer, usize>,
    /// The first error of a queued send that no flush has reported.
    pub failure: Option<Error>,
}

/// A long message counts as half the window, so that any size fits and short ones pass it.
fn charge(len: usize) -> usize {
    len.saturating_add(OVERHEAD).min(WINDOW / 2)
}

impl Outbox {
    /// Takes room for a message, if there is enough.
    pub fn reserve(&mut self, peer: Peer, len: usize) -> bool {
        let charged = self.charged.entry(peer).or_default();
        let fits = *charged + charge(len) <= WINDOW;
        if fits {
            *charged += charge(len);
        }
        fits
    }

    pub fn release(&mut self, peer: Peer, len: usize) {
        if let Some(charged) = self.charged.get_mut(&peer) {
            *charged -= charge(len);
            if *charged == 0 {
                self.charged.remove(&peer);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.charged.is_empty()
    }
}
