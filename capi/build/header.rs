//! Writes `mpi.h` by filling in `table/abi/standard.h.in`.

use std::fmt::Write;
use std::{env, fs};

use crate::Result;
use crate::constants::{Kind, Section};
use crate::table::{Chapter, Function, Role};
use crate::types::{self, Width};

pub fn write(abi: &[Section], table: &[Chapter]) -> Result<String> {
    let (mut callbacks, mut prototypes) = (String::new(), String::new());
    for chapter in table {
        if chapter.functions.iter().any(|function| function.role != Role::Callback) {
            writeln!(prototypes, "\n/* {} */", chapter.name)?;
        }
        for function in &chapter.functions {
            let returns = function.returns.as_deref().unwrap_or("int");
            let returns = types::spell(returns, Width::Ordinary).0;
            for (name, width) in function.forms() {
                let list = parameters(function, width);
                if function.role == Role::Callback {
                    writeln!(callbacks, "typedef {returns} MPI_{name}({list});")?;
                } else {
                    writeln!(prototypes, "{returns} MPI_{name}({list});")?;
                    writeln!(prototypes, "{returns} PMPI_{name}({list});")?;
                }
            }
        }
    }
    Ok(fs::read_to_string("table/abi/standard.h.in")?
        .replace("@VERSION@", &env::var("CARGO_PKG_VERSION")?)
        .replace("@CONSTANTS@", constants(abi)?.trim())
        .replace("@CALLBACKS@", callbacks.trim())
        .replace("@PROTOTYPES@", prototypes.trim()))
}

fn constants(abi: &[Section]) -> Result<String> {
    let mut out = String::new();
    for Section { kind, values } in abi {
        match kind {
            Kind::Handle { name, tag } => {
                let tag = tag.as_ref().ok_or("a handle of the standard ABI is a pointer")?;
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
