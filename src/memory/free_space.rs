//! The unused parts of a range of addresses. It touches no memory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// How many gaps that are long enough, but perhaps not once aligned, are tried.
const CLOSE_FITS: usize = 8;

/// Gaps that never touch each other.
#[derive(Default)]
pub struct FreeSpace {
    /// From start to end.
    by_start: BTreeMap<usize, usize>,
    /// Length and start.
    by_len: BTreeSet<(usize, usize)>,
}

impl FreeSpace {
    /// Takes `len` bytes from one of the shortest gaps that will do, and returns their start.
    pub fn take(&mut self, len: usize, align: usize) -> Option<usize> {
        let close = self.by_len.range((len, 0)..).take(CLOSE_FITS);
        let sure = self.by_len.range((len + align - 1, 0)..);
        let (gap, start) = close.chain(sure).find_map(|&(room, gap)| {
            let start = gap.next_multiple_of(align);
            (start + len <= gap + room).then_some((gap..gap + room, start))
        })?;
        self.remove(&gap);
        self.insert(gap.start..start);
        self.insert(start + len..gap.end);
        Some(start)
    }

    /// Adds a range that is not free.
    pub fn give(&mut self, mut range: Range<usize>) {
        let before = range.start.checked_sub(1).and_then(|last| self.gap_at(last));
        for gap in [before, self.gap_at(range.end)].into_iter().flatten() {
            self.remove(&gap);
            range = range.start.min(gap.start)..range.end.max(gap.end);
        }
        self.insert(range);
    }

    /// Whether all of a range is free.
    pub fn covers(&self, range: &Range<usize>) -> bool {
        self.gap_at(range.start).is_some_and(|gap| range.end <= gap.end)
    }

    fn gap_at(&self, address: usize) -> Option<Range<usize>> {
        let (&start, &end) = self.by_start.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    fn insert(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.by_start.insert(gap.start, gap.end);
            self.by_len.insert((gap.len(), gap.start));
        }
    }

    fn remove(&mut self, gap: &Range<usize>) {
        self.by_start.remove(&gap.start);
        self.by_len.remove(&(gap.len(), gap.start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_aligned_and_apart_and_merge_again() {
        let (whole, mut space, mut held) = (1000..60_000, FreeSpace::default(), Vec::new());
        space.give(whole.clone());
        let mut seed = 1usize;
        for _ in 0..3000 {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let (len, align) = (1 + (seed >> 20) % 2000, 1 << ((seed >> 40) % 10));
            let Some(start) = space.take(len, align) else {
                space.give(held.swap_remove((seed >> 50) % held.len()));
                continue;
            };
            let apart = |other: &Range<usize>| other.end <= start || start + len <= other.start;
            assert!(start % align == 0 && whole.start <= start && start + len <= whole.end);
            assert!(held.iter().all(apart) && !space.covers(&(start..start + 1)));
            held.push(start..start + len);
        }
        held.into_iter().for_each(|range| space.give(range));
        assert!(space.covers(&whole) && space.by_len.len() == 1);
    }
}
