//! What the C API needs of the C library and the kernel.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use crate::state::lock;

const CACHE_LINE: usize = 64;

/// The addresses that [`allocate`] gave out.
static ALLOCATED: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

pub fn allocate(size: usize) -> Option<*mut c_void> {
    let mut memory = ptr::null_mut();
    // SAFETY: the alignment is a power of two and a multiple of a pointer's size.
    let failure = unsafe { libc::posix_memalign(&mut memory, CACHE_LINE, size.max(1)) };
    (failure == 0 && lock(&ALLOCATED).insert(memory.addr())).then_some(memory)
}

/// Frees `memory` if it came from [`allocate`], and says whether it did.
pub fn release(memory: *mut c_void) -> bool {
    let known = lock(&ALLOCATED).remove(&memory.addr());
    if known {
        // SAFETY: it was allocated above, and only one caller removes it from the set.
        unsafe { libc::free(memory) };
    }
    known
}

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
