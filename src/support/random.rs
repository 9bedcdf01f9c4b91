//! Identifiers that nobody can guess.

use rustix::rand::{GetRandomFlags, getrandom};

/// A random number from the kernel.
pub fn random_u64() -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    // A request of up to 256 bytes is never cut short.
    rustix::io::retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty()))?;
    Ok(u64::from_ne_bytes(bytes))
}
