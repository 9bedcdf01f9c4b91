//! Taking back a message that has left whole. Only the newest to each peer can be: it needs no
//! number on the wire, since it is the last with its label that its receiver holds, if that holds any.
//!
//! The receiver sets the message aside and says so, and the sender has the last word. So a sender
//! that has had no answer can give up, and the message is delivered after all.

use super::peer::{Peer, PeerState};
use super::wire::Control;
use super::{Label, Messenger, Token};

/// The newest message to a peer, as long as the wallet is as it was marked.
pub struct Newest {
    /// Zero if there is none.
    name: Token,
    label: Label,
}

/// A recall that waits for its verdict.
pub struct Recall {
    name: Token,
    is_aside: Option<bool>,
}

impl Newest {
    pub const NONE: Self = Self { name: 0, label: Label { channel: 0, words: [0; 2] } };
}

impl PeerState {
    /// Call just after the message has been paid for.
    #[inline(always)]
    pub fn name_newest(&mut self, name: Token, label: Label) {
        self.newest = Newest { name, label };
        self.wallet.mark();
    }

    /// An answer that comes after its verdict is ignored.
    pub fn recall_answered(&mut self, name: Token, is_aside: bool) {
        if let Some(recall) = self.recall.as_mut().filter(|recall| recall.name == name) {
            recall.is_aside = Some(is_aside);
        }
    }
}

impl Messenger {
    /// Names the message that [`send`](Self::send) has just completed. Others go by their token.
    #[inline(always)]
    pub fn name_sent(&mut self, peer: Peer, label: Label, name: Token) {
        if let Some(state) = self.roster.peers.get_mut(peer.0) {
            state.name_newest(name, label);
        }
    }

    /// Asks for a message back, if it is the newest to some peer. [`end_recall`](Self::end_recall)
    /// must follow before anything is sent that must not overtake it.
    pub fn recall(&mut self, name: Token) -> Option<Peer> {
        let is_it = |state: &PeerState| {
            state.newest.name == name
                && state.wallet.is_as_marked()
                && state.envelopes.is_empty()
                && state.recall.is_none()
        };
        let peer = Peer(self.roster.peers.keys_where(is_it).pop()?);
        let state = self.roster.peers.get_mut(peer.0)?;
        let Newest { label, .. } = std::mem::replace(&mut state.newest, Newest::NONE);
        state.recall = Some(Recall { name, is_aside: None });
        self.control(peer, Control::Recall { label, name });
        Some(peer)
    }

    pub fn awaits_recall(&self, peer: Peer) -> bool {
        let recall = self.roster.peers.get(peer.0).and_then(|state| state.recall.as_ref());
        recall.is_some_and(|recall| recall.is_aside.is_none())
    }

    /// Returns whether the message is withdrawn. If not, it is delivered.
    pub fn end_recall(&mut self, peer: Peer) -> bool {
        let recall = self.roster.peers.get_mut(peer.0).and_then(|state| state.recall.take());
        let withdrawn = recall.is_some_and(|recall| recall.is_aside == Some(true));
        self.control(peer, Control::Verdict { withdrawn });
        withdrawn
    }
}
