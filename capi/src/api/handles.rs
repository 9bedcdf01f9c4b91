//! Handles as integers.

use std::ffi::c_int;

use crate::abi::Handle;

pub fn to_int(handle: impl Handle) -> c_int {
    handle.bits() as c_int
}

pub fn from_int<H: Handle>(value: c_int) -> H {
    H::from_bits(value as u32)
}
