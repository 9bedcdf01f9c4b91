//! Buffers that hold a block for each rank.

use std::ops::Range;

use super::call::Call;
use super::scratch::Scratch;
use crate::datatype::{Datatype, Primitive, Sink, Source};
use crate::mpi::{Error, ErrorClass, Result};

/// A buffer with a block for each rank of a communicator.
#[derive(Clone, Copy, Debug)]
pub struct Blocks<'a> {
    base: *mut u8,
    datatype: &'a Datatype,
    shape: Shape<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Shape<'a> {
    Uniform(u64),
    Varying { counts: &'a [u64], displacements: &'a [i64] },
}

// SAFETY: it is only an address, and its maker has promised that no access races.
unsafe impl Send for Blocks<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Blocks<'_> {}

impl<'a> Blocks<'a> {
    /// Blocks of `count` items, one after another.
    ///
    /// # Safety
    /// There must be a block for every rank of the communicator that it is used with. Each must meet
    /// the terms of [`Source::typed`] if it is sent, and of [`Sink::typed`] if it is received into.
    #[inline]
    pub unsafe fn uniform(base: *const u8, count: u64, datatype: &'a Datatype) -> Self {
        Self { base: base.cast_mut(), datatype, shape: Shape::Uniform(count) }
    }

    /// Rank `r` has `counts[r]` items, which begin `displacements[r]` extents after `base`.
    ///
    /// # Safety
    /// As for [`Blocks::uniform`].
    #[inline]
    pub unsafe fn varying(
        base: *const u8,
        counts: &'a [u64],
        displacements: &'a [i64],
        datatype: &'a Datatype,
    ) -> Self {
        Self { base: base.cast_mut(), datatype, shape: Shape::Varying { counts, displacements } }
    }

    pub(super) fn empty() -> Self {
        Self {
            base: std::ptr::null_mut(),
            datatype: Primitive::Byte.datatype(),
            shape: Shape::Uniform(0),
        }
    }

    /// Scratch space in equal blocks, for a communicator of `size` ranks.
    pub(super) fn dividing(scratch: &'a Scratch, size: u32) -> Self {
        let shape = Shape::Uniform(scratch.whole().len() / u64::from(size));
        Self { base: scratch.start(), shape, ..Self::empty() }
    }

    /// These blocks if they suit the call. Otherwise the call has a fault, and goes on with none.
    #[inline]
    pub(super) fn checked(self, call: &mut Call<'_>) -> Self {
        let Err(error) = self.check(call.size()) else { return self };
        call.fault(error.class(), error);
        Self::empty()
    }

    #[inline]
    fn check(&self, size: u32) -> Result<()> {
        let total = match self.shape {
            Shape::Uniform(count) => count.saturating_mul(size.into()),
            Shape::Varying { counts, displacements } => {
                if counts.len() != size as usize || displacements.len() != size as usize {
                    let (counts, displacements) = (counts.len(), displacements.len());
                    let message = format_args!(
                        "there are {counts} counts and {displacements} displacements, \
                         but each of the {size} ranks needs one of both"
                    );
                    return Err(Error::new(ErrorClass::Arg, message));
                }
                (0..size).try_for_each(|rank| self.sink(rank).map(drop))?;
                counts.iter().fold(0, |total: u64, &count| total.saturating_add(count))
            }
        };
        self.datatype.packed_size(total)?;
        Ok(())
    }

    /// The displacement of a rank's block, and its count.
    #[inline]
    fn place(&self, rank: u32) -> (i128, u64) {
        match self.shape {
            Shape::Uniform(count) => (i128::from(rank) * i128::from(count), count),
            Shape::Varying { counts, displacements } => {
                (displacements[rank as usize].into(), counts[rank as usize])
            }
        }
    }

    #[inline]
    fn items(&self, (displacement, count): (i128, u64)) -> Result<Sink> {
        if count == 0 || self.datatype.size() == 0 {
            return Ok(Sink::empty());
        }
        let offset = i64::try_from(displacement).ok();
        let offset =
            offset.and_then(|at| at.checked_mul(self.datatype.extent())).ok_or_else(|| {
                let message =
                    format_args!("a displacement of {displacement} items is past 2^63 bytes");
                Error::new(ErrorClass::Count, message)
            })?;
        // SAFETY: these are whole blocks, for which the maker vouched. The blocks of a send buffer
        // are only read.
        Ok(unsafe {
            Sink::typed(self.base.wrapping_offset(offset as isize), count, self.datatype)
        }?)
    }

    #[inline]
    pub(super) fn sink(&self, rank: u32) -> Result<Sink> {
        self.items(self.place(rank))
    }

    #[inline]
    pub(super) fn source(&self, rank: u32) -> Result<Source> {
        Ok(self.sink(rank)?.as_source())
    }

    /// The blocks of some consecutive ranks, as one message.
    #[inline]
    pub(super) fn bundle(&self, ranks: Range<u32>) -> Result<Bundle<'_>> {
        let (first, mut total) = self.place(ranks.start);
        let mut adjacent = true;
        match self.shape {
            Shape::Uniform(count) => total = count.saturating_mul(ranks.len() as u64),
            Shape::Varying { .. } => {
                for (displacement, count) in ranks.clone().skip(1).map(|rank| self.place(rank)) {
                    adjacent &= count == 0 || displacement == first + i128::from(total);
                    total += count;
                }
            }
        }
        let (sink, staging) = if adjacent {
            (self.items((first, total))?, None)
        } else {
            let staging = Scratch::new(self.datatype.packed_size(total)?)?;
            (staging.whole(), Some(staging))
        };
        Ok(Bundle { blocks: self, ranks, sink, staging })
    }
}

/// Blocks that travel as one message: from where they are if they adjoin, and otherwise by a copy.
pub(super) struct Bundle<'a> {
    blocks: &'a Blocks<'a>,
    ranks: Range<u32>,
    sink: Sink,
    staging: Option<Scratch>,
}

impl Bundle<'_> {
    #[inline]
    pub fn pack(&self) -> Result<Source> {
        self.for_each_staged(|block, staged| staged.copy_from(&block.as_source()))?;
        Ok(self.sink.as_source())
    }

    /// Where to receive it, before [`unpack`](Self::unpack).
    #[inline]
    pub fn sink(&self) -> Sink {
        self.sink.clone()
    }

    #[inline]
    pub fn unpack(&self) -> Result<()> {
        self.for_each_staged(|block, staged| block.copy_from(&staged.as_source()))
    }

    #[inline]
    fn for_each_staged(&self, copy: impl Fn(&Sink, &Sink)) -> Result<()> {
        let Some(staging) = &self.staging else { return Ok(()) };
        let mut at = 0;
        for rank in self.ranks.clone() {
            let block = self.blocks.sink(rank)?;
            copy(&block, &staging.part(at..at + block.len()));
            at += block.len();
        }
        Ok(())
    }
}
