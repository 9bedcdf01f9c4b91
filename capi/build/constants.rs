//! One ABI's handle types and constants: read from its `.abi` file, written as Rust.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::Result;

/// Constants of one type.
pub struct Section {
    pub kind: Kind,
    pub values: Vec<(String, String)>,
}

pub enum Kind {
    /// `MPI_<name>` is a pointer to the incomplete `struct <tag>`, or else an `int`.
    Handle {
        name: String,
        tag: Option<String>,
    },
    Enum(String),
    Int,
    /// A number cast to the given C type.
    Cast(String),
}

pub fn read(path: &Path) -> Result<Vec<Section>> {
    let mut sections = Vec::new();
    for (number, line) in (1..).zip(fs::read_to_string(path)?.lines()) {
        read_line(line.trim(), &mut sections)
            .map_err(|error| format!("{}:{number}: {error}", path.display()))?;
    }
    Ok(sections)
}

fn read_line(line: &str, sections: &mut Vec<Section>) -> Result<()> {
    if let Some(heading) = line.strip_prefix('[') {
        let words: Vec<_> = heading.trim_end_matches(']').split(' ').collect();
        let kind = match words[..] {
            ["handle", name] => Kind::Handle { name: name.into(), tag: None },
            ["handle", name, tag] => Kind::Handle { name: name.into(), tag: Some(tag.into()) },
            ["enum", name] => Kind::Enum(name.into()),
            ["int"] => Kind::Int,
            ["cast", ..] => Kind::Cast(words[1..].join(" ")),
            _ => return Err("unknown heading".into()),
        };
        sections.push(Section { kind, values: Vec::new() });
    } else if !line.starts_with('#') {
        for pair in line.split_whitespace() {
            let (name, value) = pair.split_once('=').ok_or("expected NAME=VALUE")?;
            let section = sections.last_mut().ok_or("a value before any heading")?;
            section.values.push((name.into(), value.into()));
        }
    }
    Ok(())
}

pub fn rust(sections: &[Section]) -> Result<String> {
    let mut out = String::new();
    for Section { kind, values } in sections {
        if let Kind::Handle { name, tag } = kind {
            let bits = if tag.is_some() { "usize" } else { "u32" };
            let list: String = values.iter().map(|(name, _)| format!("{name}, ")).collect();
            writeln!(out, "handle!({name}, {bits}, [{list}]);")?;
        }
        if let Kind::Enum(name) = kind {
            writeln!(out, "pub type {name} = c_int;")?;
        }
        for (constant, value) in values {
            let definition = match kind {
                Kind::Handle { name, .. } => format!("{name} = {name}({value})"),
                Kind::Enum(_) | Kind::Int => format!("c_int = {value}"),
                Kind::Cast(c_type) if c_type.ends_with('*') => {
                    format!("usize = {value}_isize as usize")
                }
                Kind::Cast(_) => format!("i64 = {value}"),
            };
            writeln!(out, "pub const {constant}: {definition};")?;
        }
    }
    Ok(out)
}
