//! Buffers that hold a block for each rank.

use std::ops::Range;

use super::call::Call;
use super::kept::Keeper;
use super::scratch::Scratch;
use crate::datatype::{Datatype, Primitive, Sink, Source};
use crate::mpi::{Error, ErrorClass, Result};

/// A buffer with a block for each rank of a communicator, or of an intercommunicator's other
/// group, or for each neighbour.
#[derive(Clone, Copy, Debug)]
pub struct Blocks<'a> {
    base: *mut u8,
    shape: Shape<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Shape<'a> {
    Uniform(u64, &'a Datatype),
    Varying(&'a [u64], &'a [i64], &'a Datatype),
    Mixed(&'a [u64], &'a [i64], &'a [Datatype]),
    /// There are none, since the caller's arguments are wrong.
    Refused {
        error: &'a Error,
        uniform: bool,
    },
}

// SAFETY: it is only an address, and its maker has promised that no access races.
unsafe impl Send for Blocks<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Blocks<'_> {}

/// Where a block is: its offset in bytes, its count and its type.
type Place<'a> = (i128, u64, &'a Datatype);

impl<'a> Blocks<'a> {
    /// Blocks of `count` items, one after another.
    ///
    /// # Safety
    /// There must be as many blocks as the collective needs. Each must meet the terms of
    /// [`Source::typed`] if it is sent, and of [`Sink::typed`] if it is received into.
    #[inline]
    pub unsafe fn uniform(base: *const u8, count: u64, datatype: &'a Datatype) -> Self {
        Self { base: base.cast_mut(), shape: Shape::Uniform(count, datatype) }
    }

    /// Block `r` has `counts[r]` items, which begin `displacements[r]` extents after `base`.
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
        Self { base: base.cast_mut(), shape: Shape::Varying(counts, displacements, datatype) }
    }

    /// Block `r` has `counts[r]` items of `datatypes[r]`, which begin `offsets[r]` bytes after
    /// `base`.
    ///
    /// # Safety
    /// As for [`Blocks::uniform`].
    pub unsafe fn mixed(
        base: *const u8,
        counts: &'a [u64],
        offsets: &'a [i64],
        datatypes: &'a [Datatype],
    ) -> Self {
        Self { base: base.cast_mut(), shape: Shape::Mixed(counts, offsets, datatypes) }
    }

    pub(crate) fn empty() -> Self {
        Self { base: std::ptr::null_mut(), shape: Shape::Uniform(0, Primitive::Byte.datatype()) }
    }

    /// Makes a rank that needs these blocks take part with none, and fail with `error`.
    pub(crate) fn refused(error: &'a Error, uniform: bool) -> Self {
        Self { shape: Shape::Refused { error, uniform }, ..Self::empty() }
    }

    /// Scratch space in equal blocks, for a communicator of `size` ranks.
    pub(crate) fn dividing(scratch: &'a Scratch, size: u32) -> Self {
        let count = scratch.whole().len() / u64::from(size);
        Self { base: scratch.start(), shape: Shape::Uniform(count, Primitive::Byte.datatype()) }
    }

    pub(super) fn kept<'k>(self, keeper: &mut Keeper<'k>) -> Blocks<'k> {
        let shape = match self.shape {
            Shape::Uniform(count, datatype) => Shape::Uniform(count, keeper.one(datatype)),
            Shape::Varying(counts, displacements, datatype) => Shape::Varying(
                keeper.list(counts),
                keeper.list(displacements),
                keeper.one(datatype),
            ),
            Shape::Mixed(counts, offsets, datatypes) => {
                Shape::Mixed(keeper.list(counts), keeper.list(offsets), keeper.list(datatypes))
            }
            Shape::Refused { error, uniform } => {
                Shape::Refused { error: keeper.one(error), uniform }
            }
        };
        Blocks { base: self.base, shape }
    }

    #[inline]
    pub(super) fn is_uniform(&self) -> bool {
        matches!(self.shape, Shape::Uniform(..) | Shape::Refused { uniform: true, .. })
    }

    /// These blocks if they suit the call. Otherwise the call has a fault, and goes on with none.
    #[inline]
    pub(super) fn checked(self, call: &mut Call<'_>) -> Self {
        self.checked_for(call.peers(), call)
    }

    /// Like [`checked`](Self::checked), where `needed` blocks are.
    #[inline]
    pub(super) fn checked_for(self, needed: u32, call: &mut Call<'_>) -> Self {
        let Err(error) = self.check(needed) else { return self };
        call.fault(error.class(), error);
        Self::empty()
    }

    #[inline]
    pub(super) fn check(&self, needed: u32) -> Result<()> {
        let lengths = match self.shape {
            Shape::Uniform(count, datatype) => {
                let total = count.saturating_mul(needed.into());
                datatype.packed_size(total)?;
                return self.items((0, total, datatype)).map(drop);
            }
            Shape::Varying(counts, displacements, _) => {
                [counts.len(), displacements.len(), counts.len()]
            }
            Shape::Mixed(counts, offsets, datatypes) => {
                [counts.len(), offsets.len(), datatypes.len()]
            }
            Shape::Refused { error, .. } => return Err(error.clone()),
        };
        if lengths != [needed as usize; 3] {
            let [counts, displacements, _] = lengths;
            let message = format_args!(
                "there are {counts} counts and {displacements} displacements, \
                 but each of the {needed} ranks needs one of both"
            );
            return Err(Error::new(ErrorClass::Arg, message));
        }
        let mut total = 0_u64;
        for rank in 0..needed {
            total = total.saturating_add(self.sink(rank)?.len());
        }
        Primitive::Byte.datatype().packed_size(total)?;
        Ok(())
    }

    #[inline]
    fn place(&self, rank: u32) -> Place<'a> {
        let index = rank as usize;
        let (displacement, count, datatype) = match self.shape {
            Shape::Uniform(count, datatype) => {
                (i128::from(rank) * i128::from(count), count, datatype)
            }
            Shape::Varying(counts, displacements, datatype) => {
                (displacements[index].into(), counts[index], datatype)
            }
            Shape::Mixed(counts, offsets, datatypes) => {
                return (offsets[index].into(), counts[index], &datatypes[index]);
            }
            Shape::Refused { .. } => (0, 0, Primitive::Byte.datatype()),
        };
        (displacement.saturating_mul(datatype.extent().into()), count, datatype)
    }

    #[inline]
    fn items(&self, (offset, count, datatype): Place<'_>) -> Result<Sink> {
        if count == 0 || datatype.size() == 0 {
            return Ok(Sink::empty());
        }
        let offset = isize::try_from(offset).map_err(|_| {
            let message = format_args!("a displacement of {offset} bytes is past 2^63");
            Error::new(ErrorClass::Count, message)
        })?;
        // SAFETY: these are whole blocks, for which the maker vouched. The blocks of a send buffer
        // are only read.
        Ok(unsafe { Sink::typed(self.base.wrapping_offset(offset), count, datatype) }?)
    }

    #[inline]
    pub(super) fn sink(&self, rank: u32) -> Result<Sink> {
        self.items(self.place(rank))
    }

    #[inline]
    pub(super) fn source(&self, rank: u32) -> Result<Source> {
        Ok(self.sink(rank)?.as_source())
    }

    pub(super) fn datatype(&self, rank: u32) -> &'a Datatype {
        self.place(rank).2
    }

    /// The packed size of one of the blocks that were checked.
    #[inline]
    pub(super) fn len(&self, rank: u32) -> u64 {
        let (_, count, datatype) = self.place(rank);
        count * datatype.size()
    }

    /// The packed size of all `size` blocks.
    #[inline]
    pub(super) fn total(&self, size: u32) -> u64 {
        match self.shape {
            Shape::Uniform(..) => self.len(0) * u64::from(size),
            _ => (0..size).map(|rank| self.len(rank)).sum(),
        }
    }

    /// The blocks of some consecutive ranks as one message. Past `size`, they wrap around.
    #[inline]
    pub(super) fn bundle(&self, ranks: Range<u32>, size: u32) -> Result<Bundle<'_>> {
        let (sink, staging) = match self.joined(ranks.clone(), size) {
            Some(place) => (self.items(place)?, None),
            None => {
                let staging = Scratch::new(ranks.clone().map(|rank| self.len(rank % size)).sum())?;
                (staging.whole(), Some(staging))
            }
        };
        Ok(Bundle { blocks: self, ranks, size, sink, staging })
    }

    /// Some blocks as one, if they adjoin.
    #[inline]
    fn joined(&self, mut ranks: Range<u32>, size: u32) -> Option<Place<'a>> {
        let (offset, mut total, datatype) = self.place(ranks.next()?);
        match self.shape {
            _ if ranks.is_empty() => {}
            _ if ranks.end > size => return None,
            Shape::Uniform(count, _) => total += count * ranks.len() as u64,
            Shape::Varying(..) => {
                for (at, count, _) in ranks.map(|rank| self.place(rank)) {
                    let end = i128::from(total).checked_mul(datatype.extent().into())?;
                    (count == 0 || Some(at) == offset.checked_add(end)).then_some(())?;
                    total = total.checked_add(count)?;
                }
            }
            Shape::Mixed(..) | Shape::Refused { .. } => return None,
        }
        Some((offset, total, datatype))
    }
}

/// Blocks that travel as one message: from where they are if they adjoin, and otherwise by a copy.
pub(super) struct Bundle<'a> {
    blocks: &'a Blocks<'a>,
    ranks: Range<u32>,
    size: u32,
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
            let block = self.blocks.sink(rank % self.size)?;
            copy(&block, &staging.part(at..at + block.len()));
            at += block.len();
        }
        Ok(())
    }
}
