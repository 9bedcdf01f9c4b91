//! The file that this code was loaded from.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The shared library that holds Weft, or else the program.
pub fn path() -> PathBuf {
    let object = |address: usize| {
        // SAFETY: Dl_info is plain pointers, and dladdr only looks the address up.
        unsafe {
            let mut info: libc::Dl_info = std::mem::zeroed();
            (libc::dladdr(address as *const _, &mut info) != 0).then_some(info)
        }
    };
    // SAFETY: getauxval has no preconditions.
    let program = object(unsafe { libc::getauxval(libc::AT_PHDR) } as usize);
    match object(path as *const () as usize).zip(program) {
        Some((own, program)) if own.dli_fbase != program.dli_fbase && !own.dli_fname.is_null() => {
            // SAFETY: the loader keeps the name for as long as this code is loaded.
            let name = OsStr::from_bytes(unsafe { CStr::from_ptr(own.dli_fname) }.to_bytes());
            std::fs::canonicalize(name).unwrap_or_else(|_| name.into())
        }
        _ => std::env::current_exe().unwrap_or_default(),
    }
}
