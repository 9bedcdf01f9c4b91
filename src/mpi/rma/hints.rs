//! A window's hints. Most are kept only to be read back, since no path needs what they promise.

use super::{Flavor, Way, Window};
use crate::mpi::Info;
use crate::mpi::hints::MEMORY_KINDS;
use crate::support::lock;

pub const SPREAD: &str = "alloc_shared_noncontig";
pub const WAY: &str = "weft_accumulate";
const ALIGNMENT: &str = "mpi_minimum_memory_alignment";

fn is_flag(value: &str) -> bool {
    matches!(value, "true" | "false")
}

fn is_number(value: &str) -> bool {
    value.parse::<u64>().is_ok()
}

fn is_ordering(value: &str) -> bool {
    value == "none"
        || value.split(',').all(|one| ["rar", "raw", "war", "waw"].contains(&one.trim()))
}

/// A key, its default, and which values it takes.
type Hint = (&'static str, &'static str, fn(&str) -> bool);

const CHANGEABLE: [Hint; 6] = [
    ("no_locks", "false", is_flag),
    ("accumulate_ordering", "rar,raw,war,waw", is_ordering),
    ("accumulate_ops", "same_op_no_op", |value| matches!(value, "same_op" | "same_op_no_op")),
    ("mpi_accumulate_granularity", "0", is_number),
    ("same_size", "false", is_flag),
    ("same_disp_unit", "false", is_flag),
];

impl Way {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Atomics => "atomics",
            Self::Latch => "latch",
            Self::Target => "target",
        }
    }
}

/// The hints of a new window, but for those that can be changed.
pub(super) fn initial(given: &Info, flavor: Flavor, way: Way) -> Info {
    let mut info: Info = CHANGEABLE.iter().map(|&(key, default, _)| (key, default)).collect();
    if flavor == Flavor::Shared {
        info.set(SPREAD, given.flag(SPREAD).unwrap_or(false));
    }
    if matches!(flavor, Flavor::Allocate | Flavor::Shared) && given.get(ALIGNMENT).is_some() {
        info.set(ALIGNMENT, crate::mpi::memory::alignment_hint(given));
    }
    info.set(MEMORY_KINDS.0, MEMORY_KINDS.1);
    info.set(WAY, way.name());
    info
}

impl Window {
    /// `MPI_Win_set_info`
    pub fn set_info(&self, given: &Info) {
        let mut info = lock(&self.hints);
        for (key, _, accepts) in CHANGEABLE {
            if let Some(value) = given.get(key).map(str::trim).filter(|value| accepts(value)) {
                info.set(key, value);
            }
        }
    }

    /// `MPI_Win_get_info`
    pub fn info(&self) -> Info {
        lock(&self.hints).clone()
    }
}
