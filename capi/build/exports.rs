//! Writes the Rust side of the table: the exported functions and the callback types.

use std::fmt::Write;

use crate::Result;
use crate::table::{Chapter, Direction, Function, Parameter, Role};
use crate::types::{self, Width};

/// The handle types that have error handlers.
const HANDLER_OWNERS: &[&str] = &["Comm", "Win", "File", "Session"];
/// The functions whose errors go to the default handler for files.
const BEFORE_ANY_FILE: &[&str] = &["File_open", "File_delete", "Register_datarep"];
/// In a call, a closure that names the function, for one that does so only off its shortcut.
const ENTER: &str = "ENTER";

pub fn callbacks(table: &[Chapter]) -> Result<String> {
    let mut out = String::new();
    let functions = table.iter().flat_map(|chapter| &chapter.functions);
    for function in functions.filter(|function| function.role == Role::Callback) {
        for (name, width) in function.forms() {
            let dots = if function.variadic { ", ..." } else { "" };
            let (list, returns) = (parameters(function, width), returns(function));
            let signature = format!("fn({list}{dots}) -> {returns}");
            writeln!(out, "pub type {name} = unsafe extern \"C-unwind\" {signature};")?;
        }
    }
    Ok(out)
}

pub fn functions(table: &[Chapter]) -> Result<String> {
    let mut out = String::new();
    for Chapter { name, functions } in table {
        let mut exported =
            functions.iter().filter(|function| function.role != Role::Callback).peekable();
        if exported.peek().is_none() {
            continue;
        }
        writeln!(out, "mod {name} {{\nuse super::*;\nuse crate::api::{name}::*;")?;
        for function in exported {
            for (name, width) in function.forms() {
                export(&mut out, function, &name, width)?;
            }
        }
        writeln!(out, "}}")?;
    }
    Ok(out)
}

/// Both public names jump to a private body, so neither goes through the other when a profiling
/// library replaces one.
fn export(out: &mut String, function: &Function, name: &str, width: Width) -> Result<()> {
    let signature = format!("({}) -> {}", parameters(function, width), returns(function));
    // An exception from a C++ error handler may pass. Where there is no handler, nothing may.
    let (convention, body) = match function.returns {
        None => ("C-unwind", checked_body(function, name)?),
        Some(_) => ("C", call(function, "c_").0),
    };
    let head = format!("unsafe extern \"{convention}\" fn");
    let large = format!("const LARGE: bool = {};", width == Width::Large);
    writeln!(out, "#[inline(never)]\n{head} body_{name}{signature} {{\n{large}\n{body}\n}}")?;
    let names: Vec<_> = function.parameters.iter().map(|p| format!("c_{}", p.name)).collect();
    let arguments = names.join(", ");
    let mut forward = format!("unsafe {{ body_{name}({arguments}) }}");
    if function.returns.is_none() && !name.starts_with("T_") {
        let prelude = prelude(function, name);
        writeln!(
            out,
            "#[cold]\n#[inline(never)]\n{head} named_{name}{signature} {{\n{prelude}{forward}\n}}"
        )?;
        let is_plain = match function.call.contains(ENTER) {
            true => "state::is_unobserved()".into(),
            false => format!("raw::name_if_favoured(&\"{}\")", reported_name(name)),
        };
        forward = format!(
            "if {is_plain} {{ {forward} }} else {{ unsafe {{ named_{name}({arguments}) }} }}"
        );
    }
    for symbol in symbols(name) {
        writeln!(out, "#[unsafe(no_mangle)]\n{head} {symbol}{signature} {{ {forward} }}")?;
    }
    Ok(())
}

/// What a call does first, unless MPI is known to be running and the call's name is seen to.
fn prelude(function: &Function, name: &str) -> String {
    let (name, owner) = (&symbols(name)[0], owner(function).unwrap_or("()".into()));
    let mut prelude = format!("let call = entry::begin(&\"{name}\");\n");
    if function.role != Role::Anytime {
        prelude += &format!(
            "if !state::is_running() {{ return entry::raise(&\"{name}\", {owner}, state::not_running()); }}\n"
        );
    }
    observations(function)
        .map_or(prelude.clone(), |tell| format!("{prelude}if call.is_observed() {{ {tell}; }}\n"))
}

/// What an observed call is told of its arguments, which go by the standard's names.
fn observations(function: &Function) -> Option<String> {
    let has = |name: &str| function.parameters.iter().any(|p| p.name == name && p.length.is_none());
    let first =
        |names: [&str; 2]| names.into_iter().find(|name| has(name)).map(|name| format!("c_{name}"));
    let none = || "abi::MPI_DATATYPE_NULL".to_owned();
    if has("origin_addr") {
        let items = |side: &str| match first([&format!("{side}_datatype"), "datatype"]) {
            _ if !has(&format!("{side}_addr")) => format!("(0, {})", none()),
            Some(datatype) if datatype == "c_datatype" => format!("(1, {datatype})"),
            _ => format!("(c_{side}_count as i64, c_{side}_datatype)"),
        };
        let mut items = [items("origin"), items("result")];
        if matches!(function.name.as_str(), "Get" | "Rget") {
            items.reverse();
        }
        return Some(format!("entry::count_items(&call, [{}])", items.join(", ")));
    }
    let has_buffer = function.parameters.iter().any(|p| p.kind == "buffer");
    let is_message = has_buffer && (has("comm") || has("message"));
    let [send, receive] =
        ["sendtype", "recvtype"].map(|own| first([own, "datatype"]).unwrap_or_else(none));
    is_message.then(|| format!("entry::declare(&call, {send}, {receive})"))
}

/// What messages call a function. A binding's way to an attribute is named as the program knows it.
fn reported_name(name: &str) -> String {
    let symbol = symbols(name).remove(0);
    if symbol.ends_with("_attr") { symbol.replace("MPII_", "MPI_") } else { symbol }
}

/// The names under which a function is exported. MPICH's internal ones have no profiling name.
pub fn symbols(name: &str) -> Vec<String> {
    match name.split('_').next() {
        Some("MPII" | "MPIR") => vec![name.into()],
        Some("MPI" | "MPIX") => vec![name.into(), format!("P{name}")],
        _ => symbols(&format!("MPI_{name}")),
    }
}

/// Converts each argument to whatever type the implementation asks for, and calls it.
fn checked_body(function: &Function, name: &str) -> Result<String> {
    let owner = owner(function).unwrap_or("()".into());
    let name = &reported_name(name);
    let mut body = format!("entry::enter(&\"{name}\", {owner}, #[inline(always)] move || {{\n");
    if name.starts_with("MPI_T_") {
        body = "entry::enter_tool(move || {\n".into();
        if function.role != Role::Anytime {
            body.push_str("require_open()?;\n");
        }
    }
    // Programs test for the null handle after a failure, though the standard promises nothing.
    for Parameter { name, kind, .. } in function.parameters.iter().filter(|p| is_made(p)) {
        let null = format!("<abi::{kind} as abi::Handle>::NULL");
        writeln!(body, "if !c_{name}.is_null() {{ unsafe {{ c_{name}.write({null}) }} }}")?;
    }
    body += &typing_of_empty_buffers(function);
    let (call, used) = call(function, "");
    let call = call.replace(ENTER, &format!("|comm| raw::Entered::late(&\"{name}\", comm)"));
    for parameter in function.parameters.iter().filter(|p| used.contains(&p.name.as_str())) {
        let name = &parameter.name;
        let raw = match parameter.length.as_deref() {
            None => format!("c_{name}"),
            Some("") => format!("OpenArray(c_{name})"),
            Some(length) => format!("CountedArray(c_{name}, c_{length} as i64, \"{length}\")"),
        };
        writeln!(body, "let {name} = unsafe {{ FromC::from_c({raw}, \"{name}\") }}?;")?;
    }
    Ok(format!("{body}{call}\n}})"))
}

/// Lets an empty buffer have the null datatype, as MPICH does. A reduction needs its type even so.
fn typing_of_empty_buffers(function: &Function) -> String {
    if function.parameters.iter().any(|parameter| parameter.kind == "Op") {
        return String::new();
    }
    let describes_buffer = |three: &&[Parameter]| {
        let kinds = three.iter().filter(|it| it.length.is_none()).map(|it| it.kind.as_str());
        kinds.eq(["buffer", "count", "Datatype"])
    };
    let replace = |three: &[Parameter]| {
        let (count, datatype) = (&three[1].name, &three[2].name);
        let is_untyped = format!("c_{count} == 0 && c_{datatype} == abi::MPI_DATATYPE_NULL");
        format!("let c_{datatype} = if {is_untyped} {{ abi::MPI_BYTE }} else {{ c_{datatype} }};\n")
    };
    function.parameters.windows(3).filter(describes_buffer).map(replace).collect()
}

/// Whether it is the place for a new object that has an error handler.
fn is_made(parameter: &Parameter) -> bool {
    HANDLER_OWNERS.contains(&parameter.kind.as_str()) && parameter.direction == Direction::Out
}

/// What says where errors go: the error handler that the call is to give a new object, or else the
/// first object that has one.
fn owner(function: &Function) -> Option<String> {
    if BEFORE_ANY_FILE.contains(&function.name.as_str()) {
        return Some("abi::MPI_FILE_NULL".into());
    }
    let owners = |made: bool| {
        function.parameters.iter().find(|parameter| {
            HANDLER_OWNERS.contains(&parameter.kind.as_str())
                && (parameter.direction == Direction::Out) == made
        })
    };
    let given = function.parameters.iter().find(|parameter| parameter.kind == "Errhandler");
    match (given, owners(true)) {
        (Some(given), Some(made)) => {
            Some(format!("(c_{}, <abi::{} as abi::Handle>::NULL)", given.name, made.kind))
        }
        _ => owners(false).map(|parameter| format!("c_{}", parameter.name)),
    }
}

/// The entry's call with `..` filled in, and the parameters that it uses. `..` stands for those
/// that the call does not name and that are not the length of an array.
fn call<'a>(function: &'a Function, prefix: &str) -> (String, Vec<&'a str>) {
    let arguments = function.call.split_once('(').map_or("", |(_, arguments)| arguments);
    let words: Vec<_> = arguments.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let all = &function.parameters;
    let is_length = |name: &str| all.iter().any(|other| other.length.as_deref() == Some(name));
    let (mut used, mut rest): (Vec<_>, Vec<_>) =
        all.iter().map(|parameter| parameter.name.as_str()).partition(|name| words.contains(name));
    rest.retain(|name| arguments.contains("..") && !is_length(name));
    let list: Vec<_> = rest.iter().map(|name| format!("{prefix}{name}")).collect();
    used.extend(rest);
    (function.call.replace("..", &list.join(", ")), used)
}

fn parameters(function: &Function, width: Width) -> String {
    let declare = |p: &Parameter| format!("c_{}: {}", p.name, p.rust(width));
    function.parameters.iter().map(declare).collect::<Vec<_>>().join(", ")
}

fn returns(function: &Function) -> String {
    types::spell(function.returns.as_deref().unwrap_or("int"), Width::Ordinary).1
}
