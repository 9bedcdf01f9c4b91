//! One link: its two rings, its doorbell and its bulk reads.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::attention::Calm;
use super::bulk::{Exposure, Granted};
use super::contest::Way;
use super::copier::{Copier, Order};
use super::grants::Grants;
use super::helper::{Helper, RELAYED};
use super::ring::{Reader, Writer};
use super::segment::{self, Segment, Side};
use super::socket::{Doorbell, Socket};
use super::sync::fence;
use crate::memory::{Place, SharedMemory};
use crate::support::membarrier::Scope;
use crate::support::vectors::strings_beat_vectors;
use crate::transport::{Error, Events, Header, LinkId, Read, Region};

pub struct Link {
    writer: Writer,
    reader: Reader,
    state: State,
    calm: Calm,
    /// Fetching lines ahead of a copy only hinders one that would not fetch them at all.
    warms_up: bool,
    pub watched: bool,
    pub recently_used: bool,
    copier: Box<Copier>,
    helper: Box<Helper>,
    grants: Box<Grants>,
    socket: Socket,
    /// The process that made the link. A forked child must leave it alone.
    owner: u32,
    segment: Segment,
}

/// How the settings say that long messages are copied.
#[derive(Clone, Copy)]
pub struct Copying {
    pub by_kernel: bool,
    pub forced: Option<Way>,
}

enum State {
    Open,
    /// The peer does not have this memory yet.
    Unannounced(OwnedFd),
    Closed,
}

impl Link {
    pub fn dialled(socket: Socket, copying: Copying) -> io::Result<Self> {
        let memory = segment::create()?;
        let segment = Segment::map(&memory, Side::Caller)?;
        Ok(Self::new(socket, segment, State::Unannounced(memory), copying))
    }

    pub fn accepted(socket: Socket, memory: &OwnedFd, copying: Copying) -> io::Result<Self> {
        Ok(Self::new(socket, Segment::map(memory, Side::Callee)?, State::Open, copying))
    }

    fn new(socket: Socket, segment: Segment, state: State, copying: Copying) -> Self {
        let pid = socket.pid.filter(|_| copying.by_kernel);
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
            warms_up: !strings_beat_vectors(),
            watched: false,
            recently_used: true,
            copier: Box::new(Copier::new(pid, copying.forced)),
            helper: Box::new(Helper::new(pid)),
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

    /// As [`Writer::takes_with_ease`], after up to `spins` looks. A peer that has reads still to do
    /// is not waited for.
    pub fn await_ease(&mut self, len: usize, spins: u32) -> bool {
        let spins = if self.exposures() == 0 { spins } else { 0 };
        (0..=spins).any(|_| {
            self.writer.takes_with_ease(len) || {
                std::hint::spin_loop();
                false
            }
        })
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
        if !ready && self.warms_up {
            self.writer.warm_up();
        }
        ready
    }

    /// Reports the frames that have come. Returns whether there were any.
    #[inline(always)]
    pub fn receive<E: Events + ?Sized>(&mut self, id: LinkId, events: &mut E) -> bool {
        self.drain(id, events, false)
    }

    /// Unless `all` are wanted, it stops where a relayed chunk leaves other work to do: posting the
    /// next read, or relaying this side's chunks.
    #[inline(always)]
    fn drain<E: Events + ?Sized>(&mut self, id: LinkId, events: &mut E, all: bool) -> bool {
        if !self.check() {
            return false;
        }
        self.reader.drain(
            #[inline(always)]
            |header, payload| {
                if header.kind == RELAYED {
                    let has_more =
                        self.copier.arrived(header.words[0], header.words[1] as u32, payload);
                    let nothing_else_to_do = has_more && self.helper.exposures() == 0;
                    return all || nothing_else_to_do || self.copier.is_catching_up();
                }
                events.frame(id, header, payload);
                true
            },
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
        self.drain(id, events, true);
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
        self.helper.exposures()
    }

    /// # Safety
    ///
    /// As for [`Helper::expose`].
    pub unsafe fn expose(&mut self, region: Region) -> u64 {
        self.copier.note_exposure();
        // SAFETY: the caller makes the same promise.
        unsafe { self.helper.expose(region) }
    }

    /// Returns whether it was exposed.
    pub fn revoke(&mut self, ticket: u64) -> bool {
        self.helper.revoke(ticket)
    }

    pub fn must_stay_awake(&self) -> bool {
        self.copier.must_stay_awake(&self.segment.inbound().board)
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
        let step = self.copier.step(&self.segment.inbound().board, self.helper.exposures() > 0);
        if step.posted {
            self.notify();
        }
        let Some((read, mut result)) = step.finished else { return step.copied };
        if !step.vouched {
            // If the peer changed its buffer during the read, it had hung up or sent a frame first.
            fence(SeqCst);
            if self.segment.inbound().abandoned.load(Relaxed) != 0 {
                result = Err(Error::Closed);
            }
            self.drain(id, events, true);
        }
        events.read_done(id, read, result);
        true
    }

    /// Does one chunk of the peer's reads. Returns whether there was any.
    pub fn help(&mut self) -> bool {
        let view = |granted| self.grants.view(&self.socket, granted);
        let helped = self.helper.help(&self.segment.outbound().board, &mut self.writer, view);
        if helped {
            self.copier.note_help();
            self.notify();
        }
        helped
    }

    /// On return, the peer no longer writes to this process, and trusts nothing that it reads.
    pub fn close(&mut self) {
        self.state = State::Closed;
        self.segment.outbound().abandoned.store(1, Relaxed);
        fence(SeqCst);
        self.helper.stop();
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
