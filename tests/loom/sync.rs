//! Loom's stand-in for `src/shm/sync.rs`.

use std::ops::Range;

use loom::cell::UnsafeCell;
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

pub const SLOTS: usize = 2;
pub const DATA: usize = 256;
pub const MAX_PAYLOAD: usize = 128;

pub struct Shadow<const CELLS: usize>([UnsafeCell<()>; CELLS]);

impl<const CELLS: usize> Default for Shadow<CELLS> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| UnsafeCell::new(())))
    }
}

impl<const CELLS: usize> Shadow<CELLS> {
    pub fn read(&self, cells: Range<usize>) {
        self.0[cells].iter().for_each(|cell| cell.with(|_| ()));
    }

    pub fn write(&self, cells: Range<usize>) {
        self.0[cells].iter().for_each(|cell| cell.with_mut(|_| ()));
    }
}
