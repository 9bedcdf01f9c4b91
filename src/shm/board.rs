//! Where a receiver posts its large reads, so that an idle sender can do part of each.
//!
//! A read is cut into chunks. The receiver claims them from the front and the sender from the back,
//! so the work divides itself: half each when both are free, and all to the receiver when the
//! sender is computing or has reads of its own. Of a relayed read, the receiver claims nothing for
//! as long as the sender keeps putting chunks in the ring.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicU32, AtomicU64};

const FRONT: u64 = 1 << 32;
const HELPER_FAILED: u32 = 1 << 31;

/// What is to be copied. Addresses are in the sender and in the receiver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Task {
    pub source: u64,
    pub destination: u64,
    pub len: u64,
    pub chunk: u64,
    /// The sender's name for the exposure that holds the source.
    pub ticket: u64,
    /// The key of granted memory that holds the destination, zero or [`Task::RELAYED`], and its
    /// address.
    pub memory: u64,
    pub base: u64,
}

impl Task {
    /// In place of a key: the sender is to put its chunks in the ring.
    pub const RELAYED: u64 = u64::MAX;

    pub fn is_relayed(&self) -> bool {
        self.memory == Self::RELAYED
    }

    /// Whether chunks count from the end, so that a relaying sender goes forwards, as prefetchers
    /// like. A shorter source is better read backwards: its end is the likeliest to be cached.
    pub fn is_mirrored(&self) -> bool {
        self.is_relayed() && self.len > 2 << 20
    }

    pub fn chunks(&self) -> u32 {
        self.len.div_ceil(self.chunk) as u32
    }

    /// The part of the task that is these chunks.
    pub fn part(&self, chunks: Range<u32>) -> Self {
        let mut bounds = [chunks.start, chunks.end];
        if self.is_mirrored() {
            bounds = [chunks.end, chunks.start].map(|index| self.chunks().saturating_sub(index));
        }
        let [offset, end] =
            bounds.map(|index| self.chunk.saturating_mul(index.into()).min(self.len));
        Self {
            source: self.source.wrapping_add(offset),
            destination: self.destination.wrapping_add(offset),
            len: end - offset,
            ..*self
        }
    }
}

/// One place on the board. All zeros is an empty one.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Posting {
    /// The unclaimed chunks: the first in the high half, and their end in the low half.
    unclaimed: AtomicU64,
    task: [AtomicU64; 7],
    /// How many chunks the sender has finished, and whether any of them failed.
    helped: AtomicU32,
}

impl Posting {
    /// Receiver: posts a task, once the last one here is [settled](Self::settled).
    pub fn post(&self, task: &Task) {
        let &Task { source, destination, len, chunk, ticket, memory, base } = task;
        let values = [memory, base, source, destination, len, chunk, ticket];
        self.task.iter().zip(values).for_each(|(field, value)| field.store(value, Relaxed));
        self.helped.store(0, Relaxed);
        // Pairs with the acquire in `claim_back`.
        self.unclaimed.store(task.chunks().into(), Release);
    }

    /// Receiver: takes the first unclaimed chunks, up to `most`.
    pub fn claim_front(&self, most: u32) -> Option<Range<u32>> {
        let count = |range| left(range).min(most);
        let take = |range| (count(range) > 0).then(|| range + FRONT * u64::from(count(range)));
        let range = self.unclaimed.fetch_update(Relaxed, Relaxed, take).ok()?;
        Some(front(range)..front(range) + count(range))
    }

    pub fn has_unclaimed(&self) -> bool {
        left(self.unclaimed.load(Relaxed)) > 0
    }

    /// Receiver: how many of the task's `chunks` the sender has claimed.
    pub fn taken(&self, chunks: u32) -> u32 {
        chunks.wrapping_sub(back(self.unclaimed.load(Relaxed)))
    }

    /// Receiver: takes all that is unclaimed, so that the sender starts nothing more.
    pub fn withdraw(&self) {
        let take = |range| Some(u64::from(back(range)) * (FRONT + 1));
        let _ = self.unclaimed.fetch_update(Relaxed, Relaxed, take);
    }

    /// Receiver, with nothing left unclaimed: once the sender has finished what it took of
    /// `chunks`, says whether it succeeded.
    pub fn settled(&self, chunks: u32) -> Option<bool> {
        let taken = self.taken(chunks);
        // Pairs with the release in `report`.
        let helped = self.helped.load(Acquire);
        (helped & !HELPER_FAILED == taken).then_some(helped & HELPER_FAILED == 0)
    }

    /// Sender: whether the task's destination is granted memory. It may change before a claim.
    pub fn seems_mapped(&self) -> bool {
        self.task[0].load(Relaxed) != 0
    }

    /// Sender: likewise, whether the task is relayed.
    pub fn seems_relayed(&self) -> bool {
        self.task[0].load(Relaxed) == Task::RELAYED
    }

    /// Sender: takes the last unclaimed chunks, up to `most`, and gives them with the whole task. It
    /// must relay each, or else [`report`](Self::report) on each.
    #[inline]
    pub fn claim_back(&self, most: u32) -> Option<(Range<u32>, Task)> {
        let count = |range| left(range).min(most);
        let take = |range| (count(range) > 0).then(|| range - u64::from(count(range)));
        let range = self.unclaimed.fetch_update(Acquire, Relaxed, take).ok()?;
        // Read after the claim, which keeps the receiver from posting another task here.
        let [memory, base, source, destination, len, chunk, ticket] =
            self.task.each_ref().map(|field| field.load(Relaxed));
        let task = Task { source, destination, len, chunk, ticket, memory, base };
        Some((back(range) - count(range)..back(range), task))
    }

    /// Sender: it has stopped touching the chunk that it claimed.
    pub fn report(&self, succeeded: bool) {
        let failure = if succeeded { 0 } else { HELPER_FAILED };
        self.helped.store((self.helped.load(Relaxed) + 1) | failure, Release);
    }
}

fn front(range: u64) -> u32 {
    (range >> 32) as u32
}

fn back(range: u64) -> u32 {
    range as u32
}

fn left(range: u64) -> u32 {
    back(range).saturating_sub(front(range))
}
