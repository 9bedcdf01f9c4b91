//! `weft run`: starts the ranks of a job, serves them PMI-1, and sees the job to its end.
//!
//! The [`front`] end is the process that the user started. It holds all that is true of the whole
//! job: the key-value store, the merged output, the exit status. The [`agent`] is a second process,
//! which owns the ranks of one host and decides nothing, except to kill them when the byte stream
//! between the two ([`link`]) closes. So either one cleans up if the other is killed.

mod agent;
mod descendants;
#[allow(unsafe_code)]
mod fork;
mod front;
mod link;
mod options;
mod signals;
#[allow(unsafe_code)]
mod sys;
pub mod topology;

use std::ffi::OsString;
use std::time::Duration;

pub use agent::{NAME as AGENT_NAME, serve as serve_as_agent};
pub use front::launch;
pub use options::{Options, double_the_dashes};

/// How long ranks have to act on a signal that was passed on, unless the user says otherwise.
const DEFAULT_KILL_AFTER: Duration = Duration::from_secs(3);

/// What to start.
pub struct Job {
    ranks: u32,
    program: OsString,
    arguments: Vec<OsString>,
    report_bindings: bool,
    kill_after: Duration,
}

impl Job {
    /// A job for [`launch`], with every option at its default.
    pub fn new(ranks: u32, program: impl Into<OsString>, arguments: Vec<OsString>) -> Self {
        Self {
            ranks,
            program: program.into(),
            arguments,
            report_bindings: false,
            kill_after: DEFAULT_KILL_AFTER,
        }
    }
}
