//! The buffers of a collective. They are checked when asked for, because a rank may pass anything
//! for one that it does not use.

use weft::datatype::{Sink, Source};
use weft::mpi::raw::Blocks;

use super::{Buffer, Integers, unsigned};
use crate::abi;
use crate::fault::Result;
use crate::objects::{Object, Type};

/// The names of a buffer's count and datatype, for messages.
pub struct Names(&'static str, &'static str);

pub const SEND: &Names = &Names("sendcount", "sendtype");
pub const RECEIVE: &Names = &Names("recvcount", "recvtype");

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

    /// The count is that of each rank's block.
    #[inline]
    pub fn blocks<'call>(self) -> Result<Blocks<'call>> {
        let (buffer, count, datatype) = self.items()?;
        buffer.check(count, datatype)?;
        // SAFETY: the C caller vouches for a block for each rank.
        Ok(unsafe { Blocks::uniform(buffer.address(), count, datatype) })
    }
}

/// A buffer with a count and a displacement for each rank, and a datatype.
pub struct Parts(pub &'static Names, pub Buffer, pub Integers, pub Integers, pub abi::Datatype);

/// [`Parts`] that have been read and checked.
pub struct Layout<'call> {
    buffer: Buffer,
    counts: Vec<u64>,
    displacements: Vec<i64>,
    datatype: &'call Type,
}

impl Parts {
    pub fn is_in_place(&self) -> bool {
        self.1.is_in_place()
    }

    pub fn read<'call>(self, ranks: u32) -> Result<Layout<'call>> {
        let Self(names, buffer, counts, displacements, datatype) = self;
        let (counts, displacements) =
            (counts.unsigned(ranks as usize)?, displacements.signed(ranks as usize)?);
        let datatype = Type::find(datatype, names.1)?;
        for (&count, &displacement) in counts.iter().zip(&displacements) {
            buffer.check_at(displacement, count, datatype)?;
        }
        Ok(Layout { buffer, counts, displacements, datatype })
    }
}

impl Layout<'_> {
    pub fn blocks(&self) -> Blocks<'_> {
        // SAFETY: the C caller vouches for the blocks that it describes.
        unsafe {
            Blocks::varying(self.buffer.address(), &self.counts, &self.displacements, self.datatype)
        }
    }
}
