//! MPICH's ABI. Its values are in `table/abi/mpich.abi`.

use std::ffi::c_int;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use super::{Errhandler, MPI_ERRORS_RETURN, MPIR_ERRORS_THROW_EXCEPTIONS, T_pvar_handle};

/// What `MPI_Abi_get_version` reports: this is not the standard ABI.
pub const VERSION: (c_int, c_int) = (-1, -1);

/// No function has this address. The header names `MPIR_Dup_fn`, which is called like any other.
pub const MPI_COMM_DUP_FN: usize = 0;

// Programs read these from variables, so any value that is no address will do.
pub const MPI_UNWEIGHTED: usize = 10;
pub const MPI_WEIGHTS_EMPTY: usize = 11;
pub const MPI_T_PVAR_ALL_HANDLES: T_pvar_handle = T_pvar_handle(1);

/// Fortran numbers each predefined key one above C.
pub const FORTRAN_KEY_OFFSET: c_int = 1;

/// What Fortran's constants for ignoring statuses are the addresses of.
type Ignored = [AtomicI32; 5];

variables! {
    "MPI_UNWEIGHTED" UNWEIGHTED: usize = MPI_UNWEIGHTED;
    "MPI_WEIGHTS_EMPTY" WEIGHTS_EMPTY: usize = MPI_WEIGHTS_EMPTY;
    "MPI_T_PVAR_ALL_HANDLES" ALL_HANDLES: T_pvar_handle = MPI_T_PVAR_ALL_HANDLES;
    // The Fortran library writes these.
    "MPIR_fortran_true" TRUE: AtomicI32 = AtomicI32::new(1);
    "MPIR_fortran_false" FALSE: AtomicI32 = AtomicI32::new(0);
    "MPIR_F08_MPI_STATUS_IGNORE_OBJ" STATUS: Ignored = [const { AtomicI32::new(0) }; 5];
    "MPIR_F08_MPI_STATUSES_IGNORE_OBJ" STATUSES: Ignored = [const { AtomicI32::new(0) }; 5];
    "MPI_F08_STATUS_IGNORE" F08_STATUS: AtomicPtr<Ignored> = AtomicPtr::new((&raw const STATUS).cast_mut());
    "MPI_F08_STATUSES_IGNORE" F08_STATUSES: AtomicPtr<Ignored> = AtomicPtr::new((&raw const STATUSES).cast_mut());
}

/// A number below 256 that no two predefined handles of a kind share. The pair types differ from
/// others only in their top byte.
#[inline(always)]
pub fn predefined_index(handle: usize) -> usize {
    (handle ^ (handle >> 24 & 0x80)) % 256
}

/// The C++ bindings throw when a call returns an error.
pub fn returns_errors(handler: Errhandler) -> bool {
    matches!(handler, MPI_ERRORS_RETURN | MPIR_ERRORS_THROW_EXCEPTIONS)
}

/// `MPI_Status`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Status {
    low_bytes: u32,
    /// The rest of the size, above a bit that says whether the operation was cancelled.
    high_bytes: u32,
    pub source: c_int,
    pub tag: c_int,
    pub error: c_int,
}

impl Status {
    pub fn bytes(&self) -> u64 {
        u64::from(self.low_bytes) | u64::from(self.high_bytes >> 1) << 32
    }

    pub fn set_bytes(&mut self, bytes: u64) {
        self.low_bytes = bytes as u32;
        self.high_bytes = ((bytes >> 32) as u32) << 1 | self.high_bytes & 1;
    }

    pub fn cancelled(&self) -> bool {
        self.high_bytes & 1 != 0
    }

    pub fn set_cancelled(&mut self, cancelled: bool) {
        self.high_bytes = self.high_bytes & !1 | u32::from(cancelled);
    }
}
