//! The parameter types that the table may use, and how C and Rust spell them.

use crate::table::{Direction, Parameter};

/// Whether a function is meant in its ordinary or its large-count (`_c`) form.
#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Ordinary,
    Large,
}

/// A type's C and Rust spelling.
type Spelling = (&'static str, &'static str);

const INT: Spelling = ("int", "c_int");
const AINT: Spelling = ("MPI_Aint", "isize");
const COUNT: Spelling = ("MPI_Count", "i64");

/// Types that widen in the large-count form.
const WIDENING: &[(&str, Spelling, Spelling)] =
    &[("count", INT, COUNT), ("bytes", AINT, COUNT), ("displ", INT, AINT)];

/// `bool` and `index` are plain integers in C, and differ in Fortran.
const FIXED: &[(&str, Spelling)] = &[
    ("int", INT),
    ("bool", INT),
    ("index", INT),
    ("Aint", AINT),
    ("Count", COUNT),
    ("Offset", ("MPI_Offset", "i64")),
    ("double", ("double", "f64")),
    ("void", ("void", "()")),
    ("pointer", ("void *", "*mut c_void")),
    ("argv", ("char **", "*mut *mut c_char")),
    ("range", ("int", "[c_int; 3]")),
    ("buffer", ("void", "c_void")),
    ("string", ("char", "c_char")),
    // A Fortran string, or an array of them, with its length. Only `table/fortran` has it.
    ("chars", ("struct chars", "()")),
    ("Status", ("MPI_Status", "abi::Status")),
];

/// Any other capitalised name is a handle or a callback, `MPI_` + that name in C.
pub fn is_known(name: &str) -> bool {
    name.starts_with(char::is_uppercase)
        || FIXED.iter().any(|entry| entry.0 == name)
        || WIDENING.iter().any(|entry| entry.0 == name)
}

/// The C and the Rust name of the type `name`.
pub fn spell(name: &str, width: Width) -> (String, String) {
    let widening = WIDENING.iter().find(|entry| entry.0 == name);
    let builtin = widening
        .map(|entry| if width == Width::Large { entry.2 } else { entry.1 })
        .or_else(|| FIXED.iter().find(|entry| entry.0 == name).map(|entry| entry.1));
    if let Some((c, rust)) = builtin {
        return (c.into(), rust.into());
    }
    let name = name.replace("+c", if width == Width::Large { "_c" } else { "" });
    if name.contains("_function") {
        (format!("MPI_{name} *"), format!("Option<abi::{name}>"))
    } else {
        (format!("MPI_{name}"), format!("abi::{name}"))
    }
}

impl Parameter {
    fn is_pointer(&self) -> bool {
        self.direction != Direction::In
            || (self.length.is_some() && self.kind != "argv")
            || matches!(self.kind.as_str(), "buffer" | "string" | "chars" | "Status")
    }

    /// The parameter as a C prototype declares it. Arrays are declared as pointers, because
    /// compilers warn when a constant like `MPI_STATUSES_IGNORE` is passed for an array.
    pub fn c(&self, width: Width) -> String {
        let (name, base) = (&self.name, spell(&self.kind, width).0);
        let space = if base.ends_with('*') { "" } else { " " };
        match (self.kind.as_str(), self.direction) {
            ("range", _) => format!("int {name}[][3]"),
            // The standard declares `void **` as `void *`, to spare callers a cast.
            ("pointer", _) => format!("void *{name}"),
            _ if !self.is_pointer() => format!("{base}{space}{name}"),
            (_, Direction::In) if !base.ends_with('*') => format!("const {base} *{name}"),
            _ => format!("{base}{space}*{name}"),
        }
    }

    /// The type with which the parameter arrives in Rust.
    pub fn rust(&self, width: Width) -> String {
        let base = spell(&self.kind, width).1;
        match self.direction {
            _ if !self.is_pointer() => base,
            Direction::In => format!("*const {base}"),
            Direction::Out | Direction::InOut => format!("*mut {base}"),
        }
    }
}
