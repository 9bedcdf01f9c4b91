//! The ways in which a send ends early: cancelled or abandoned here, or refused by its receiver.

use super::{Outgoing, SendId, Stage};
use crate::endpoint::Error;
use crate::endpoint::messenger::wire::Control;
use crate::endpoint::messenger::{Handler, Messenger, Peer};
use crate::support::table::{Key, Table};

impl Outgoing {
    /// Whether the send that a frame names has no more use for its receiver's answers.
    pub fn is_over(sends: &Table<Self>, id: u64) -> bool {
        let over = |key| sends.get(key).is_none_or(|send| send.stage == Stage::Abandoning);
        Key::from_bits(id).is_some_and(over)
    }
}

impl Messenger {
    /// Withdraws a send if its receiver has not matched it. It then ends in [`Error::Cancelled`].
    pub fn cancel(&mut self, handler: &mut impl Handler, SendId(key): SendId) {
        let Some(outgoing) = self.sends.get_mut(key) else { return };
        let Outgoing { peer, label, stage, .. } = *outgoing;
        match stage {
            Stage::Queued(_) => self.finish_send(handler, key, Err(Error::Cancelled)),
            Stage::Offered if !std::mem::replace(&mut outgoing.retracting, true) => {
                self.control(peer, Control::Retract { label, send: key.to_bits() });
            }
            Stage::Offered | Stage::Held | Stage::Abandoning => {}
        }
    }

    /// Whether a send is in progress, and goes to this endpoint itself.
    pub fn is_to_self(&self, SendId(key): SendId) -> bool {
        self.sends.get(key).is_some_and(|send| self.roster.is_self(send.peer))
    }

    /// Ends a send in [`Error::Abandoned`], matched or not, without waiting for its receiver. One
    /// whose memory the receiver can read unaided ends only when the link has taken one more frame.
    pub fn abandon_send(&mut self, handler: &mut impl Handler, SendId(key): SendId) {
        let Some(outgoing) = self.sends.get_mut(key) else { return };
        let Outgoing { peer, label, stage, .. } = *outgoing;
        let notice = Control::Abandon { label, send: key.to_bits() };
        let bulk = self.roster.peers.get(peer.0).and_then(|state| self.backends.bulk(state.route));
        let needs_no_warning =
            outgoing.exposed.is_empty() || bulk.is_some_and(|bulk| bulk.revokes_at_once());
        match stage {
            Stage::Queued(_) => self.finish_send(handler, key, Err(Error::Abandoned)),
            Stage::Offered if needs_no_warning => {
                self.control(peer, notice);
                self.finish_send(handler, key, Err(Error::Abandoned));
            }
            Stage::Offered => {
                (outgoing.stage, outgoing.unsettled) = (Stage::Abandoning, u64::MAX);
                if let Some(state) = self.roster.peers.get_mut(peer.0) {
                    state.controls.push_back(notice);
                    state.join_backlog(peer, &mut self.backlog);
                }
                self.flush_backlog(handler);
            }
            Stage::Held | Stage::Abandoning => {}
        }
    }

    /// Once the notice has departed, [`Bulk`](crate::transport::Bulk) puts it ahead of any read
    /// that could see the memory change. The loopback reads with no such check, so a send to self
    /// waits for [`abandonment_arrived`](Self::abandonment_arrived).
    pub(super) fn abandonment_committed(
        &mut self,
        handler: &mut impl Handler,
        peer: Peer,
        id: u64,
    ) {
        let Some(send) = Key::from_bits(id).filter(|_| !self.roster.is_self(peer)) else { return };
        match self.roster.peers.get_mut(peer.0) {
            Some(state) if !state.held.is_empty() => state.held.push_after_all(send, u64::MAX),
            _ => self.settle(handler, send, u64::MAX),
        }
    }

    pub fn abandonment_arrived(&mut self, handler: &mut impl Handler, peer: Peer, id: u64) {
        if let Some(send) = Key::from_bits(id).filter(|_| self.roster.is_self(peer)) {
            self.settle(handler, send, u64::MAX);
        }
    }

    /// The receiver will take no more of an offer.
    pub fn turned_down(
        &mut self,
        handler: &mut impl Handler,
        peer: Peer,
        id: u64,
        why: Error,
    ) -> Option<()> {
        let send = self.offered(peer, id)?;
        self.finish_send(handler, send, Err(why));
        Some(())
    }
}
