//! The launcher's system calls that have no safe wrapper.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::{mem, ptr};

use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Signal};

/// Signals as data to read. They stay blocked in this thread, and in those it starts, until dropped.
pub struct SignalQueue {
    descriptor: OwnedFd,
    blocked: Vec<i32>,
}

impl SignalQueue {
    pub fn new(signals: Vec<i32>) -> io::Result<Self> {
        set_mask(libc::SIG_BLOCK, &signals);
        // One that is ignored would be ignored by the ranks too, and SIGCHLD would reap them.
        for &signal in &signals {
            // SAFETY: the default action runs no code of ours.
            unsafe { libc::signal(signal, libc::SIG_DFL) };
        }
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the set is initialised and outlives the call.
        let descriptor = check(unsafe { libc::signalfd(-1, &set_of(&signals), flags) })?;
        Ok(Self {
            // SAFETY: the descriptor is new, so nothing else owns it.
            descriptor: unsafe { OwnedFd::from_raw_fd(descriptor) },
            blocked: signals,
        })
    }

    /// The next pending signal. Never waits.
    pub fn take(&self) -> Option<i32> {
        let mut record = [0; size_of::<libc::signalfd_siginfo>()];
        rustix::io::read(&self.descriptor, &mut record).ok()?;
        record.first_chunk().copied().map(i32::from_ne_bytes)
    }
}

impl AsFd for SignalQueue {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl Drop for SignalQueue {
    fn drop(&mut self) {
        while self.take().is_some() {}
        set_mask(libc::SIG_UNBLOCK, &self.blocked);
    }
}

pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only queries.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Blocks a signal in this thread.
pub fn block(signal: i32) {
    set_mask(libc::SIG_BLOCK, &[signal]);
}

/// Unblocks every signal in this thread.
pub fn unblock_all() {
    set_mask(libc::SIG_SETMASK, &[]);
}

/// Stops this process as Ctrl-Z would have, which the kernel skips if no shell could resume it.
pub fn suspend() {
    let _ = process::kill_process(process::getpid(), Signal::TSTP);
    set_mask(libc::SIG_UNBLOCK, &[libc::SIGTSTP]);
    block(libc::SIGTSTP);
}

fn set_mask(how: i32, signals: &[i32]) {
    // SAFETY: the set is initialised and outlives the call, and the old mask may be null.
    unsafe { libc::pthread_sigmask(how, &set_of(signals), ptr::null_mut()) };
}

fn set_of(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: all zeros is a valid `sigset_t`, and both calls write only within it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

/// A new pseudo-terminal: the end to read from, and the end that a program writes to.
pub fn open_terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = rustix::fs::open("/dev/ptmx", flags, Mode::empty())?;
    // SAFETY: both calls take only an open descriptor and integers, and the second returns a new
    // descriptor, which nothing else owns.
    let slave = unsafe {
        check(libc::unlockpt(master.as_raw_fd()))?;
        let slave = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags.bits());
        check(slave).map(|slave| OwnedFd::from_raw_fd(slave))
    };
    // Before Linux 4.13, it can only be opened by its name.
    let slave = slave.or_else(|_| {
        let mut number: libc::c_uint = 0;
        // SAFETY: the kernel writes one integer.
        check(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCGPTN, &raw mut number) })?;
        io::Result::Ok(rustix::fs::open(format!("/dev/pts/{number}"), flags, Mode::empty())?)
    })?;
    Ok((master, slave))
}

/// Turns C's -1 into the error in `errno`.
pub fn check(result: i32) -> io::Result<i32> {
    match result {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

/// A terminal's foreground group. One outside this PID namespace is 0, which rustix cannot express.
pub fn foreground_group(terminal: BorrowedFd<'_>) -> io::Result<i32> {
    // SAFETY: it takes a descriptor and touches no memory.
    check(unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) })
}

pub fn is_in_foreground(terminal: BorrowedFd<'_>) -> bool {
    // SAFETY: it has no arguments and cannot fail.
    foreground_group(terminal).is_ok_and(|group| group == unsafe { libc::getpgrp() })
}
