//! What the kernel knows about a connection, which socket2 and rustix do not tell.

use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::Socket;
use zerocopy::FromZeros;

/// From `linux/tcp.h`, since Linux 6.15.
const TCP_RTO_MAX_MS: libc::c_int = 44;

/// The start of `struct tcp_info`, which only ever grows.
#[derive(FromZeros)]
#[repr(C)]
struct Info {
    _states: [u8; 2],
    retransmits: u8,
    probes: u8,
    _between: [u32; 12],
    last_data_recv: u32,
    last_ack_recv: u32,
}

/// How long the peer has said nothing, if the kernel has asked it more than once in vain.
pub fn unanswered_for(socket: &Socket) -> Option<Duration> {
    let (mut info, mut len) = (Info::new_zeroed(), size_of::<Info>() as libc::socklen_t);
    let (fd, place) = (socket.as_raw_fd(), (&raw mut info).cast());
    // SAFETY: the kernel writes at most `len` bytes, and any bytes are a valid `Info`.
    let result = unsafe { libc::getsockopt(fd, libc::SOL_TCP, libc::TCP_INFO, place, &mut len) };
    (result == 0 && info.retransmits.max(info.probes) >= 2)
        .then(|| Duration::from_millis(info.last_ack_recv.min(info.last_data_recv).into()))
}

/// Bytes that were written and that the peer's kernel has not acknowledged.
pub fn unacknowledged(socket: &Socket) -> usize {
    queued(socket, libc::TIOCOUTQ as _)
}

/// Bytes that were written and have not left this host's queue.
pub fn unsent(socket: &Socket) -> usize {
    queued(socket, libc::SIOCOUTQNSD as _)
}

fn queued(socket: &Socket, request: libc::Ioctl) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: both requests write one int, or nothing if they fail.
    unsafe { libc::ioctl(socket.as_raw_fd(), request, &raw mut bytes) };
    bytes as usize
}

/// Bounds the pause between retransmissions and between probes of a full window, which otherwise
/// grows to two minutes.
pub fn limit_backoff(socket: &Socket, pause: Duration) -> io::Result<()> {
    let millis = pause.as_millis().clamp(1000, 120_000) as libc::c_int;
    let (fd, value, len) = (socket.as_raw_fd(), (&raw const millis).cast(), size_of_val(&millis));
    // SAFETY: the kernel reads one int.
    match unsafe { libc::setsockopt(fd, libc::SOL_TCP, TCP_RTO_MAX_MS, value, len as _) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
