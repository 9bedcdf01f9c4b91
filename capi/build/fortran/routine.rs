//! A function of the table as Fortran sees it.

use crate::table::{Direction, Function, Parameter};
use crate::types::Width;

pub struct Routine {
    pub function: Function,
    pub standing: Standing,
    /// The function of `capi/fortran` to call instead of C's.
    pub adapter: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Current,
    /// Not in `mpi_f08`.
    Deprecated,
    /// Only in the library.
    Removed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    /// `mpif.h` and `use mpi`: a handle is an integer, and a buffer an address.
    Classic,
    /// `use mpi_f08`: a handle has a type, and a buffer is an array descriptor.
    Modern,
}

/// How a parameter crosses between the languages.
#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Number,
    Logical,
    /// Counts from 1.
    Index,
    Handle,
    Status,
    Buffer,
    /// A pointer that MPI returns.
    Address,
    Text,
    /// Strings that an adapter converts.
    Chars,
    Procedure,
}

impl Parameter {
    pub fn class(&self) -> Class {
        match self.kind.as_str() {
            "int" | "count" | "bytes" | "displ" | "range" | "Aint" | "Count" | "Offset" => {
                Class::Number
            }
            "bool" => Class::Logical,
            "index" => Class::Index,
            "Status" => Class::Status,
            "pointer" if self.direction == Direction::Out => Class::Address,
            "buffer" | "pointer" => Class::Buffer,
            "string" => Class::Text,
            "chars" => Class::Chars,
            kind if kind.contains("_function") => Class::Procedure,
            _ => Class::Handle,
        }
    }

    /// The address of a detached buffer, which only `mpi_f08` returns. The others take any buffer
    /// there and leave it alone.
    pub fn is_detached(&self) -> bool {
        self.name == "buffer_addr"
    }
}

impl Routine {
    pub fn has(&self, class: Class) -> bool {
        self.function.parameters.iter().any(|parameter| parameter.class() == class)
    }

    pub fn takes(&self, callback: &Function) -> bool {
        self.function.parameters.iter().any(|it| it.kind.trim_end_matches("+c") == callback.name)
    }

    /// Whether only `mpi_f08` has it, as a large-count form with an entry of its own.
    pub fn is_large(&self) -> bool {
        self.function.name.ends_with("_c")
    }

    pub fn is_classic(&self) -> bool {
        !self.is_large()
    }

    /// Whether it returns a pointer, which `use mpi` takes as an integer or as a `C_PTR`.
    pub fn allocates(&self) -> bool {
        self.function.parameters.iter().any(|it| it.class() == Class::Address && !it.is_detached())
    }

    /// The name of a form's specific procedure in `mpi_f08`.
    pub fn modern_name(&self, form: &str) -> String {
        format!("{form}_f08{}", if self.has(Class::Buffer) { "ts" } else { "" })
    }

    /// The generic name of a form in `mpi_f08`, unless the ordinary form has the same types.
    pub fn generic_name<'a>(&self, form: &'a str, width: Width) -> Option<&'a str> {
        let widens = |it: &Parameter| matches!(it.kind.as_str(), "count" | "displ");
        // Fortran cannot choose between procedures by their callbacks.
        if self.has(Class::Procedure) {
            Some(form)
        } else if width == Width::Large && !self.function.parameters.iter().any(widens) {
            None
        } else {
            Some(form.trim_end_matches("_c"))
        }
    }
}
