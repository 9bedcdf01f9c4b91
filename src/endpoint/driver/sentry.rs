//! The thread that sleeps on the backends, and makes progress when nobody else does.
//!
//! Waking it for every step of a busy program would cost more than the steps. So while others are
//! active it only naps, unless a future depends on it.

use std::io;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::{Alarm, Core, Driver};
use crate::endpoint::messenger::Handler;
use crate::support::signals::spawn_deaf;
use crate::transport::Scan;

/// The longest that things stand still after whoever was making progress has stopped unannounced.
const NAP: Duration = Duration::from_millis(1);

/// What holds a driver. The thread reaches the driver through it, and does not keep it alive.
pub(crate) trait Owner: Send + Sync + 'static {
    type Handler: Handler;

    fn driver(&self) -> &Driver<Self::Handler>;

    /// One step of the thread.
    fn look(&self) -> Rest {
        self.driver().look()
    }
}

/// What the thread does until its next step.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rest {
    None,
    Nap,
    /// Sleeps on the backends, for at most this long.
    Watch(Option<Duration>),
    End,
}

pub(super) struct Sentry {
    thread: JoinHandle<()>,
    alarm: RungOnDrop,
    rest: Rest,
    /// Another thread has taken a step since this one's last.
    relieved: bool,
}

/// Rings when the driver goes, so that the thread notices.
struct RungOnDrop(Arc<Alarm>);

impl Drop for RungOnDrop {
    fn drop(&mut self) {
        self.0.ring();
    }
}

impl<H: Handler> Core<H> {
    pub(super) fn post_sentry(&mut self, owner: &Arc<impl Owner>) -> io::Result<()> {
        if self.sentry.is_none() {
            let alarm = RungOnDrop(Arc::new(Alarm::new()?));
            let (owner, own_alarm) = (Arc::downgrade(owner), Arc::clone(&alarm.0));
            let thread = spawn_deaf("weft-progress", move || run(&owner, &own_alarm))?;
            self.sentry = Some(Sentry { thread, alarm, rest: Rest::None, relieved: false });
        }
        Ok(())
    }

    /// Futures have no thread of their own to say what they wait for, so this one keeps saying it.
    fn watch_for_futures(&mut self, timeout: Option<Duration>) -> Option<Duration> {
        let heartbeat = self.handler.heartbeat().filter(|_| self.futures.are_waiting());
        if heartbeat.is_some() && self.handler.wants_to_hear_of_polls() {
            self.tell_of_poll(|_| ());
        }
        timeout.into_iter().chain(heartbeat).min()
    }

    /// Call after another thread's step, which may have undone the preparations for sleep.
    pub(super) fn tell_sentry(&mut self) {
        self.collect_woken();
        let Some(sentry) = &mut self.sentry else { return };
        sentry.relieved = true;
        match sentry.rest {
            Rest::Watch(_) => sentry.alarm.0.ring(),
            Rest::Nap if self.futures.are_unattended() => sentry.thread.thread().unpark(),
            _ => return,
        }
        sentry.rest = Rest::None;
    }
}

fn run(owner: &Weak<impl Owner>, alarm: &Alarm) {
    loop {
        let rest = owner.upgrade().map_or(Rest::End, |owner| owner.look());
        match rest {
            // The lock is not fair, and others may be waiting for it.
            Rest::None => thread::yield_now(),
            Rest::Nap => thread::park_timeout(NAP),
            Rest::Watch(timeout) => alarm.sleep(timeout),
            Rest::End => return,
        }
    }
}

impl<H: Handler> Driver<H> {
    /// From now on things move even while no thread is in a call. The first future to wait does
    /// this by itself.
    pub fn start_thread(owner: &Arc<impl Owner<Handler = H>>) -> io::Result<()> {
        owner.driver().with(|core| core.post_sentry(owner))
    }

    /// Ends the thread, if there is one, and wakes every future.
    pub fn stop_thread(&self) {
        let mut core = self.core.lock();
        let sentry = core.sentry.take();
        core.wake_all();
        Self::wake_futures(core);
        let Some(Sentry { thread, alarm, .. }) = sentry else { return };
        drop(alarm);
        thread.thread().unpark();
        // A waker may have dropped the last handle, on that very thread.
        if thread.thread().id() != thread::current().id() {
            let _ = thread.join();
        }
    }

    /// Makes progress on behalf of the thread, and says how it is to rest.
    pub fn look(&self) -> Rest {
        let (mut guard, mut attended) = (self.core.lock(), false);
        if guard.handler.needs_attention() {
            // The steps of its own errands are no sign that others are active.
            let relieved = guard.sentry.as_ref().is_some_and(|sentry| sentry.relieved);
            guard = self.attend(guard, &mut attended);
            guard.sentry.iter_mut().for_each(|sentry| sentry.relieved = relieved);
        }
        let core = &mut *guard;
        let me = thread::current().id();
        let Some(mut sentry) = core.sentry.take_if(|sentry| sentry.thread.thread().id() == me)
        else {
            return Rest::End;
        };
        core.futures.dismiss_late_spinner();
        let waited = core.futures.are_unattended();
        let relieved = std::mem::take(&mut sentry.relieved);
        let mut active = core.messenger.progress(&mut core.handler, Scan::All) || attended;
        core.collect_woken();
        sentry.rest = if (relieved || waited) && !core.futures.are_unattended() {
            Rest::Nap
        } else if active {
            Rest::None
        } else {
            let timeout = Self::arm(core, Some(&sentry.alarm.0));
            active = core.messenger.progress(&mut core.handler, Scan::All);
            active |= core.handler.look_around() || core.errands_due() > 0;
            if active { Rest::None } else { Rest::Watch(core.watch_for_futures(timeout)) }
        };
        let rest = core.sentry.insert(sentry).rest;
        if active {
            self.rouse_threads(core);
        }
        Self::wake_futures(guard);
        rest
    }
}
