//! Keeps the program's signals away from the library's threads, and ends a process on time.

use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::time::Duration;

/// Threads that `start` creates inherit the mask, and so never take the program's signals.
pub fn with_all_blocked<T>(start: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = start();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), null_mut());
        result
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
