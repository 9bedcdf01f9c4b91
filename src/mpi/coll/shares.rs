//! How a reduce-scatter's result is divided among the ranks.

use std::ops::Range;

use crate::mpi::{Error, ErrorClass, Result};

/// The number of items for each rank, which add up to those of the operands.
#[derive(Clone, Copy)]
pub struct Shares<'a> {
    /// `None` if every rank gets `each`.
    counts: Option<&'a [u64]>,
    each: u64,
    size: u32,
}

impl<'a> Shares<'a> {
    pub fn new(counts: Option<&'a [u64]>, total: u64, size: u32) -> Result<Self> {
        let sum = |counts: &[u64]| counts.iter().map(|&count| u128::from(count)).sum::<u128>();
        let fits = match counts {
            None => total.is_multiple_of(u64::from(size)),
            Some(counts) => counts.len() == size as usize && sum(counts) == total.into(),
        };
        if !fits {
            let message = format_args!(
                "each of {size} ranks needs a share, and the shares must fit the buffers"
            );
            return Err(Error::new(ErrorClass::Count, message));
        }
        Ok(Self { counts, each: total / u64::from(size), size })
    }

    pub fn none(size: u32) -> Self {
        Self { counts: None, each: 0, size }
    }

    /// The items of a rank.
    pub fn of(&self, rank: u32) -> Range<u64> {
        let before = |counts: &[u64]| counts[..rank as usize].iter().sum();
        let start = self.counts.map_or(self.each * u64::from(rank), before);
        start..start + self.count(rank)
    }

    /// Where each share starts and the last ends, if an item counts for `scale`.
    pub fn bounds(&self, scale: u64) -> Vec<u64> {
        let mut bounds = vec![0];
        for rank in 0..self.size {
            bounds.push(bounds[rank as usize] + self.count(rank) * scale);
        }
        bounds
    }

    /// A number that differs between ranks whose shares or `seed` differ, all but surely.
    pub fn digest(&self, seed: u64) -> u64 {
        let mix = |digest: u64, &count: &u64| {
            (digest ^ count).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29)
        };
        self.counts.unwrap_or(&[self.each]).iter().fold(mix(0, &seed), mix)
    }

    fn count(&self, rank: u32) -> u64 {
        self.counts.map_or(self.each, |counts| counts[rank as usize])
    }
}
