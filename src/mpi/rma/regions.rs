//! The ranges of addresses that are attached to a dynamic window.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::mpi::{Error, ErrorClass};

/// Ends by start. None is empty, and no two overlap.
#[derive(Default)]
pub struct Regions(BTreeMap<u64, u64>);

impl Regions {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }

    /// The last region that shares a byte with `range`.
    pub fn overlapping(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let (&start, &end) = self.0.range(..range.end).next_back()?;
        (end > range.start).then_some(start..end)
    }

    pub fn around(&self, address: u64) -> Option<Range<u64>> {
        self.overlapping(&(address..address.checked_add(1)?))
    }

    /// The first address of `range` that is in no region.
    pub fn first_gap(&self, range: &Range<u64>) -> Option<u64> {
        let mut at = range.start;
        while at < range.end {
            let Some(region) = self.around(at) else { return Some(at) };
            at = region.end;
        }
        None
    }

    /// Replaces those that it overlaps.
    pub fn insert(&mut self, range: Range<u64>) {
        while let Some(old) = self.overlapping(&range) {
            self.remove(old.start);
        }
        self.0.insert(range.start, range.end);
    }

    pub fn remove(&mut self, start: u64) {
        self.0.remove(&start);
    }
}

/// The error for an access to `gap`, in a window with this many `bytes` attached.
#[cold]
pub fn unattached(rank: u32, gap: u64, bytes: u64) -> Error {
    let message = format_args!(
        "the access reaches offset {gap} ({gap:#x}) in the dynamic window of rank {rank}, where \
         nothing is attached; the size of all that is attached there is {bytes} bytes"
    );
    Error::new(ErrorClass::RmaRange, message)
}

/// The error for an access to `len` bytes from `offset` on, in a window of `size`.
#[cold]
pub fn outside(rank: u32, offset: i128, len: u64, size: u64) -> Error {
    let message = format_args!(
        "the access spans {len} bytes from offset {offset}, but the size of the window of rank \
         {rank} is {size} bytes"
    );
    Error::new(ErrorClass::RmaRange, message)
}
