//! The process's one membership of its job, which `MPI_Init` and every session share.
//!
//! A launcher's link and libpsm2 cannot be opened twice, and a session may yet follow. So when the
//! last user has gone the engine only rests, and it is closed as the process exits.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::boot::{Bootstrap, SharedLink};
use crate::endpoint;
use crate::mpi::engine::observer;
use crate::mpi::raw::{Runtime, Started};
use crate::mpi::{Error, ErrorClass, Result, check, controls, dynamic};
use crate::status::Page;
use crate::status::record::Phase;
use crate::support::at_exit;

static JOB: OnceLock<Result<Job>> = OnceLock::new();

/// See the module.
pub struct Job {
    /// The world, and this process alone.
    pub started: Started,
    users: AtomicUsize,
    had_world: AtomicBool,
    had_finalize: AtomicBool,
    had_session: AtomicBool,
    /// Set once no exit handler is left to close the engine.
    exiting: AtomicBool,
    closed: AtomicBool,
}

impl Job {
    /// Counts `MPI_Init` as a user. Only the first user's `endpoint` has any effect.
    pub fn open_world(endpoint: endpoint::Builder) -> Result<&'static Self> {
        let job = Self::get(endpoint)?;
        if job.had_world.swap(true, SeqCst) {
            return Err(crate::boot::Error::AlreadyJoined.into());
        }
        job.enter()
    }

    pub(super) fn open_session() -> Result<&'static Self> {
        let job = Self::get(endpoint::Builder::default())?;
        job.had_session.store(true, SeqCst);
        job.enter()
    }

    fn show(&self, phase: Phase) {
        let (page, job) = (self.runtime().page, self.runtime().job_identity);
        page.inspect(|page| page.update(|identity| (identity.phase, identity.job) = (phase, job)));
    }

    /// Whether this process has tried to join and could not.
    pub(crate) fn has_failed() -> bool {
        JOB.get().is_some_and(Result::is_err)
    }

    fn get(endpoint: endpoint::Builder) -> Result<&'static Self> {
        JOB.get_or_init(|| Self::join(endpoint)).as_ref().map_err(Error::clone)
    }

    fn join(endpoint: endpoint::Builder) -> Result<Self> {
        let link = SharedLink::join()?;
        let page = Page::open(link.rank(), link.size());
        let endpoint = controls::apply(endpoint);
        let clock = observer::Clock::start(endpoint.job_timeout(), link.rank(), link.size());
        let started = Runtime::join_in_view(endpoint, Box::new(link), page)?;
        clock.restart(&started.world);
        controls::record(started.world.runtime().settings());
        let will_close = at_exit::call(|status| {
            if let Some(Ok(job)) = JOB.get() {
                job.exit(status);
            }
        });
        Ok(Self {
            started,
            users: AtomicUsize::new(0),
            had_world: AtomicBool::new(false),
            had_finalize: AtomicBool::new(false),
            had_session: AtomicBool::new(false),
            exiting: AtomicBool::new(!will_close),
            closed: AtomicBool::new(false),
        })
    }

    fn enter(&self) -> Result<&Self> {
        if self.closed.load(SeqCst) {
            return Err(Error::new(
                ErrorClass::Other,
                "this process has left its job; open a first session before MPI is finalized",
            ));
        }
        if self.users.fetch_add(1, SeqCst) == 0 {
            self.show(Phase::Running);
            self.tell_launcher();
        }
        Ok(self)
    }

    /// After `MPI_Finalize` a process may end in any way, also without its exit handlers.
    fn tell_launcher(&self) {
        if self.had_finalize.load(SeqCst) {
            self.runtime().set_resting(|| self.users.load(SeqCst) == 0);
        }
    }

    fn runtime(&self) -> &Runtime {
        self.started.world.runtime()
    }

    /// `MPI_Finalize`. It waits for every rank, and leaves the sessions' messages alone.
    pub fn close_world(&self) -> Result<()> {
        self.runtime().settle(&self.started.world, || self.users.load(SeqCst) == 1)?;
        self.had_finalize.store(true, SeqCst);
        self.release()
    }

    /// The same, but unless sessions are in use it closes the engine, so that later calls fail.
    pub(crate) fn close_world_for_good(&self) -> Result<()> {
        if self.had_session.load(SeqCst) {
            return self.close_world();
        }
        self.closed.store(true, SeqCst);
        let left = self.runtime().finalize(&self.started.world);
        self.show(Phase::Finalized);
        left
    }

    /// Waits for no other rank, except that the last user sees its sends through.
    pub(super) fn close_session(&self) -> Result<()> {
        let _call = self.runtime().enter(&"MPI_Session_finalize");
        self.runtime().finish_sends(|| self.users.load(SeqCst) == 1);
        self.release()
    }

    fn release(&self) -> Result<()> {
        if self.users.fetch_sub(1, SeqCst) > 1 {
            Ok(())
        } else if self.exiting.load(SeqCst) {
            self.close()
        } else {
            self.show(Phase::Finalized);
            self.tell_launcher();
            Ok(())
        }
    }

    /// A process that exits with a user left, or fails between sessions, says nothing, and so its
    /// launcher ends the job.
    fn exit(&self, status: i32) {
        self.exiting.store(true, SeqCst);
        if self.users.load(SeqCst) == 0 && (status == 0 || self.had_world.load(SeqCst)) {
            // All that the program asked for is done, and a rank that is lost gets the blame itself.
            let _ = self.close();
        }
        self.runtime().verdict().unwrap_or_else(check::fail_at_exit);
    }

    /// Where there was no `MPI_Finalize`, the ranks wait for each other now.
    fn close(&self) -> Result<()> {
        if self.closed.swap(true, SeqCst) {
            return Ok(());
        }
        let _call = self.runtime().enter(&"MPI_Session_finalize");
        self.show(Phase::Exiting);
        dynamic::names::unpublish_all();
        let left = if self.had_world.load(SeqCst) {
            self.runtime().leave(Ok(()))
        } else {
            self.runtime().finalize(&self.started.world)
        };
        self.show(Phase::Finalized);
        dynamic::spawn::await_children();
        left
    }
}
