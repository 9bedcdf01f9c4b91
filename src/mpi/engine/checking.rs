//! Where the engine keeps the [`Ledger`] of `WEFT_CHECK` up to date.

use rustc_hash::FxHashSet;
use zerocopy::FromBytes;

use super::arrival::{Arrival, Body};
use super::context::Channel;
use super::matching::Pattern;
use super::request::{RequestId, Requests, Work};
use super::runtime::Runtime;
use super::{Core, Engine};
use crate::endpoint::Peer;
use crate::endpoint::messenger::{Label, Offer, SendId};
use crate::mpi::Result;
use crate::mpi::check::{Ledger, Note, Stage, Watched};
use crate::mpi::group::Process;
use crate::support::table::Key;

impl Requests {
    #[inline]
    pub(super) fn check_match(&mut self, offer: &Offer, request: Key) {
        if let Some(ledger) = &mut self.ledger {
            ledger.match_with(offer, request);
        }
    }

    /// The sends under way that wait for their receives only because they are checked.
    pub(super) fn held_sends(&self) -> FxHashSet<SendId> {
        let send = |key| match self.table.get(key)?.work {
            Work::Sending(send, _) => Some(send),
            _ => None,
        };
        self.ledger.iter().flat_map(|ledger| ledger.held()).filter_map(send).collect()
    }

    #[cold]
    pub(super) fn watch(&mut self, id: RequestId, watched: Watched) {
        if let Some(ledger) = &mut self.ledger
            && let Some((key, request)) = self.table.find_short(id.0)
        {
            request.bar_shortcuts();
            ledger.watch(key, watched);
        }
    }
}

impl Engine {
    #[cold]
    pub(super) fn take_note(&mut self, from: Peer, label: Label, bytes: &[u8]) {
        if let Some(ledger) = &mut self.requests.ledger
            && let Ok(note) = Note::read_from_bytes(bytes)
        {
            let mut ranks = self.peers.iter().take(self.size as usize);
            ledger.announce(
                label,
                note,
                ranks.position(|&it| it == Some(from)).map(|it| it as u32),
            );
        }
    }

    /// Hears of an offer. Says whether it is to be dropped unless a receive is waiting for it.
    #[inline]
    pub(super) fn check_offer(&mut self, label: Label, offer: &Offer) -> bool {
        let Some(ledger) = &mut self.requests.ledger else { return false };
        if label.channel == Channel::PointToPoint as u16 {
            ledger.arrive(label, offer);
            return ledger.is_hopeless(offer);
        }
        if label.channel == Note::CHANNEL {
            self.take_note(offer.peer(), label, offer.inline());
        }
        false
    }
}

/// Lets the sends go on that wait for a receive which will never be posted.
fn drop_hopeless(Core { messenger, handler, .. }: &mut Core) {
    for (label, name) in
        handler.requests.ledger.as_ref().map(|it| it.hopeless()).unwrap_or_default()
    {
        let is_it = |it: &Arrival| matches!(&it.body, Body::Offered(offer) if offer.name() == name);
        let queue = handler.matcher_for(label).map(|matcher| &mut matcher.unexpected);
        if let Some(arrival) =
            queue.and_then(|it| it.withdraw(Pattern::exact(label.words[1]), is_it))
        {
            arrival.discard(messenger);
        }
    }
}

impl Runtime {
    /// Whether `WEFT_CHECK` is on.
    #[inline(always)]
    pub(crate) fn is_checked(&self) -> bool {
        self.settings().check
    }

    pub(crate) fn is_of_this_job(&self, process: Process) -> bool {
        process.0 < self.size
    }

    /// Has the ledger follow a request that the program is about to be given.
    #[cold]
    pub(crate) fn watch(&self, id: RequestId, watched: Watched) {
        self.driver.with(|core| core.handler.requests.watch(id, watched));
    }

    /// Tells the ledger of the send of a copy that waits for its receive.
    #[cold]
    pub(super) fn hold_copy(&self, id: RequestId) {
        self.driver.with(|core| {
            let Requests { ledger, table, .. } = &mut core.handler.requests;
            ledger.as_mut().zip(table.find_short(id.0)).map(|(it, (key, _))| it.hold_copy(key))
        });
    }

    /// Fails if the checks have found a mistake on this rank.
    pub(crate) fn verdict(&self) -> Result<()> {
        self.with_ledger(|| true, |ledger| ledger.verdict()).unwrap_or(Ok(()))
    }

    /// Moves on to a stage of finalizing, or past it, if the caller `is_last` to use the library.
    pub(super) fn check_stage(&self, stage: Stage, is_last: impl Fn() -> bool) {
        let entered = self.with_ledger(is_last, |ledger| {
            ledger.stage = stage;
            ledger.report_open_requests();
            if stage == Stage::Running {
                ledger.report_unreceived();
            }
        });
        if entered.is_some() {
            self.driver.with(drop_hopeless);
        }
    }

    fn with_ledger<R>(
        &self,
        is_wanted: impl Fn() -> bool,
        work: impl FnOnce(&mut Ledger) -> R,
    ) -> Option<R> {
        self.driver.with(|core| {
            core.handler.requests.ledger.as_deref_mut().filter(|_| is_wanted()).map(work)
        })
    }
}
