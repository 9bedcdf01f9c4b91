//! The error classes, codes and strings that a program adds.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI32, Ordering};

use crate::abi::{MPI_ERR_LASTCODE, MPI_MAX_ERROR_STRING, MPI_SUCCESS};
use crate::classes::Class;
use crate::fault::{Result, fault};
use crate::state::lock;

/// `MPI_LASTUSEDCODE`: the largest class. Programs read it through its address.
pub static LAST_CLASS: AtomicI32 = AtomicI32::new(MPI_ERR_LASTCODE);

static ADDED: Mutex<BTreeMap<c_int, Added>> = Mutex::new(BTreeMap::new());

/// A class is a code whose class is itself.
struct Added {
    class: c_int,
    text: Option<Vec<u8>>,
}

/// The class of any error code.
pub fn class_of(code: c_int) -> Option<c_int> {
    Class::of(code).map(|_| code).or_else(|| Some(lock(&ADDED).get(&code)?.class))
}

/// The string of an added code, which is empty until one is given.
pub fn text_of(code: c_int) -> Option<Vec<u8>> {
    Some(lock(&ADDED).get(&code)?.text.clone().unwrap_or_default())
}

/// Adds a code of `class`, or else a class.
pub fn add(class: Option<c_int>) -> Result<c_int> {
    if let Some(class) = class.filter(|&c| c == MPI_SUCCESS || class_of(c) != Some(c)) {
        return Err(fault!(MPI_ERR_ARG, "{class} is not an error class"));
    }
    let mut added = lock(&ADDED);
    let code = added.keys().next_back().unwrap_or(&MPI_ERR_LASTCODE).checked_add(1);
    let code = code.ok_or_else(|| fault!(MPI_ERR_NO_MEM, "the error codes have run out"))?;
    added.insert(code, Added { class: class.unwrap_or(code), text: None });
    if class.is_none() {
        LAST_CLASS.store(code, Ordering::Relaxed);
    }
    Ok(code)
}

pub fn remove(code: c_int, is_class: bool) -> Result {
    let (mut added, kind) = (lock(&ADDED), if is_class { "class" } else { "code" });
    let why = match added.get(&code).filter(|entry| (entry.class == code) == is_class) {
        None => "is not one that the program has added",
        Some(Added { text: Some(_), .. }) => "has a string; remove that first",
        Some(_) if added.iter().any(|(&other, entry)| other != code && entry.class == code) => {
            "has codes; remove those first"
        }
        Some(_) => {
            added.remove(&code);
            let last = added.iter().rfind(|(code, entry)| entry.class == **code);
            LAST_CLASS.store(last.map_or(MPI_ERR_LASTCODE, |last| *last.0), Ordering::Relaxed);
            return Ok(());
        }
    };
    Err(fault!(MPI_ERR_ARG, "the error {kind} {code} {why}"))
}

/// Replaces or removes the string of an added code.
pub fn set_text(code: c_int, text: Option<&[u8]>) -> Result {
    let mut added = lock(&ADDED);
    let why = match added.get_mut(&code) {
        None => "is not one that the program has added",
        Some(Added { text: None, .. }) if text.is_none() => "has no string",
        Some(_) if text.is_some_and(|text| text.len() > MPI_MAX_ERROR_STRING as usize) => {
            "cannot have a string longer than MPI_MAX_ERROR_STRING"
        }
        Some(entry) => {
            entry.text = text.map(Vec::from);
            return Ok(());
        }
    };
    Err(fault!(MPI_ERR_ARG, "the error code {code} {why}"))
}
