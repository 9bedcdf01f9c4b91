//! Takes over the socket that a launcher left open for this process.
//!
//! Variables reach every descendant of a rank but the socket does not, so the number in `PMI_FD`
//! may name anything by now. Nothing is written to it until it has passed for the launcher's.

use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{AddressFamily, SocketType, sockopt};
use rustix::process::{Pid, getpid};

use super::ancestors::{self, Ancestor};
use super::{Error, wire};
use crate::support::credentials::peer_credentials;

pub(super) struct Link {
    pub socket: UnixStream,
    pub rank: u32,
    pub size: u32,
}

/// The link to the launcher, or `None` if a rank that has joined started this process.
pub(super) fn claim() -> Result<Option<Link>, Error> {
    static CLAIMED: AtomicBool = AtomicBool::new(false);

    let number = RawFd::try_from(variable("PMI_FD")?).unwrap_or(RawFd::MAX);
    let (rank, size) = (variable("PMI_RANK")?, variable("PMI_SIZE")?);
    if rank >= size {
        let problem = format!("PMI_RANK is {rank}, which is not below PMI_SIZE, {size}");
        return Err(Error::Environment(problem));
    }
    let Some(descriptor) = inherited(number).filter(|&open| is_from_launcher(open)) else {
        if CLAIMED.load(Ordering::SeqCst) {
            return Err(Error::AlreadyJoined);
        }
        if was_started_by_a_rank(number) {
            return Ok(None);
        }
        return Err(Error::Environment(format!(
            "PMI_FD names descriptor {number}, which does not lead to a launcher. Have whatever \
             started this program keep it open, or unset PMI_FD and PMI_SIZE to run as a job \
             of one rank"
        )));
    };
    if CLAIMED.swap(true, Ordering::SeqCst) {
        return Err(Error::AlreadyJoined);
    }
    fcntl_setfd(descriptor, FdFlags::CLOEXEC).map_err(std::io::Error::from)?;
    if let Some(launcher) = creator(descriptor) {
        Ancestor(launcher).trust_as_launcher();
    }
    // SAFETY: the launcher opened it for the PMI client alone, and `CLAIMED` admits one owner.
    let socket = unsafe { UnixStream::from_raw_fd(number) };
    socket.set_nonblocking(false)?;
    Ok(Some(Link { socket, rank, size }))
}

fn variable(name: &str) -> Result<u32, Error> {
    let value = env::var_os(name)
        .ok_or_else(|| Error::Environment(format!("PMI_FD is set but {name} is not")))?;
    let number = value.to_str().and_then(|text| text.parse().ok());
    number.ok_or_else(|| Error::Environment(format!("{name} is {value:?}, not a whole number")))
}

/// The descriptor, if it is open and not marked to close on `exec`, as one that survived it is.
fn inherited(number: RawFd) -> Option<BorrowedFd<'static>> {
    // SAFETY: any number may be asked about. An open one is borrowed only until `claim` returns.
    unsafe { (libc::fcntl(number, libc::F_GETFD) == 0).then(|| BorrowedFd::borrow_raw(number)) }
}

fn is_from_launcher(descriptor: BorrowedFd<'_>) -> bool {
    let identity = env::var(wire::SOCKET_IDENTITY).unwrap_or_default();
    if let Some(inode) = identity.strip_prefix(&format!("{}:", descriptor.as_raw_fd())) {
        return rustix::fs::fstat(descriptor).is_ok_and(|stat| stat.st_ino.to_string() == inode);
    }
    sockopt::socket_domain(descriptor) == Ok(AddressFamily::UNIX)
        && sockopt::socket_type(descriptor) == Ok(SocketType::STREAM)
        && creator(descriptor) != Some(getpid())
}

/// The process that made the socket pair, unless it is outside this PID namespace.
fn creator(socket: BorrowedFd<'_>) -> Option<Pid> {
    Pid::from_raw(peer_credentials(socket).ok()?.pid.max(0))
}

/// Whether an ancestor has joined the job on this descriptor. If none has, this process was meant
/// to be the rank, and running alone would turn one job into many.
fn was_started_by_a_rank(number: RawFd) -> bool {
    ancestors::sharing(&["PMI_FD"]).any(|ancestor| {
        let target = fs::read_link(ancestor.path(&format!("fd/{number}"))).unwrap_or_default();
        let flags = ancestor.field(&format!("fdinfo/{number}"), "flags:");
        let flags = flags.and_then(|octal| i32::from_str_radix(&octal, 8).ok());
        target.to_string_lossy().starts_with("socket:")
            && flags.is_some_and(|flags| flags & libc::O_CLOEXEC != 0)
    })
}
