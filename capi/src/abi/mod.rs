//! All that depends on the ABI: handle types, constants, the status layout and callback types.
//!
//! The rest of the crate names these and never their values, so each ABI is a module with the
//! same names.

use std::sync::atomic::AtomicUsize;

/// Exports variables, under names that constants may have too.
macro_rules! variables {
    ($($name:literal $static:ident: $type:ty = $value:expr;)*) => {$(
        #[allow(unsafe_code)]
        #[unsafe(export_name = $name)]
        static $static: $type = $value;
    )*};
}

// The Fortran library writes these.
variables! {
    "MPI_F_STATUS_IGNORE" F_STATUS: AtomicUsize = AtomicUsize::new(0);
    "MPI_F_STATUSES_IGNORE" F_STATUSES: AtomicUsize = AtomicUsize::new(0);
}

#[cfg_attr(mpich_abi, path = "mpich.rs")]
#[cfg_attr(not(mpich_abi), path = "standard.rs")]
mod chosen;

pub use chosen::*;
pub use generated::*;

macro_rules! handle {
    ($name:ident, $bits:ty, [$($predefined:ident,)*]) => {
        #[derive(Clone, Copy, PartialEq)]
        #[repr(transparent)]
        pub struct $name(pub(super) $bits);

        impl abi::Handle for $name {
            const TYPE: &str = concat!("MPI_", stringify!($name));
            const PREDEFINED: &[(Self, &str)] = &[$(($predefined, stringify!($predefined))),*];

            #[inline(always)]
            fn from_bits(bits: u32) -> Self {
                Self(bits as $bits)
            }

            #[inline(always)]
            fn bits(self) -> usize {
                self.0 as usize
            }
        }
    };
}

#[allow(dead_code, non_camel_case_types, reason = "the whole ABI, under its C names")]
mod generated {
    use std::ffi::{c_int, c_void};

    use crate::abi;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
    include!(concat!(env!("OUT_DIR"), "/callbacks.rs"));
}

/// One of C's handle types.
pub trait Handle: Copy + PartialEq + 'static {
    /// The C type's name.
    const TYPE: &str;
    /// The predefined handles with their names, the null handle first.
    const PREDEFINED: &[(Self, &str)];
    /// The handle that names no object.
    const NULL: Self = Self::PREDEFINED[0].0;

    /// Makes a handle from the 32 bits that every valid one fits in.
    fn from_bits(bits: u32) -> Self;

    /// The handle's value, which is wider than 32 bits only if it is garbage.
    fn bits(self) -> usize;

    /// The name of a predefined handle.
    fn name(self) -> Option<&'static str> {
        Self::PREDEFINED.iter().find(|entry| entry.0 == self).map(|entry| entry.1)
    }
}
