//! Reads the table of functions: one `.api` file for each module of `src/api`.

use std::fs;
use std::path::Path;

use crate::Result;
use crate::types::{self, Width};

/// The entries of one file.
pub struct Chapter {
    pub name: String,
    pub functions: Vec<Function>,
}

/// `[anytime|callback|collective] Name[+c](parameters) [-> type] [= call]`
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub role: Role,
    has_large_form: bool,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    /// What it returns, unless that is an error code.
    pub returns: Option<String>,
    /// The Rust expression that does the work.
    pub call: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Ordinary,
    /// May be called before `MPI_Init` and after `MPI_Finalize`.
    Anytime,
    /// The type of a function that the user supplies.
    Callback,
}

/// `name: [out|inout] type[[length]]`
#[derive(Clone)]
pub struct Parameter {
    pub name: String,
    pub direction: Direction,
    pub kind: String,
    /// For an array, the parameter that holds its length, or "" if none does.
    pub length: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
    InOut,
}

impl Function {
    /// Each form's name, without `MPI_`.
    pub fn forms(&self) -> Vec<(String, Width)> {
        let mut forms = vec![(self.name.clone(), Width::Ordinary)];
        if self.has_large_form {
            forms.push((format!("{}_c", self.name), Width::Large));
        }
        forms
    }

    /// A collective's blocking, nonblocking and persistent functions. The call's first argument
    /// tells them apart.
    fn in_three_forms(&self) -> Result<[Self; 3]> {
        let (info, request) =
            (read_parameter("info: Info")?, read_parameter("request: out Request")?);
        let form = |name: String, form: &str, more: &[Parameter]| Self {
            name,
            parameters: [&self.parameters, more].concat(),
            call: self.call.replacen('(', &format!("(Form::{form}, "), 1),
            ..self.clone()
        };
        let (name, more) = (&self.name, [info, request]);
        Ok([
            form(name.clone(), "Blocking", &[]),
            form(format!("I{}", name.to_lowercase()), "Nonblocking(request)", &more[1..]),
            form(format!("{name}_init"), "persistent(info, request)", &more),
        ])
    }
}

pub fn read(directory: &Path) -> Result<Vec<Chapter>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        paths.push(entry?.path());
    }
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "api"));
    paths.sort();
    paths.iter().map(|path| read_chapter(path)).collect()
}

fn read_chapter(path: &Path) -> Result<Chapter> {
    let mut entries: Vec<(usize, String)> = Vec::new();
    for (number, line) in (1..).zip(fs::read_to_string(path)?.lines()) {
        match entries.last_mut() {
            _ if line.trim().is_empty() || line.starts_with('#') => {}
            Some((_, entry)) if line.starts_with(' ') => entry.push_str(line),
            _ => entries.push((number, line.into())),
        }
    }
    let mut functions = Vec::new();
    for (number, entry) in entries {
        let function = read_function(&entry, &functions)
            .map_err(|error| format!("{}:{number}: {error}", path.display()))?;
        match entry.starts_with("collective ") {
            true => functions.extend(function.in_three_forms()?),
            false => functions.push(function),
        }
    }
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
    Ok(Chapter { name, functions })
}

fn read_function(entry: &str, earlier: &[Function]) -> Result<Function> {
    let (signature, call) = entry.split_once('=').unwrap_or((entry, ""));
    let (head, rest) = signature.split_once('(').ok_or("expected `(`")?;
    let (list, tail) = rest.split_once(')').ok_or("expected `)`")?;
    let (role, name) = match head.split_once(' ') {
        None => (Role::Ordinary, head),
        Some(("collective", name)) => (Role::Ordinary, name),
        Some(("anytime", name)) => (Role::Anytime, name),
        Some(("callback", name)) => (Role::Callback, name),
        Some((word, _)) => return Err(format!("unknown word `{word}`").into()),
    };
    let returns = match tail.trim() {
        "" => None,
        tail => Some(tail.strip_prefix("-> ").ok_or("expected `->` or `=`")?.into()),
    };
    let (mut parameters, mut variadic) = (Vec::new(), false);
    for item in list.split(',').map(str::trim).filter(|item| !item.is_empty()) {
        if item == "..." {
            variadic = true;
        } else if let Some(other) = item.strip_prefix("..") {
            let model = earlier.iter().find(|function| function.name == other);
            let model = model.ok_or(format!("`{other}` is not defined above"))?;
            parameters.extend(model.parameters.iter().cloned());
        } else {
            parameters.push(read_parameter(item)?);
        }
    }
    let has_large_form = name.ends_with("+c");
    let name = name.trim_end_matches("+c").to_owned();
    let call = match call.trim() {
        "" => format!("{}(..)", name.to_lowercase()),
        call => call.into(),
    };
    Ok(Function { name, role, has_large_form, parameters, variadic, returns, call })
}

fn read_parameter(item: &str) -> Result<Parameter> {
    let (name, rest) = item.split_once(':').ok_or(format!("`{item}` has no type"))?;
    let (direction, kind) = match rest.split_whitespace().collect::<Vec<_>>()[..] {
        [kind] => (Direction::In, kind),
        ["out", kind] => (Direction::Out, kind),
        ["inout", kind] => (Direction::InOut, kind),
        _ => return Err(format!("expected `{name}: [out|inout] TYPE`").into()),
    };
    let (kind, length) = match kind.split_once('[') {
        Some((kind, length)) => (kind, Some(length.trim_end_matches(']').into())),
        None => (kind, None),
    };
    if !types::is_known(kind) {
        return Err(format!("unknown type `{kind}`").into());
    }
    Ok(Parameter { name: name.into(), direction, kind: kind.into(), length })
}
