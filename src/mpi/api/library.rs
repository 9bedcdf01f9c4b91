//! Joining a job and leaving it.

use std::fmt;

use crate::boot::{self, Bootstrap, SharedLink};
use crate::mpi::raw::Attachment;
use crate::mpi::raw::{Job, Runtime, Started};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};
use crate::support::at_exit;
use crate::{Settings, endpoint};

/// This rank's membership of its job. Any thread may use its communicators.
///
/// Dropping it finalizes. Under a launcher that is put off until the process exits, and skipped
/// unless the status is 0, so that an early `?` or a panic ends the job instead of hanging it.
/// With a [`Bootstrap`] of your own, or without glibc, use [`run`](Self::run) for that.
///
/// ```
/// let mpi = weft::mpi::Mpi::init()?;
/// let world = mpi.world();
/// println!("rank {} of {}", world.rank(), world.size());
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[must_use = "dropping it finalizes MPI"]
pub struct Mpi {
    world: Communicator,
    own: Communicator,
    /// Whether the job has other ranks, and a launcher that ends them if this process fails.
    launched: bool,
    finished: bool,
    /// Under a launcher, what it shares with sessions.
    job: Option<&'static Job>,
}

impl Mpi {
    /// Joins the job that this process was started in. With no launcher it is the only rank.
    pub fn init() -> Result<Self> {
        Self::builder().init()
    }

    /// Joins the job, runs `body` with the world, and finalizes. If `body` fails or panics, this
    /// rank does not wait for the others, and the job ends.
    pub fn run<T, E: From<Error>>(
        body: impl FnOnce(&Communicator) -> Result<T, E>,
    ) -> Result<T, E> {
        Self::builder().run(body)
    }

    /// Chooses settings, backends or a way to find the other ranks.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// All the ranks of the job: `MPI_COMM_WORLD`.
    pub fn world(&self) -> Communicator {
        self.world.clone()
    }

    /// This rank alone: `MPI_COMM_SELF`.
    pub fn alone(&self) -> Communicator {
        self.own.clone()
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        self.world.runtime().settings()
    }

    /// Waits for every rank to finalize, and leaves the job. Operations that are still pending, and
    /// later ones, fail. Once a [`Session`](crate::mpi::Session) has been opened under a launcher,
    /// the process stays in the job until it exits.
    pub fn finalize(mut self) -> Result<()> {
        self.finished = true;
        self.ending()()
    }

    /// What finalizing does, which may outlive this value.
    fn ending(&self) -> impl FnOnce() -> Result<()> + Send + use<> {
        let (world, own, job) = (self.world(), self.alone(), self.job);
        move || {
            let _call = world.enter(&"MPI_Finalize");
            own.clear_attributes();
            world.clear_attributes();
            job.map_or_else(|| world.runtime().finalize(&world), Job::close_world_for_good)
        }
    }

    /// A destructor cannot tell whether `main` is returning `Ok` or `Err`. Were it to finalize after
    /// an error, it would wait for ranks that are waiting for this one. The exit status tells.
    fn finalize_on_success(&self) -> bool {
        let ending = self.ending();
        at_exit::call(move |status| {
            if status != 0 {
                std::mem::forget(ending);
            } else if let Err(error) = ending() {
                eprintln!("weft: cannot finalize: {error}");
                at_exit::skip(1)
            }
        })
    }

    /// Leaves the job as a failure.
    fn fail(&mut self) {
        self.finished = true;
        if self.launched && std::thread::current().name() == Some("main") {
            // The process is about to say why and exit. Peers that noticed sooner would fail
            // first, and the launcher would blame them.
            std::mem::forget(self.world());
        } else {
            let message = format!("rank {} has failed and left the job", self.world.rank());
            self.world.runtime().shut_down(Error::new(ErrorClass::Other, message));
        }
    }
}

impl Drop for Mpi {
    fn drop(&mut self) {
        if self.finished {
        } else if std::thread::panicking() {
            self.fail();
        } else if !(self.launched && self.finalize_on_success()) {
            // A caller who wants the error calls `finalize`.
            let _ = self.ending()();
            self.world.runtime().verdict().unwrap_or_else(crate::mpi::check::fail_at_exit);
        }
    }
}

impl fmt::Debug for Mpi {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Mpi").field("world", &self.world).finish_non_exhaustive()
    }
}

/// The other ranks wait for one that could not join, and not every launcher minds its exit.
pub(crate) fn end_job_unless_joined(error: &Error) {
    if let Some(mut link) = SharedLink::joined().filter(|link| Job::has_failed() && link.size() > 1)
    {
        // The launcher may end this process before the caller can print anything.
        let line = format!("weft: rank {} cannot join its job: {error}", link.rank());
        // One write, so that the lines of several ranks do not mix.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes());
        link.abort(1, &line);
    }
}

/// How to join a job. See [`Mpi::builder`].
///
/// ```
/// use weft::{endpoint, mpi::Mpi};
///
/// let settings = endpoint::Builder::default().set("WEFT_TRANSPORT", "shm");
/// let mpi = Mpi::builder().endpoint(settings).init()?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[derive(Default)]
#[must_use]
pub struct Builder {
    endpoint: endpoint::Builder,
    bootstrap: Option<Box<dyn Bootstrap>>,
    buffered_limit: Option<u64>,
}

impl Builder {
    /// Sets the settings and backends, which otherwise come from the environment.
    pub fn endpoint(mut self, endpoint: endpoint::Builder) -> Self {
        self.endpoint = endpoint;
        self
    }

    /// Finds the other ranks through `bootstrap`, and not through the launcher.
    pub fn bootstrap(mut self, bootstrap: Box<dyn Bootstrap>) -> Self {
        self.bootstrap = Some(bootstrap);
        self
    }

    /// Limits the bytes that the copies of [`bsend`](Communicator::bsend) may hold at once. Past it
    /// they fail with [`ErrorClass::Buffer`]. By default only memory limits them.
    pub fn buffered_limit(mut self, bytes: u64) -> Self {
        self.buffered_limit = Some(bytes);
        self
    }

    /// Joins the job, once every rank has called this.
    pub fn init(self) -> Result<Mpi> {
        let from_launcher = self.bootstrap.is_none();
        let (Started { world, own, .. }, job) = if from_launcher && boot::has_launcher() {
            let job = Job::open_world(self.endpoint).inspect_err(end_job_unless_joined)?;
            (job.started.clone(), Some(job))
        } else {
            let bootstrap = self.bootstrap.map_or_else(boot::from_environment, Ok)?;
            (Runtime::join(self.endpoint, bootstrap)?, None)
        };
        world.runtime().send_buffer.attach(Attachment { address: 0, size: self.buffered_limit })?;
        Ok(Mpi { launched: from_launcher && world.size() > 1, world, own, finished: false, job })
    }

    /// Like [`Mpi::run`].
    pub fn run<T, E: From<Error>>(
        self,
        body: impl FnOnce(&Communicator) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut mpi = self.init()?;
        let value = body(&mpi.world).inspect_err(|_| mpi.fail())?;
        mpi.finalize()?;
        Ok(value)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Builder").field("endpoint", &self.endpoint).finish_non_exhaustive()
    }
}

impl Communicator {
    /// Ends this process and the whole job, with this exit status.
    pub fn abort(&self, status: i32) -> ! {
        self.runtime().abort(status, "")
    }

    /// The name of the backend that carries messages to `rank`, such as `shm`.
    pub fn backend_to(&self, rank: impl Into<Rank>) -> Result<&'static str> {
        let rank = self.member(rank.into(), ErrorClass::Rank);
        self.report(rank.and_then(|rank| self.runtime().backend_to(self, rank)))
    }

    /// The number of `rank`, or an error of this class if there is no such rank.
    pub(super) fn member(&self, rank: Rank, class: ErrorClass) -> Result<u32> {
        rank.get().filter(|&rank| rank < self.remote_size()).ok_or_else(|| {
            let last = self.remote_size() - 1;
            let message =
                format_args!("there is no rank {rank}: the communicator has ranks 0 to {last}");
            Error::new(class, message)
        })
    }
}
