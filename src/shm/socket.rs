//! The Unix sockets that introduce peers, wake them, and tell of their death.
//!
//! They have abstract names, which leave no file behind and belong to one network namespace.
//!
//! Each side first sends its [`Preamble`]. The caller follows it with the link's memory, without
//! waiting for the answer. The callee touches that memory only if the wire versions agree.
//! All that follows the preamble is [`Note`]s.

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
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::grants::Grants;
use crate::memory::MemoryKey;
use crate::support::credentials::peer_credentials;
use crate::support::random::random_u64;
use crate::transport::Error;
use crate::transport::preamble::{Likeness, Preamble};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// The kinds of note.
const RING: u64 = 1;
const OUT_OF_DESCRIPTORS: u64 = 2;
const GRANT: u64 = 3;
const RETIRE: u64 = 4;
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

/// It is sent in one piece, and so arrives in one, with its descriptor if it has any.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Note {
    kind: u64,
    key: MemoryKey,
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
        self.send_file(&Note { kind: RING, key: MemoryKey::NONE }, memory).is_ok()
    }

    /// Returns false if it must be tried again.
    pub fn grant(&self, key: MemoryKey, file: BorrowedFd<'_>) -> Result<bool, Error> {
        match self.send_file(&Note { kind: GRANT, key }, file) {
            Ok(()) => Ok(true),
            Err(Errno::AGAIN | Errno::INTR | Errno::TOOMANYREFS) => Ok(false),
            Err(Errno::PIPE | Errno::CONNRESET) => Err(Error::Closed),
            Err(error) => Err(explain(error.into())),
        }
    }

    /// Ends a grant. Returns false if it must be tried again.
    pub fn retire(&self, key: MemoryKey) -> bool {
        net::send(&self.socket, Note { kind: RETIRE, key }.as_bytes(), SendFlags::NOSIGNAL).is_ok()
    }

    /// One user may have only `ulimit -n` descriptors in flight, over all processes.
    fn send_file(&self, note: &Note, file: BorrowedFd<'_>) -> rustix::io::Result<()> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        let descriptors = [file];
        control.push(SendAncillaryMessage::ScmRights(&descriptors));
        let bytes = [IoSlice::new(note.as_bytes())];
        net::sendmsg(&self.socket, &bytes, &mut control, SendFlags::NOSIGNAL).map(drop)
    }

    /// The next note, if one has come, and its descriptor or the reason why it has none.
    fn receive(&self) -> Result<Option<(Note, rustix::io::Result<OwnedFd>)>, Error> {
        if !self.hear_preamble()? {
            return Ok(None);
        }
        let mut note = Note::new_zeroed();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let bytes = &mut [IoSliceMut::new(note.as_mut_bytes())];
        let message = match net::recvmsg(&self.socket, bytes, &mut control, RecvFlags::CMSG_CLOEXEC)
        {
            Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
            Ok(message) if message.bytes == size_of::<Note>() => message,
            _ => return Err(Error::Closed),
        };
        let file = control.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        });
        let dropped = message.flags.contains(net::ReturnFlags::CTRUNC);
        Ok(Some((note, file.ok_or(if dropped { Errno::MFILE } else { Errno::BADMSG }))))
    }

    /// The caller's memory, or `None` if it has not come yet.
    pub fn receive_memory(&self) -> io::Result<Option<OwnedFd>> {
        let Some((_, file)) = self.receive().map_err(io::Error::other)? else { return Ok(None) };
        if matches!(file, Err(Errno::MFILE)) {
            signal(&self.socket, OUT_OF_DESCRIPTORS);
        }
        Ok(Some(file?))
    }

    #[cold]
    pub fn ring(&self) {
        signal(&self.socket, RING);
    }

    pub fn listen(&self, grants: &mut Grants) -> Doorbell {
        let mut heard = Doorbell::Silent;
        loop {
            match self.receive() {
                Ok(None) => return heard,
                Err(cause) => return Doorbell::Closed(cause),
                Ok(Some((Note { kind: OUT_OF_DESCRIPTORS, .. }, _))) => {
                    let cause = format!("it is out of file descriptors; {RAISE_THE_LIMIT}");
                    return Doorbell::Closed(Error::Failed(cause));
                }
                Ok(Some((Note { kind: GRANT, key }, file))) => {
                    grants.take(key, file.map_err(Into::into))
                }
                Ok(Some((Note { kind: RETIRE, key }, _))) => grants.forget(key),
                Ok(Some(_)) => {}
            }
            heard = Doorbell::Rung;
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
fn signal(socket: &OwnedFd, kind: u64) {
    let _ = net::send(socket, Note { kind, key: MemoryKey::NONE }.as_bytes(), SendFlags::NOSIGNAL);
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
