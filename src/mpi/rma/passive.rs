//! Locks and flushes, in which targets take no part.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::epochs::{Access, Epoch, out_of_turn};
use super::wire::{Claim, Kind};
use super::{Awaited, Way, Window};
use crate::mpi::{Error, Rank, Result};
use crate::status::record::Tally;

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Only those who want it exclusively.
    Shared,
    /// Everybody.
    Exclusive,
}

impl LockKind {
    pub(super) fn awaited(self) -> Awaited {
        if self == Self::Shared { Awaited::SharedLock } else { Awaited::ExclusiveLock }
    }

    /// How reports see such a lock of `rank`.
    fn held(self, rank: u32) -> u32 {
        Tally::lock(rank, self == Self::Exclusive)
    }
}

impl Window {
    /// `MPI_Win_lock`, which returns once the lock is held. If it is `uncontended`, the caller
    /// asserts that no other conflicts with it.
    pub fn lock(&self, kind: LockKind, rank: Rank, uncontended: bool) -> Result<()> {
        let Some(rank) = self.member(rank)? else {
            self.epochs.ledger().null_locks += 1;
            return Ok(());
        };
        let access = &self.parts[rank as usize].access;
        let mut ledger = self.epochs.ledger();
        if self.epochs.current.get() != Epoch::Locks {
            self.epochs.check_none("lock")?;
        } else if access.get() != Access::Closed {
            return Err(out_of_turn(format_args!("this rank has locked rank {rank} already")));
        }
        ledger.locks += 1;
        self.epochs.current.set(Epoch::Locks);
        access.set(Access::Locking);
        drop(ledger);
        if !uncontended {
            self.acquire(rank, kind).inspect_err(|_| self.forget_lock(rank))?;
        }
        access.set(match kind {
            _ if uncontended => Access::Unchecked,
            LockKind::Shared => Access::Shared,
            LockKind::Exclusive => Access::Exclusive,
        });
        Ok(())
    }

    fn forget_lock(&self, rank: u32) {
        let mut ledger = self.epochs.ledger();
        self.parts[rank as usize].access.set(Access::Closed);
        ledger.locks = ledger.locks.saturating_sub(1);
        if ledger.locks == 0 {
            self.epochs.current.set(Epoch::None);
        }
    }

    /// `MPI_Win_unlock`
    pub fn unlock(&self, rank: Rank) -> Result<()> {
        let Some(rank) = self.member(rank)? else {
            let mut ledger = self.epochs.ledger();
            ledger.null_locks = ledger.null_locks.saturating_sub(1);
            return Ok(());
        };
        if self.epochs.current.get() != Epoch::Locks {
            self.epochs.check_none("unlock one rank")?;
        }
        self.check_locked(rank, "unlock")?;
        let outcome = self.release(rank).and(self.settle(rank, true));
        self.forget_lock(rank);
        self.sync();
        outcome.map(drop)
    }

    /// `MPI_Win_lock_all`
    pub fn lock_all(&self, uncontended: bool) -> Result<()> {
        let ledger = self.epochs.ledger();
        self.epochs.check_none("lock all ranks")?;
        self.epochs.current.set(Epoch::LockAll);
        drop(ledger);
        if !uncontended {
            self.acquire_all().inspect_err(|_| self.epochs.current.set(Epoch::None))?;
            self.comm.seat().inspect(|seat| seat.set_only_lock(Tally::ALL_LOCKS));
        }
        let access = if uncontended { Access::Unchecked } else { Access::Shared };
        self.parts.iter().for_each(|part| part.access.set(access));
        Ok(())
    }

    /// `MPI_Win_unlock_all`
    pub fn unlock_all(&self) -> Result<()> {
        if self.epochs.current.get() != Epoch::LockAll {
            return Err(out_of_turn("cannot unlock all ranks: they were not locked together"));
        }
        self.comm.seat().inspect(|seat| seat.set_only_lock(0));
        // The flushes go out together, and so do the unlocks.
        let flushed = self.settle_all(self.control.is_some());
        let released = (0..self.comm.size()).fold(flushed, |all, rank| all.and(self.release(rank)));
        let outcome = released.and(self.settle_all(true));
        self.epochs.current.set(Epoch::None);
        self.sync();
        outcome
    }

    /// `MPI_Win_flush`, or unless `remotely` `MPI_Win_flush_local`.
    #[inline(always)]
    pub fn flush(&self, rank: Rank, remotely: bool) -> Result<()> {
        let Some(rank) = self.member(rank)? else { return Ok(()) };
        self.check_locked(rank, "flush")?;
        if remotely && self.needs_fence.load(Relaxed) {
            fence(SeqCst);
        }
        if self.way != Way::Target || !self.settle(rank, remotely)? {
            self.runtime().serve_once();
        }
        Ok(())
    }

    /// `MPI_Win_flush_all`, or unless `remotely` `MPI_Win_flush_local_all`.
    pub fn flush_all(&self, remotely: bool) -> Result<()> {
        if !matches!(self.epochs.current.get(), Epoch::Locks | Epoch::LockAll)
            && self.epochs.ledger().null_locks == 0
        {
            return Err(out_of_turn("cannot flush: this rank holds no lock"));
        }
        let outcome = if self.way == Way::Target { self.settle_all(remotely) } else { Ok(()) };
        self.sync();
        outcome
    }

    /// `MPI_Win_sync`
    pub fn sync(&self) {
        self.runtime().serve_once();
        fence(SeqCst);
    }

    #[inline(always)]
    fn check_locked(&self, rank: u32, verb: &str) -> Result<()> {
        #[cold]
        fn unlocked(rank: u32, verb: &str) -> Error {
            out_of_turn(format_args!("cannot {verb} rank {rank}: this rank has not locked it"))
        }
        let locked = self.parts[rank as usize].access.get().is_locked();
        if locked { Ok(()) } else { Err(unlocked(rank, verb)) }
    }

    fn acquire(&self, rank: u32, kind: LockKind) -> Result<()> {
        if let Some(control) = &self.control {
            control.lock(&self.comm, rank, kind)?;
        } else {
            let claim = if kind == LockKind::Shared { Claim::Shared } else { Claim::Exclusive };
            self.signal(rank, Kind::Lock, claim as u64)?;
            self.verdict(rank, kind)?;
        }
        self.comm.seat().inspect(|seat| seat.replace_lock(0, kind.held(rank)));
        Ok(())
    }

    fn verdict(&self, rank: u32, kind: LockKind) -> Result<bool> {
        self.wait_for(kind.awaited(), Some(rank), |state| state.contact(rank).verdict.take())
    }

    /// Fair locks deadlock unless they are taken in order. So all are tried at once, and those past
    /// the first refusal are given back before waiting for that one.
    fn acquire_all(&self) -> Result<()> {
        let (mut next, size) = (0, self.comm.size());
        if self.control.is_some() {
            return (0..size).try_for_each(|rank| self.acquire(rank, LockKind::Shared));
        }
        loop {
            let attempt = Claim::SharedAtOnce as u64;
            (next..size).try_for_each(|rank| self.signal(rank, Kind::Lock, attempt))?;
            let mut refuser = None;
            for rank in next..size {
                if !self.verdict(rank, LockKind::Shared)? {
                    refuser.get_or_insert(rank);
                } else if refuser.is_some() {
                    self.ask_for_flush(rank, Kind::Unlock)?;
                }
            }
            let Some(rank) = refuser else { return Ok(()) };
            self.acquire(rank, LockKind::Shared)?;
            next = rank + 1;
        }
    }

    /// Gives up the lock of `rank`, behind all accesses to it. A flush must follow.
    fn release(&self, rank: u32) -> Result<()> {
        let access = &self.parts[rank as usize].access;
        let held = access.get();
        access.set(Access::Closed);
        let kind = match held {
            Access::Shared => LockKind::Shared,
            Access::Exclusive => LockKind::Exclusive,
            _ => return Ok(()),
        };
        self.comm.seat().inspect(|seat| seat.replace_lock(kind.held(rank), 0));
        // A message keeps its place behind updates, but a get may still be reading.
        let settled = self.settle(rank, self.control.is_some());
        let released = match &self.control {
            Some(control) => {
                control.unlock(&self.comm, rank, kind);
                Ok(())
            }
            None => {
                fence(SeqCst);
                self.ask_for_flush(rank, Kind::Unlock)
            }
        };
        settled.and(released)
    }
}
