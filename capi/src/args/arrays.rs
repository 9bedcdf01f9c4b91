//! Array arguments. An empty array may be null.

use std::cell::Cell;
use std::ffi::c_int;
use std::slice;

use super::{Integer, from_c, null, unsigned};
use crate::fault::Result;

/// An array's address, with the value and name of the argument that holds its length.
#[derive(Clone, Copy)]
pub struct CountedArray<P>(pub P, pub i64, pub &'static str);

/// The address of an array whose length no argument holds.
#[derive(Clone, Copy)]
pub struct OpenArray<P>(pub P);

/// # Safety
/// Unless null, `start` points to `len` items that outlive `'a`.
#[inline(always)]
unsafe fn items<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    match len {
        0 => Ok(&[]),
        _ if start.is_null() => Err(null(name)),
        // SAFETY: the caller's terms.
        _ => Ok(unsafe { slice::from_raw_parts(start, len) }),
    }
}

from_c!(<T> |raw: CountedArray<*const T>, name| -> &[T] {
    // SAFETY: the array has the length that came with it.
    unsafe { items(raw.0, unsigned(raw.1, raw.2)? as usize, name) }
});

from_c!(<T> |raw: CountedArray<*mut T>, name| -> &[Cell<T>] {
    // SAFETY: the array has the length that came with it, and a cell has the layout of its value.
    unsafe { items(raw.0.cast_const().cast(), unsigned(raw.1, raw.2)? as usize, name) }
});

from_c!(<T: Integer> |raw: CountedArray<*const T>, name| -> Vec<i64> {
    // SAFETY: the same terms.
    let values = unsafe { <&[T]>::from_c(raw, name) }?;
    Ok(values.iter().map(|value| value.widen()).collect())
});

from_c!(<T: Integer> |raw: CountedArray<*const T>, name| -> Vec<u64> {
    // SAFETY: the same terms.
    let values = unsafe { <&[T]>::from_c(raw, name) }?;
    values.iter().map(|value| unsigned(value.widen(), name)).collect()
});

/// An array whose length follows from other arguments, such as the size of a communicator.
pub struct Unmeasured<T> {
    start: *const T,
    name: &'static str,
}

from_c!(<T> |raw: OpenArray<*const T>, name| -> Unmeasured<T> { Ok(Self { start: raw.0, name }) });
from_c!(<T> |raw: OpenArray<*mut T>, name| -> Unmeasured<Cell<T>> {
    Ok(Self { start: raw.0.cast_const().cast(), name })
});

impl<T> Unmeasured<T> {
    /// Whether the caller passed this constant in place of an array.
    pub fn is(&self, constant: usize) -> bool {
        self.start.addr() == constant
    }

    /// The items, given the length that the standard requires of this array.
    pub fn take(&self, len: usize) -> Result<&[T]> {
        // SAFETY: the C caller vouches for that length.
        unsafe { items(self.start, len, self.name) }
    }
}

/// An [`Unmeasured`] array of integers whose width depends on the form of the function.
pub enum Integers {
    Narrow(Unmeasured<c_int>),
    Wide(Unmeasured<i64>),
}

from_c!(|raw: OpenArray<*const c_int>, name| -> Integers {
    Ok(Self::Narrow(Unmeasured { start: raw.0, name }))
});
from_c!(|raw: OpenArray<*const i64>, name| -> Integers {
    Ok(Self::Wide(Unmeasured { start: raw.0, name }))
});
from_c!(|raw: OpenArray<*const isize>, name| -> Integers {
    Ok(Self::Wide(Unmeasured { start: raw.0.cast(), name }))
});

impl Integers {
    pub fn signed<L: FromIterator<i64>>(&self, len: usize) -> Result<L> {
        Ok(self.values(len)?.collect())
    }

    fn values(&self, len: usize) -> Result<impl Iterator<Item = i64>> {
        let (narrow, wide): (&[c_int], &[i64]) = match self {
            Self::Narrow(array) => (array.take(len)?, &[]),
            Self::Wide(array) => (&[], array.take(len)?),
        };
        Ok(narrow.iter().map(|value| value.widen()).chain(wide.iter().copied()))
    }

    pub fn unsigned<L: FromIterator<u64>>(&self, len: usize) -> Result<L> {
        let (Self::Narrow(Unmeasured { name, .. }) | Self::Wide(Unmeasured { name, .. })) = self;
        self.values(len)?.map(|value| unsigned(value, name)).collect()
    }
}
