//! A job as seen from outside. `docs/architecture.md` describes how it works.
//!
//! Each rank writes [records](record) to its page, which whoever may look into the process can
//! [read](reader). The [`Sighting`]s of all ranks make a [`Report`], and a series of them may prove a
//! [`Standstill`]. This module is for Weft's own commands, and may change in any release.

mod codec;
mod grouping;
mod lists;
#[allow(unsafe_code)]
mod page;
mod phrases;
pub mod reader;
pub mod record;
mod report;
mod standstill;
mod threads;
mod waits;

use rustix::time::{ClockId, clock_gettime};

pub use crate::support::credentials::peer_credentials;
pub use codec::{Plain, decode, encode};
pub use lists::list;
pub(crate) use page::{Excuse, Page, Seat, Visit};
pub use record::Sighting;
pub use report::Report;
pub use standstill::{Standstill, why_not_stuck};

/// The exit status of a job that has run out of time, as with `timeout`.
pub const TIMED_OUT: u8 = 124;

/// Milliseconds on a clock that all processes of a host share.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::MonotonicCoarse);
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}
