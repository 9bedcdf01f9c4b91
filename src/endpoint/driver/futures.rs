//! How a future waits, under any executor.
//!
//! The driver keeps the wakers, and the handler only their [`Ticket`]s, so that no waker is woken,
//! cloned or dropped under the lock. The newest future spins for a moment, by waking itself, and
//! makes progress for all. Then the [sentry](super::sentry) takes over.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::{Core, Driver, Owner};
use crate::endpoint::messenger::Handler;
use crate::endpoint::patience;
use crate::support::biased_lock::BiasedGuard;

/// The longest spin with nothing happening. It outlasts the answer of a peer that was asleep, or
/// else two peers that had once slept would sleep at every message.
const LONGEST_SPIN: Duration = Duration::from_micros(100);

/// Names a waiting future to [`Handler::next_woken`]. Older is less. A stale one does no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

impl Ticket {
    pub const FIRST: Self = Self(0);
}

/// A future's part of a wait. One that is dropped unfinished must call [`Driver::forget`].
#[derive(Debug, Default)]
pub(crate) struct Waiter(Option<Ticket>);

#[derive(Default)]
pub(super) struct Futures {
    /// Of the futures that have not been woken since their last poll.
    wakers: BTreeMap<Ticket, Waker>,
    issued: u64,
    /// To be woken once the lock is free.
    due: Vec<Waker>,
    /// The future that is about to be polled, and when it is to stop spinning.
    spinner: Option<(Ticket, Instant)>,
}

impl Futures {
    pub fn are_in_use(&self) -> bool {
        self.issued > 0
    }

    pub fn are_waiting(&self) -> bool {
        !self.wakers.is_empty()
    }

    /// Whether futures wait, and none of them is about to make progress.
    pub fn are_unattended(&self) -> bool {
        self.spinner.is_none() && !self.wakers.is_empty()
    }

    /// Stops counting on a spinner whose executor is busy, or has set it aside.
    pub fn dismiss_late_spinner(&mut self) {
        self.spinner.take_if(|(_, until)| *until <= Instant::now());
    }

    fn issue(&mut self) -> Ticket {
        self.issued += 1;
        Ticket(self.issued)
    }

    fn wake(&mut self, ticket: Ticket) {
        if let Some(waker) = self.wakers.remove(&ticket) {
            self.due.push(waker);
            self.spinner.get_or_insert_with(|| (ticket, Instant::now() + LONGEST_SPIN));
        }
    }

    /// If `ticket` was the spinner's, another future takes its turn, which spares a thread switch.
    fn retire(&mut self, ticket: Ticket) {
        if self.spinner.take_if(|(spinner, _)| *spinner == ticket).is_some()
            && let Some((&newest, _)) = self.wakers.last_key_value()
        {
            self.wake(newest);
        }
    }

    /// Says whether a future that has no result is to be polled again at once.
    fn spins(&mut self, ticket: Ticket, fresh: bool, active: bool, spin: Duration) -> bool {
        let now = Instant::now();
        let own = self.spinner.take_if(|(spinner, _)| *spinner == ticket);
        let until = match own {
            _ if fresh && patience::may_spin() => now + spin,
            Some(_) if active => now + spin,
            Some((_, until)) if !fresh => until,
            _ => now,
        };
        if now < until {
            self.spinner = Some((ticket, until));
        }
        now < until
    }
}

impl<H: Handler> Core<H> {
    /// Has every future polled again, after something that concerns them all.
    pub fn wake_all(&mut self) {
        let Futures { wakers, due, .. } = &mut self.futures;
        due.extend(std::mem::take(wakers).into_values());
    }

    pub(super) fn collect_woken(&mut self) {
        while let Some(ticket) = self.handler.next_woken() {
            self.futures.wake(ticket);
        }
    }
}

impl<H: Handler> Driver<H> {
    /// Asks `ready`, and if it says no, makes progress once and asks again. In saying no, it leaves
    /// the ticket where the handler will find it when the answer may have changed.
    pub fn poll<R>(
        owner: &Arc<impl Owner<Handler = H>>,
        waiter: &mut Waiter,
        context: &Context<'_>,
        mut ready: impl FnMut(&mut Core<H>, Ticket) -> Option<R>,
    ) -> Poll<R> {
        let driver = owner.driver();
        // Declared before the guard, and so dropped after it.
        let (waker, earlier_waker);
        waker = context.waker().clone();
        let mut core = driver.core.lock();
        let ticket = *waiter.0.get_or_insert_with(|| core.futures.issue());
        earlier_waker = core.futures.wakers.remove(&ticket);
        let mut result = ready(&mut core, ticket);
        let mut active = result.is_none() && core.progress();
        if result.is_none() && core.handler.needs_attention() {
            core = driver.attend(core, &mut active);
        }
        if active {
            result = ready(&mut core, ticket);
        }
        if let Some(result) = result {
            waiter.0 = None;
            core.futures.retire(ticket);
            driver.release_shared(core);
            return Poll::Ready(result);
        }

        let fresh = earlier_waker.is_none();
        core.futures.wakers.insert(ticket, waker);
        let spins = core.futures.spins(ticket, fresh, active, driver.spin.min(LONGEST_SPIN));
        // If no thread can be had, spinning is the only way not to hang.
        let spins = core.post_sentry(owner).is_err() || spins;
        if fresh || active {
            driver.rouse_threads(&mut core);
        }
        core.tell_sentry();
        Self::wake_futures(core);
        if spins {
            if !fresh && !active {
                patience::after_idle_test();
            }
            context.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Ends a wait that has no result. `withdraw` runs only if the handler may hold its ticket.
    pub fn forget(&self, waiter: &mut Waiter, withdraw: impl FnOnce(&mut Core<H>, Ticket)) {
        let Some(ticket) = waiter.0.take() else { return };
        let _waker;
        let mut core = self.core.lock();
        _waker = core.futures.wakers.remove(&ticket);
        withdraw(&mut core, ticket);
        core.futures.retire(ticket);
        self.release_shared(core);
    }

    /// Unlocks, and then wakes the futures whose wait may be over.
    pub(super) fn wake_futures(mut core: BiasedGuard<'_, Core<H>>) {
        core.collect_woken();
        let due: SmallVec<[Waker; 4]> = core.futures.due.drain(..).collect();
        drop(core);
        due.into_iter().for_each(Waker::wake);
    }
}
