//! The Unix sockets that introduce peers, wake them, and tell of their death.
//!
//! They have abstract names, which leave no file behind and belong to one network namespace.
//!
//! Each side first sends its [`Preamble`]. The caller follows it with the link's memory, without
//! waiting for the answer. The callee touches that memory only if the wire versions agree.

use std::cell::Cell;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, SocketFlags, SocketType,
};
use zerocopy::IntoBytes;

use crate::support::credentials::peer_credentials;
use crate::support::random::random_u64;
use crate::transport::Error;
use crate::transport::preamble::{Likeness, Preamble};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The bytes that cross a socket.
const RING: u8 = 1;
const OUT_OF_DESCRIPTORS: u8 = 2;
const RAISE_THE_LIMIT: &str =
    "raise `ulimit -n`: a process needs up to two for each peer on its host";

pub struct Listener {
    socket: OwnedFd,
    name: String,
    /// Given up when descriptors run out, in order to tell a caller so.
    spare: Option<OwnedFd>,
}

/// A connection to a process of the same user.
pub struct Socket {
    socket: OwnedFd,
    /// `None` if the peer's PID namespace is hidden from this one.
    pub pid: Option<libc::pid_t>,
    /// The peer's preamble has come, and is acceptable.
    spoken: Cell<bool>,
}

pub enum Doorbell {
    Silent,
    Rung,
    Closed(Error),
}

fn unconnected(name: &str) -> rustix::io::Result<(OwnedFd, SocketAddrUnix)> {
    let address = SocketAddrUnix::new_abstract_name(format!("weft-{name}").as_bytes())?;
    Ok((net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)?, address))
}

/// The error for a link that could not be set up.
pub fn explain(error: io::Error) -> Error {
    Error::Failed(match Errno::from_io_error(&error) {
        Some(Errno::MFILE) => format!("out of file descriptors; {RAISE_THE_LIMIT}"),
        Some(Errno::AGAIN) => "too many peers are calling it; raise net.core.somaxconn".to_owned(),
        _ => format!("cannot set up shared memory: {error}"),
    })
}

impl Listener {
    pub fn open() -> io::Result<Self> {
        let name = format!("{:016x}", random_u64()?);
        let (socket, address) = unconnected(&name)?;
        net::bind(&socket, &address)?;
        net::listen(&socket, i32::MAX)?;
        Ok(Self { spare: Some(socket.try_clone()?), socket, name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next caller of this user, if one is waiting.
    pub fn accept(&mut self) -> Option<Socket> {
        loop {
            match net::accept_with(&self.socket, FLAGS) {
                Ok(socket) => match Socket::of_this_user(socket) {
                    Some(socket) => return Some(socket.introduced()),
                    None => continue,
                },
                Err(Errno::MFILE | Errno::NFILE) => {
                    self.spare = None;
                    let told = net::accept_with(&self.socket, FLAGS).map(|socket| {
                        introduce(&socket);
                        signal(&socket, OUT_OF_DESCRIPTORS);
                    });
                    self.spare = self.socket.try_clone().ok();
                    told.ok()?;
                }
                Err(_) => return None,
            }
        }
    }
}

impl Socket {
    pub fn connect(name: &str) -> Result<Self, Error> {
        let elsewhere = || Error::Unreachable("it is not on this host, or has ended".to_owned());
        let connected =
            unconnected(name).and_then(|(socket, to)| net::connect(&socket, &to).map(|()| socket));
        match connected {
            Ok(socket) => Self::of_this_user(socket)
                .map(Self::introduced)
                .ok_or_else(|| Error::Unreachable("it belongs to another user".to_owned())),
            Err(Errno::CONNREFUSED | Errno::NAMETOOLONG) => Err(elsewhere()),
            Err(error) => Err(explain(error.into())),
        }
    }

    fn of_this_user(socket: OwnedFd) -> Option<Self> {
        let peer = peer_credentials(socket.as_fd()).ok()?;
        let pid = (peer.pid > 0).then_some(peer.pid);
        (peer.uid == rustix::process::geteuid().as_raw()).then_some(Self {
            socket,
            pid,
            spoken: Cell::new(false),
        })
    }

    fn introduced(self) -> Self {
        introduce(&self.socket);
        self
    }

    pub fn has_spoken(&self) -> bool {
        self.spoken.get()
    }

    /// Whether the peer's preamble has come. It is sent in one piece, and so arrives in one.
    fn hear_preamble(&self) -> Result<bool, Error> {
        if !self.has_spoken() {
            let mut bytes = [0; Preamble::LEN];
            let len = match net::recv(&self.socket, &mut bytes, RecvFlags::empty()) {
                Err(Errno::AGAIN | Errno::INTR) => return Ok(false),
                Ok((0, _)) | Err(_) => return Err(Error::Closed),
                Ok((len, _)) => len,
            };
            let preamble = Preamble::parse(&bytes[..len]).ok_or("it is not Weft".to_owned());
            preamble.and_then(|theirs| theirs.check(Likeness::Wire)).map_err(Error::Failed)?;
            self.spoken.set(true);
        }
        Ok(true)
    }

    /// Returns false if it must be tried again. A peer that is gone shows in [`listen`](Self::listen).
    pub fn send_memory(&self, memory: BorrowedFd<'_>) -> bool {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [memory];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        // One user may have only `ulimit -n` descriptors in flight, over all processes.
        net::sendmsg(&self.socket, &[IoSlice::new(&[RING])], &mut control, SendFlags::NOSIGNAL)
            .is_ok()
    }

    /// The caller's memory, or `None` if it has not come yet.
    pub fn receive_memory(&self) -> io::Result<Option<OwnedFd>> {
        if !self.hear_preamble().map_err(io::Error::other)? {
            return Ok(None);
        }
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC;
        let message =
            match net::recvmsg(&self.socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)
            {
                Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
                other => other?,
            };
        if message.flags.contains(net::ReturnFlags::CTRUNC) {
            signal(&self.socket, OUT_OF_DESCRIPTORS);
        }
        let memory = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        memory.map(Some).ok_or(io::ErrorKind::InvalidData.into())
    }

    #[cold]
    pub fn ring(&self) {
        signal(&self.socket, RING);
    }

    pub fn listen(&self) -> Doorbell {
        match self.hear_preamble() {
            Ok(true) => {}
            Ok(false) => return Doorbell::Silent,
            Err(cause) => return Doorbell::Closed(cause),
        }
        let mut bytes = [0; 64];
        let mut heard = Doorbell::Silent;
        loop {
            match net::recv(&self.socket, &mut bytes, RecvFlags::empty()) {
                Err(Errno::AGAIN | Errno::INTR) => return heard,
                Ok((0, _)) | Err(_) => return Doorbell::Closed(Error::Closed),
                Ok(_) if bytes.contains(&OUT_OF_DESCRIPTORS) => {
                    let cause = format!("it is out of file descriptors; {RAISE_THE_LIMIT}");
                    return Doorbell::Closed(Error::Failed(cause));
                }
                Ok(_) => heard = Doorbell::Rung,
            }
        }
    }

    /// Waits a moment for the peer to close its end, and says whether it has.
    pub fn peer_hangs_up(&self) -> bool {
        let mut watched = [PollFd::new(&self.socket, PollFlags::RDHUP)];
        rustix::event::poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: 100_000 })) == Ok(1)
    }

    /// Closes the connection, even if a forked child has a copy of the descriptor.
    pub fn hang_up(&self) {
        let _ = net::shutdown(&self.socket, net::Shutdown::Both);
    }
}

/// A new socket has room for this. If it is closed already, reading it will tell.
fn introduce(socket: &OwnedFd) {
    let _ = net::send(socket, Preamble::own().as_bytes(), SendFlags::NOSIGNAL);
}

/// A socket that is full has woken its reader already, and one that is closed has none.
fn signal(socket: &OwnedFd, byte: u8) {
    let _ = net::send(socket, &[byte], SendFlags::NOSIGNAL);
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
