//! All that depends on the ABI: handle types, constants, the status layout and callback types.
//!
//! The rest of the crate names these and never their values, so another ABI is another module
//! with the same names.

mod standard;

pub use standard::*;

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
