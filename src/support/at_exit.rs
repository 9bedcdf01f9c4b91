//! Running code when the process exits, by which time its status is known.

#[cfg(target_env = "gnu")]
use std::ffi::{c_int, c_void};

/// Has `action` called with the exit status, though not in a forked child. Returns false if the C
/// library cannot do this. Actions run in the reverse of the order in which they were given.
#[cfg(target_env = "gnu")]
pub fn call(action: impl FnOnce(i32) + Send + 'static) -> bool {
    type Entry = (u32, Box<dyn FnOnce(i32) + Send>);

    unsafe extern "C" {
        fn on_exit(function: unsafe extern "C" fn(c_int, *mut c_void), entry: *mut c_void)
        -> c_int;
    }

    unsafe extern "C" fn run(status: c_int, entry: *mut c_void) {
        // SAFETY: the entry was leaked below, and is passed here once.
        let (process, action) = *unsafe { Box::from_raw(entry.cast::<Entry>()) };
        if process == std::process::id() { action(status) } else { std::mem::forget(action) }
    }

    let entry: Box<Entry> = Box::new((std::process::id(), Box::new(action)));
    // SAFETY: the function gets the kind of pointer that it expects.
    unsafe { on_exit(run, Box::into_raw(entry).cast()) == 0 }
}

#[cfg(not(target_env = "gnu"))]
pub fn call(_: impl FnOnce(i32) + Send + 'static) -> bool {
    false
}

/// Ends the process without its exit handlers, even from within one.
pub fn skip(status: u8) -> ! {
    // SAFETY: it has no preconditions, unlike `exit` within an exit handler.
    unsafe { libc::_exit(status.into()) }
}

/// Goes on exiting with another status, from within an action of [`call`]. Unlike skipping the
/// rest of the exit, this still writes out what the program has printed.
pub fn change_status(status: i32) -> ! {
    // SAFETY: actions run only under glibc, whose `exit` may be called from an exit handler.
    unsafe { libc::exit(status) }
}
