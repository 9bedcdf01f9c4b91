//! The MPI 5.0 standard ABI. Its values are in `table/abi/standard.abi`.

use std::ffi::c_int;
use std::sync::atomic::AtomicUsize;

use super::{Errhandler, MPI_ABI_SUBVERSION, MPI_ABI_VERSION, MPI_ERRORS_RETURN};

/// What `MPI_Abi_get_version` reports.
pub const VERSION: (c_int, c_int) = (MPI_ABI_VERSION, MPI_ABI_SUBVERSION);

/// Fortran and C number the predefined keys alike.
pub const FORTRAN_KEY_OFFSET: c_int = 0;

// The Fortran library writes these.
variables! {
    "MPI_F08_STATUS_IGNORE" F08_STATUS: AtomicUsize = AtomicUsize::new(0);
    "MPI_F08_STATUSES_IGNORE" F08_STATUSES: AtomicUsize = AtomicUsize::new(0);
}

/// A number below 256 that no two predefined handles of a kind share.
#[inline(always)]
pub fn predefined_index(handle: usize) -> usize {
    handle % 256
}

pub fn returns_errors(handler: Errhandler) -> bool {
    handler == MPI_ERRORS_RETURN
}

/// `MPI_Status`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Status {
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
    /// The low and the high half: the structure is aligned only for an `int`.
    bytes: [u32; 2],
    cancelled: c_int,
    unused: [c_int; 2],
}

const _: () = assert!(size_of::<Status>() == 32 && align_of::<Status>() == 4);

impl Status {
    pub fn bytes(&self) -> u64 {
        u64::from(self.bytes[0]) | u64::from(self.bytes[1]) << 32
    }

    pub fn set_bytes(&mut self, bytes: u64) {
        self.bytes = [bytes as u32, (bytes >> 32) as u32];
    }

    pub fn cancelled(&self) -> bool {
        self.cancelled != 0
    }

    pub fn set_cancelled(&mut self, cancelled: bool) {
        self.cancelled = cancelled.into();
    }
}
