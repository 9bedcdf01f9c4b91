//! The MPI 5.0 standard ABI. Its values are in `table/abi/standard.abi`.

use std::ffi::{c_int, c_void};

pub use generated::*;

/// What `MPI_Abi_get_version` reports.
pub const VERSION: (c_int, c_int) = (MPI_ABI_VERSION, MPI_ABI_SUBVERSION);

macro_rules! handle {
    ($name:ident, [$($predefined:ident,)*]) => {
        #[derive(Clone, Copy, PartialEq)]
        #[repr(transparent)]
        pub struct $name(usize);

        impl abi::Handle for $name {
            const TYPE: &str = concat!("MPI_", stringify!($name));
            const PREDEFINED: &[(Self, &str)] = &[$(($predefined, stringify!($predefined))),*];

            #[inline(always)]
            fn from_bits(bits: u32) -> Self {
                Self(bits as usize)
            }

            #[inline(always)]
            fn bits(self) -> usize {
                self.0
            }
        }
    };
}

#[allow(dead_code, non_camel_case_types, reason = "the whole ABI, under its C names")]
mod generated {
    use super::{c_int, c_void};
    use crate::abi;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
    include!(concat!(env!("OUT_DIR"), "/callbacks.rs"));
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
