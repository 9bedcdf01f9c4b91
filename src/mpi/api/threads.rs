//! A whole job as threads of one process.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, MutexGuard};
use std::thread;

use super::{Builder, Mpi};
use crate::boot::{self, Bootstrap};
use crate::mpi::{Communicator, Error, ErrorClass, Result};
use crate::support::lock;

impl Mpi {
    /// Runs a job of `size` ranks as threads of this process, which suits tests, and gives each
    /// rank's result. The first error or panic fails the other ranks' calls, and is passed on.
    ///
    /// ```
    /// let ranks = weft::mpi::Mpi::threads(3, |world| Ok(world.rank()))?;
    /// assert_eq!(ranks, [0, 1, 2]);
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn threads<T: Send>(
        size: u32,
        body: impl Fn(&Communicator) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        Self::threads_with(size, |_| Self::builder(), body)
    }

    /// Like [`threads`](Self::threads), with a builder for each rank. Its bootstrap is replaced.
    pub fn threads_with<T: Send>(
        size: u32,
        mut builder: impl FnMut(u32) -> Builder,
        body: impl Fn(&Communicator) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if size == 0 {
            return Err(Error::new(ErrorClass::Arg, "a job needs at least one rank"));
        }
        let (job, body) = (&Job::default(), &body);
        let values = thread::scope(|scope| {
            let spawn = |bootstrap: Box<dyn Bootstrap>| {
                let rank = bootstrap.rank();
                let builder = builder(rank).bootstrap(bootstrap);
                let thread = thread::Builder::new().name(format!("rank {rank}"));
                thread.spawn_scoped(scope, move || job.run(builder, body)).map_err(|error| {
                    let message = format_args!("cannot start a thread for rank {rank}: {error}");
                    Error::new(ErrorClass::NoMem, message)
                })
            };
            let ranks: Result<Vec<_>> = boot::in_process(size).into_iter().map(spawn).collect();
            ranks.map(|ranks| ranks.into_iter().filter_map(|rank| rank.join().ok()?).collect())
        })?;
        match job.state().failure.take() {
            None => Ok(values),
            Some(Failure::Error(error)) => Err(error),
            Some(Failure::Panic(payload)) => resume_unwind(payload),
        }
    }
}

/// Does the launcher's part: when one rank fails, it ends the others.
#[derive(Default)]
struct Job(Mutex<State>);

#[derive(Default)]
struct State {
    worlds: Vec<Communicator>,
    failure: Option<Failure>,
}

enum Failure {
    Error(Error),
    Panic(Box<dyn Any + Send>),
}

impl Job {
    fn run<T>(&self, builder: Builder, body: impl Fn(&Communicator) -> Result<T>) -> Option<T> {
        // It outlives the attempt, so that the cause is on record before any peer sees an effect.
        let mut mpi = None;
        let attempt = catch_unwind(AssertUnwindSafe(|| {
            let world = mpi.insert(builder.init()?).world();
            self.update(|state| state.worlds.push(world.clone()));
            let value = body(&world)?;
            mpi.take().map_or(Ok(()), Mpi::finalize).map(|()| value)
        }));
        let failure = match attempt {
            Ok(Ok(value)) => return Some(value),
            Ok(Err(error)) => Failure::Error(error),
            Err(payload) => Failure::Panic(payload),
        };
        self.update(|state| _ = state.failure.get_or_insert(failure));
        None
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        if state.failure.is_some() {
            let reason = Error::new(ErrorClass::ProcAborted, "another rank of the job has failed");
            state.worlds.drain(..).for_each(|world| world.runtime().shut_down(reason.clone()));
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }
}
