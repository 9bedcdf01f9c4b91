//! The two ways to a peer's bytes: through a mapping of them, or through the kernel.

use std::io;
use std::ptr::{self, with_exposed_provenance, with_exposed_provenance_mut};

use crate::memory::SharedMemory;

/// A peer's memory, mapped here.
pub struct View {
    pub memory: SharedMemory,
    /// The address at which the peer has it.
    pub base: u64,
}

impl View {
    /// # Safety
    ///
    /// The `len` bytes at `local` may be written.
    pub unsafe fn read(&self, local: u64, remote: u64, len: u64) -> io::Result<()> {
        let (from, to) = (self.find(remote, len)?, with_exposed_provenance_mut(local as usize));
        // SAFETY: `find` has checked one side, and the caller vouches for the other.
        unsafe { ptr::copy(from, to, len as usize) };
        Ok(())
    }

    /// # Safety
    ///
    /// The `len` bytes at `local` may be read.
    pub unsafe fn write(&self, local: u64, remote: u64, len: u64) -> io::Result<()> {
        let (from, to) = (with_exposed_provenance(local as usize), self.find(remote, len)?);
        // SAFETY: as for `read`.
        unsafe { ptr::copy(from, to, len as usize) };
        Ok(())
    }

    fn find(&self, remote: u64, len: u64) -> io::Result<*mut u8> {
        let offset = remote.wrapping_sub(self.base);
        if offset.saturating_add(len) > self.memory.len() as u64 {
            return Err(fault());
        }
        Ok(self.memory.as_ptr().wrapping_add(offset as usize))
    }
}

/// Whether a copy failed for its addresses, and was not refused.
pub fn is_fault(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EFAULT)
}

fn fault() -> io::Error {
    io::Error::from_raw_os_error(libc::EFAULT)
}

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> libc::ssize_t;

/// # Safety
///
/// If `call` writes to `local`, those `len` bytes may be written.
pub unsafe fn through_kernel(
    call: Call,
    pid: Option<libc::pid_t>,
    local: u64,
    remote: u64,
    len: u64,
) -> io::Result<()> {
    let pid = pid.ok_or(io::ErrorKind::NotFound)?;
    let vector = |address| libc::iovec {
        iov_base: std::ptr::with_exposed_provenance_mut(address as usize),
        iov_len: len as usize,
    };
    // SAFETY: the vectors outlive the call, and the caller vouches for the local one.
    match unsafe { call(pid, &vector(local), 1, &vector(remote), 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        // It stops short only at memory that the kernel cannot pin.
        copied if copied as u64 != len => Err(fault()),
        _ => Ok(()),
    }
}
