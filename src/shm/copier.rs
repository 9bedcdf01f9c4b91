//! The receiver's part in copying between two processes' buffers. The sender's is the
//! [helper](super::helper).

use std::collections::VecDeque;
use std::ops::Range;
use std::ptr::with_exposed_provenance_mut;
use std::time::Instant;

use super::board::{Posting, Task};
use super::bulk::{Exposure, Granted};
use super::contest::{Contests, Entry, Way};
use super::pace::Pace;
use super::reach::{View, through_kernel};
use crate::support::streaming::copy_past_caches;
use crate::transport::{Error, Region};

/// Reads of one link that can be under way at once.
pub const POSTINGS: usize = 8;
/// Its chunks are counted in 32 bits.
pub const MAX_READ: usize = 1 << 44;
/// A lone read shorter than this is done before help could arrive.
const MIN_SHARED: u64 = 24 << 10;
/// Long enough to hide the system call, and short enough to share out evenly.
const MAX_CHUNK: u64 = 1 << 20;
/// Short enough for the two copies to overlap, and long enough to hide a frame's own cost.
pub const RELAYED_CHUNK: u64 = 32 << 10;
/// With so much to read at once, sources and destinations overflow the last cache, and stores that
/// bypass it save a quarter. At 8 MiB they still lost.
const FLOOD: u64 = 16 << 20;
/// Bytes copied in one poll, about a millisecond's worth, so that frames get a turn.
const BYTES_PER_STEP: u64 = 4 << 20;

pub type Board = [Posting; POSTINGS];

/// One link's bulk reads.
pub struct Copier {
    /// The peer, unless the kernel is not to copy, or it is in another PID namespace.
    pid: Option<libc::pid_t>,
    /// The way that the settings force.
    forced: Option<Way>,
    contests: Contests,
    /// Reads under way, each at the same index as its posting.
    started: [Option<Job>; POSTINGS],
    /// Their indices, oldest first.
    order: VecDeque<usize>,
    waiting: VecDeque<Order>,
    /// The latest read went on while the peer had one too.
    was_exchange: bool,
    pace: Pace,
    /// The lengths of all reads, added up.
    pending: u64,
    /// That has reached a [`FLOOD`] since the link was last idle.
    is_flooded: bool,
}

/// A read that is to be done.
pub struct Order {
    pub id: u64,
    pub source: Exposure,
    /// Of the source, if it is mapped here.
    pub view: Option<View>,
    pub destination: Region,
    /// What the destination lies in.
    pub granted: Granted,
}

struct Job {
    id: u64,
    view: Option<View>,
    task: Task,
    entry: Option<Entry>,
    stage: Stage,
    failure: Option<Error>,
}

#[derive(Clone, Copy)]
enum Stage {
    /// Not on the board.
    Alone { next: u32 },
    /// The sender writes its chunks to the destination.
    Shared,
    /// The sender's chunks come through the ring. This side has copied its `own`.
    Relayed { arrived: u32, own: u32, all_sound: bool },
}

/// What one step did.
#[derive(Default)]
pub struct Step {
    pub copied: bool,
    pub posted: bool,
    pub finished: Option<(u64, Result<(), Error>)>,
    /// The sender itself vouched for every byte of the finished read.
    pub vouched: bool,
}

impl Copier {
    pub fn new(pid: Option<libc::pid_t>, forced: Option<Way>) -> Self {
        Self {
            pid,
            forced,
            contests: Contests::default(),
            started: Default::default(),
            order: VecDeque::new(),
            waiting: VecDeque::new(),
            was_exchange: false,
            pending: 0,
            is_flooded: false,
            pace: Pace::new(Instant::now()),
        }
    }

    pub fn note_exposure(&mut self) {
        self.was_exchange |= self.reads() > 0;
    }

    /// While this side has chunks to send, it loses nothing by leaving its own to the peer.
    pub fn note_help(&mut self) {
        if self.reads() > 0 {
            self.pace.note_chunk();
            self.pace.pause(Instant::now());
        }
    }

    /// Whether the program has only just come back, so that this poll should take all that it can.
    pub fn is_catching_up(&self) -> bool {
        self.pace.is_just_back()
    }

    pub fn reads(&self) -> usize {
        self.order.len() + self.waiting.len()
    }

    /// Whether a read could go on by itself after a stall, with nobody to wake this side.
    pub fn must_stay_awake(&self, board: &Board) -> bool {
        let relayed = |job: &Job| job.task.is_relayed();
        let can_go_on = |&index: &usize| {
            self.started[index].as_ref().is_some_and(relayed) && board[index].has_unclaimed()
        };
        self.order.iter().any(can_go_on)
    }

    /// Queues a read.
    ///
    /// # Safety
    ///
    /// Its destination stays writable until a step has finished it, or [`stop`](Self::stop) returns.
    pub unsafe fn add(&mut self, order: Order) {
        self.pending += order.destination.len as u64;
        self.is_flooded = self.pending >= FLOOD || self.is_flooded && self.reads() > 0;
        self.waiting.push_back(order);
    }

    /// Starts the waiting reads that there is room for. Returns whether any went on the board.
    /// `exchanging` means that the peer has reads of its own.
    pub fn start(&mut self, board: &Board, exchanging: bool) -> bool {
        let (mut posted, was_idle) = (false, self.order.is_empty());
        while self.order.len() < POSTINGS
            && let Some(order) = self.waiting.pop_front()
        {
            let job = self.plan(order, exchanging);
            let index = self.started.iter().position(Option::is_none).unwrap_or_default();
            match job.stage {
                Stage::Alone { .. } => {}
                Stage::Shared | Stage::Relayed { .. } => {
                    board[index].post(&job.task);
                    posted = true;
                }
            }
            self.started[index] = Some(job);
            self.order.push_back(index);
        }
        if was_idle && !self.order.is_empty() {
            self.pace.begin(Instant::now());
        }
        posted
    }

    fn plan(&mut self, order: Order, exchanging: bool) -> Job {
        let Order { id, source, view, destination, granted } = order;
        let (len, lone) = (destination.len as u64, self.reads() == 0);
        // In a series of exchanges, the peer's offer may come just before this side's own.
        let exchanging = std::mem::replace(&mut self.was_exchange, exchanging) || exchanging;
        let is_open = view.is_none() && granted.key == 0 && len >= MIN_SHARED;
        // The ring moves only while both sides poll, so it cannot overlap with computing.
        let settled = self.forced.or(self.pace.was_mostly_away().then_some(Way::Kernel));
        let entry = (is_open && settled.is_none()).then(|| self.contests.enter(len, exchanging));
        let way = entry.map(|entry| entry.way).or(settled.filter(|_| is_open));
        let (chunk, stage) = if way == Some(Way::Ring) {
            (RELAYED_CHUNK, Stage::Relayed { arrived: 0, own: 0, all_sound: true })
        } else {
            let split = lone && !exchanging && len >= MIN_SHARED;
            let chunk = if split { (len / 2).next_multiple_of(4096) } else { len }.min(MAX_CHUNK);
            (chunk, if !lone || chunk < len { Stage::Shared } else { Stage::Alone { next: 0 } })
        };
        let task = Task {
            source: source.address,
            destination: destination.address as u64,
            len,
            chunk,
            ticket: source.ticket,
            memory: if way == Some(Way::Ring) { Task::RELAYED } else { granted.key },
            base: granted.base,
        };
        Job { id, view, task, entry, stage, failure: None }
    }

    /// Takes a chunk that the sender has relayed. Returns whether more of that read is to come.
    #[inline(never)]
    pub fn arrived(&mut self, index: u64, chunk: u32, bytes: &[u8]) -> bool {
        let Some(Some(Job { task, stage: Stage::Relayed { arrived, own, all_sound }, .. })) =
            self.started.get_mut(index as usize)
        else {
            return false;
        };
        self.pace.resume(Instant::now);
        self.pace.note_chunk();
        let part = task.part(chunk..chunk.saturating_add(1));
        if part.len == bytes.len() as u64 {
            let destination = with_exposed_provenance_mut::<u8>(part.destination as usize);
            // SAFETY: the part lies in the destination, which `add` was promised.
            unsafe {
                if self.is_flooded {
                    copy_past_caches(bytes, destination);
                } else {
                    destination.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
                }
            }
        } else {
            *all_sound = false;
        }
        *arrived += 1;
        *arrived + *own < task.chunks()
    }

    /// Copies until a read finishes, nothing is left to claim, or the step's bytes are spent.
    pub fn step(&mut self, board: &Board, exchanging: bool) -> Step {
        let mut now = Instant::now();
        self.pace.resume(|| now);
        let (mut step, finished) = self.copy(board, now);
        if step.copied {
            now = Instant::now();
        }
        self.pace.pause(now);
        if let Some(position) = finished {
            step.finished = self.finish(position, now);
            step.posted = self.start(board, exchanging);
        }
        step
    }

    /// Also gives the position of a read that is over.
    fn copy(&mut self, board: &Board, now: Instant) -> (Step, Option<usize>) {
        let (mut step, mut allowance) = (Step::default(), BYTES_PER_STEP);
        for (position, &index) in self.order.iter().enumerate() {
            let (Some(job), posting) = (&mut self.started[index], &board[index]) else { continue };
            if let Stage::Relayed { arrived, own, all_sound } = job.stage {
                step.vouched = all_sound && arrived == job.task.chunks();
                let is_waiting = arrived + own < job.task.chunks() && job.failure.is_none();
                // Even a look at the posting would slow the sender, which writes it all the time.
                if is_waiting && !self.pace.has_stalled(now) {
                    continue;
                }
            }
            let taken = job.taken_for_ring(posting);
            while let Some(chunks) = (!step.vouched).then(|| job.claim(posting)).flatten() {
                allowance = allowance.saturating_sub(job.copy(chunks, self.pid));
                step.copied = true;
                // A sender that is back does it faster, and may be waiting for this side's help.
                if allowance == 0 || job.taken_for_ring(posting) != taken {
                    return (step, None);
                }
            }
            match step.vouched.then_some(true).or_else(|| job.settled(posting)) {
                None => continue,
                Some(false) if job.failure.is_none() => {
                    (job.stage, step.copied) = (Stage::Alone { next: 0 }, true);
                    (job.task.memory, job.task.chunk) = (0, MAX_CHUNK);
                }
                Some(_) => return (step, Some(position)),
            }
            break;
        }
        (step, None)
    }

    fn finish(&mut self, position: usize, now: Instant) -> Option<(u64, Result<(), Error>)> {
        let job = self.started[self.order.remove(position)?].take()?;
        self.pending -= job.task.len;
        if let (Some(time), Some(entry), None) = (self.pace.finish(now), job.entry, &job.failure) {
            self.contests.record(entry, job.task.len, time);
        }
        Some((job.id, job.failure.map_or(Ok(()), Err)))
    }

    /// Drops every read, and waits until the peer writes to none of them or `peer_is_gone`.
    pub fn stop(&mut self, board: &Board, peer_is_gone: impl Fn() -> bool) {
        self.waiting.clear();
        for index in self.order.drain(..) {
            if let Some(Job { stage: Stage::Shared, task, .. }) = self.started[index].take() {
                board[index].withdraw();
                while board[index].settled(task.chunks()).is_none() && !peer_is_gone() {}
            }
        }
    }
}

impl Job {
    fn claim(&mut self, posting: &Posting) -> Option<Range<u32>> {
        match &mut self.stage {
            Stage::Alone { next } if self.failure.is_some() || *next == self.task.chunks() => None,
            Stage::Alone { next } => Some(std::mem::replace(next, *next + 1)..*next),
            _ if self.failure.is_some() => {
                posting.withdraw();
                None
            }
            Stage::Shared => posting.claim_front(1),
            Stage::Relayed { own, .. } => {
                // Little at first, or two sides of an exchange would keep each other stalled.
                let most = (*own).clamp(1, (MAX_CHUNK / 2 / RELAYED_CHUNK) as u32);
                let chunks = posting.claim_front(most)?;
                *own += chunks.len() as u32;
                Some(chunks)
            }
        }
    }

    /// Chunks that the sender has claimed, if the read is relayed and this side has any to copy.
    fn taken_for_ring(&self, posting: &Posting) -> Option<u32> {
        let is_open =
            matches!(self.stage, Stage::Relayed { arrived, .. } if arrived < self.task.chunks());
        is_open.then(|| posting.taken(self.task.chunks()))
    }

    /// Returns how many bytes that was.
    fn copy(&mut self, chunks: Range<u32>, pid: Option<libc::pid_t>) -> u64 {
        let Task { source, destination, len, .. } = self.task.part(chunks);
        // SAFETY: the part lies in the destination, which `add` was promised.
        let result = unsafe {
            match &self.view {
                Some(view) => view.read(destination, source, len),
                None => through_kernel(libc::process_vm_readv, pid, destination, source, len),
            }
        };
        let explain = |error| Error::Failed(format!("reading the peer's memory: {error}"));
        self.failure = result.err().map(explain);
        len
    }

    /// With nothing left to claim: once the sender has done its part, whether that went well.
    fn settled(&self, posting: &Posting) -> Option<bool> {
        match self.stage {
            Stage::Alone { .. } => Some(true),
            Stage::Shared => posting.settled(self.task.chunks()),
            Stage::Relayed { arrived, all_sound, .. } => {
                (arrived == posting.taken(self.task.chunks())).then_some(all_sound)
            }
        }
    }
}
