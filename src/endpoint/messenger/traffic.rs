//! Whether anything is in flight, for whoever compares the two ends of each link.
//!
//! Eager messages are measured by the credit that they cost, which both sides count anyway. Every
//! other frame counts one, except a hello, which comes before its link has a peer.

use super::{Messenger, Peer};

/// All that has been sent to a peer and received from it. Each number equals the peer's other one
/// exactly when every frame has arrived.
pub(crate) struct Traffic {
    pub peer: Peer,
    pub sent: u64,
    pub received: u64,
}

impl Messenger {
    pub fn traffic(&self) -> impl Iterator<Item = Traffic> {
        self.roster.peers.iter().filter(|(_, state)| state.known).map(|(key, state)| Traffic {
            peer: Peer(key),
            sent: state.wallet.spent().wrapping_add(state.others_sent),
            received: state.account.charged().wrapping_add(state.others_received),
        })
    }

    /// Whether only a frame from a peer could give it anything to do.
    pub fn is_at_rest(&self) -> bool {
        self.receives.len() + self.reads.len() + self.chores.len() == 0
            && !self.roster.has_dying()
            && self.roster.peers.iter().all(|(key, _)| self.is_flushed(Peer(key)))
    }
}
