//! One socket, in whatever stage of its life, and its place in the backend's epoll set.

use std::io::{self, Read};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, EventData, EventFlags};
use socket2::{Socket, TcpKeepalive};

use super::sys;
use crate::transport::handshake::{Handshake, Name, Refusal};

/// Bytes that may wait unsent in the kernel, where a small frame cannot overtake them.
const UNSENT_LIMIT: u32 = 1 << 20;

/// Whose event it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Listener(usize),
    Caller(usize),
    Link(usize),
    /// Lingering sockets and the ring, which every full scan looks at anyway.
    Nobody,
}

impl Owner {
    pub fn data(self) -> EventData {
        let (kind, index) = match self {
            Self::Listener(index) => (0, index),
            Self::Caller(index) => (1, index),
            Self::Link(index) => (2, index),
            Self::Nobody => (3, 0),
        };
        EventData::new_u64((index as u64) << 2 | kind)
    }

    pub fn of(data: EventData) -> Self {
        let index = (data.u64() >> 2) as usize;
        [Self::Listener(index), Self::Caller(index), Self::Link(index), Self::Nobody]
            [data.u64() as usize & 3]
    }
}

/// What all of a backend's connections share.
pub struct Context {
    pub epoll: OwnedFd,
    pub name: Name,
    pub connect_timeout: Duration,
    pub peer_timeout: Duration,
}

pub struct Connection {
    pub socket: Socket,
    pub remote: SocketAddr,
    context: Arc<Context>,
    watched: Option<(Owner, EventFlags)>,
}

/// Why a handshake ended without a link.
pub enum Rupture {
    Refused(Refusal),
    Dropped(io::Error),
}

impl Connection {
    pub fn new(socket: Socket, remote: SocketAddr, context: &Arc<Context>) -> io::Result<Self> {
        // The kernel counts whole seconds, and at most 127 probes.
        let seconds = context.peer_timeout.as_secs().clamp(2, 32_767);
        let interval = (seconds / 10).max(1);
        let probes = seconds / 2 / interval;
        let keepalive = TcpKeepalive::new()
            .with_time(Duration::from_secs(seconds - probes * interval))
            .with_interval(Duration::from_secs(interval))
            .with_retries(probes as u32);
        socket.set_tcp_keepalive(&keepalive)?;
        socket.set_tcp_nodelay(true)?;
        // These two only sharpen things, and not every kernel has them.
        let _ = socket.set_tcp_notsent_lowat(UNSENT_LIMIT);
        let _ = sys::limit_backoff(&socket, context.peer_timeout / 6);
        let remote = SocketAddr::new(remote.ip().to_canonical(), remote.port());
        Ok(Self { socket, remote, context: Arc::clone(context), watched: None })
    }

    /// Sets the events that wake the backend. With none, the socket leaves the set.
    pub fn watch(&mut self, owner: Owner, flags: EventFlags) -> io::Result<()> {
        let wanted = (!flags.is_empty()).then_some((owner, flags));
        let (set, socket) = (&self.context.epoll, self.socket.as_fd());
        match (self.watched, wanted) {
            (before, after) if before == after => {}
            (None, _) => epoll::add(set, socket, owner.data(), flags)?,
            (_, None) => epoll::delete(set, socket)?,
            _ => epoll::modify(set, socket, owner.data(), flags)?,
        }
        self.watched = wanted;
        Ok(())
    }

    /// Takes a handshake as far as it can go now, and says whether the link is open. It reads no
    /// byte that follows the handshake.
    pub fn shake(&self, handshake: &mut Handshake) -> Result<bool, Rupture> {
        self.shake_until(handshake, |handshake| handshake.wanted() == 0)
    }

    /// Answers a caller's knock, if it has come. Returns whether the caller is worth keeping.
    pub fn hear_knock(&self, handshake: &mut Handshake) -> bool {
        self.shake_until(handshake, Handshake::has_seen_proof).is_ok()
    }

    fn shake_until(
        &self,
        handshake: &mut Handshake,
        done: fn(&Handshake) -> bool,
    ) -> Result<bool, Rupture> {
        let mut buffer = [0; Handshake::MAX_WANTED];
        loop {
            self.say(&handshake.take_output()).map_err(Rupture::Dropped)?;
            if done(handshake) {
                return Ok(true);
            }
            let len = match (&self.socket).read(&mut buffer[..handshake.wanted()]) {
                Ok(0) => return Err(Rupture::Dropped(io::ErrorKind::UnexpectedEof.into())),
                Ok(len) => len,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(false),
                Err(error) => return Err(Rupture::Dropped(error)),
            };
            if let Err(refusal) = handshake.hear(&buffer[..len]) {
                let _ = self.say(&handshake.take_output());
                return Err(Rupture::Refused(refusal));
            }
        }
    }

    /// A new socket has room for a whole handshake, so a short write counts as a failure.
    fn say(&self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty()
            || self.socket.send_with_flags(bytes, libc::MSG_NOSIGNAL)? == bytes.len()
        {
            return Ok(());
        }
        Err(io::ErrorKind::WriteZero.into())
    }

    /// Whether the peer's kernel has stopped answering. Keepalive covers only an idle connection,
    /// and `TCP_USER_TIMEOUT` would also end one whose reader is merely busy.
    pub fn host_is_silent(&self) -> bool {
        sys::unanswered_for(&self.socket).is_some_and(|time| time >= self.context.peer_timeout)
    }

    /// Says what [`host_is_silent`](Self::host_is_silent), or a timeout in the kernel, means.
    pub fn silence(&self) -> String {
        format!(
            "has not answered for {:?}: the host is down or the network is cut. \
             WEFT_PEER_TIMEOUT sets how long to wait",
            self.context.peer_timeout
        )
    }
}

impl Drop for Connection {
    /// Closing is not enough while a forked child shares the socket.
    fn drop(&mut self) {
        let _ = self.watch(Owner::Nobody, EventFlags::empty());
    }
}
