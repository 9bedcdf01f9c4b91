//! The address of a user's data, which a count and a datatype turn into a source or a sink.

use std::ffi::c_void;

use weft::datatype::{Sink, Source};
use weft::mpi::raw::Operands;

use super::from_c;
use crate::abi;
use crate::fault::{Fault, Result, fault};
use crate::objects::Type;

/// No data lies at an address below this.
const FIRST_PAGE: i64 = 4096;

/// A choice buffer. The C caller keeps it valid until the operation that it is given to completes.
#[derive(Clone, Copy)]
pub struct Buffer(*mut u8);

from_c!(|raw: *const c_void, _| -> Buffer { Ok(Self(raw.cast_mut().cast())) });
from_c!(|raw: *mut c_void, _| -> Buffer { Ok(Self(raw.cast())) });

impl Buffer {
    pub const IN_PLACE: Self = Self(std::ptr::without_provenance_mut(abi::MPI_IN_PLACE));

    #[inline(always)]
    pub fn address(self) -> *mut u8 {
        self.0
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.0.addr() == abi::MPI_IN_PLACE
    }

    #[inline(always)]
    pub fn source(self, count: u64, datatype: &Type) -> Result<Source> {
        self.check(count, datatype)?;
        // SAFETY: the C caller vouches for the items that it describes.
        Ok(unsafe { Source::typed(self.0, count, datatype) }?)
    }

    #[inline(always)]
    pub fn sink(self, count: u64, datatype: &Type) -> Result<Sink> {
        self.check(count, datatype)?;
        // SAFETY: the C caller vouches for the items that it describes.
        Ok(unsafe { Sink::typed(self.0, count, datatype) }?)
    }

    /// The operands of a reduction of `count` items that sends from here. `receive` is `None` if
    /// this rank has no use for it, and otherwise has the count of the result.
    #[inline(always)]
    pub fn operands(
        self,
        receive: Option<(Self, u64)>,
        count: u64,
        datatype: &Type,
    ) -> Result<Operands<'_>> {
        let send = Some(self).filter(|send| !send.is_in_place() || receive.is_none());
        send.map_or(Ok(()), |send| send.check(count, datatype))?;
        if let Some((receive, results)) = receive {
            receive.check(if send.is_some() { results } else { count }, datatype)?;
            if receive.0 == self.0 && results > 0 && datatype.size() > 0 {
                return Err(aliased());
            }
        }
        let receive = receive.map_or(std::ptr::null_mut(), |receive| receive.0.address());
        // SAFETY: the C caller vouches for both buffers, and that they do not overlap.
        Ok(unsafe { Operands::new(send.map(|send| send.0.cast_const()), receive, count, datatype) })
    }

    /// `len` bytes from `offset` on, which the C caller has said that the buffer holds.
    pub fn bytes(self, offset: u64, len: u64) -> Result<Sink> {
        if self.0.is_null() && len > 0 {
            return Err(fault!(MPI_ERR_BUFFER, "the buffer for {len} bytes is a null pointer"));
        }
        // SAFETY: the C caller vouches for the size that it gave.
        Ok(unsafe { Sink::bytes(self.0.wrapping_add(offset as usize), len as usize) })
    }

    /// Refuses an uncommitted type, and an address at which the items cannot be.
    #[inline(always)]
    pub fn check(self, count: u64, datatype: &Type) -> Result {
        self.check_at(0, count, datatype)
    }

    /// Checks items that begin `offset` bytes into the buffer.
    #[inline(always)]
    pub fn check_at(self, offset: i64, count: u64, datatype: &Type) -> Result {
        if self.0.is_null() || self.is_in_place() || !datatype.is_committed() {
            self.check_closely(offset, count, datatype)?;
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn check_closely(self, offset: i64, count: u64, datatype: &Type) -> Result {
        let start = offset.wrapping_add(datatype.true_lower_bound());
        if !datatype.is_committed() {
            Err(fault!(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit first"))
        } else if datatype.packed_size(count)? == 0 {
            Ok(())
        } else if self.is_in_place() {
            Err(fault!(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer"))
        } else if start < FIRST_PAGE {
            Err(fault!(MPI_ERR_BUFFER, "the buffer is a null pointer, but the count is {count}"))
        } else {
            Ok(())
        }
    }
}

#[cold]
pub fn aliased() -> Fault {
    fault!(MPI_ERR_BUFFER, "the send and receive buffers are the same; pass MPI_IN_PLACE for one")
}
