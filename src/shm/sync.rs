//! The atomics of shared memory, which loom replaces in order to check their orderings.

#[cfg(not(all(test, loom)))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

#[cfg(all(test, loom))]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Stands for `CELLS` pieces of plain memory, so that loom can see races on them. It takes no
/// space outside loom.
#[cfg(not(all(test, loom)))]
#[derive(Default)]
pub struct Shadow<const CELLS: usize>;

#[cfg(not(all(test, loom)))]
impl<const CELLS: usize> Shadow<CELLS> {
    #[inline(always)]
    pub fn read(&self, _cells: std::ops::Range<usize>) {}

    #[inline(always)]
    pub fn write(&self, _cells: std::ops::Range<usize>) {}
}

#[cfg(all(test, loom))]
pub struct Shadow<const CELLS: usize>([loom::cell::UnsafeCell<()>; CELLS]);

#[cfg(all(test, loom))]
impl<const CELLS: usize> Default for Shadow<CELLS> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| loom::cell::UnsafeCell::new(())))
    }
}

#[cfg(all(test, loom))]
impl<const CELLS: usize> Shadow<CELLS> {
    pub fn read(&self, cells: std::ops::Range<usize>) {
        self.0[cells].iter().for_each(|cell| cell.with(drop));
    }

    pub fn write(&self, cells: std::ops::Range<usize>) {
        self.0[cells].iter().for_each(|cell| cell.with_mut(drop));
    }
}
