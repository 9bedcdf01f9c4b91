//! Attributes' values, which C and Fortran read differently.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Arc;

use super::Cached;
use crate::abi;

/// A pointer of the program's, which is only handed back to it.
#[derive(Clone, Copy)]
pub struct Value(pub usize);

impl Value {
    pub fn from_c(pointer: *mut c_void) -> Self {
        Self(pointer.expose_provenance())
    }

    /// C reads an integer through its address.
    pub fn integer<T>(place: &T) -> Self {
        Self::from_c(ptr::from_ref(place).cast_mut().cast())
    }

    pub fn to_c(self) -> *mut c_void {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

/// Who sets or reads an attribute, numbered as MPICH's bindings do.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    C = 0,
    Fortran = 1,
}

impl Language {
    /// A higher bit tells Fortran's two sizes of integer apart, which a little-endian reader need not.
    pub fn of(number: c_int) -> Self {
        if number & 1 == 0 { Self::C } else { Self::Fortran }
    }
}

#[derive(Clone)]
pub enum Attribute {
    /// What C set. Fortran reads the address as an integer.
    Address(Value),
    /// What Fortran set. C reads a pointer to it, which is valid while the attribute lasts.
    Integer(Arc<usize>),
}

impl Attribute {
    pub fn new(language: Language, value: *mut c_void) -> Self {
        match language {
            Language::C => Self::Address(Value::from_c(value)),
            Language::Fortran => Self::Integer(Arc::new(value.expose_provenance())),
        }
    }

    /// For a predefined key as Fortran numbers it, its value if it has one.
    pub fn predefined_for_fortran(object: &impl Cached, key: c_int) -> Option<Option<Self>> {
        let key = key.wrapping_sub(abi::FORTRAN_KEY_OFFSET);
        let read = |value: Value| {
            // SAFETY: each other predefined value points to an integer of the size that the standard gives.
            let integer = unsafe {
                match key {
                    abi::MPI_WIN_BASE => return Self::Address(value),
                    abi::MPI_WIN_SIZE => value.to_c().cast::<isize>().read(),
                    _ => value.to_c().cast::<c_int>().read() as isize,
                }
            };
            Self::Integer(Arc::new(integer as usize))
        };
        Some(object.predefined_attribute(key)?.map(read))
    }

    pub fn language(&self) -> Language {
        match self {
            Self::Address(_) => Language::C,
            Self::Integer(_) => Language::Fortran,
        }
    }

    pub fn for_c(&self) -> *mut c_void {
        match self {
            Self::Address(value) => value.to_c(),
            Self::Integer(integer) => Value::integer::<usize>(integer).to_c(),
        }
    }

    pub fn for_fortran(&self) -> *mut c_void {
        match self {
            Self::Address(value) => value.to_c(),
            Self::Integer(integer) => Value(**integer).to_c(),
        }
    }

    /// What a copy callback in C made of this. The pointer that it was given would not outlive the
    /// original, so that stands for the same integer.
    pub fn copied_by_c(&self, new: *mut c_void) -> Self {
        if new == self.for_c() { self.clone() } else { Self::new(Language::C, new) }
    }
}
