//! `weft run`: starts the ranks of a job, serves them PMI-1, and sees the job to its end.
//!
//! The [`front`] end is the process that the user started. It holds all that is true of the whole
//! job: the key-value store, the merged output, the exit status. Each host has an [`agent`], which
//! owns the ranks there and decides nothing, except to kill them when the byte stream between the
//! two ([`link`]) closes or falls silent. So either one cleans up if the other is killed.

mod agent;
mod binding;
mod descendants;
#[allow(unsafe_code)]
mod fork;
mod front;
mod hosts;
mod job;
mod limits;
mod link;
mod options;
mod placement;
mod remote;
mod signals;
mod silence;
mod slurm;
#[allow(unsafe_code)]
mod sys;
pub mod topology;

use std::time::Duration;

pub use agent::{NAME as AGENT_NAME, serve as serve_as_agent};
pub use front::launch;
pub use job::Job;
pub use options::{Options, double_the_dashes};

/// How long ranks have to act on a signal that was passed on, unless the user says otherwise.
const DEFAULT_KILL_AFTER: Duration = Duration::from_secs(3);

const MAX_RANKS: u32 = 1 << 20;
