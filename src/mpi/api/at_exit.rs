//! Finalizing when the process exits, by which time its status is known.
//!
//! A destructor cannot tell whether `main` is returning `Ok` or `Err`. Were it to finalize after
//! an error, it would wait for ranks that are waiting for this one.

use crate::mpi::Communicator;

/// Arranges to finalize if the process exits with status 0. Any other status ends the job, as the
/// launcher sees to. Returns false if the C library cannot do this.
#[cfg(target_env = "gnu")]
pub(super) fn finalize_on_success(world: &Communicator) -> bool {
    use std::ffi::{c_int, c_void};

    type Job = (u32, Communicator);

    unsafe extern "C" {
        fn on_exit(function: unsafe extern "C" fn(c_int, *mut c_void), job: *mut c_void) -> c_int;
    }

    unsafe extern "C" fn finalize(status: c_int, job: *mut c_void) {
        // SAFETY: the job was leaked below.
        let (process, world) = unsafe { &*job.cast::<Job>() };
        // A forked child inherits this handler, but is no rank.
        if status != 0 || *process != std::process::id() {
            return;
        }
        if let Err(error) = world.runtime().finalize(world) {
            eprintln!("weft: cannot finalize: {error}");
            // SAFETY: it has no preconditions, unlike `exit` within an exit handler.
            unsafe { libc::_exit(1) }
        }
    }

    let job: Box<Job> = Box::new((std::process::id(), world.clone()));
    // SAFETY: the function gets the kind of pointer that it expects, valid for ever.
    unsafe { on_exit(finalize, Box::into_raw(job).cast()) == 0 }
}

#[cfg(not(target_env = "gnu"))]
pub(super) fn finalize_on_success(_: &Communicator) -> bool {
    false
}
