//! Writes the interface blocks of the modules.

use super::routine::{Class, Method, Routine, Standing};
use super::sections::Treatment;
use crate::table::{Direction, Function, Parameter};
use crate::types::{self, Width};

const PREFIXES: [&str; 2] = ["MPI", "PMPI"];

/// For `use mpi`.
pub fn classic(routines: &[Routine]) -> String {
    let mut out = String::new();
    for routine in routines.iter().filter(|it| it.is_classic() && it.standing != Standing::Removed)
    {
        for prefix in PREFIXES {
            let name = format!("{prefix}_{}", routine.function.name);
            let body = |name: &str| procedure(routine, name, Width::Ordinary, Method::Classic);
            out += &if routine.allocates() {
                let bodies = body(&name) + &body(&format!("{name}_cptr"));
                format!("interface {name}\n{bodies}end interface\n")
            } else {
                format!("interface\n{}end interface\n", body(&name))
            };
        }
    }
    out
}

/// For `use mpi_f08`.
pub fn modern(routines: &[Routine]) -> String {
    let mut out = String::new();
    for routine in routines.iter().filter(|routine| routine.standing == Standing::Current) {
        for (form, width) in routine.function.forms() {
            let Some(generic) = routine.generic_name(&form, width) else { continue };
            for prefix in PREFIXES {
                let name = format!("{prefix}_{}", routine.modern_name(&form));
                let body = procedure(routine, &name, width, Method::Modern);
                out += &format!("interface {prefix}_{generic}\n{body}end interface\n");
            }
        }
    }
    out
}

/// The abstract interfaces of `mpi_f08`. A user's procedure must match them, so they have no intents.
pub fn callbacks<'a>(all: impl Iterator<Item = &'a Function>) -> String {
    let mut out = String::new();
    for function in all {
        for (form, width) in function.forms() {
            let declare = |parameter: &Parameter| {
                let type_name = match parameter.name.as_str() {
                    "invec" | "inoutvec" | "userbuf" | "filebuf" => "type(c_ptr), value".into(),
                    _ if parameter.kind == "pointer" => integer("Aint", width),
                    _ => type_of(parameter, width, Method::Modern),
                };
                format!("{type_name} :: {}", parameter.name)
            };
            let mut lines: Vec<_> = function.parameters.iter().map(declare).collect();
            let mut names: Vec<_> = function.parameters.iter().map(|it| it.name.as_str()).collect();
            if function.returns.is_none() {
                names.push("ierror");
                lines.push("integer(4) :: ierror".into());
            }
            let body = body("subroutine", &format!("MPI_{form}"), &names, &lines);
            out += &format!("abstract interface\n{body}end interface\n");
        }
    }
    out
}

fn procedure(routine: &Routine, name: &str, width: Width, method: Method) -> String {
    let (mut names, mut lines) = (Vec::new(), Vec::new());
    for (at, parameter) in routine.function.parameters.iter().enumerate() {
        // C's name differs because its library has a function `index`.
        let dummy = if parameter.name == "indx" { "index" } else { &parameter.name };
        names.push(dummy);
        let is_classic = method == Method::Classic;
        lines.push(match parameter.class() {
            Class::Buffer => buffer(parameter, routine.treatment(at), method),
            Class::Address if is_classic && parameter.is_detached() => {
                buffer(parameter, Treatment::Copy, method)
            }
            Class::Address if is_classic && !name.ends_with("_cptr") => {
                format!("{} :: {dummy}", integer("Aint", width))
            }
            _ => {
                let (intent, shape) = (intent(parameter), shape(parameter, method));
                format!("{}{intent} :: {dummy}{shape}", type_of(parameter, width, method))
            }
        });
    }
    let mut unit = "subroutine";
    match routine.function.returns.as_deref() {
        None => {
            names.push("ierror");
            let optional = if method == Method::Modern { ", optional" } else { "" };
            lines.push(format!("integer(4){optional} :: ierror"));
        }
        Some("void") => {}
        Some(kind) => {
            unit = "function";
            let type_name = if kind == "double" { "real(8)".into() } else { integer(kind, width) };
            lines.push(format!("{type_name} :: {name}"));
        }
    }
    body(unit, name, &names, &lines)
}

fn body(unit: &str, name: &str, dummies: &[&str], declarations: &[String]) -> String {
    let rows: Vec<_> = dummies.chunks(4).map(|row| row.join(", ")).collect();
    let (list, declarations) = (rows.join(", &\n"), declarations.join("\n"));
    format!("{unit} {name}({list})\nimport\n{declarations}\nend {unit}\n")
}

fn buffer(parameter: &Parameter, treatment: Treatment, method: Method) -> String {
    let is_read = parameter.direction == Direction::In && parameter.kind == "buffer";
    let attributes = match (treatment, method) {
        (Treatment::Copy, _) if is_read => ", intent(in)",
        (Treatment::Copy, _) => "",
        // Without `target` the optimiser may assume that no later call touches the memory.
        (_, Method::Classic) => ", target",
        (_, Method::Modern) => ", target, asynchronous",
    };
    let name = &parameter.name;
    match method {
        Method::Classic => {
            format!("!GCC$ ATTRIBUTES NO_ARG_CHECK :: {name}\ntype(*){attributes} :: {name}(*)")
        }
        Method::Modern => format!("type(*){attributes} :: {name}(..)"),
    }
}

fn type_of(parameter: &Parameter, width: Width, method: Method) -> String {
    let (kind, is_typed) = (&parameter.kind, method == Method::Modern);
    match parameter.class() {
        Class::Number => integer(kind, width),
        Class::Logical => "logical(4)".into(),
        Class::Handle | Class::Status if is_typed || parameter.name == "f08_status" => {
            format!("type(MPI_{kind})")
        }
        Class::Index | Class::Handle | Class::Status => integer("int", width),
        Class::Buffer | Class::Address => "type(c_ptr)".into(),
        Class::Text | Class::Chars => "character(*)".into(),
        Class::Procedure if is_typed => {
            format!("procedure({})", types::spell(kind, width).0.trim_end_matches(" *"))
        }
        Class::Procedure => "external".into(),
    }
}

fn integer(kind: &str, width: Width) -> String {
    format!("integer({})", if types::spell(kind, width).0 == "int" { 4 } else { 8 })
}

/// Results get no intent: `out` would let the optimiser drop what a call leaves as it was.
fn intent(parameter: &Parameter) -> &'static str {
    let is_in = parameter.direction == Direction::In && parameter.class() != Class::Procedure;
    if is_in { ", intent(in)" } else { "" }
}

fn shape(parameter: &Parameter, method: Method) -> &'static str {
    let is_integers = parameter.class() == Class::Status && method == Method::Classic;
    match (parameter.name.as_str(), parameter.length.is_some()) {
        ("f08_status", _) => "",
        ("f_status", _) => "(MPI_STATUS_SIZE)",
        ("array_of_argv", _) => "(count, *)",
        ("ranges", _) => "(3, *)",
        (_, true) if is_integers => "(MPI_STATUS_SIZE, *)",
        (_, false) if is_integers => "(MPI_STATUS_SIZE)",
        (_, true) => "(*)",
        (_, false) => "",
    }
}
