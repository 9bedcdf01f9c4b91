//! Shortcuts for a whole message through shared memory, where a few nanoseconds show.
//!
//! Each does exactly what the general path would, or else nothing at all.

use super::links::Route;
use super::peer::Peer;
use super::roster::{Link, Stage};
use super::{Label, Messenger, POLLS_PER_SCAN, Token, wire};
use crate::datatype::Source;
use crate::endpoint::backend::Backend;
use crate::endpoint::patience;
use crate::transport::Header;

impl Messenger {
    /// A standard send, if it can be complete on return. `name` is then asked what it may be
    /// [recalled](Self::recall) by.
    #[inline(always)]
    pub fn send_now(
        &mut self,
        peer: Peer,
        label: Label,
        source: &Source,
        name: impl FnOnce() -> Option<Token>,
    ) -> Option<()> {
        let state =
            self.roster.peers.get_mut(peer.0).filter(|state| state.takes_eager(source.len()))?;
        let Backend::Shm(shm) =
            &mut self.backends.slots.get_mut(state.route.backend as usize)?.backend
        else {
            return None;
        };
        let Label { channel, words } = label;
        let header = Header { len: source.len() as u32, kind: wire::EAGER, channel, words };
        shm.put(
            state.route.link,
            &header,
            #[inline(always)]
            |buffer| source.read(0, buffer),
        )?;
        state.wallet.spend(header.len as usize);
        if let Some(name) = name() {
            state.name_newest(name, label);
        }
        Some(())
    }

    /// Waits a few microseconds for the next frame. If that is a whole message, shows it to
    /// `consume` in place of the handler, and an answer of `None` leaves it for the handler.
    /// `expected` is who will send, if that is known.
    #[inline(always)]
    pub fn receive_now<R>(
        &mut self,
        expected: impl FnOnce() -> Option<Peer>,
        consume: impl FnOnce(Label, &[u8]) -> Option<R>,
    ) -> Option<R> {
        self.polls_since_scan += 1;
        if self.polls_since_scan >= POLLS_PER_SCAN || !self.backlog.is_empty() {
            return None;
        }
        let backend = match self.backends.slots.len() {
            1 => 0,
            _ => self.roster.peers.get(expected()?.0)?.route.backend,
        };
        let Backend::Shm(shm) = &mut self.backends.slots.get_mut(backend as usize)?.backend else {
            return None;
        };
        let roster = &mut self.roster;
        let (consumed, creditor) = shm.await_frame(
            patience::free_spins,
            #[inline(always)]
            |link, header, payload| {
                let &mut Link { peer, stage } = roster.link(Route { backend, link })?;
                let state = roster.peers.get_mut(peer.0)?;
                if header.kind != wire::EAGER
                    || stage != Stage::Open
                    || !state.account.allows(payload.len())
                {
                    return None;
                }
                let consumed =
                    consume(Label { channel: header.channel, words: header.words }, payload)?;
                state.frames_received += 1;
                state.account.charge(payload.len());
                Some((consumed, state.account.release(payload.len()).then_some(peer)))
            },
        )?;
        if let Some(peer) = creditor {
            self.repay(peer);
        }
        Some(consumed)
    }

    /// Whether [`receive_now`](Self::receive_now) gave up only because nothing came, and no other
    /// backend needs polling.
    pub fn found_nothing(&mut self) -> bool {
        let [slot] = &mut self.backends.slots[..] else { return false };
        if let Backend::Shm(shm) = &mut slot.backend { shm.take_spun_out() } else { false }
    }
}
