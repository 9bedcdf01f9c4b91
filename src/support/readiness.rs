//! Asks an epoll set what is ready, without waiting.

use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::epoll::Event;

const _: () = assert!(size_of::<Event>() == size_of::<libc::epoll_event>());

/// As many events as fit, or none after an error. rustix leaves an unused argument of this call
/// undefined, which Valgrind would report in every user's program.
pub fn ready_now<'a>(set: &OwnedFd, room: &'a mut [MaybeUninit<Event>]) -> &'a [Event] {
    let (set, start) = (set.as_raw_fd() as libc::c_long, room.as_mut_ptr().cast::<Event>());
    let (timeout, no_mask) = (0 as libc::c_long, 0_usize);
    // SAFETY: an `Event` is the kernel's. It writes at most `room.len()`, and says how many.
    unsafe {
        let count =
            libc::syscall(libc::SYS_epoll_pwait, set, start, room.len(), timeout, no_mask, no_mask);
        std::slice::from_raw_parts(start, count.max(0) as usize)
    }
}
