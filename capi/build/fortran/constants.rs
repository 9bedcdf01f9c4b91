//! Writes the named constants, in lines that are valid in both fixed and free form.

use std::fmt::Write;

use crate::Result;
use crate::constants::{Kind, Section};

/// Those of the tool interface, and those with which C reads Fortran's status.
const ONLY_C: &[&str] = &["MPI_T_", "MPI_F_"];

pub fn integers(abi: &[Section]) -> Result<String> {
    let mut out = String::new();
    for Section { kind, values } in abi {
        let type_name = match kind {
            Kind::Int => "INTEGER(KIND=4)",
            Kind::Cast(c_type) if c_type == "MPI_Offset" => "INTEGER(KIND=8)",
            _ => continue,
        };
        for (name, value) in values {
            let value = number(value)?;
            let (name, value) = match name.as_str() {
                "MPI_F_STATUS_SIZE" => ("MPI_STATUS_SIZE", value),
                "MPI_F_SOURCE" => ("MPI_SOURCE", value + 1),
                "MPI_F_TAG" => ("MPI_TAG", value + 1),
                "MPI_F_ERROR" => ("MPI_ERROR", value + 1),
                name if ONLY_C.iter().any(|start| name.starts_with(start)) => continue,
                // Fortran's strings have no terminator.
                name if name.starts_with("MPI_MAX_") => (name, value - 1),
                name => (name, value),
            };
            writeln!(out, "      {type_name} {name}\n      PARAMETER ({name}={value})")?;
        }
    }
    Ok(out)
}

pub fn handles(abi: &[Section], typed: bool) -> Result<String> {
    let mut out = String::new();
    for (kind, name, value) in all_handles(abi) {
        let value = number(value)?;
        if typed {
            writeln!(out, "type(MPI_{kind}), parameter :: {name} = MPI_{kind}({value})")?;
        } else {
            writeln!(out, "      INTEGER(KIND=4) {name}\n      PARAMETER ({name}={value})")?;
        }
    }
    Ok(out)
}

/// For C, which has no other way to a name in lower case.
pub fn handle_list(abi: &[Section]) -> Result<String> {
    let line = |(_, name, value): (&str, &str, &str)| {
        Ok(format!("PREDEFINED({}, {})\n", name.to_lowercase(), number(value)?))
    };
    all_handles(abi).map(line).collect()
}

/// The type, name and value of each predefined handle.
fn all_handles(abi: &[Section]) -> impl Iterator<Item = (&str, &str, &str)> {
    let sections = abi.iter().filter_map(|Section { kind, values }| match kind {
        Kind::Handle { name, .. } if !name.starts_with("T_") => Some((name.as_str(), values)),
        _ => None,
    });
    sections.flat_map(|(kind, values)| {
        values.iter().map(move |(name, value)| (kind, name.as_str(), value.as_str()))
    })
}

fn number(text: &str) -> Result<i32> {
    Ok(match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16)? as i32,
        None => text.parse()?,
    })
}
