//! Which network this thread sees.

use std::os::unix::fs::MetadataExt;
use std::{fs, io};

/// A number for this thread's network namespace, or before Linux 3.17 for the main thread's.
pub fn network() -> io::Result<u64> {
    let file = fs::metadata("/proc/thread-self/ns/net");
    Ok(file.or_else(|_| fs::metadata("/proc/self/ns/net"))?.ino())
}
