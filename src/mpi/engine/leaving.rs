//! How a rank leaves its job: in order, or at once.

use super::Core;
use super::giving_up::cancel;
use super::request::Work;
use super::runtime::Runtime;
use crate::mpi::check::Stage;
use crate::mpi::{Communicator, Error, ErrorClass, Result};
use crate::support::table::Key;
use crate::transport::Scan;

impl Runtime {
    /// `MPI_Finalize`. Afterwards no buffer is in use, and every call that needs a peer fails.
    pub fn finalize(&self, world: &Communicator) -> Result<()> {
        self.leave(self.settle(world, || true)).and_then(|()| self.verdict())
    }

    /// Leaves the job, without waiting for the other ranks. It is orderly unless `result` is an error.
    pub(crate) fn leave(&self, result: Result<()>) -> Result<()> {
        self.driver.with(|core| {
            // A rank that has only just called must be heard, and told goodbye, too.
            core.messenger.progress(&mut core.handler, Scan::All);
            core.messenger.peers().into_iter().for_each(|peer| core.messenger.say_goodbye(peer));
        });
        if result.is_ok() {
            self.flush();
            self.check_stage(Stage::Running, || true);
        }
        self.shut_down(finalized());
        if result.is_ok() {
            self.driver.with(|core| core.messenger.stop(&mut core.handler));
        }
        result.and_then(|()| Ok(self.bootstrap().finalize()?))
    }

    /// See [`Bootstrap::set_resting`].
    pub(crate) fn set_resting(&self, resting: impl FnOnce() -> bool) {
        self.bootstrap().set_resting(resting());
    }

    /// Waits for the sends that nobody else will wait for, as long as the caller `is_last` to use
    /// the library.
    pub(crate) fn finish_sends(&self, is_last: impl Fn() -> bool) {
        let pending = self.driver.with(|core| if is_last() { sending(core) } else { Vec::new() });
        self.await_sends(pending);
        self.flush();
    }

    /// Waits for every rank. If the caller `is_last` to use the library, it also completes the sends
    /// that nobody waited for, or withdraws them if no receive ever will, and ends posted receives.
    /// That is asked under the lock, so nothing of a later user's is touched.
    pub(crate) fn settle(&self, world: &Communicator, is_last: impl Fn() -> bool) -> Result<()> {
        self.check_stage(Stage::Finalizing, &is_last);
        world.barrier()?;
        self.profile.iter().try_for_each(|profile| profile.report(world))?;
        if self.is_checked() {
            self.check_stage(Stage::Withdrawing, &is_last);
            world.barrier()?;
        }
        self.flush();
        let pending = self.driver.with(|core| {
            if !is_last() {
                return Ok(Vec::new());
            }
            // Their senders cannot withdraw messages that a matched probe has taken.
            for key in core.handler.probed.keys_where(|_| true) {
                if let Some((arrival, _)) = core.handler.probed.remove(key) {
                    arrival.discard(&mut core.messenger);
                }
            }
            let pending = sending(core);
            pending.iter().try_for_each(|&key| cancel(core, key.into())).map(|()| pending)
        })?;
        self.await_sends(pending);
        world.barrier()?;
        self.flush();
        self.driver.with(|core| {
            if is_last() {
                core.messenger.progress(&mut core.handler, Scan::All);
                core.handler.end_posted(&finalized());
            }
        });
        self.check_stage(Stage::Running, &is_last);
        Ok(())
    }

    fn await_sends(&self, mut pending: Vec<Key>) {
        self.driver.wait(|core| {
            let table = &core.handler.requests.table;
            let done = |key: &mut _| table.get(*key).is_none_or(|r| matches!(r.work, Work::Done));
            while pending.pop_if(done).is_some() {}
            pending.is_empty().then_some(())
        });
    }

    fn flush(&self) {
        self.driver.wait(|Core { messenger, .. }| {
            messenger.peers().into_iter().all(|peer| messenger.is_flushed(peer)).then_some(())
        });
    }

    /// Leaves the job without a word, which the other ranks see as a failure. Every pending
    /// operation fails with `reason`, and no buffer is in use afterwards.
    pub fn shut_down(&self, reason: Error) {
        self.driver.with(|core| {
            core.handler.fail(reason);
            for peer in core.messenger.peers() {
                core.messenger.disconnect(&mut core.handler, peer);
            }
        });
        self.end_tasks();
    }

    /// `MPI_Abort`: ends the whole job with this exit status.
    pub fn abort(&self, status: i32, reason: &str) -> ! {
        self.bootstrap().abort(status, reason);
        std::process::exit(status)
    }
}

fn finalized() -> Error {
    Error::new(ErrorClass::Other, "MPI has been finalized")
}

fn sending(core: &Core) -> Vec<Key> {
    core.handler.requests.table.keys_where(|request| matches!(request.work, Work::Sending(..)))
}
