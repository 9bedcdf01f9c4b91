//! Shares a messenger among threads, and makes it progress while they wait.
//!
//! The core is borrowed for one short step at a time, never across a sleep. Of the threads that
//! have run out of patience, one watches the backends' descriptors and the rest park.
//! [Futures](futures) wait without a thread of their own.

mod alarm;
mod errands;
mod futures;
mod sentry;
mod sleep;

use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::messenger::{Handler, Messenger};
use super::patience::{self, Patience};
use crate::support::biased_lock::{BiasedGuard, BiasedLock};
use crate::transport::Scan;
use alarm::Alarm;
pub(crate) use errands::{Errand, Job};
use futures::Futures;
pub(crate) use futures::{Ticket, Waiter};
use sentry::Sentry;
pub(crate) use sentry::{Owner, Rest};
pub(crate) use sleep::Halt;

/// A messenger and its handler, usable from any thread.
pub(crate) struct Driver<H> {
    core: BiasedLock<Core<H>>,
    /// Made at the first sleep. `None` if the process had no descriptors left.
    alarm: OnceLock<Option<Alarm>>,
    spin: Duration,
}

/// What a [`Driver`] lends for one step.
pub(crate) struct Core<H> {
    /// Dropped before the handler, whose buffers a backend may be using until then.
    pub messenger: Messenger,
    pub handler: H,
    watcher: Watcher,
    parked: Vec<Thread>,
    /// Counts the steps after which sleepers had to look again.
    stirs: u64,
    futures: Futures,
    sentry: Option<Sentry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Watcher {
    Nobody,
    Asleep,
    Roused,
}

impl<H: Handler> Core<H> {
    /// Polls the backends once. Returns whether anything happened.
    #[inline]
    pub fn progress(&mut self) -> bool {
        let scan = self.messenger.scan_due();
        self.messenger.progress(&mut self.handler, scan)
    }

    #[cold]
    #[inline(never)]
    fn tell_of_poll(&mut self, explain: impl FnOnce(&mut Self)) {
        explain(self);
        self.handler.polled(&self.messenger);
    }
}

impl<H: Handler> Driver<H> {
    pub fn new(messenger: Messenger, handler: H, spin: Duration) -> Self {
        let core = Core {
            messenger,
            handler,
            watcher: Watcher::Nobody,
            parked: Vec::new(),
            stirs: 0,
            futures: Futures::default(),
            sentry: None,
        };
        Self { core: BiasedLock::new(core), alarm: OnceLock::new(), spin }
    }

    /// Runs one short step, which must not block, call user code or use this driver.
    #[inline(always)]
    pub fn with<R>(&self, step: impl FnOnce(&mut Core<H>) -> R) -> R {
        let mut core = self.core.lock();
        let result = step(&mut core);
        self.release(core);
        result
    }

    /// Like [`with`](Self::with), for a shortcut: it does nothing if other threads use the driver.
    #[inline(always)]
    pub fn alone<R>(&self, step: impl FnOnce(&mut Core<H>) -> Option<R>) -> Option<R> {
        self.core.if_favoured(step)
    }

    /// Asks `ready`, and if it says no, makes progress once and asks again.
    #[inline]
    pub fn test<R>(&self, ready: impl FnMut(&mut Core<H>) -> Option<R>) -> Option<R> {
        self.test_for(|_| (), ready)
    }

    /// Like [`test`](Self::test). `explain` runs before any [`Handler::polled`].
    #[inline]
    pub fn test_for<R>(
        &self,
        explain: impl FnOnce(&mut Core<H>),
        mut ready: impl FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        let mut core = self.core.lock();
        let mut result = ready(&mut core);
        if result.is_none() {
            let mut active = core.progress();
            if core.handler.needs_attention() {
                core = self.attend(core, &mut active);
            }
            if !active {
                if core.handler.wants_to_hear_of_polls() {
                    core.tell_of_poll(explain);
                }
                drop(core);
                patience::after_idle_test();
                return None;
            }
            result = ready(&mut core);
        } else {
            if core.handler.serves_peers() {
                core.progress();
            }
            if core.handler.needs_attention() {
                core = self.attend(core, &mut false);
            }
        }
        self.release(core);
        result
    }

    /// Makes progress and runs errands once, and does not give way if there was nothing to do.
    #[inline(never)]
    pub fn advance(&self) {
        let mut core = self.core.lock();
        let mut active = core.progress();
        if core.handler.needs_attention() {
            core = self.attend(core, &mut active);
        }
        if active {
            self.release(core);
        }
    }

    /// How many times this thread may look at something before it begins a proper wait.
    #[inline]
    pub fn spins(&self) -> u32 {
        patience::free_spins()
    }

    /// Tries a receive's `shortcut` again for as long as nothing at all happens, up to half of the
    /// spin time. An answer to a rank that has been waiting is then as quick as any other.
    #[inline(always)]
    pub fn stand_by<R>(&self, mut shortcut: impl FnMut() -> Option<R>) -> Option<R> {
        let mut patience = None;
        loop {
            self.alone(|core| core.messenger.found_nothing().then_some(()))?;
            let patience = patience.get_or_insert_with(|| Patience::new(self.spin / 2));
            patience.allows_another_round().then_some(())?;
            self.alone(|Core { messenger, handler, .. }| {
                (!handler.needs_attention() && !messenger.progress(handler, Scan::All))
                    .then_some(())
            })?;
            if let Some(result) = shortcut() {
                return Some(result);
            }
        }
    }

    /// What a thread with no [spins](Self::spins) does instead. Returns whether the wait `is_over`.
    #[inline]
    pub fn linger(&self, is_over: impl Fn() -> bool, yielding_helps: impl Fn() -> bool) -> bool {
        patience::linger(is_over, yielding_helps)
    }

    /// Makes progress until `ready` gives a result. While it says no, it may change nothing that
    /// another thread could be waiting for.
    #[inline(always)]
    pub fn wait<R>(&self, ready: impl FnMut(&mut Core<H>) -> Option<R>) -> R {
        self.wait_for(|_| (), ready)
    }

    /// Like [`wait`](Self::wait). If it lasts, `explain` runs before each [`Handler::halted`].
    #[inline(always)]
    pub fn wait_for<R>(
        &self,
        explain: impl Fn(&mut Core<H>),
        ready: impl FnMut(&mut Core<H>) -> Option<R>,
    ) -> R {
        self.wait_any(None, explain, ready).expect("a wait with no deadline ends with a result")
    }

    /// Like [`wait`](Self::wait), but gives up at `deadline`.
    #[inline(always)]
    pub fn wait_until<R>(
        &self,
        deadline: Option<Instant>,
        ready: impl FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        self.wait_any(deadline, |_| (), ready)
    }

    #[inline(always)]
    fn wait_any<R>(
        &self,
        deadline: Option<Instant>,
        explain: impl Fn(&mut Core<H>),
        mut ready: impl FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        let mut core = self.core.lock();
        let result = ready(&mut core);
        if result.is_some() {
            if core.handler.needs_attention() {
                core = self.attend(core, &mut false);
            }
            self.release(core);
            return result;
        }
        let scan = core.messenger.scan_due();
        match self.spin(core, scan, deadline, &mut ready) {
            ControlFlow::Break(result) => result,
            // Moved, so that they need an address only on this path.
            ControlFlow::Continue(()) => self.wait_asleep(deadline, &{ explain }, &mut { ready }),
        }
    }

    /// Polls until the wait is over, or else until it is time to sleep.
    #[inline(always)]
    fn spin<'a, R>(
        &'a self,
        mut core: BiasedGuard<'a, Core<H>>,
        mut scan: Scan,
        deadline: Option<Instant>,
        ready: &mut impl FnMut(&mut Core<H>) -> Option<R>,
    ) -> ControlFlow<Option<R>> {
        let mut patience = Patience::new(self.spin);
        loop {
            let Core { messenger, handler, .. } = &mut *core;
            let mut active = messenger.progress(handler, scan);
            if handler.needs_attention() {
                core = self.attend(core, &mut active);
            }
            let contended = BiasedGuard::is_shared(&core);
            let result = if active || contended { ready(&mut core) } else { None };
            if result.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                // Even with no result, a parked thread may have to take over the watch.
                self.release(core);
                return ControlFlow::Break(result);
            }
            if active {
                self.release(core)
            } else {
                drop(core)
            }

            if active {
                patience = Patience::new(self.spin);
                scan = Scan::Busy;
            } else if let Some(next) = patience.pause(contended) {
                scan = next;
            } else {
                return ControlFlow::Continue(());
            }
            core = self.core.lock();
        }
    }

    /// Unlocks, and lets those who sleep look again, since what they wait for may have happened.
    #[inline(always)]
    fn release(&self, core: BiasedGuard<'_, Core<H>>) {
        if BiasedGuard::is_shared(&core) {
            self.release_shared(core);
        }
    }

    #[inline(never)]
    fn release_shared(&self, mut core: BiasedGuard<'_, Core<H>>) {
        self.rouse_threads(&mut core);
        core.tell_sentry();
        if core.futures.are_in_use() {
            Self::wake_futures(core);
        }
    }

    fn rouse_threads(&self, core: &mut Core<H>) {
        core.stirs += 1;
        if core.watcher == Watcher::Asleep {
            core.watcher = Watcher::Roused;
            if let Some(Some(alarm)) = self.alarm.get() {
                alarm.ring();
            }
        }
        core.parked.drain(..).for_each(|thread| thread.unpark());
    }
}
