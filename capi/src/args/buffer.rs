//! The address of a user's data, which a count and a datatype turn into a source or a sink.

use std::ffi::c_void;

use weft::datatype::{Sink, Source};

use super::from_c;
use crate::abi;
use crate::fault::{Result, fault};
use crate::objects::Type;

/// No data lies at an address below this.
const FIRST_PAGE: i64 = 4096;

/// A choice buffer. The C caller keeps it valid until the operation that it is given to completes.
#[derive(Clone, Copy)]
pub struct Buffer(*mut u8);

from_c!(|raw: *const c_void, _| -> Buffer { Ok(Self(raw.cast_mut().cast())) });
from_c!(|raw: *mut c_void, _| -> Buffer { Ok(Self(raw.cast())) });

impl Buffer {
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
        if self.0.is_null() || self.is_in_place() || !datatype.is_committed() {
            self.check_closely(count, datatype)?;
        }
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn check_closely(self, count: u64, datatype: &Type) -> Result {
        if !datatype.is_committed() {
            Err(fault!(MPI_ERR_TYPE, "the datatype is not committed; call MPI_Type_commit first"))
        } else if datatype.packed_size(count)? == 0 {
            Ok(())
        } else if self.is_in_place() {
            Err(fault!(MPI_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer"))
        } else if (0..FIRST_PAGE).contains(&datatype.true_lower_bound()) {
            Err(fault!(MPI_ERR_BUFFER, "the buffer is a null pointer, but the count is {count}"))
        } else {
            Ok(())
        }
    }
}
