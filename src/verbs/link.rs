//! One link: its credits, its send queue and its registrations.
//!
//! A frame is one send. The immediate word of every send returns credits, and a send with no
//! bytes carries only that word.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::cache::Loan;
use super::fabric::{Connection, SEND_DEPTH};
use super::sys::{self, SendWr, Sge};

/// In the immediate word: nothing follows.
pub const FAREWELL: u32 = 1 << 31;
/// At least one send in so many reports its completion, which stands for those before it.
const SIGNAL_EVERY: u32 = 16;
/// Room in the send queue that frames leave for credits, probes and the farewell.
const RESERVED: u32 = 8;

/// What a work request was for, kept in its id.
#[derive(Clone, Copy)]
pub enum Work {
    Receive { slot: usize },
    Send { link: usize, count: u32 },
    Read { link: usize, serial: u32 },
}

impl Work {
    #[inline]
    pub fn id(self) -> u64 {
        let (kind, index, low) = match self {
            Self::Receive { slot } => (0, slot, 0),
            Self::Send { link, count } => (1, link, count),
            Self::Read { link, serial } => (2, link, serial),
        };
        kind << 62 | (index as u64) << 32 | u64::from(low)
    }

    #[inline]
    pub fn from_id(id: u64) -> Self {
        let index = (id << 2 >> 34) as usize;
        match id >> 62 {
            0 => Self::Receive { slot: index },
            1 => Self::Send { link: index, count: id as u32 },
            _ => Self::Read { link: index, serial: id as u32 },
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Open,
    /// `closed` has been reported.
    Closed,
    /// Disconnected, and its last frames are on their way.
    Leaving,
    /// Disconnected and halted at this time. Its last completions may still come.
    Halted(Instant),
}

pub struct Link {
    pub index: usize,
    pub state: State,
    /// The door has yet to report on it. Until then nothing is sent.
    pub calling: bool,
    pub connection: Arc<Connection>,
    window: u32,
    credits: u32,
    /// Frames received that the peer has no credit for yet.
    pub owed: u32,
    /// Counts of sends, which wrap: all, up to the last signalled, and up to the last completed.
    posted: u32,
    signalled: u32,
    completed: u32,
    /// Slots in use, each with the count of its send.
    pub slots: VecDeque<(u32, usize)>,
    /// Whether the peer has shown life since the last review.
    pub heard: bool,
    /// By remote key.
    pub exposed: FxHashMap<u32, Loan>,
    /// By serial number, with the endpoint's id.
    pub reads: FxHashMap<u32, (u64, Loan)>,
    pub can_read: bool,
}

impl Link {
    pub fn new(index: usize, connection: Arc<Connection>) -> Self {
        Self {
            index,
            state: State::Open,
            calling: true,
            connection,
            window: 0,
            credits: 0,
            owed: 0,
            posted: 0,
            signalled: 0,
            completed: 0,
            slots: VecDeque::new(),
            heard: true,
            exposed: FxHashMap::default(),
            reads: FxHashMap::default(),
            can_read: true,
        }
    }

    pub fn establish(&mut self, window: u8) {
        (self.calling, self.window, self.credits) = (false, window.into(), window.into());
    }

    pub fn is_ready(&self) -> bool {
        self.state == State::Open && !self.calling
    }

    #[inline]
    fn queued(&self) -> u32 {
        self.posted.wrapping_sub(self.completed)
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.state == State::Open && self.credits > 0 && self.queued() < SEND_DEPTH - RESERVED
    }

    #[inline]
    pub fn credit(&mut self, frames: u32) {
        self.credits = self.credits.saturating_add(frames).min(self.window);
    }

    /// Notes that sends up to `count` have completed, and gives back their slots.
    pub fn complete(&mut self, count: u32, free: &mut Vec<usize>) {
        self.completed = count;
        while let Some(&(its, slot)) = self.slots.front()
            && count.wrapping_sub(its) as i32 >= 0
        {
            free.push(slot);
            self.slots.pop_front();
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.queued() == 0
    }

    /// Sends a frame from a slot, or else inline.
    ///
    /// # Safety
    ///
    /// `frame` names the slot, which is left alone until it is given back, or else readable bytes.
    #[inline]
    pub unsafe fn send_frame(&mut self, frame: &Sge, slot: Option<usize>) -> io::Result<()> {
        self.credits -= 1;
        self.slots.extend(slot.map(|slot| (self.posted.wrapping_add(1), slot)));
        // Slots are shared by all links, so one must come back without waiting for later sends.
        let flags = if slot.is_some() { sys::IBV_SEND_SIGNALED } else { sys::IBV_SEND_INLINE };
        let word = std::mem::take(&mut self.owed);
        // SAFETY: this method's caller makes the same promise.
        unsafe { self.post(sys::IBV_WR_SEND_WITH_IMM, flags, word, Some(frame)) }
    }

    /// Returns credits, if enough are owed and no frame has taken them along.
    #[inline]
    pub fn repay(&mut self) -> io::Result<()> {
        if 2 * self.owed < self.window || !self.is_ready() || self.queued() >= SEND_DEPTH - 1 {
            return Ok(());
        }
        let word = std::mem::take(&mut self.owed);
        self.post_empty(sys::IBV_WR_SEND_WITH_IMM, word)
    }

    /// Makes the peer's adapter answer, unless something under way will. Its process sees nothing.
    pub fn probe(&mut self) -> io::Result<()> {
        if !self.is_ready() || self.signalled != self.completed {
            return Ok(());
        }
        self.post_empty(sys::IBV_WR_RDMA_WRITE, 0)
    }

    pub fn say_farewell(&mut self) -> io::Result<()> {
        self.post_empty(sys::IBV_WR_SEND_WITH_IMM, FAREWELL)
    }

    /// Takes the user's memory away from the device.
    pub fn end_transfers(&mut self) {
        self.connection.reads.halt();
        self.reads.clear();
        self.exposed.clear();
    }

    pub fn halt(&mut self) {
        self.connection.frames.halt();
        self.state = State::Halted(Instant::now());
    }

    fn post_empty(&mut self, opcode: u32, word: u32) -> io::Result<()> {
        // SAFETY: there is no buffer.
        unsafe { self.post(opcode, sys::IBV_SEND_SIGNALED, word, None) }
    }

    /// # Safety
    ///
    /// As for [`QueuePair::send`](super::queues::QueuePair::send).
    #[inline]
    unsafe fn post(
        &mut self,
        opcode: u32,
        mut send_flags: u32,
        word: u32,
        buffer: Option<&Sge>,
    ) -> io::Result<()> {
        self.posted = self.posted.wrapping_add(1);
        if send_flags & sys::IBV_SEND_SIGNALED != 0
            || self.posted.wrapping_sub(self.signalled) >= SIGNAL_EVERY
        {
            send_flags |= sys::IBV_SEND_SIGNALED;
            self.signalled = self.posted;
        }
        let wr_id = Work::Send { link: self.index, count: self.posted }.id();
        let request =
            SendWr { wr_id, opcode, send_flags, imm_data: word.to_be(), ..Default::default() };
        // SAFETY: this method's caller makes the same promise.
        unsafe { self.connection.frames.send(request, buffer) }
    }
}
