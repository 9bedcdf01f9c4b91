//! Writes C headers by filling in the templates of `table/abi`.

use std::fmt::Write;
use std::{env, fs};

use crate::Result;
use crate::constants::{Kind, Section};
use crate::exports::symbols;
use crate::table::{Chapter, Function, Role};
use crate::types::{self, Width};

/// The chapter that is for the libraries of other languages, and not for programs.
pub const PRIVATE: &str = "bindings";

pub fn write(template: &str, abi: &[Section], table: &[Chapter]) -> Result<String> {
    let [callbacks, prototypes] = declarations(table.iter().filter(|it| it.name != PRIVATE))?;
    Ok(fs::read_to_string(template)?
        .replace("@VERSION@", &env::var("CARGO_PKG_VERSION")?)
        .replace("@CONSTANTS@", constants(abi)?.trim())
        .replace("@CALLBACKS@", callbacks.trim())
        .replace("@PROTOTYPES@", prototypes.trim()))
}

/// The chapters' callback types, and their prototypes.
pub fn declarations<'a>(chapters: impl Iterator<Item = &'a Chapter>) -> Result<[String; 2]> {
    let (mut callbacks, mut prototypes) = (String::new(), String::new());
    for chapter in chapters {
        if chapter.functions.iter().any(|function| function.role != Role::Callback) {
            writeln!(prototypes, "\n/* {} */", chapter.name)?;
        }
        for function in &chapter.functions {
            for (name, width) in function.forms() {
                if function.role == Role::Callback {
                    let declaration = prototype(function, &format!("MPI_{name}"), width);
                    writeln!(callbacks, "typedef {declaration}")?;
                } else {
                    for symbol in symbols(&name) {
                        writeln!(prototypes, "{}", prototype(function, &symbol, width))?;
                    }
                }
            }
        }
    }
    Ok([callbacks, prototypes])
}

pub fn prototype(function: &Function, symbol: &str, width: Width) -> String {
    let returns = types::spell(function.returns.as_deref().unwrap_or("int"), Width::Ordinary).0;
    format!("{returns} {symbol}({});", parameters(function, width))
}

fn constants(abi: &[Section]) -> Result<String> {
    let mut out = String::new();
    for Section { kind, values } in abi {
        match kind {
            Kind::Handle { name, tag: None } => writeln!(out, "\ntypedef int MPI_{name};")?,
            Kind::Handle { name, tag: Some(tag) } => {
                writeln!(out, "\ntypedef struct {tag} *MPI_{name};")?;
            }
            Kind::Enum(name) => {
                let items: Vec<_> = values.iter().map(|(k, v)| format!("    {k} = {v}")).collect();
                let items = items.join(",\n");
                writeln!(out, "\ntypedef enum MPI_{name} {{\n{items}\n}} MPI_{name};")?;
                continue;
            }
            Kind::Int | Kind::Cast(_) => out.push('\n'),
        }
        for (constant, value) in values {
            let value = match kind {
                Kind::Handle { name, .. } => format!("WEFT_POINTER(MPI_{name}, {value})"),
                Kind::Cast(to) if to.ends_with('*') => format!("WEFT_POINTER({to}, {value})"),
                Kind::Cast(to) => format!("WEFT_INTEGER({to}, {value})"),
                _ if value.starts_with('-') => format!("({value})"),
                _ => value.clone(),
            };
            writeln!(out, "#define {constant} {value}")?;
        }
    }
    Ok(out)
}

fn parameters(function: &Function, width: Width) -> String {
    let mut list: Vec<_> = function.parameters.iter().map(|p| p.c(width)).collect();
    if function.variadic {
        list.push("...".into());
    }
    if list.is_empty() { "void".into() } else { list.join(", ") }
}
