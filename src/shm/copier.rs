//! Copies between two processes' buffers through the kernel.

use std::collections::VecDeque;
use std::io;

use super::board::{Posting, Task};
use crate::transport::{Error, Read};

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
    may_write: bool,
    /// Reads under way, each at the same index as its posting.
    started: [Option<Job>; POSTINGS],
    /// Their indices, oldest first.
    order: VecDeque<usize>,
    waiting: VecDeque<Read>,
    next_to_help: usize,
}

struct Job {
    id: u64,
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
            started: Default::default(),
            order,
            waiting,
            next_to_help: 0,
        }
    }

    pub fn reads(&self) -> usize {
        self.order.len() + self.waiting.len()
    }

    /// Queues a read.
    ///
    /// # Safety
    ///
    /// Its destination stays writable until a step has finished it, or [`stop`](Self::stop) returns.
    pub unsafe fn add(&mut self, read: Read) {
        self.waiting.push_back(read);
    }

    /// Starts the waiting reads that there is room for. Returns whether any went on the board.
    /// `exchanging` means that the peer has reads of its own, and is unlikely to help.
    pub fn start(&mut self, board: &Board, exchanging: bool) -> bool {
        let mut posted = false;
        while self.order.len() < POSTINGS
            && let Some(Read { id, key, destination }) = self.waiting.pop_front()
        {
            let len = destination.len as u64;
            let lone = self.reads() == 0;
            let split = lone && !exchanging && len >= MIN_SHARED;
            let chunk = if split { (len / 2).next_multiple_of(4096) } else { len }.min(MAX_CHUNK);
            let task =
                Task { source: key.0[0], destination: destination.address as u64, len, chunk };
            let shared = !lone || chunk < len;
            let index = self.started.iter().position(Option::is_none).unwrap_or_default();
            if shared {
                board[index].post(&task);
            }
            self.started[index] =
                Some(Job { id, task, alone_at: (!shared).then_some(0), failure: None });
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
                let part = job.task.part(chunk);
                // SAFETY: the part lies in the destination, which `add` was promised.
                job.failure = unsafe {
                    transfer(
                        libc::process_vm_readv,
                        self.pid,
                        part.destination,
                        part.source,
                        part.len,
                    )
                }
                .err()
                .map(|error| Error::Failed(format!("process_vm_readv: {error}")));
                step.copied = true;
                allowance = allowance.saturating_sub(part.len);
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
    pub fn help(&mut self, board: &Board) -> bool {
        if !self.may_write {
            return false;
        }
        let claim = |turn: usize| {
            let index = (self.next_to_help + turn) % POSTINGS;
            board[index].claim_back().map(|part| (index, part))
        };
        let Some((index, part)) = (0..POSTINGS).find_map(claim) else { return false };
        // SAFETY: this process's memory is only read, and by the kernel, which checks the address.
        let result = unsafe {
            transfer(libc::process_vm_writev, self.pid, part.source, part.destination, part.len)
        };
        board[index].report(result.is_ok());
        // A fault is no refusal: the send may have been abandoned, and its memory freed.
        self.may_write = result.err().is_none_or(|e| e.raw_os_error() == Some(libc::EFAULT));
        self.next_to_help = index;
        true
    }

    /// Drops every read, and waits until the peer writes to none of them or `peer_is_gone`.
    pub fn stop(&mut self, board: &Board, peer_is_gone: impl Fn() -> bool) {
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

type Call = unsafe extern "C" fn(
    libc::pid_t,
    *const libc::iovec,
    libc::c_ulong,
    *const libc::iovec,
    libc::c_ulong,
    libc::c_ulong,
) -> libc::ssize_t;

/// # Safety
///
/// If `call` writes to `local`, those `len` bytes may be written.
unsafe fn transfer(
    call: Call,
    pid: Option<libc::pid_t>,
    local: u64,
    remote: u64,
    len: u64,
) -> io::Result<()> {
    let pid = pid.ok_or(io::ErrorKind::NotFound)?;
    let vector = |address| libc::iovec {
        iov_base: std::ptr::with_exposed_provenance_mut(address as usize),
        iov_len: len as usize,
    };
    // SAFETY: the vectors outlive the call, and the caller vouches for the local one.
    match unsafe { call(pid, &vector(local), 1, &vector(remote), 1, 0) } {
        -1 => Err(io::Error::last_os_error()),
        // It stops short only at memory that the kernel cannot pin.
        copied if copied as u64 != len => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        _ => Ok(()),
    }
}
