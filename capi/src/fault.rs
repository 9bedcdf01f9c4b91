//! Why a call failed, on its way to an error handler.

use std::ffi::c_int;
use std::fmt;

use weft::{datatype, mpi};

use crate::abi::{self, Handle};
use crate::classes;

pub type Result<T = ()> = std::result::Result<T, Fault>;

/// One pointer wide, so that success costs a test of a register.
pub struct Fault(pub Box<Detail>);

pub struct Detail {
    pub class: c_int,
    pub text: String,
    /// The communicator of the request or message that failed.
    pub comm: Option<abi::Comm>,
    /// What the call returns after the handler: nearly always the class.
    pub returned: c_int,
    /// Whether a handler has heard of it already.
    pub is_reported: bool,
}

/// `fault!(MPI_ERR_ARG, "format", arguments)` makes a [`Fault`].
macro_rules! fault {
    ($class:ident, $($text:tt)*) => {
        $crate::fault::Fault::new($crate::abi::$class, format_args!($($text)*))
    };
}
pub(crate) use fault;

impl Fault {
    #[inline(always)]
    pub fn new(class: c_int, text: fmt::Arguments) -> Self {
        Self(Detail::new(class, text))
    }

    pub fn class(&self) -> c_int {
        self.0.class
    }

    /// Makes a call return the `code` of an error that a handler has heard of.
    pub fn reported(code: c_int) -> Self {
        let mut fault = Self::new(code, format_args!(""));
        fault.0.is_reported = true;
        fault
    }

    /// Makes the call return `code`, while its handler still hears of the class.
    pub fn returning(mut self, code: c_int) -> Self {
        self.0.returned = code;
        self
    }
}

impl Detail {
    #[cold]
    #[inline(never)]
    fn new(class: c_int, text: fmt::Arguments) -> Box<Self> {
        Box::new(Self {
            class,
            text: text.to_string(),
            comm: None,
            returned: class,
            is_reported: false,
        })
    }
}

impl From<mpi::Error> for Fault {
    #[cold]
    #[inline(never)]
    fn from(error: mpi::Error) -> Self {
        let mut fault = Self::new(classes::code(error.class()), format_args!("{error}"));
        // Each communicator is labelled with its handle.
        fault.0.comm = (error.label() != 0).then(|| Handle::from_bits(error.label()));
        fault
    }
}

impl From<datatype::Error> for Fault {
    #[cold]
    #[inline(never)]
    fn from(error: datatype::Error) -> Self {
        mpi::Error::from(error).into()
    }
}
