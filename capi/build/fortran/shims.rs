//! Writes the C functions that Fortran calls. Each converts its arguments with the help of
//! `capi/fortran/binding.h`, and calls C's function or an adapter.

use std::fmt::Write;

use super::routine::{Class, Method, Routine, Standing};
use super::sections::Treatment;
use crate::table::{Direction, Parameter};
use crate::types::{self, Width};
use crate::{Result, header};

/// The prototypes of the adapters, which take arguments as C's functions do.
pub fn adapters(routines: &[Routine]) -> String {
    let declare = |routine: &Routine| {
        let name = routine.adapter.as_ref()?;
        Some(header::prototype(&routine.function, name, Width::Ordinary) + "\n")
    };
    routines.iter().filter_map(declare).collect()
}

pub fn write(routines: &[Routine]) -> Result<String> {
    let mut out = String::from("#include \"binding.h\"\n");
    for routine in routines {
        let mut parameters = routine.function.parameters.iter();
        // Otherwise both methods pass the same, and share a function.
        let differs = routine.has(Class::Buffer) || parameters.any(Parameter::is_detached);
        for (name, width) in routine.function.forms() {
            let mut body = format!("classic_{name}");
            let is_classic = routine.is_classic() && width == Width::Ordinary;
            if is_classic {
                out += &Shim::new(routine, &name, width, Method::Classic).write(&body);
                let pointer_form = routine.allocates().then(|| format!("{name}_cptr"));
                for name in [name.clone()].into_iter().chain(pointer_form) {
                    let (lower, upper) = (name.to_lowercase(), name.to_uppercase());
                    writeln!(out, "EXPORT_CLASSIC({body}, mpi_{lower}, MPI_{upper})")?;
                }
            }
            if routine.standing == Standing::Current {
                if differs || !is_classic {
                    body = format!("modern_{name}");
                    out += &Shim::new(routine, &name, width, Method::Modern).write(&body);
                }
                let name = routine.modern_name(&name).to_lowercase();
                writeln!(out, "EXPORT_MODERN({body}, {name})")?;
            }
        }
    }
    Ok(out)
}

/// The parts of one function.
struct Shim<'a> {
    routine: &'a Routine,
    name: &'a str,
    width: Width,
    method: Method,
    parameters: Vec<String>,
    /// The strings' lengths, which Fortran passes last.
    lengths: Vec<String>,
    before: String,
    /// The start of a conditional expression that ends in the call.
    guards: String,
    arguments: Vec<String>,
    after: String,
}

impl<'a> Shim<'a> {
    fn new(routine: &'a Routine, name: &'a str, width: Width, method: Method) -> Self {
        let (parameters, lengths, arguments) = Default::default();
        let (before, guards, after) = Default::default();
        Self { routine, name, width, method, parameters, lengths, before, guards, arguments, after }
    }

    fn write(mut self, body: &str) -> String {
        let function = &self.routine.function;
        for (at, parameter) in function.parameters.iter().enumerate() {
            self.declare(parameter);
            // A section's datatype takes the places of three parameters.
            if self.arguments.len() == at {
                let argument = self.convert(at, parameter);
                self.arguments.extend(argument.split('|').map(String::from));
            }
        }
        let Self { mut parameters, lengths, before, guards, after, name, .. } = self;
        let callee = self.routine.adapter.clone().unwrap_or(format!("MPI_{name}"));
        let call = format!("{guards}{callee}({})", self.arguments.join(", "));
        let (returns, work) = match function.returns.as_deref() {
            None => {
                parameters.push("int *ierror".into());
                ("void".into(), format!("int code = {call};\n{after}if (ierror) *ierror = code;"))
            }
            Some("void") => ("void".into(), format!("{call};")),
            Some(kind) => (types::spell(kind, Width::Ordinary).0, format!("return {call};")),
        };
        let list = [parameters, lengths].concat().join(", ");
        let list = if list.is_empty() { "void" } else { &list };
        format!("\nstatic {returns} {body}({list}) {{\n{before}{work}\n}}\n")
    }

    fn declare(&mut self, parameter: &Parameter) {
        let name = &parameter.name;
        let base = match parameter.class() {
            Class::Number => types::spell(&parameter.kind, self.width).0,
            Class::Logical | Class::Index | Class::Handle => "int".into(),
            Class::Buffer if self.method == Method::Modern => "struct array".into(),
            Class::Status | Class::Buffer | Class::Address | Class::Procedure => "void".into(),
            Class::Text | Class::Chars => {
                self.lengths.push(format!("size_t {name}_length"));
                "char".into()
            }
        };
        self.parameters.push(format!("{base} *{name}"));
    }

    /// Adds what the parameter needs around the call, and returns its argument.
    fn convert(&mut self, at: usize, parameter: &Parameter) -> String {
        let Parameter { name, kind, .. } = parameter;
        let (is_in, is_array) = (parameter.direction == Direction::In, parameter.length.is_some());
        let (before, argument, after) = match parameter.class() {
            Class::Number if kind == "range" => return format!("(int (*)[3]){name}"),
            Class::Number if name.ends_with("weights") => return format!("to_weights({name})"),
            Class::Number if name.ends_with("errcodes") => return format!("to_codes({name})"),
            Class::Number | Class::Logical if is_in && !is_array => return format!("*{name}"),
            Class::Number | Class::Logical => return name.clone(),
            Class::Status => return format!("to_status({name})"),
            Class::Procedure => return format!("to_procedure({name})"),
            Class::Chars => return format!("&(struct chars){{{name}, {name}_length}}"),
            Class::Buffer if self.method == Method::Classic => return format!("to_buffer({name})"),
            Class::Buffer => return self.convert_section(at, parameter),
            Class::Address if !parameter.is_detached() => return name.clone(),
            Class::Address if self.method == Method::Classic => return "&(void *){0}".into(),
            Class::Address => ("", "@", "from_detached(@);"),
            Class::Index if is_array => ("", "@", "from_indices(code, outcount, @);"),
            Class::Index => ("int c_@ = MPI_UNDEFINED;", "&c_@", "*@ = from_index(c_@);"),
            Class::Text if !is_in => {
                ("char c_@[LONGEST_TEXT];", "c_@", "if (!code) from_text(c_@, @, @_length);")
            }
            // The standard drops blanks at both ends of hints, and keeps those that begin a name.
            Class::Text if matches!(name.as_str(), "key" | "value") => {
                ("char *c_@ = to_word(@, @_length);", "c_@", "free(c_@);")
            }
            Class::Text => ("char *c_@ = to_text(@, @_length);", "c_@", "free(c_@);"),
            Class::Handle if is_array => {
                let length = self.length_of(parameter);
                self.before += &format!("struct handles c_{name};\n");
                self.before += &format!("to_handles(&c_{name}, {name}, {length});\n");
                let after = if is_in { "free_handles(&c_@);" } else { "from_handles(&c_@, @);" };
                ("", "(MPI_# *)c_@.all", after)
            }
            Class::Handle if is_in => ("", "TO_HANDLE(#, *@)", ""),
            Class::Handle => ("MPI_# c_@ = TO_HANDLE(#, *@);", "&c_@", "FROM_HANDLE(c_@, @);"),
        };
        self.add(parameter, before, argument, after)
    }

    fn convert_section(&mut self, at: usize, parameter: &Parameter) -> String {
        let owner = self.routine.owner().map_or("0".into(), |owner| format!("*{}", owner.name));
        let call = format!("\"MPI_{}\", {owner}, \"{}\"", self.name, parameter.name);
        let name = &parameter.name;
        match self.routine.treatment(at) {
            Treatment::Locate => self.add(parameter, "", "to_buffer(@->base)", ""),
            Treatment::Copy => {
                let after = match (parameter.direction, parameter.kind.as_str()) {
                    (Direction::In, "buffer") => "free_copy(@, c_@);",
                    _ => "from_copy(@, c_@);",
                };
                self.add(parameter, "void *c_@ = to_copy(@);", "c_@", after)
            }
            Treatment::Refuse => {
                self.guards += &format!("has_gaps({name}) ? refuse_gaps({call}) : ");
                self.add(parameter, "", "to_buffer(@->base)", "")
            }
            Treatment::Describe(count, datatype) => {
                self.guards += &format!("c_{name}.misfit ? refuse_view({call}, &c_{name}) : ");
                let (count, datatype) = (&count.name, &datatype.name);
                let before = format!("struct view c_@; to_view(&c_@, @, *{count}, *{datatype});");
                self.add(parameter, &before, "c_@.base|c_@.count|c_@.type", "free_view(&c_@);")
            }
        }
    }

    /// In the three pieces of C, `@` stands for the parameter's name and `#` for its type.
    fn add(&mut self, parameter: &Parameter, before: &str, argument: &str, after: &str) -> String {
        let fill = |text: &str| text.replace('@', &parameter.name).replace('#', &parameter.kind);
        for (code, text) in [(&mut self.before, before), (&mut self.after, after)] {
            if !text.is_empty() {
                *code += &(fill(text) + "\n");
            }
        }
        fill(argument)
    }

    /// How many handles of an array are read.
    fn length_of(&self, array: &Parameter) -> String {
        let by_topology = self.name.contains("eighbor");
        match array.name.as_str() {
            "sendtypes" if by_topology => "count_neighbors(*comm, DESTINATIONS)".into(),
            "recvtypes" if by_topology => "count_neighbors(*comm, SOURCES)".into(),
            "sendtypes" => {
                let base = if self.method == Method::Modern { "->base" } else { "" };
                format!("to_buffer(sendbuf{base}) == MPI_IN_PLACE ? 0 : count_peers(*comm)")
            }
            "recvtypes" => "count_peers(*comm)".into(),
            "array_of_info" => "is_root(*root, TO_HANDLE(Comm, *comm)) ? *count : 0".into(),
            "array_of_datatypes" => "*max_datatypes".into(),
            _ => format!("*{}", array.length.as_deref().unwrap_or_default()),
        }
    }
}
