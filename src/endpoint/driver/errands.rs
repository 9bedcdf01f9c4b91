//! Work that a handler finds during a step, but that must be done outside the lock.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::Waker;

use super::{Core, Driver};
use crate::endpoint::messenger::Handler;
use crate::support::biased_lock::BiasedGuard;
use crate::support::stack;

/// An errand may itself wait, and so run others. Waits deeper than this do so only while the
/// stack has room. Unoptimised, one level takes some 64 KiB of it.
const SAFE_DEPTH: u32 = if cfg!(debug_assertions) { 4 } else { 8 };

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

fn may_nest() -> bool {
    DEPTH.get() < SAFE_DEPTH || stack::has_plenty()
}

/// Run by whichever thread next tests or waits.
pub(crate) enum Errand {
    Wake(Waker),
    Run(Arc<dyn Job>),
}

/// Code that may use the driver, and call the user's.
pub(crate) trait Job: Send + Sync {
    fn run(&self);
}

impl Errand {
    pub(crate) fn run(self) {
        struct Nested;
        impl Drop for Nested {
            fn drop(&mut self) {
                DEPTH.set(DEPTH.get() - 1);
            }
        }
        DEPTH.set(DEPTH.get() + 1);
        let _nested = Nested;
        match self {
            Self::Wake(waker) => waker.wake(),
            Self::Run(job) => job.run(),
        }
    }
}

impl<H: Handler> Core<H> {
    /// How many errands this thread could run now.
    pub(super) fn errands_due(&mut self) -> usize {
        let count = self.handler.errands().map_or(0, |queue| queue.len());
        if count > 0 && may_nest() { count } else { 0 }
    }

    /// Call before a sleep, which may never end if it needs errands that this thread leaves.
    pub(super) fn warn_if_too_deep(&mut self) {
        static WARNED: AtomicBool = AtomicBool::new(false);
        if !may_nest()
            && self.handler.errands().is_some_and(|queue| !queue.is_empty())
            && !WARNED.swap(true, Relaxed)
        {
            self.handler.warn(&format!(
                "{} callbacks are waiting, one within another, and no nonblocking \
                 operation can go on in this thread until one returns; if the job hangs, take the \
                 blocking calls out of its reduction functions, or give it a larger stack",
                DEPTH.get()
            ));
        }
    }
}

impl<H: Handler> Driver<H> {
    /// Runs the handler's errands, each outside the lock. Sets `active` if anything happened,
    /// and then the caller must `release`.
    #[inline(never)]
    pub(super) fn attend<'a>(
        &'a self,
        mut core: BiasedGuard<'a, Core<H>>,
        active: &mut bool,
    ) -> BiasedGuard<'a, Core<H>> {
        *active |= core.handler.look_around();
        // Those that wake, then those that were woken. Any later ones must not hold up the caller.
        for _ in 0..2 {
            for _ in 0..core.errands_due() {
                let Some(errand) = core.handler.errands().and_then(|queue| queue.pop_front())
                else {
                    break;
                };
                self.release(core);
                errand.run();
                *active = true;
                core = self.core.lock();
            }
        }
        core
    }
}
