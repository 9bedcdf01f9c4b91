//! Each rank's lock and latch, in memory that all ranks of a window map. Taking them needs nothing
//! of the rank that they protect.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::LockKind;
use crate::mpi::engine::observer::Cause;
use crate::mpi::{Communicator, Result};

/// A latch is held for microseconds, so a longer wait means that its holder has lost its core.
const SPINS: u32 = 128;

/// A fair lock: claims are counted as they are made and as they are released, exclusive ones in the
/// low half of a word and shared ones in the high half.
#[repr(C, align(64))]
struct Lock {
    claimed: AtomicU64,
    released: AtomicU64,
    waiters: AtomicU32,
}

#[repr(C, align(64))]
struct Block {
    latch: AtomicU32,
    lock: Lock,
}

/// The address of a block for each rank.
pub struct Control {
    address: usize,
    ranks: u32,
}

fn step(kind: LockKind) -> u64 {
    if kind == LockKind::Exclusive { 1 } else { 1 << 32 }
}

impl Control {
    pub const BYTES_PER_RANK: usize = size_of::<Block>();

    /// # Safety
    /// The blocks are aligned, began as zeros, and stay mapped for as long as this lives.
    pub unsafe fn at(address: usize, ranks: u32) -> Self {
        Self { address, ranks }
    }

    #[inline]
    fn block(&self, rank: u32) -> &Block {
        assert!(rank < self.ranks);
        // SAFETY: by the terms of `at`, and a block is all atomics.
        unsafe { &*std::ptr::with_exposed_provenance::<Block>(self.address).add(rank as usize) }
    }

    /// Runs `work` under the latch of `rank`. A long wait ends if `check` fails.
    #[inline]
    pub fn latched(
        &self,
        rank: u32,
        work: impl FnOnce(),
        check: impl Fn() -> Result<()>,
    ) -> Result<()> {
        let (latch, mut spins) = (&self.block(rank).latch, 0u32);
        while latch.swap(1, Acquire) != 0 {
            while latch.load(Relaxed) != 0 {
                std::hint::spin_loop();
                spins = spins.wrapping_add(1);
                if spins.is_multiple_of(SPINS) {
                    std::thread::yield_now();
                    check()?;
                }
            }
        }
        work();
        latch.store(0, Release);
        Ok(())
    }

    /// Waits for every earlier claim that conflicts.
    pub fn lock(&self, comm: &Communicator, rank: u32, kind: LockKind) -> Result<()> {
        let lock = &self.block(rank).lock;
        let earlier = lock.claimed.fetch_add(step(kind), SeqCst);
        let conflicting = if kind == LockKind::Exclusive { u64::MAX } else { u32::MAX.into() };
        let granted = move || (lock.released.load(SeqCst) ^ earlier) & conflicting == 0;
        if granted() {
            return Ok(());
        }
        lock.waiters.fetch_add(1, SeqCst);
        let cause = Some(Cause::new(comm, kind.awaited(), rank));
        let outcome = comm.runtime().block_on(comm.runtime().until(cause, granted));
        lock.waiters.fetch_sub(1, SeqCst);
        outcome
    }

    pub fn unlock(&self, comm: &Communicator, rank: u32, kind: LockKind) {
        let lock = &self.block(rank).lock;
        lock.released.fetch_add(step(kind), SeqCst);
        if lock.waiters.load(SeqCst) != 0 {
            comm.runtime().wake_all(comm);
        }
    }
}
