//! The Sessions model: MPI for a library that cannot know whether its program uses MPI too.

pub(super) mod job;

use std::fmt;

use super::engine::send_buffer::SendBuffer;
use super::hints::MEMORY_KINDS;
use super::{Error, ErrorClass, Group, Info, Result};
use job::Job;

const WORLD: &str = "mpi://WORLD";
const ALONE: &str = "mpi://SELF";
const THREAD_LEVELS: [&str; 4] =
    ["MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED", "MPI_THREAD_MULTIPLE"];

/// One use of MPI, independent of any other: `MPI_Session`. Any number may be open, at once or one
/// after another, with or without [`Mpi`](super::Mpi). Dropping it finalizes it.
///
/// A process's first session joins the job, which waits until every rank does.
///
/// ```
/// let session = weft::mpi::Session::new()?;
/// let everyone = session.group("mpi://WORLD")?;
/// assert!(everyone.rank() < Some(everyone.size()));
/// session.finalize()?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[must_use = "dropping it finalizes the session"]
pub struct Session {
    job: &'static Job,
    thread_level: &'static str,
    send_buffer: SendBuffer,
    finalized: bool,
}

impl Session {
    /// Opens a session. If the process cannot join its job, the job ends.
    pub fn new() -> Result<Self> {
        Self::with_info(&Info::new()).inspect_err(super::api::end_job_unless_joined)
    }

    /// Grants the `thread_level` that is asked for, and leaves a failure to the caller.
    #[doc(hidden)]
    pub fn with_info(info: &Info) -> Result<Self> {
        let asked = info.get("thread_level").map_or(THREAD_LEVELS[3], str::trim);
        let level = THREAD_LEVELS.into_iter().find(|level| level.eq_ignore_ascii_case(asked));
        let thread_level = level.ok_or_else(|| {
            let message = format_args!("thread_level is {asked}, and not one of {THREAD_LEVELS:?}");
            Error::new(ErrorClass::Arg, message)
        })?;
        Ok(Self {
            job: Job::open_session()?,
            thread_level,
            send_buffer: SendBuffer::default(),
            finalized: false,
        })
    }

    /// The job's first communicators, which bindings build on.
    #[doc(hidden)]
    pub fn started(&self) -> &'static super::raw::Started {
        &self.job.started
    }

    /// The place for a buffer that serves the communicators which come from this session.
    #[doc(hidden)]
    pub fn send_buffer(&self) -> &SendBuffer {
        &self.send_buffer
    }

    /// The names of the process sets: `mpi://WORLD` and `mpi://SELF`.
    pub fn process_sets(&self) -> Vec<String> {
        vec![WORLD.into(), ALONE.into()]
    }

    /// The processes of a set, whose name may be in either case.
    pub fn group(&self, process_set: &str) -> Result<Group> {
        let sets = [(WORLD, &self.started().world), (ALONE, &self.started().own)];
        let found = sets.iter().find(|set| set.0.eq_ignore_ascii_case(process_set));
        found.map(|set| set.1.group().clone().with_session(Some(&self.send_buffer))).ok_or_else(
            || {
                let message =
                    format_args!("there is no process set {process_set}, only {WORLD} and {ALONE}");
                Error::new(ErrorClass::Arg, message)
            },
        )
    }

    /// What is known of a set: its `mpi_size`.
    pub fn process_set_info(&self, process_set: &str) -> Result<Info> {
        Ok(Info::from_iter([("mpi_size", self.group(process_set)?.size())]))
    }

    /// The hints in force.
    pub fn info(&self) -> Info {
        Info::from_iter([("thread_level", self.thread_level), MEMORY_KINDS])
    }

    /// Ends the session. The last one to end waits until all that was sent has left.
    pub fn finalize(mut self) -> Result<()> {
        self.finalized = true;
        self.job.close_session()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // After a panic the session stays open, so that the exit ends the job.
        if !self.finalized && !std::thread::panicking() {
            // A caller who wants the error calls `finalize`.
            let _ = self.job.close_session();
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Session").finish_non_exhaustive()
    }
}
