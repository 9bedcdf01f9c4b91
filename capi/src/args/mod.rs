//! C arguments as checked Rust values.
//!
//! An implementation chooses each argument's check by the type that it asks for: `u64` refuses a
//! negative number, [`Out`] a null pointer, and a reference to an object a bad handle. Asking for
//! the C type itself skips the check.
//!
//! Only the exports make these values, from what a C caller passed. They carry that caller's
//! promise that an address holds what the MPI standard says it holds, which is why their methods
//! are safe. Outputs are cells, since C may pass one address twice.

mod arrays;
mod buffer;
mod command;
mod form;
mod parts;
mod status;
mod text;

use std::cell::Cell;
use std::ffi::c_int;

pub use arrays::{CountedArray, Integers, OpenArray, Unmeasured};
pub use buffer::{Buffer, aliased};
pub use command::{Text, WordLists, Words};
pub use form::Form;
pub use parts::{BOTH, Layout, Part, Parts, RECEIVE, SEND, Types};
pub use status::{StatusOut, StatusesOut};
pub use text::TextOut;

use crate::abi;
use crate::fault::{Fault, Result, fault};

/// A type that a C argument of type `Raw` converts to.
pub trait FromC<Raw>: Sized {
    /// Checks and converts the argument called `name`.
    ///
    /// # Safety
    /// `raw` is an argument of an MPI call in progress, whose pointers are null or as the standard
    /// requires. The result must not outlive the call.
    unsafe fn from_c(raw: Raw, name: &'static str) -> Result<Self>;
}

/// Implements [`FromC`] with an expression, which may rely on that trait's safety terms.
macro_rules! from_c {
    ($(<$($generic:ident $(: $bound:path)?),*>)? |$raw:ident: $from:ty, $name:pat_param| -> $to:ty $body:block) => {
        impl$(<$($generic $(: $bound)?),*>)? $crate::args::FromC<$from> for $to {
            #[inline(always)]
            unsafe fn from_c($raw: $from, $name: &'static str) -> $crate::fault::Result<Self> $body
        }
    };
}
pub(crate) use from_c;

/// C's signed integer types.
pub trait Integer: Copy {
    fn widen(self) -> i64;
}

macro_rules! integer {
    ($($c_type:ty),*) => {$(
        impl Integer for $c_type {
            #[inline(always)]
            fn widen(self) -> i64 {
                self as i64
            }
        }
        from_c!(|raw: $c_type, name| -> u64 { unsigned(raw.widen(), name) });
    )*};
}
integer!(c_int, isize, i64);

from_c!(<T: Copy> |raw: T, _| -> T { Ok(raw) });
from_c!(|raw: c_int, _| -> i64 { Ok(raw.widen()) });
from_c!(|raw: isize, _| -> i64 { Ok(raw.widen()) });
from_c!(|raw: c_int, _| -> bool { Ok(raw != 0) });

#[inline(always)]
fn unsigned(value: i64, name: &'static str) -> Result<u64> {
    u64::try_from(value).map_err(|_| negative(value, name))
}

#[cold]
#[inline(never)]
fn negative(value: i64, name: &str) -> Fault {
    let class = if name.contains("count") { abi::MPI_ERR_COUNT } else { abi::MPI_ERR_ARG };
    Fault::new(class, format_args!("{name} must not be negative, but is {value}"))
}

#[cold]
#[inline(never)]
pub fn null(name: &str) -> Fault {
    fault!(MPI_ERR_ARG, "{name} is a null pointer")
}

/// A place for a result, or for a value that is both read and replaced.
pub type Out<'a, T> = &'a Cell<T>;

from_c!(<T> |raw: *mut T, name| -> Out<'_, T> {
    // SAFETY: unless null, it points to a `T`, and a cell has the same layout.
    unsafe { raw.cast::<Cell<T>>().as_ref() }.ok_or_else(|| null(name))
});

from_c!(<T> |raw: *mut T, name| -> Option<Out<'_, T>> {
    // SAFETY: the same terms.
    (!raw.is_null()).then(|| unsafe { Out::from_c(raw, name) }).transpose()
});

/// A place for an integer whose width depends on the form of the function.
pub struct CountOut<'a> {
    place: Place<'a>,
    name: &'static str,
}

enum Place<'a> {
    Narrow(Out<'a, c_int>),
    Wide(Out<'a, i64>),
}

const _: () = assert!(size_of::<isize>() == size_of::<i64>(), "MPI_Aint is taken for an MPI_Count");

from_c!(|raw: *mut c_int, name| -> CountOut<'_> {
    // SAFETY: the same terms.
    Ok(Self { place: Place::Narrow(unsafe { Out::from_c(raw, name) }?), name })
});
from_c!(|raw: *mut i64, name| -> CountOut<'_> {
    // SAFETY: the same terms.
    Ok(Self { place: Place::Wide(unsafe { Out::from_c(raw, name) }?), name })
});
from_c!(|raw: *mut isize, name| -> CountOut<'_> {
    // SAFETY: the two integers have one layout.
    unsafe { Self::from_c(raw.cast::<i64>(), name) }
});

impl CountOut<'_> {
    pub fn get(&self) -> i64 {
        match self.place {
            Place::Narrow(place) => place.get().into(),
            Place::Wide(place) => place.get(),
        }
    }

    /// Stores `value`, or fails if it does not fit.
    pub fn set(&self, value: impl Into<i128>) -> Result {
        let value = value.into();
        self.store(value).ok_or_else(|| {
            let name = self.name;
            fault!(
                MPI_ERR_VALUE_TOO_LARGE,
                "{name} cannot hold {value}; call the function's _c form"
            )
        })
    }

    /// Stores `value`, or `MPI_UNDEFINED` if there is none or it does not fit.
    pub fn set_or_undefined(&self, value: Option<u64>) {
        if value.and_then(|value| self.store(value.into())).is_none() {
            self.store(abi::MPI_UNDEFINED.into());
        }
    }

    fn store(&self, value: i128) -> Option<()> {
        match self.place {
            Place::Narrow(place) => place.set(value.try_into().ok()?),
            Place::Wide(place) => place.set(value.try_into().ok()?),
        }
        Some(())
    }
}
