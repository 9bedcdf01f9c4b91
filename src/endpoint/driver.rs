//! Shares a messenger among threads, and makes it progress while they wait.
//!
//! The core is borrowed for one short step at a time, never across a sleep. Of the threads that
//! have run out of patience, one watches the backends' descriptors and the rest park.
//! [Futures](futures) wait without a thread of their own.

mod alarm;
mod errands;
mod futures;
mod sentry;

use std::sync::OnceLock;
use std::thread::{self, Thread};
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

/// The longest sleep when something has no descriptor to wake it.
const TIMED_STEP: Duration = Duration::from_millis(1);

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
}

impl<H: Handler> Driver<H> {
    pub fn new(messenger: Messenger, handler: H, spin: Duration) -> Self {
        let core = Core {
            messenger,
            handler,
            watcher: Watcher::Nobody,
            parked: Vec::new(),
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
    pub fn test<R>(&self, mut ready: impl FnMut(&mut Core<H>) -> Option<R>) -> Option<R> {
        let mut core = self.core.lock();
        let mut result = ready(&mut core);
        if result.is_none() {
            let mut active = core.progress();
            if core.handler.needs_attention() {
                core = self.attend(core, &mut active);
            }
            if !active {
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

    /// What a thread with no [spins](Self::spins) does instead. Returns whether the wait `is_over`.
    #[inline]
    pub fn linger(&self, is_over: impl Fn() -> bool, yielding_helps: impl Fn() -> bool) -> bool {
        patience::linger(is_over, yielding_helps)
    }

    /// Makes progress until `ready` gives a result. While it says no, it may change nothing that
    /// another thread could be waiting for.
    #[inline(always)]
    pub fn wait<R>(&self, ready: impl FnMut(&mut Core<H>) -> Option<R>) -> R {
        self.wait_until(None, ready).expect("a wait with no deadline ends with a result")
    }

    /// Like [`wait`](Self::wait), but gives up at `deadline`.
    #[inline(always)]
    pub fn wait_until<R>(
        &self,
        deadline: Option<Instant>,
        mut ready: impl FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        let mut core = self.core.lock();
        let mut result = ready(&mut core);
        if result.is_some() {
            if core.handler.needs_attention() {
                core = self.attend(core, &mut false);
            }
            self.release(core);
            return result;
        }
        let mut scan = core.messenger.scan_due();
        let mut patience = Patience::new(self.spin);
        loop {
            let Core { messenger, handler, .. } = &mut *core;
            let mut active = messenger.progress(handler, scan);
            if handler.needs_attention() {
                core = self.attend(core, &mut active);
            }
            let contended = BiasedGuard::is_shared(&core);
            if active || contended {
                result = ready(&mut core);
            }
            if result.is_some() || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                // Even with no result, a parked thread may have to take over the watch.
                self.release(core);
                return result;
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
                result = self.sleep(deadline, &mut ready);
                if result.is_some() {
                    return result;
                }
                patience = Patience::new(self.spin);
                scan = Scan::All;
            }
            core = self.core.lock();
        }
    }

    /// Sleeps until something happens, or the deadline. Returns `ready`'s result if it has one.
    #[cold]
    fn sleep<R>(
        &self,
        deadline: Option<Instant>,
        ready: &mut dyn FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        let alarm = self.alarm.get_or_init(|| Alarm::new().ok()).as_ref();
        loop {
            let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let mut core = self.core.lock();
            let watching = core.watcher == Watcher::Nobody;
            let timeout = if watching { Self::arm(&mut core, alarm) } else { None };
            let Core { messenger, handler, .. } = &mut *core;
            let mut active = watching && messenger.progress(handler, Scan::All);
            active |= handler.look_around() || core.errands_due() > 0;
            let result = ready(&mut core);
            if active || result.is_some() || left == Some(Duration::ZERO) {
                self.release(core);
                return result;
            }
            core.warn_if_too_deep();
            if !watching {
                let me = thread::current();
                core.parked.retain(|thread| thread.id() != me.id());
                core.parked.push(me);
                drop(core);
                left.map_or_else(thread::park, thread::park_timeout);
                return None;
            }

            core.watcher = Watcher::Asleep;
            drop(core);
            let timeout = timeout.into_iter().chain(left).min();
            match alarm {
                Some(alarm) => alarm.sleep(timeout),
                None => thread::sleep(timeout.unwrap_or(TIMED_STEP)),
            }
            if std::mem::replace(&mut self.core.lock().watcher, Watcher::Nobody) == Watcher::Roused
            {
                return None;
            }
        }
    }

    /// Readies the backends for a sleep, and says how long it may last.
    fn arm(core: &mut Core<H>, alarm: Option<&Alarm>) -> Option<Duration> {
        let mut limit = None;
        core.messenger.prepare_to_sleep(|sleep| {
            let watched = sleep.descriptor.zip(alarm).is_some_and(|(fd, alarm)| alarm.watch(fd));
            let step = (!watched).then_some(TIMED_STEP);
            limit = [limit, sleep.timeout, step].into_iter().flatten().min();
        });
        limit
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
        if core.watcher == Watcher::Asleep {
            core.watcher = Watcher::Roused;
            if let Some(Some(alarm)) = self.alarm.get() {
                alarm.ring();
            }
        }
        core.parked.drain(..).for_each(|thread| thread.unpark());
    }
}
