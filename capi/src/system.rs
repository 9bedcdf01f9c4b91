//! What the C API needs of the C library and the kernel.

use std::ffi::{CStr, OsStr, c_int};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Writes out what the program has printed. Flushing every stream would wait for a thread that
/// is reading one.
pub fn flush_output() {
    unsafe extern "C" {
        static mut stdout: *mut libc::FILE;
    }
    // SAFETY: it is the C library's own stream.
    unsafe { libc::fflush(stdout) };
}

/// Ends the process without its exit handlers, which may call MPI.
pub fn exit(code: c_int) -> ! {
    // SAFETY: it has no terms.
    unsafe { libc::_exit(code) }
}

/// Lends out a descriptor of the program's, unless the number is negative.
pub fn with_descriptor<T>(number: c_int, call: impl FnOnce(BorrowedFd<'_>) -> T) -> Option<T> {
    // SAFETY: it is not -1, and the program keeps it open during its call.
    (number >= 0).then(|| call(unsafe { BorrowedFd::borrow_raw(number) }))
}

/// The `weft` command that was installed with this library, or else the one on the path.
pub fn launcher() -> PathBuf {
    // SAFETY: the structure is only pointers, and the name lasts as long as the library.
    let library = unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        libc::dladdr(launcher as *const libc::c_void, &mut found);
        (!found.dli_fname.is_null()).then(|| CStr::from_ptr(found.dli_fname))
    };
    let beside = library.and_then(|library| {
        let library = Path::new(OsStr::from_bytes(library.to_bytes())).canonicalize().ok()?;
        Some(library.parent()?.parent()?.join("bin/weft"))
    });
    beside.filter(|path| path.is_file()).unwrap_or_else(|| "weft".into())
}
