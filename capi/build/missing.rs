//! Writes an export that reports "unsupported" for each listed function that the table lacks.

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use crate::Result;
use crate::exports::symbols;
use crate::table::Chapter;

pub fn functions(list: &Path, table: &[Chapter]) -> Result<String> {
    let functions = table.iter().flat_map(|chapter| &chapter.functions);
    let present: HashSet<_> =
        functions.flat_map(|function| function.forms()).flat_map(|form| symbols(&form.0)).collect();
    let (list, mut out) = (fs::read_to_string(list)?, String::new());
    for item in items(&list) {
        // Every argument before the communicator is an integer or a pointer, and takes one word.
        let (name, parameters, owner) = match item.split_once(':') {
            Some((name, at)) => {
                (name, "_: usize, ".repeat(at.parse()?) + "comm: abi::Comm", "comm")
            }
            None => (item, String::new(), "()"),
        };
        for symbol in symbols(name).into_iter().filter(|symbol| !present.contains(symbol)) {
            writeln!(
                out,
                "#[unsafe(no_mangle)]\nextern \"C-unwind\" fn {symbol}({parameters}) -> c_int {{ \
                 entry::unsupported(&\"{name}\", {owner}) }}"
            )?;
        }
    }
    Ok(out)
}

/// The same list for `capi/fortran/extensions.c`.
pub fn for_fortran(list: &Path) -> Result<String> {
    let list = fs::read_to_string(list)?;
    let names = items(&list).filter_map(|item| item.split(':').next()?.strip_prefix("MPIX_"));
    let line = |it: &str| format!("LACKING({it}, {}, {})\n", it.to_lowercase(), it.to_uppercase());
    Ok(names.map(line).collect())
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace)
}
