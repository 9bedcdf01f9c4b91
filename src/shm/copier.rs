//! Copies between two processes' buffers, with the work shared between them.

use std::collections::VecDeque;

use slab::Slab;

use super::board::{Posting, Task};
use super::bulk::{Exposure, Granted};
use super::reach::{self, View, through_kernel};
use crate::transport::{Error, Region};

/// Reads of one link that can be under way at once.
pub const POSTINGS: usize = 8;
pub const MAX_READ: usize = 1 << 48;
/// A lone read shorter than this is done before help could arrive.
const MIN_SHARED: u64 = 24 << 10;
/// Long enough to hide the system call, and short enough to share out evenly.
const MAX_CHUNK: u64 = 1 << 20;
/// Bytes copied in one poll, about a millisecond's worth, so that frames get a turn.
const BYTES_PER_STEP: u64 = 4 << 20;

pub type Board = [Posting; POSTINGS];

/// One link's bulk reads, and its help with the peer's.
pub struct Copier {
    /// The peer, unless it is in a PID namespace that this process cannot see.
    pid: Option<libc::pid_t>,
    /// Whether this side can help through the kernel, and through a mapping.
    may_write: bool,
    may_map: bool,
    /// Regions of this side that the peer may be reading, by ticket.
    exposed: Slab<Region>,
    /// Reads under way, each at the same index as its posting.
    started: [Option<Job>; POSTINGS],
    /// Their indices, oldest first.
    order: VecDeque<usize>,
    waiting: VecDeque<Order>,
    next_to_help: usize,
    /// The latest read went on while the peer had one too.
    was_exchange: bool,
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
    /// The next chunk, when the task is not on the board.
    alone_at: Option<u32>,
    failure: Option<Error>,
}

/// What one step did.
#[derive(Default)]
pub struct Step {
    pub copied: bool,
    pub posted: bool,
    pub finished: Option<(u64, Result<(), Error>)>,
}

impl Copier {
    pub fn new(pid: Option<libc::pid_t>) -> Self {
        let (order, waiting) = (VecDeque::new(), VecDeque::new());
        Self {
            pid,
            may_write: pid.is_some(),
            may_map: true,
            exposed: Slab::new(),
            started: Default::default(),
            order,
            waiting,
            next_to_help: 0,
            was_exchange: false,
        }
    }

    /// Has it copy through mappings only.
    pub fn shun_kernel(&mut self) {
        (self.pid, self.may_write) = (None, false);
    }

    /// Returns the region's ticket.
    ///
    /// # Safety
    ///
    /// It stays readable until it is revoked, or [`stop`](Self::stop) is called.
    pub unsafe fn expose(&mut self, region: Region) -> u64 {
        self.was_exchange |= self.reads() > 0;
        self.exposed.insert(region) as u64
    }

    /// Returns whether it was exposed.
    pub fn revoke(&mut self, ticket: u64) -> bool {
        self.exposed.try_remove(ticket as usize).is_some()
    }

    pub fn exposures(&self) -> usize {
        self.exposed.len()
    }

    pub fn reads(&self) -> usize {
        self.order.len() + self.waiting.len()
    }

    /// Queues a read.
    ///
    /// # Safety
    ///
    /// Its destination stays writable until a step has finished it, or [`stop`](Self::stop) returns.
    pub unsafe fn add(&mut self, order: Order) {
        self.waiting.push_back(order);
    }

    /// Starts the waiting reads that there is room for. Returns whether any went on the board.
    /// `exchanging` means that the peer has reads of its own, and is unlikely to help.
    pub fn start(&mut self, board: &Board, exchanging: bool) -> bool {
        let mut posted = false;
        while self.order.len() < POSTINGS
            && let Some(Order { id, source, view, destination, granted }) = self.waiting.pop_front()
        {
            let len = destination.len as u64;
            let lone = self.reads() == 0;
            // In a series of exchanges, the peer's offer may come just before this side's own.
            let was_exchange = std::mem::replace(&mut self.was_exchange, exchanging);
            let split = lone && !exchanging && !was_exchange && len >= MIN_SHARED;
            let chunk = if split { (len / 2).next_multiple_of(4096) } else { len }.min(MAX_CHUNK);
            let task = Task {
                source: source.address,
                destination: destination.address as u64,
                len,
                chunk,
                ticket: source.ticket,
                memory: granted.key,
                base: granted.base,
            };
            let shared = !lone || chunk < len;
            let index = self.started.iter().position(Option::is_none).unwrap_or_default();
            if shared {
                board[index].post(&task);
            }
            self.started[index] =
                Some(Job { id, view, task, alone_at: (!shared).then_some(0), failure: None });
            self.order.push_back(index);
            posted |= shared;
        }
        posted
    }

    /// Copies until a read finishes, nothing is left to claim, or the step's bytes are spent.
    pub fn step(&mut self, board: &Board) -> Step {
        let mut step = Step::default();
        let mut allowance = BYTES_PER_STEP;
        for (position, &index) in self.order.iter().enumerate() {
            let (Some(job), posting) = (&mut self.started[index], &board[index]) else { continue };
            while let Some(chunk) = job.claim(posting) {
                let Task { source, destination, len, .. } = job.task.part(chunk);
                // SAFETY: the part lies in the destination, which `add` was promised.
                let result = unsafe {
                    match &job.view {
                        Some(view) => view.read(destination, source, len),
                        None => through_kernel(
                            libc::process_vm_readv,
                            self.pid,
                            destination,
                            source,
                            len,
                        ),
                    }
                };
                job.failure = result
                    .err()
                    .map(|error| Error::Failed(format!("reading the peer's memory: {error}")));
                step.copied = true;
                allowance = allowance.saturating_sub(len);
                if allowance == 0 {
                    return step;
                }
            }
            match job.alone_at.map_or_else(|| posting.settled(job.task.chunks()), |_| Some(true)) {
                None => continue,
                Some(false) if job.failure.is_none() => {
                    (job.alone_at, step.copied) = (Some(0), true)
                }
                Some(_) => {
                    step.finished = Some((job.id, job.failure.take().map_or(Ok(()), Err)));
                    self.started[index] = None;
                    self.order.remove(position);
                    step.posted = self.start(board, false);
                }
            }
            break;
        }
        step
    }

    /// Copies one chunk of one of the peer's reads. Returns whether there was any.
    pub fn help(&mut self, board: &Board, view: impl FnOnce(Granted) -> Option<View>) -> bool {
        if self.exposed.is_empty() {
            return false;
        }
        let claim = |turn: usize| {
            let index = (self.next_to_help + turn) % POSTINGS;
            let able = self.may_write || (self.may_map && board[index].seems_mapped());
            able.then(|| board[index].claim_back())?.map(|part| (index, part))
        };
        let Some((index, part)) = (0..POSTINGS).find_map(claim) else { return false };
        let view = view(Granted { key: part.memory, base: part.base });
        self.may_map &= view.is_some() || part.memory == 0;
        board[index].report(self.write(&part, view));
        self.next_to_help = index;
        true
    }

    /// Returns whether the part has been copied.
    fn write(
        &mut self,
        &Task { source, destination, len, ticket, .. }: &Task,
        view: Option<View>,
    ) -> bool {
        // The send may have been abandoned, and its memory freed.
        let exposed = self.exposed.get(ticket as usize).is_some_and(|region| {
            source.wrapping_sub(region.address as u64).saturating_add(len) <= region.len as u64
        });
        match view {
            // SAFETY: the source lies in an exposed region.
            Some(view) => exposed && unsafe { view.write(source, destination, len) }.is_ok(),
            None if exposed && self.may_write => {
                // SAFETY: this process's memory is only read.
                let result = unsafe {
                    through_kernel(libc::process_vm_writev, self.pid, source, destination, len)
                };
                self.may_write = result.as_ref().err().is_none_or(reach::is_fault);
                result.is_ok()
            }
            None => false,
        }
    }

    /// Drops every exposure and read, and waits until the peer writes to none of them or `peer_is_gone`.
    pub fn stop(&mut self, board: &Board, peer_is_gone: impl Fn() -> bool) {
        self.exposed.clear();
        self.waiting.clear();
        for index in self.order.drain(..) {
            if let Some(job) = self.started[index].take().filter(|job| job.alone_at.is_none()) {
                board[index].withdraw();
                while board[index].settled(job.task.chunks()).is_none() && !peer_is_gone() {}
            }
        }
    }
}

impl Job {
    fn claim(&mut self, posting: &Posting) -> Option<u32> {
        match &mut self.alone_at {
            None if self.failure.is_some() => {
                posting.withdraw();
                None
            }
            None => posting.claim_front(),
            Some(next) if self.failure.is_some() || *next == self.task.chunks() => None,
            Some(next) => Some(std::mem::replace(next, *next + 1)),
        }
    }
}
