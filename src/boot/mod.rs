//! Who am I, and who are my peers: what a rank learns from whoever started it.
//!
//! ```
//! let ranks = weft::boot::in_process(2).into_iter().map(|mut boot| {
//!     std::thread::spawn(move || {
//!         boot.exchange(&format!("door {}", boot.rank()))?;
//!         boot.address_of(1 - boot.rank())
//!     })
//! });
//! let ranks: Vec<_> = ranks.collect();
//! for (rank, expected) in ranks.into_iter().zip(["door 1", "door 0"]) {
//!     assert_eq!(rank.join().unwrap()?, expected);
//! }
//! # Ok::<(), weft::boot::Error>(())
//! ```

mod ancestors;
mod client;
#[allow(unsafe_code)]
mod inherited;
mod launcher;
#[doc(hidden)]
pub mod mapping;
mod parent;
mod pmix;
mod shared;
mod threads;
#[doc(hidden)]
pub mod wire;

use launcher::Launcher;
#[doc(hidden)]
pub use parent::Parent;
#[doc(hidden)]
pub use shared::SharedLink;

/// A rank's link to the rest of its job, until it has a transport.
pub trait Bootstrap: Send {
    /// This rank's number, below [`size`](Self::size).
    fn rank(&self) -> u32;

    /// How many ranks the job has.
    fn size(&self) -> u32;

    /// Which program of `prog1 : prog2` this is.
    fn app_number(&self) -> u32 {
        0
    }

    /// Whether some rank runs on another host. If not, no network port is opened unasked.
    fn spans_hosts(&self) -> bool {
        false
    }

    /// The job that spawned this one, if any did.
    #[doc(hidden)]
    fn parent(&self) -> Option<Parent> {
        None
    }

    /// Publishes this rank's address (up to 1 MiB of printable ASCII) and waits until every rank has.
    fn exchange(&mut self, address: &str) -> Result<(), Error>;

    /// The address that `rank` gave to the latest exchange. Called lazily, on first use of a peer.
    fn address_of(&mut self, rank: u32) -> Result<String, Error>;

    /// Says that this rank has finished with MPI for now, or has resumed. A launcher that
    /// understands takes an exit in between as if it came after [`finalize`](Self::finalize).
    #[doc(hidden)]
    fn set_resting(&mut self, _resting: bool) {}

    /// Adds text to the job's trace, or with no text starts that afresh. `None` unless the launcher
    /// keeps one.
    #[doc(hidden)]
    fn write_trace(&mut self, _text: &str) -> Option<std::io::Result<()>> {
        None
    }

    /// Says that no other rank needs this one any more, so that its exit is not a failure.
    /// It does not wait for the other ranks.
    fn finalize(&mut self) -> Result<(), Error>;

    /// Asks the launcher to end the job with this status. The caller exits afterwards.
    ///
    /// Not every launcher shows `reason`, so the caller prints what the user must read.
    fn abort(&mut self, status: i32, reason: &str);
}

/// Why a rank could not join its job or find a peer.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The launcher's variables are missing, malformed or meant for another process.
    #[error("cannot join the job: {0}")]
    Environment(String),
    /// This process has already taken its one link to the launcher.
    #[error("this process has already joined its job, and a launcher lets it join only once")]
    AlreadyJoined,
    /// The link to the launcher broke.
    #[error("lost contact with the launcher: {0}")]
    Io(#[from] std::io::Error),
    /// The launcher refused a request, or its answer made no sense.
    #[error("the launcher answered `{request}` with `{reply}`")]
    #[non_exhaustive]
    Refused {
        /// The name of the request.
        request: String,
        /// What came back.
        reply: String,
    },
    /// The job has no such rank, or addresses have not been exchanged yet.
    #[error("rank {0} has published no address")]
    NoAddress(u32),
    /// This rank aborted or went away while others waited for it.
    #[error("rank {0} left the job before it published its address")]
    RankLeft(u32),
    /// Any other failure of a [`Bootstrap`].
    #[error(transparent)]
    Other(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps a message or an error, for a [`Bootstrap`] written outside this crate.
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }
}

/// Joins the job that this process was started in, by PMI-1 or PMIx.
///
/// A process started without a launcher, or by a rank that has joined, is a job of one rank.
/// It is an error if a launcher started several tasks and offers neither protocol, and under any
/// launcher to call this twice.
pub fn from_environment() -> Result<Box<dyn Bootstrap>, Error> {
    match launcher::detect() {
        Some(Launcher::Pmi) => {
            if let Some(link) = inherited::claim()? {
                return Ok(Box::new(client::Client::join(link.socket, link.rank, link.size)?));
            }
        }
        Some(Launcher::Pmix) => {
            if let Some(client) = pmix::Client::join()? {
                return Ok(Box::new(client));
            }
        }
        Some(Launcher::PmiPort) => return Err(launcher::refuse_port()),
        Some(Launcher::Silent(launcher, tasks)) => return Err(launcher.refuse(tasks)),
        None => {}
    }
    Ok(in_process(1).remove(0))
}

/// Whether this process runs under a launcher, even one that [`from_environment`] would refuse.
///
/// A batch script or a shell in an allocation is not a launcher.
pub fn has_launcher() -> bool {
    launcher::detect().is_some()
}

/// How many ranks the launcher's variables announce, without joining the job.
pub(crate) fn announced_size() -> Option<u32> {
    if !has_launcher() {
        return Some(1);
    }
    let names = ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
    names.into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok())
}

/// In which the launcher, or its user, says how many processes there is room for.
#[doc(hidden)]
pub const UNIVERSE_SIZE: &str = "MPIEXEC_UNIVERSE_SIZE";

/// How many processes there is room for, if that is known. Without a launcher, one for each CPU.
pub(crate) fn universe_size() -> Option<u32> {
    let names = [UNIVERSE_SIZE, "OMPI_UNIVERSE_SIZE"];
    let announced = names.into_iter().find_map(|name| std::env::var(name).ok()?.parse().ok());
    announced.or_else(|| {
        let cpus = std::thread::available_parallelism().ok().filter(|_| !has_launcher())?;
        cpus.get().max(2).try_into().ok()
    })
}

/// False if the launcher says that another rank comes before this one on its host.
pub(crate) fn is_first_on_host() -> bool {
    let names = ["MPI_LOCALRANKID", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"];
    names.into_iter().find_map(std::env::var_os).is_none_or(|place| place == "0")
}

/// A job whose ranks are threads of this process, in order of rank: for tests and examples.
pub fn in_process(size: u32) -> Vec<Box<dyn Bootstrap>> {
    threads::job(size)
}
