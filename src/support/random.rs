//! Identifiers that nobody can guess.

use std::fs::File;
use std::io::{self, Read};

use rustix::io::retry_on_intr;
use rustix::rand::{GetRandomFlags, getrandom};

/// A random number from the kernel.
pub fn random_u64() -> io::Result<u64> {
    let mut bytes = [0; 8];
    // A request of up to 256 bytes is never cut short.
    if retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty())).is_err() {
        // The call came with Linux 3.17.
        File::open("/dev/urandom")?.read_exact(&mut bytes)?;
    }
    Ok(u64::from_ne_bytes(bytes))
}
