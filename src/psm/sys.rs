//! The system calls for UDP that socket2 and rustix do not offer.

use std::io::{self, IoSlice};
use std::mem::zeroed;
use std::net::SocketAddr;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr::null_mut;

use libc::c_int;
use socket2::{SockAddr, SockAddrStorage, Socket};
use zerocopy::{FromBytes, FromZeros};

/// From `linux/udp.h`.
pub const UDP_SEGMENT: c_int = 103;
pub const UDP_GRO: c_int = 104;
/// The most datagrams taken in one call, and the room for each.
pub const BATCH: usize = 8;
const ROOM: usize = 64 << 10;

/// One control message, with room for the largest that is asked for.
#[derive(Clone, Copy, FromBytes)]
#[repr(C)]
struct Control {
    len: usize,
    level: c_int,
    kind: c_int,
    data: [u8; 48],
}

const CONTROL_HEAD: usize = size_of::<libc::cmsghdr>();
const _: () = assert!(CONTROL_HEAD == std::mem::offset_of!(Control, data));

fn checked(result: isize) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::last_os_error())
}

fn blank() -> libc::mmsghdr {
    // SAFETY: it holds only integers and pointers, for which zero is valid.
    unsafe { zeroed() }
}

pub fn set_option(socket: &Socket, level: c_int, name: c_int, value: c_int) -> io::Result<()> {
    let (fd, len) = (socket.as_raw_fd(), size_of::<c_int>() as libc::socklen_t);
    // SAFETY: the kernel reads one int.
    checked(unsafe { libc::setsockopt(fd, level, name, (&raw const value).cast(), len) } as isize)
        .map(drop)
}

/// Some of a list of slices. With a `segment` size, the kernel cuts it into datagrams.
pub struct Message {
    pub slices: Range<usize>,
    pub segment: Option<u16>,
}

/// Returns how many of the messages were sent.
pub fn send(
    socket: &Socket,
    to: &SockAddr,
    slices: &[IoSlice],
    messages: &[Message],
) -> io::Result<usize> {
    let control = |message: &Message| {
        let mut data = [0; 48];
        data[..2].copy_from_slice(&message.segment.unwrap_or(0).to_ne_bytes());
        Control { len: CONTROL_HEAD + 2, level: libc::SOL_UDP, kind: UDP_SEGMENT, data }
    };
    let controls: Vec<_> = messages.iter().map(control).collect();
    let header = |(message, control): (&Message, &Control)| {
        let (mut header, slices) = (blank(), &slices[message.slices.clone()]);
        let inner = &mut header.msg_hdr;
        (inner.msg_name, inner.msg_namelen) = (to.as_ptr().cast_mut().cast(), to.len());
        (inner.msg_iov, inner.msg_iovlen) = (slices.as_ptr().cast_mut().cast(), slices.len() as _);
        if message.segment.is_some() {
            inner.msg_control = std::ptr::from_ref(control).cast_mut().cast();
            inner.msg_controllen = (CONTROL_HEAD + 8) as _;
        }
        header
    };
    let mut headers: Vec<_> = messages.iter().zip(&controls).map(header).collect();
    let (fd, count) = (socket.as_raw_fd(), headers.len() as u32);
    // SAFETY: an `IoSlice` is an iovec. All that the headers point to outlives the call, and is
    // only read.
    checked(unsafe { libc::sendmmsg(fd, headers.as_mut_ptr(), count, 0) } as isize)
}

/// Room for a batch of datagrams, and what the last call put there.
pub struct Tray {
    bytes: Vec<u8>,
    names: [[u64; 4]; BATCH],
    controls: [Control; BATCH],
    lens: [usize; BATCH],
}

impl Tray {
    pub fn new() -> Self {
        let controls = FromZeros::new_zeroed();
        Self { bytes: vec![0; BATCH * ROOM], names: [[0; 4]; BATCH], controls, lens: [0; BATCH] }
    }

    /// Takes up to `most` datagrams, or with `MSG_ERRQUEUE`, reports on datagrams that were sent.
    pub fn receive(&mut self, socket: &Socket, most: usize, flags: c_int) -> io::Result<usize> {
        let mut slices = [libc::iovec { iov_base: null_mut(), iov_len: ROOM }; BATCH];
        let mut headers = [blank(); BATCH];
        let rooms = self.bytes.chunks_exact_mut(ROOM).zip(&mut slices);
        let notes = self.names.iter_mut().zip(&mut self.controls);
        for ((header, (room, slice)), (name, control)) in
            headers[..most].iter_mut().zip(rooms).zip(notes)
        {
            (slice.iov_base, control.level) = (room.as_mut_ptr().cast(), -1);
            let inner = &mut header.msg_hdr;
            (inner.msg_iov, inner.msg_iovlen) = (slice, 1);
            (inner.msg_namelen, inner.msg_name) =
                (size_of_val(name) as _, name.as_mut_ptr().cast());
            inner.msg_controllen = size_of::<Control>() as _;
            inner.msg_control = std::ptr::from_mut(control).cast();
        }
        let (fd, first) = (socket.as_raw_fd(), headers.as_mut_ptr());
        // SAFETY: the first `most` headers point to distinct buffers of the lengths that they
        // give, in which any bytes are valid.
        let count = checked(unsafe {
            libc::recvmmsg(fd, first, most as u32, flags as _, null_mut()) as isize
        })?;
        self.lens = headers.map(|header| header.msg_len as usize);
        Ok(count)
    }

    /// The packets in one place of the tray. There are several if the kernel has merged them.
    pub fn packets(&self, index: usize) -> impl Iterator<Item = &[u8]> {
        let control = &self.controls[index];
        let is_merged = (control.level, control.kind) == (libc::SOL_UDP, UDP_GRO);
        let size = if is_merged { control.number() as usize } else { ROOM };
        self.bytes[index * ROOM..][..self.lens[index]].chunks(size.max(1))
    }

    pub fn sender(&self, index: usize) -> Option<SocketAddr> {
        let mut storage = SockAddrStorage::zeroed();
        // SAFETY: the storage is larger than a name and as aligned, and the kernel wrote the name.
        let address = unsafe {
            *storage.view_as::<[u64; 4]>() = self.names[index];
            SockAddr::new(storage, size_of::<libc::sockaddr_in6>() as _)
        };
        address.as_socket()
    }

    /// The error number of a report.
    pub fn error(&self, index: usize) -> Option<c_int> {
        let control = &self.controls[index];
        let kinds = [(libc::SOL_IP, libc::IP_RECVERR), (libc::SOL_IPV6, libc::IPV6_RECVERR)];
        kinds.contains(&(control.level, control.kind)).then(|| control.number())
    }
}

impl Control {
    fn number(&self) -> c_int {
        c_int::read_from_prefix(&self.data).map_or(0, |(number, _)| number)
    }
}
