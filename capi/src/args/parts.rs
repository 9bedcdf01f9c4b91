//! The buffers of a collective. They are checked when asked for, because a rank may pass anything
//! for one that it does not use.

use smallvec::SmallVec;
use weft::datatype::{Datatype, Primitive, Sink, Source};
use weft::mpi::raw::Blocks;

use super::{Buffer, Integers, Unmeasured, unsigned};
use crate::abi;
use crate::fault::Result;
use crate::objects::{Object, Type};

/// The names of a buffer's count and datatype, for messages.
pub struct Names(&'static str, &'static str);

pub const SEND: &Names = &Names("sendcount", "sendtype");
pub const RECEIVE: &Names = &Names("recvcount", "recvtype");
pub const BOTH: &Names = &Names("count", "datatype");

/// A buffer with a count and a datatype.
#[derive(Clone, Copy)]
pub struct Part(pub &'static Names, pub Buffer, pub i64, pub abi::Datatype);

impl Part {
    #[inline(always)]
    fn items<'call>(self) -> Result<(Buffer, u64, &'call Type)> {
        let Self(names, buffer, count, datatype) = self;
        Ok((buffer, unsigned(count, names.0)?, Type::find(datatype, names.1)?))
    }

    /// Converts it, unless it is `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn unless_in_place<T>(self, convert: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        (!self.1.is_in_place()).then(|| convert(self)).transpose()
    }

    #[inline]
    pub fn source(self) -> Result<Source> {
        self.items().and_then(|(buffer, count, datatype)| buffer.source(count, datatype))
    }

    #[inline]
    pub fn sink(self) -> Result<Sink> {
        self.items().and_then(|(buffer, count, datatype)| buffer.sink(count, datatype))
    }

    /// `blocks` blocks, each of this count.
    #[inline]
    fn blocks<'call>(self, blocks: u32) -> Result<Layout<'call>> {
        let (buffer, count, datatype) = self.items()?;
        buffer.check(count * u64::from(blocks > 0), datatype)?;
        Ok(Layout(buffer, Shape::Uniform(count, datatype)))
    }
}

/// A buffer that is cut into blocks.
pub enum Parts {
    /// With one count.
    Equal(Part),
    /// With a count and a displacement for each block.
    Listed(&'static Names, Buffer, Integers, Integers, Types),
}

/// The datatypes of [`Parts`].
pub enum Types {
    /// Displacements count its extents.
    One(abi::Datatype),
    /// Displacements count bytes.
    Each(Unmeasured<abi::Datatype>),
}

/// [`Parts`] that have been read and checked.
pub struct Layout<'call>(Buffer, Shape<'call>);

type List<T> = SmallVec<[T; 16]>;

// It stays on the stack, so that small collectives do not allocate.
#[allow(clippy::large_enum_variant)]
enum Shape<'call> {
    Uniform(u64, &'call Type),
    Varying(List<u64>, List<i64>, &'call Type),
    Mixed(List<u64>, List<i64>, List<Datatype>),
}

impl Parts {
    #[inline]
    pub fn is_equal(&self) -> bool {
        matches!(self, Self::Equal(_))
    }

    #[inline]
    pub fn is_in_place(&self) -> bool {
        let (Self::Equal(Part(_, buffer, ..)) | Self::Listed(_, buffer, ..)) = self;
        buffer.is_in_place()
    }

    #[inline(always)]
    pub fn read<'call>(&self, blocks: u32) -> Result<Layout<'call>> {
        match self {
            Self::Equal(part) => part.blocks(blocks),
            Self::Listed(names, buffer, counts, displacements, types) => {
                let len = blocks as usize;
                listed(names, *buffer, counts.unsigned(len)?, displacements.signed(len)?, types)
            }
        }
    }
}

fn listed<'call>(
    names: &'static Names,
    buffer: Buffer,
    counts: List<u64>,
    displacements: List<i64>,
    types: &Types,
) -> Result<Layout<'call>> {
    let mut places = counts.iter().zip(&displacements);
    let shape = match types {
        Types::One(handle) => {
            let datatype = Type::find(*handle, names.1)?;
            places.try_for_each(|(&count, at)| {
                buffer.check_at(at.wrapping_mul(datatype.extent()), count, datatype)
            })?;
            Shape::Varying(counts, displacements, datatype)
        }
        Types::Each(handles) => {
            let find = |((&count, &at), &handle)| -> Result<Datatype> {
                // Programs leave the type of an empty block null.
                if count == 0 {
                    return Ok(Primitive::Byte.datatype().clone());
                }
                let datatype = Type::find(handle, names.1)?;
                buffer.check_at(at, count, datatype).map(|()| Datatype::clone(datatype))
            };
            let types = places.zip(handles.take(counts.len())?).map(find).collect::<Result<_>>()?;
            Shape::Mixed(counts, displacements, types)
        }
    };
    Ok(Layout(buffer, shape))
}

/// The lowest byte of the first of some items, if they have data.
fn first_byte((address, count, datatype): (*mut u8, u64, &Datatype)) -> Option<*mut u8> {
    (count > 0 && datatype.size() > 0)
        .then(|| address.wrapping_offset(datatype.true_lower_bound() as isize))
}

impl Layout<'_> {
    /// Whether both have a block for one of `ranks` whose data begins at the same byte.
    #[inline(always)]
    pub fn coincides(&self, other: &Self, mut ranks: impl Iterator<Item = u32>) -> bool {
        let same = |rank| {
            let first = |layout: &Self| first_byte(layout.block(rank));
            first(self).is_some_and(|byte| Some(byte) == first(other))
        };
        self.0.address() == other.0.address() && ranks.any(same)
    }

    /// Whether `part` is the block of `rank`, which calls for `MPI_IN_PLACE`.
    #[inline(always)]
    pub fn has_as_block(&self, rank: u32, part: Part) -> bool {
        let block = self.block(rank);
        let same = |(buffer, count, datatype): (Buffer, _, &Type)| {
            first_byte((buffer.address(), count, datatype))
                .is_some_and(|byte| Some(byte) == first_byte(block))
        };
        block.0 == part.1.address() && part.items().is_ok_and(same)
    }

    /// A block's address, count and type.
    #[inline(always)]
    fn block(&self, rank: u32) -> (*mut u8, u64, &Datatype) {
        let index = rank as usize;
        let (offset, count, datatype): (i64, u64, &Datatype) = match &self.1 {
            &Shape::Uniform(count, datatype) => {
                let items = (count as i64).wrapping_mul(rank.into());
                (items.wrapping_mul(datatype.extent()), count, datatype)
            }
            Shape::Varying(counts, at, datatype) => {
                (at[index].wrapping_mul(datatype.extent()), counts[index], datatype)
            }
            Shape::Mixed(counts, at, datatypes) => (at[index], counts[index], &datatypes[index]),
        };
        (self.0.address().wrapping_offset(offset as isize), count, datatype)
    }

    #[inline(always)]
    pub fn blocks(&self) -> Blocks<'_> {
        let base = self.0.address();
        // SAFETY: the C caller vouches for the blocks that it describes.
        unsafe {
            match &self.1 {
                Shape::Uniform(count, datatype) => Blocks::uniform(base, *count, datatype),
                Shape::Varying(counts, at, datatype) => Blocks::varying(base, counts, at, datatype),
                Shape::Mixed(counts, at, datatypes) => Blocks::mixed(base, counts, at, datatypes),
            }
        }
    }
}
