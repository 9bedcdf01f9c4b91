//! The part of a wait that follows its first spin: sleeping, and saying why.

use std::ops::ControlFlow;
use std::thread;
use std::time::{Duration, Instant};

use super::{Alarm, Core, Driver, Watcher};
use crate::endpoint::messenger::Handler;
use crate::transport::Scan;

/// The longest sleep when something has no descriptor to wake it.
const TIMED_STEP: Duration = Duration::from_millis(1);
/// A shorter wait is not worth describing.
const FIRST_HALT: Duration = Duration::from_millis(50);

/// A thread has looked at all that could end its wait, and has found nothing to do.
pub(crate) struct Halt {
    /// Tells the wait from all others that go on.
    pub wait: usize,
    pub waited: Duration,
    /// Anything at all may have happened since this wait's last halt.
    pub is_new: bool,
    pub has_deadline: bool,
    /// Futures are waiting too, whose executor may run code when they are woken.
    pub has_futures: bool,
    pub has_sentry: bool,
}

/// One wait that has gone to sleep.
struct Vigil<'a, H> {
    deadline: Option<Instant>,
    explain: &'a dyn Fn(&mut Core<H>),
    /// When it began, and when it is next to tell of a halt. `None` if nobody wants to hear.
    times: Option<(Instant, Instant)>,
    /// The count of [stirs](Core::stirs) at its last halt, unless it has been awake since.
    stirs: Option<u64>,
    has_halted: bool,
}

impl<H: Handler> Vigil<'_, H> {
    fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Tells the handler of a halt if that is due, and says when the next is.
    fn halt(&mut self, core: &mut Core<H>) -> Option<Duration> {
        let (heartbeat, now) = (core.handler.heartbeat()?, Instant::now());
        let (began, mut due) = self.times.unwrap_or((now, now + FIRST_HALT.min(heartbeat)));
        if now >= due {
            (self.has_halted, due) = (true, now + heartbeat);
            let halt = Halt {
                wait: self.id(),
                waited: now - began,
                is_new: self.stirs.replace(core.stirs) != Some(core.stirs),
                has_deadline: self.deadline.is_some(),
                has_futures: core.futures.are_waiting(),
                has_sentry: core.sentry.is_some(),
            };
            (self.explain)(core);
            core.handler.halted(&core.messenger, &halt);
        }
        self.times = Some((began, due));
        Some(due - now)
    }
}

impl<H: Handler> Driver<H> {
    /// Sleeps and spins by turns, until `ready` gives a result or the deadline has come.
    #[cold]
    #[inline(never)]
    pub(super) fn wait_asleep<R>(
        &self,
        deadline: Option<Instant>,
        explain: &dyn Fn(&mut Core<H>),
        mut ready: &mut dyn FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        let mut vigil = Vigil { deadline, explain, times: None, stirs: None, has_halted: false };
        let result = loop {
            if let Some(result) = self.sleep(&mut vigil, ready) {
                break Some(result);
            }
            vigil.stirs = None;
            let spun = self.spin(self.core.lock(), Scan::All, deadline, &mut ready);
            if let ControlFlow::Break(result) = spun {
                break result;
            }
        };
        if vigil.has_halted {
            self.core.lock().handler.resumed(vigil.id());
        }
        result
    }

    /// Sleeps until something happens, or the deadline. Returns `ready`'s result if it has one.
    fn sleep<R>(
        &self,
        vigil: &mut Vigil<'_, H>,
        ready: &mut dyn FnMut(&mut Core<H>) -> Option<R>,
    ) -> Option<R> {
        let alarm = self.alarm.get_or_init(|| Alarm::new().ok()).as_ref();
        loop {
            let left = vigil.deadline.map(|it| it.saturating_duration_since(Instant::now()));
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
            let timeout = [timeout, left, vigil.halt(&mut core)].into_iter().flatten().min();
            let stirs = core.stirs;
            if !watching {
                let me = thread::current();
                core.parked.retain(|thread| thread.id() != me.id());
                core.parked.push(me);
                drop(core);
                timeout.map_or_else(thread::park, thread::park_timeout);
                if self.core.lock().stirs != stirs {
                    return None;
                }
                continue;
            }

            core.watcher = Watcher::Asleep;
            drop(core);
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
    pub(super) fn arm(core: &mut Core<H>, alarm: Option<&Alarm>) -> Option<Duration> {
        let mut limit = None;
        core.messenger.prepare_to_sleep(|sleep| {
            let watched = sleep.descriptor.zip(alarm).is_some_and(|(fd, alarm)| alarm.watch(fd));
            let step = (!watched).then_some(TIMED_STEP);
            limit = [limit, sleep.timeout, step].into_iter().flatten().min();
        });
        limit
    }
}
