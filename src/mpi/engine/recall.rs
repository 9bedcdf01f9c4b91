//! Cancelling a send whose message has already left.

use std::time::{Duration, Instant};

use super::Engine;
use super::arrival::{Arrival, Body};
use super::matching::Pattern;
use super::request::{RequestId, Requests, Work};
use super::runtime::Runtime;
use crate::endpoint::Peer;
use crate::endpoint::messenger::{Fate, Handler, Label, Token};

/// How long the receiver has to answer. It answers only inside MPI, and cancelling is local.
const PATIENCE: Duration = Duration::from_millis(250);

/// Ids for sends that were complete when they started. They tell such sends apart, and yet need no
/// entry in the table.
pub struct Receipts {
    /// The messenger's name for the latest. Its top bit sets it apart from requests' tokens.
    latest: Token,
    /// Those that were cancelled, until the program has heard so.
    cancelled: Vec<RequestId>,
}

impl Default for Receipts {
    fn default() -> Self {
        Self { latest: 1 << 63 | Self::GAP, cancelled: Vec::new() }
    }
}

impl Receipts {
    /// The bits that mark an id as a receipt. They are set in a name, so that a carry passes them.
    const GAP: u64 = RequestId::SENT_MASK as u64;
    const ID_BITS: u64 = (1 << 31) - 1;

    #[inline(always)]
    pub fn issue(&mut self) -> (RequestId, Token) {
        self.latest = (self.latest + 1) | Self::GAP;
        let count = self.latest & Self::ID_BITS & !Self::GAP;
        (RequestId(count as u32 | RequestId::SENT.0), self.latest)
    }

    /// Ids repeat after 2^26 sends, and this takes the latest.
    fn name(&self, id: RequestId) -> Token {
        self.latest - ((self.latest - (u64::from(id.0) | Self::GAP)) & Self::ID_BITS)
    }

    #[inline(always)]
    pub fn any_cancelled(&self) -> bool {
        !self.cancelled.is_empty()
    }

    pub fn is_cancelled(&self, id: RequestId) -> bool {
        self.cancelled.contains(&id)
    }

    pub fn forget(&mut self, id: RequestId) {
        self.cancelled.retain(|&other| other != id);
    }
}

impl Requests {
    /// The send that an id stands for now, and the messenger's name for its message.
    fn message_of(&mut self, id: RequestId) -> Option<(RequestId, Token)> {
        if id.is_sent() {
            return (id != RequestId::SENT).then(|| (id, self.receipts.name(id)));
        }
        let (key, request) = self.find(id).ok()?;
        match request.work {
            Work::Done | Work::Sending(..) => Some((id, key.to_bits())),
            Work::Buffered(copy) => Some((id, copy.to_bits())),
            Work::Persistent { active, .. } => self.message_of(active?),
            _ => None,
        }
    }

    fn recalled(&mut self, id: RequestId) {
        match self.table.find_short(id.0) {
            Some((_, request)) => request.status.cancelled = true,
            None => self.receipts.cancelled.push(id),
        }
    }
}

impl Runtime {
    /// Takes back a send's message, if that is the newest to its process and is not matched.
    pub(super) fn recall(&self, id: RequestId) -> bool {
        let asked = self.driver.with(|core| {
            let (send, name) = core.handler.requests.message_of(id)?;
            Some((send, core.messenger.recall(name)?))
        });
        let Some((send, peer)) = asked else { return false };
        self.driver.wait_until(Some(Instant::now() + PATIENCE), |core| {
            (!core.messenger.awaits_recall(peer)).then_some(())
        });
        self.driver.with(|core| {
            let withdrawn = core.messenger.end_recall(peer);
            if withdrawn {
                core.handler.requests.recalled(send);
            }
            withdrawn
        })
    }
}

impl Engine {
    pub(super) fn set_newest_aside(&mut self, from: Peer, label: Label) -> Option<()> {
        let is_it =
            |arrival: &Arrival| matches!(arrival.body, Body::Whole(peer, _) if peer == from);
        let unexpected = &mut self.matcher_for(label)?.unexpected;
        let arrival = unexpected.withdraw_newest(Pattern::exact(label.words[1]), is_it)?;
        if let Body::Whole(_, payload) = arrival.body {
            self.aside.insert(from, (label, payload));
        }
        Some(())
    }

    pub(super) fn obey_verdict(&mut self, from: Peer, withdrawn: bool) -> Option<usize> {
        let (label, payload) = self.aside.remove(&from)?;
        let is_gone = withdrawn || self.message(from, label, &payload) == Fate::Consumed;
        is_gone.then_some(payload.len())
    }
}
