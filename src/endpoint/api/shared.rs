//! What an endpoint shares with its requests: waiting, and closing.

use std::time::{Duration, Instant};

use super::mailbox::{Mailbox, Outcome};
use crate::endpoint::Error;
use crate::endpoint::driver::{Core, Driver, Owner, Rest};
use crate::support::table::Key;
use crate::transport::Scan;

/// A millisecond or two of copying, which makes a pause between two parts cost little.
const GRAIN: u64 = 8 << 20;

/// The builder's choices that concern only the public endpoint.
#[derive(Clone, Copy)]
pub struct Limits {
    pub max_message: usize,
    pub linger: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_message: usize::MAX, linger: Duration::from_secs(5) }
    }
}

pub struct Shared {
    driver: Driver<Mailbox>,
    pub limits: Limits,
}

/// Shuts the endpoint down if a backend panics, before unwinding can free a buffer that is in use.
struct Fuse<'a>(&'a Driver<Mailbox>);

impl Drop for Fuse<'_> {
    fn drop(&mut self) {
        self.0.with(Core::shut_down);
    }
}

/// `None` if the time is too long to matter.
pub fn deadline(time: Duration) -> Option<Instant> {
    Instant::now().checked_add(time)
}

impl Owner for Shared {
    type Handler = Mailbox;

    fn driver(&self) -> &Driver<Mailbox> {
        &self.driver
    }

    fn look(&self) -> Rest {
        self.fused(Driver::look)
    }
}

impl Shared {
    pub fn new(driver: Driver<Mailbox>, limits: Limits) -> Self {
        driver.with(|core| core.messenger.set_grain(GRAIN));
        Self { driver, limits }
    }

    #[inline]
    pub fn fused<R>(&self, work: impl FnOnce(&Driver<Mailbox>) -> R) -> R {
        let fuse = Fuse(&self.driver);
        let result = work(&self.driver);
        std::mem::forget(fuse);
        result
    }

    #[inline]
    pub fn with<R>(&self, step: impl FnOnce(&mut Core<Mailbox>) -> R) -> R {
        self.fused(|driver| driver.with(step))
    }

    pub fn test<R>(&self, ready: impl FnMut(&mut Core<Mailbox>) -> Option<R>) -> Option<R> {
        self.fused(|driver| driver.test(ready))
    }

    pub fn wait<R>(&self, ready: impl FnMut(&mut Core<Mailbox>) -> Option<R>) -> R {
        self.fused(|driver| driver.wait(ready))
    }

    pub fn wait_until<R>(
        &self,
        deadline: Option<Instant>,
        ready: impl FnMut(&mut Core<Mailbox>) -> Option<R>,
    ) -> Option<R> {
        self.fused(|driver| driver.wait_until(deadline, ready))
    }

    /// Waits for an operation to end, and forgets it.
    pub fn finish(&self, key: Key) -> Outcome {
        self.wait(|core| core.handler.collect(key))
    }

    pub fn has_ended(&self, key: Key) -> bool {
        self.test(|core| core.handler.has_ended(key).then_some(())).is_some()
    }

    pub fn transferred(&self, key: Key) -> usize {
        self.has_ended(key);
        self.with(|core| core.transferred(key))
    }

    pub fn ends_by(&self, deadline: Option<Instant>, key: Key) -> bool {
        self.wait_until(deadline, |core| core.handler.has_ended(key).then_some(())).is_some()
    }

    /// Ends operations within the linger time, whatever their peers do.
    pub fn wind_up(&self, keys: &[Key]) {
        self.with(|core| keys.iter().for_each(|&key| core.cancel(key)));
        let deadline = deadline(self.limits.linger);
        for &key in keys {
            if !self.ends_by(deadline, key) {
                self.with(|core| core.cut_off(key));
            }
            let _ = self.finish(key);
        }
    }

    pub fn close(&self) -> Result<(), Error> {
        let was_closed = self.with(|core| {
            core.handler.fail_posted(|_| true, &Error::Closed);
            core.wake_all();
            std::mem::replace(&mut core.handler.closed, true)
        });
        if was_closed {
            self.wait(|core| core.handler.idle_messenger.is_none().then_some(()));
            return Ok(());
        }
        let deadline = deadline(self.limits.linger);
        self.flush(deadline);
        let backed_up = self.drain(deadline);
        let (unfinished, peers) = self.with(|core| {
            core.messenger.progress(&mut core.handler, Scan::All);
            let peers = core.messenger.peers();
            peers.iter().for_each(|&peer| core.messenger.say_goodbye(peer));
            (core.handler.pending_sends, peers)
        });
        if unfinished == 0 {
            self.wait_until(deadline, |core| {
                peers.iter().all(|&peer| core.messenger.is_flushed(peer)).then_some(())
            });
        }
        let unfinished = self.with(|core| {
            let unfinished = core.handler.pending_sends.max(backed_up);
            core.shut_down();
            unfinished
        });
        self.driver.stop_thread();
        if unfinished == 0 { Ok(()) } else { Err(Error::Unflushed(unfinished)) }
    }

    /// Waits for peers to make room for finished sends, and returns how many peers have not.
    fn drain(&self, deadline: Option<Instant>) -> usize {
        loop {
            let backed_up = self.with(|core| core.messenger.backed_up());
            let now = Instant::now();
            if backed_up == 0 || deadline.is_some_and(|deadline| deadline <= now) {
                return backed_up;
            }
            // No event tells of it.
            self.wait_until(Some(now + Duration::from_millis(1)), |core| {
                core.discard_all();
                None::<()>
            });
        }
    }

    /// Waits for the pending sends. What arrives meanwhile is discarded, or else two endpoints that
    /// close at once would each wait for the other to receive.
    fn flush(&self, deadline: Option<Instant>) {
        self.wait_until(deadline, |core| {
            if core.handler.pending_sends == 0 {
                return Some(());
            }
            core.discard_all();
            None
        });
    }
}
