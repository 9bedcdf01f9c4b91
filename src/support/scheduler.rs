//! What the scheduler has done to this thread.

/// How often this thread has lost its core while it could still run, yields included.
pub fn involuntary_switches() -> i64 {
    // SAFETY: rusage is plain integers, and getrusage only writes to it.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nivcsw
    }
}
