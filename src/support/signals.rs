//! Keeps the program's signals away from the library's threads, and ends a process on time.

use std::io;
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::thread::{self, JoinHandle};
use std::time::Duration;

/// Starts a named thread that never takes the program's signals.
pub fn spawn_deaf(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<JoinHandle<()>> {
    with_all_blocked(|| thread::Builder::new().name(name.to_owned()).spawn(work))
}

/// Threads that `start` creates inherit the mask, and so never take the program's signals.
pub fn with_all_blocked<T>(start: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::zeroed());
    // SAFETY: `all` is filled before it is read, and any bytes are a valid set for `before`.
    let _restore = Restore(unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        before.assume_init()
    });
    start()
}

/// Gives the thread this mask back, also after a panic.
struct Restore(libc::sigset_t);

impl Drop for Restore {
    fn drop(&mut self) {
        // SAFETY: the set is only read.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &self.0, null_mut()) };
    }
}

/// Has the kernel kill this process after `time`. That needs no handler and no thread.
pub fn kill_after(time: Duration) {
    // SAFETY: zeros are valid for these plain structs, and a timer is used only once it is made.
    unsafe {
        let (mut event, mut when): (libc::sigevent, libc::itimerspec) = std::mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGKILL);
        when.it_value.tv_sec = time.as_secs().min(i32::MAX as u64) as _;
        when.it_value.tv_nsec = time.subsec_nanos().into();
        let mut timer = MaybeUninit::uninit();
        if libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, timer.as_mut_ptr()) == 0 {
            libc::timer_settime(timer.assume_init(), 0, &when, null_mut());
        }
    }
}
