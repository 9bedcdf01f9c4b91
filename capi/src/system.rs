//! What the C API needs of the C library and the kernel.

use std::ffi::c_int;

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
