//! The memory in which the ranks of one host meet. Each has a desk, which only it writes.

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crossbeam_utils::CachePadded;

use crate::datatype::Sink;
use crate::memory::SharedMemory;
use crate::mpi::Communicator;

/// How many meetings a rank can be ahead of another.
pub const SLOTS: u64 = 16;
/// The most data that a slot holds.
pub const INLINE: u64 = 1024 - 32;
/// The staging space of one meeting. Two of them fit in a core's own cache beside the user's data.
pub const BANK: u64 = 256 << 10;
pub const BANKS: u64 = 2;

/// What a rank says in one meeting. Small data shares the stamp's cache line.
#[repr(C, align(128))]
pub struct Slot {
    /// The number of the meeting, stored last.
    pub stamp: AtomicU64,
    pub len: AtomicU64,
    pub purpose: AtomicU64,
    /// How many steps it has made.
    pub steps: AtomicU32,
    pub is_sound: AtomicU32,
    data: UnsafeCell<[u8; INLINE as usize]>,
}

/// All zeros is its starting state, and any bytes are a valid value.
#[repr(C, align(4096))]
pub struct Desk {
    /// The last meeting that it has left, and so reads nothing of any more.
    pub left: CachePadded<AtomicU64>,
    /// The last one that it left before its part was done. Waiters poll this, so it is kept apart.
    pub quit: CachePadded<AtomicU64>,
    /// The CPU on which it last waited for a turn, counted from 1.
    pub cpu: CachePadded<AtomicU32>,
    /// How many ranks are waiting for others to leave. Only the first desk's is used, by all.
    claimants: CachePadded<AtomicU64>,
    slots: [Slot; SLOTS as usize],
    banks: UnsafeCell<[[u8; BANK as usize]; BANKS as usize]>,
}

const _: () = assert!(size_of::<Slot>() == 1024 && std::mem::offset_of!(Slot, data) == 32);

// SAFETY: the cells are reached only as sinks, whose uses a meeting orders by the atomics.
unsafe impl Sync for Desk {}
// SAFETY: as for `Desk`.
unsafe impl Sync for Slot {}

/// One rank's view of a board.
pub struct Board {
    memory: SharedMemory,
    _permit: Arc<()>,
    pub rank: u32,
    /// Their ranks in the communicator.
    members: Vec<u32>,
    is_whole: bool,
    /// The number of this rank's latest meeting. The first is 1.
    pub latest: AtomicU64,
    /// Every rank is known to have left this meeting.
    pub all_left: AtomicU64,
}

impl Board {
    pub fn size(ranks: u32) -> usize {
        ranks as usize * size_of::<Desk>()
    }

    /// For `members`, of a communicator of `size` ranks. `None` if the memory is too small.
    pub fn new(
        memory: SharedMemory,
        permit: Arc<()>,
        rank: u32,
        members: Vec<u32>,
        size: u32,
    ) -> Option<Self> {
        (memory.len() >= Self::size(members.len() as u32)).then(|| Self {
            memory,
            _permit: permit,
            rank,
            is_whole: members.len() == size as usize,
            members,
            latest: AtomicU64::new(0),
            all_left: AtomicU64::new(0),
        })
    }

    #[inline]
    pub fn desks(&self) -> &[Desk] {
        // SAFETY: the mapping is page-aligned and this long, and all that changes is in cells.
        unsafe { std::slice::from_raw_parts(self.memory.as_ptr().cast(), self.members.len()) }
    }

    #[inline]
    pub fn claimants(&self) -> &AtomicU64 {
        &self.desks()[0].claimants
    }

    /// Whether it is known that nobody reads the slot of this rank's next meeting any more.
    #[inline]
    pub fn has_free_slot(&self) -> bool {
        self.all_left.load(Relaxed) + SLOTS > self.latest.load(Relaxed)
    }

    /// Follows every store that another rank may be waiting for.
    #[inline]
    pub fn wake(&self, comm: &Communicator) {
        if self.is_whole {
            return comm.runtime().wake_all(comm);
        }
        self.members.iter().for_each(|&member| comm.runtime().wake(comm, member));
    }
}

impl Desk {
    #[inline]
    pub fn slot(&self, meeting: u64) -> &Slot {
        &self.slots[(meeting % SLOTS) as usize]
    }

    /// Some bytes of a meeting's slot or of its bank, for use during that meeting only. The desk's
    /// owner writes them before the step that announces them, and others read them after it.
    #[inline]
    pub fn space(&self, meeting: u64, in_slot: bool, at: u64, len: u64) -> Sink {
        let (start, room) = if in_slot {
            (self.slot(meeting).data.get().cast::<u8>(), INLINE)
        } else {
            (self.banks.get().cast::<u8>().wrapping_add((meeting % BANKS * BANK) as usize), BANK)
        };
        assert!(at <= room && len <= room - at);
        // SAFETY: the bytes are in a cell, and the board outlives its meetings.
        unsafe { Sink::bytes(start.add(at as usize), len as usize) }
    }
}
