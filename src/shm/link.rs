//! One link: its two rings, its doorbell and its bulk reads.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::attention::Calm;
use super::bulk::{Exposure, Granted};
use super::copier::{Copier, Order};
use super::grants::Grants;
use super::ring::{Reader, Writer};
use super::segment::{self, Segment, Side};
use super::socket::{Doorbell, Socket};
use super::sync::fence;
use crate::memory::{Place, SharedMemory};
use crate::support::membarrier::Scope;
use crate::transport::{Error, Events, Header, LinkId, Read, Region};

pub struct Link {
    writer: Writer,
    reader: Reader,
    state: State,
    calm: Calm,
    pub watched: bool,
    pub recently_used: bool,
    pub copier: Box<Copier>,
    grants: Box<Grants>,
    socket: Socket,
    /// The process that made the link. A forked child must leave it alone.
    owner: u32,
    segment: Segment,
}

enum State {
    Open,
    /// The peer does not have this memory yet.
    Unannounced(OwnedFd),
    Closed,
}

impl Link {
    pub fn dialled(socket: Socket) -> io::Result<Self> {
        let memory = segment::create()?;
        let segment = Segment::map(&memory, Side::Caller)?;
        Ok(Self::new(socket, segment, State::Unannounced(memory)))
    }

    pub fn accepted(socket: Socket, memory: &OwnedFd) -> io::Result<Self> {
        Ok(Self::new(socket, Segment::map(memory, Side::Callee)?, State::Open))
    }

    fn new(socket: Socket, segment: Segment, state: State) -> Self {
        let barriers = Scope::Host.available();
        if barriers {
            segment.inbound().attention.promise_barriers();
        }
        let (outbound, inbound) = (&segment.outbound().ring, &segment.inbound().ring);
        // SAFETY: the link keeps the segment for as long as these, and the peer has the other ends.
        let (writer, reader) =
            unsafe { (Writer::new(NonNull::from(outbound)), Reader::new(NonNull::from(inbound))) };
        Self {
            writer,
            reader,
            state,
            calm: Calm::new(barriers),

            watched: false,
            recently_used: true,
            copier: Box::new(Copier::new(socket.pid)),
            grants: Box::default(),
            socket,
            owner: std::process::id(),
            segment,
        }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// Reads what has come on the socket.
    pub fn listen(&mut self) -> Doorbell {
        self.socket.listen(&mut self.grants)
    }

    pub fn grants(&self) -> &Grants {
        &self.grants
    }

    /// Lets the peer map `memory`. Returns false if it must be tried again.
    pub fn grant(&mut self, memory: &SharedMemory) -> Result<bool, Error> {
        match self.state {
            State::Open => self.grants.give(&self.socket, memory),
            State::Unannounced(_) => Ok(false),
            State::Closed => Err(Error::Closed),
        }
    }

    /// Returns false if it must be tried again.
    pub fn retire_grants(&mut self) -> bool {
        self.grants.retire(&self.socket)
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.state, State::Closed)
    }

    /// Tries to hand the memory to the peer. Returns whether it has it.
    pub fn announce(&mut self) -> bool {
        if matches!(&self.state, State::Unannounced(memory) if self.socket.send_memory(memory.as_fd()))
        {
            self.state = State::Open;
        }
        matches!(self.state, State::Open)
    }

    #[inline(always)]
    pub fn lend(&mut self, len: usize) -> Option<&mut [u8]> {
        if matches!(self.state, State::Open) { self.writer.lend(len) } else { None }
    }

    #[inline(always)]
    pub fn commit(&mut self, header: &Header) {
        self.writer.commit(header);
        self.notify();
    }

    /// Follows every store that the peer may be waiting for.
    #[inline(always)]
    pub fn notify(&self) {
        if self.segment.outbound().attention.wants_ringing(self.calm) {
            self.socket.ring();
        }
    }

    /// Returns false if the peer had been asked already.
    pub fn ask_to_ring(&self) -> bool {
        self.segment.inbound().attention.request()
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.reader.has_frame()
    }

    /// Like [`has_frame`](Self::has_frame), and makes use of the wait if there is none.
    #[inline(always)]
    pub fn check(&mut self) -> bool {
        let ready = self.reader.has_frame();
        if !ready {
            self.writer.warm_up();
        }
        ready
    }

    /// Reports the frames that have come. Returns whether there were any.
    #[inline(always)]
    pub fn receive<E: Events + ?Sized>(&mut self, id: LinkId, events: &mut E) -> bool {
        if !self.check() {
            return false;
        }
        self.reader.drain(
            #[inline(always)]
            |header, payload| events.frame(id, header, payload),
        );
        self.recently_used = true;
        self.notify();
        true
    }

    /// Shows `take` the next frame, and removes it unless the answer is `None`.
    #[inline(always)]
    pub fn receive_one<R>(&mut self, take: impl FnOnce(&Header, &[u8]) -> Option<R>) -> Option<R> {
        let (taken, made_room) = self.reader.next(take)?;
        self.recently_used = true;
        if made_room {
            self.notify();
        }
        Some(taken)
    }

    pub fn leave_last_frame(&self, kind: u16) {
        self.segment.outbound().last_frame.store(kind.into(), SeqCst);
    }

    /// Reports all that the peer sent before it hung up.
    pub fn receive_the_rest<E: Events + ?Sized>(&mut self, id: LinkId, events: &mut E) {
        self.receive(id, events);
        let kind = self.segment.inbound().last_frame.load(SeqCst) as u16;
        if kind != 0 {
            events.frame(id, &Header { kind, ..Header::default() }, &[]);
        }
    }

    /// Whether nothing has come since this was last asked, and nothing is under way.
    pub fn went_quiet(&mut self) -> bool {
        !std::mem::take(&mut self.recently_used) && self.reads() + self.exposures() == 0
    }

    pub fn reads(&self) -> usize {
        self.copier.reads()
    }

    pub fn exposures(&self) -> usize {
        self.copier.exposures()
    }

    /// Lets the peer map the arena that `region` lies in, if there is one and that works at once.
    pub fn grant_around(&mut self, region: Region) -> Granted {
        match Place::of(region.address, region.len) {
            Some(Place { memory, .. }) if self.grant(&memory) == Ok(true) => {
                Granted { key: memory.key().0, base: memory.as_ptr().addr() as u64 }
            }
            _ => Granted::default(),
        }
    }

    /// `exchanging` is as for [`Copier::start`].
    ///
    /// # Safety
    ///
    /// As for [`Copier::add`].
    pub unsafe fn start_read(&mut self, Read { id, key, destination }: Read, exchanging: bool) {
        let source = Exposure::from(key);
        let view = self.grants.view(&self.socket, source.granted);
        let order =
            Order { id, source, view, destination, granted: self.grant_around(destination) };
        // SAFETY: the caller makes the same promise.
        unsafe { self.copier.add(order) };
        if self.copier.start(&self.segment.inbound().board, exchanging) {
            self.notify();
        }
    }

    /// Returns whether anything was copied or finished.
    pub fn advance_reads(&mut self, id: LinkId, events: &mut (impl Events + ?Sized)) -> bool {
        if self.reads() == 0 {
            return false;
        }
        let step = self.copier.step(&self.segment.inbound().board);
        if step.posted {
            self.notify();
        }
        let Some((read, mut result)) = step.finished else { return step.copied };
        // If the peer changed its buffer during the read, it had hung up or sent a frame first.
        fence(SeqCst);
        if self.segment.inbound().abandoned.load(Relaxed) != 0 {
            result = Err(Error::Closed);
        }
        self.receive(id, events);
        events.read_done(id, read, result);
        true
    }

    /// Does one chunk of the peer's reads. Returns whether there was any.
    pub fn help(&mut self) -> bool {
        let view = |granted| self.grants.view(&self.socket, granted);
        let helped = self.copier.help(&self.segment.outbound().board, view);
        if helped {
            self.notify();
        }
        helped
    }

    /// On return, the peer no longer writes to this process, and trusts nothing that it reads.
    pub fn close(&mut self) {
        self.state = State::Closed;
        self.segment.outbound().abandoned.store(1, Relaxed);
        fence(SeqCst);
        self.copier.stop(&self.segment.inbound().board, || self.socket.peer_hangs_up());
        *self.grants = Grants::default();
        self.socket.hang_up();
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.is_open() && self.owner == std::process::id() {
            self.close();
        }
    }
}
