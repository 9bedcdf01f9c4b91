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
    /// `MPI_<name>` is a pointer to the incomplete `struct <tag>`.
    Handle {
        name: String,
        tag: String,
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
            ["handle", name, tag] => Kind::Handle { name: name.into(), tag: tag.into() },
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
        if let Kind::Handle { name, .. } = kind {
            let list: String = values.iter().map(|(name, _)| format!("{name}, ")).collect();
            writeln!(out, "handle!({name}, [{list}]);")?;
        }
        if let Kind::Enum(name) = kind {
            writeln!(out, "pub type {name} = c_int;")?;
        }
        for (constant, value) in values {
            let definition = match kind {
                Kind::Handle { name, .. } => format!("{name} = {name}({value})"),
                Kind::Enum(_) | Kind::Int => format!("c_int = {value}"),
                Kind::Cast(c_type) if c_type.ends_with('*') => format!("usize = {value}"),
                Kind::Cast(_) => format!("i64 = {value}"),
            };
            writeln!(out, "pub const {constant}: {definition};")?;
        }
    }
    Ok(out)
}
