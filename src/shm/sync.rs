//! What the lock-free parts are made of. `tests/loom` builds them on a module of the same shape,
//! with loom's atomics and a tiny ring.

use std::ops::Range;
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Frames that a ring holds.
pub const SLOTS: usize = 256;
/// A ring's bytes for long payloads: well inside one core's second-level cache.
pub const DATA: usize = 256 << 10;
pub const MAX_PAYLOAD: usize = 64 << 10;

/// Stands for `CELLS` pieces of plain memory, so that loom can see races on them.
#[derive(Default)]
pub struct Shadow<const CELLS: usize>(());

impl<const CELLS: usize> Shadow<CELLS> {
    #[inline(always)]
    pub fn read(&self, _cells: Range<usize>) {}

    #[inline(always)]
    pub fn write(&self, _cells: Range<usize>) {}
}
