//! An open link: a connection, and the stream in each direction.

use std::io::{self, IoSlice};
use std::mem::MaybeUninit;

use rustix::event::epoll::EventFlags;
use socket2::MaybeUninitSlice;

use super::connection::{Connection, Owner};
use super::inbox::{Arrival, Inbox};
use super::outbox::{Outbox, Spares};
use crate::transport::{Error, Events, Header, LinkId, Urgency};

/// While a piece is due, only this much is read with its header, and so copied twice.
const BEFORE_A_PIECE: usize = 2048;
/// System calls for one link in one direction, before others get a turn.
const CALLS_PER_TURN: usize = 4;
/// Frames to one peer since the last poll that leave at once, so that sending overlaps computing.
const UNMERGED: u32 = 8;
/// Merged frames are written once they come to this much. If they cannot be, the link is full.
const MERGED_BYTES: usize = 256 << 10;

pub struct Link {
    pub id: LinkId,
    pub connection: Connection,
    host: String,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub flow: Flow,
    pub reader: Reader,
    /// Whether it is on the backend's list of links with something to write or report.
    pub listed: bool,
    /// Whether the kernel may hold bytes that the peer has not acknowledged.
    pub unsettled: bool,
    /// A poll's number, and the frames committed since that poll.
    burst: (u64, u32),
}

/// Whether the socket takes more bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Flow {
    Free,
    Blocked,
    /// For good. What has arrived is still read, and then the link closes with this cause.
    Broken(rustix::io::Errno),
}

/// How the backend learns that bytes have come.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Epoll,
    /// Until its last receipt, nothing else may read the socket.
    Ring {
        tag: u64,
        leaving: bool,
    },
}

impl Link {
    pub fn new(id: LinkId, connection: Connection, host: String) -> Self {
        Self {
            id,
            connection,
            host,
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            flow: Flow::Free,
            reader: Reader::Epoll,
            listed: false,
            unsettled: true,
            burst: (0, 0),
        }
    }

    /// Brings the epoll set into line with `flow` and `reader`.
    pub fn watch(&mut self) -> Result<(), Error> {
        let mut flags = EventFlags::empty();
        flags.set(EventFlags::IN, self.reader == Reader::Epoll);
        flags.set(EventFlags::OUT, self.flow == Flow::Blocked);
        let watched = self.connection.watch(Owner::Link(self.id.0 as usize), flags);
        watched.map_err(|error| self.explain(&error))
    }

    pub fn can_write(&self) -> bool {
        self.flow == Flow::Free && !self.outbox.is_empty()
    }

    pub fn has_room(&self) -> bool {
        self.outbox.queued() < MERGED_BYTES && !matches!(self.flow, Flow::Broken(_))
    }

    /// Counts a frame into the burst since poll number `poll`, and says whether to write now. It
    /// has `unqueued` bytes that are not in the outbox.
    pub fn is_due(&mut self, urgency: Urgency, poll: u64, unqueued: usize) -> bool {
        let earlier = if self.burst.0 == poll { self.burst.1 } else { 0 };
        self.burst = (poll, earlier.saturating_add(1));
        urgency == Urgency::Now
            || earlier < UNMERGED
            || self.outbox.queued() + unqueued >= MERGED_BYTES
    }

    /// Writes the queued frames and then this one, and copies only what the kernel does not take.
    pub fn write_with(&mut self, header: &Header, payload: &[u8], spares: &mut Spares) {
        let Some(slices) =
            self.outbox.slices_with(header, payload).filter(|_| self.flow == Flow::Free)
        else {
            self.outbox.push(header, payload, 0, spares);
            return self.write(spares);
        };
        let result = self.connection.socket.send_vectored_with_flags(&slices, libc::MSG_NOSIGNAL);
        let offered = total(&slices);
        self.outbox.push(header, payload, *result.as_ref().unwrap_or(&0), spares);
        self.wrote(offered, result, spares);
    }

    /// Writes once, if there is anything to write and room for it.
    pub fn write(&mut self, spares: &mut Spares) {
        if !self.can_write() {
            return;
        }
        let (socket, slices) = (&self.connection.socket, self.outbox.slices());
        let result = match &slices[..] {
            [only] => socket.send_with_flags(only, libc::MSG_NOSIGNAL),
            several => socket.send_vectored_with_flags(several, libc::MSG_NOSIGNAL),
        };
        let offered = total(&slices);
        drop(slices);
        self.wrote(offered, result, spares);
    }

    pub fn wrote(&mut self, offered: usize, result: io::Result<usize>, spares: &mut Spares) {
        self.unsettled = true;
        self.flow = match result {
            Ok(len) => {
                self.outbox.advance(len, spares);
                if len == offered { Flow::Free } else { Flow::Blocked }
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Flow::Blocked,
            Err(error) => {
                // Makes the socket readable, whatever the error was.
                let _ = self.connection.socket.shutdown(std::net::Shutdown::Read);
                Flow::Broken(
                    rustix::io::Errno::from_io_error(&error).unwrap_or(rustix::io::Errno::IO),
                )
            }
        };
    }

    /// Reads what has come, through `scratch`. Returns whether anything had.
    pub fn read(
        &mut self,
        scratch: &mut [MaybeUninit<u8>],
        events: &mut dyn Events,
    ) -> Result<bool, Error> {
        for call in 0..CALLS_PER_TURN {
            let room = if self.inbox.is_reading() { BEFORE_A_PIECE } else { scratch.len() };
            let (socket, place) = (&self.connection.socket, self.inbox.place());
            let (direct, scratch) = (place.len(), &mut scratch[..room]);
            let result = if direct == 0 {
                socket.recv(scratch)
            } else {
                let mut both = [MaybeUninitSlice::new(place), MaybeUninitSlice::new(scratch)];
                socket.recv_vectored(&mut both).map(|(len, _)| len)
            };
            let len = match result {
                Ok(0) => return Err(self.ended()),
                Ok(len) => len,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(call > 0),
                Err(error) => return Err(self.explain(&error)),
            };
            self.inbox.placed(len.min(direct));
            let (start, rest) = (scratch.as_ptr().cast(), len.saturating_sub(direct));
            // SAFETY: the kernel has filled that much of the scratch buffer.
            self.feed(unsafe { std::slice::from_raw_parts(start, rest) }, events)?;
            if len < direct + room {
                break;
            }
        }
        Ok(true)
    }

    pub fn feed(&mut self, bytes: &[u8], events: &mut dyn Events) -> Result<(), Error> {
        let Self { id: link, inbox, outbox, .. } = self;
        let fed = inbox.feed(bytes, &mut |arrival| {
            match arrival {
                Arrival::Frame(header, payload) => events.frame(*link, header, payload),
                Arrival::Request { region, len } => outbox.serve(region, len)?,
                Arrival::ReadDone { id, whole: true } => events.read_done(*link, id, Ok(())),
                Arrival::ReadDone { id, whole: false } => {
                    let why = "the peer does not expose that region".to_owned();
                    events.read_done(*link, id, Err(Error::Failed(why)));
                }
            }
            Ok(())
        });
        fed.map_err(|violation| self.failure(&format!("sent {violation}")))
    }

    /// The cause, when the stream has ended. A failed write may have taken the kernel's.
    pub fn ended(&self) -> Error {
        match self.flow {
            Flow::Broken(errno) => self.explain(&errno.into()),
            _ => Error::Closed,
        }
    }

    pub fn explain(&self, error: &io::Error) -> Error {
        use io::ErrorKind::{BrokenPipe, ConnectionReset, HostUnreachable, NetworkUnreachable};
        match error.kind() {
            BrokenPipe => Error::Closed,
            ConnectionReset => self.failure(
                "reset the connection: its process ended, or a firewall cut the connection",
            ),
            io::ErrorKind::TimedOut | HostUnreachable | NetworkUnreachable => self.silent(),
            _ => self.failure(&format!("is cut off: {error}")),
        }
    }

    pub fn silent(&self) -> Error {
        self.failure(&self.connection.silence())
    }

    fn failure(&self, what: &str) -> Error {
        Error::Failed(format!("{} ({}) {what}", self.host, self.connection.remote))
    }
}

pub fn total(slices: &[IoSlice<'_>]) -> usize {
    slices.iter().map(|slice| slice.len()).sum()
}
