//! A communicator's hints and name.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{Communicator, Info};
use crate::status::record::Role;
use crate::support::lock;

/// The kinds of memory that buffers may lie in.
pub(super) const MEMORY_KINDS: (&str, &str) = ("mpi_memory_alloc_kinds", "mpi,system");

const ASSERTIONS: [&str; 5] = [
    "mpi_assert_no_any_tag",
    "mpi_assert_no_any_source",
    "mpi_assert_exact_length",
    "mpi_assert_allow_overtaking",
    "mpi_assert_strict_persistent_collective_ordering",
];

/// No communicator inherits these.
#[derive(Default)]
pub(crate) struct Hints {
    asserted: [AtomicBool; ASSERTIONS.len()],
    name: Mutex<String>,
}

impl Communicator {
    /// Sets those of the standard's `mpi_assert_` hints that `info` gives as `true` or `false`.
    /// They are kept for [`info`](Self::info), and do not change how messages are matched.
    pub fn set_info(&self, info: &Info) {
        for (key, asserted) in ASSERTIONS.iter().zip(&self.hints().asserted) {
            info.flag(key).inspect(|&value| asserted.store(value, Relaxed));
        }
    }

    /// Every hint that a communicator has, with its value.
    pub fn info(&self) -> Info {
        let values = self.hints().asserted.iter().map(|asserted| asserted.load(Relaxed));
        let mut info: Info = ASSERTIONS.iter().zip(values).collect();
        info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
        info
    }

    /// Names the communicator in this process.
    pub fn set_name(&self, name: &str) {
        *lock(&self.hints().name) = name.into();
        self.describe(Role::Communicator, name);
    }

    /// The name that was set, or an empty one.
    pub fn name(&self) -> String {
        lock(&self.hints().name).clone()
    }
}
