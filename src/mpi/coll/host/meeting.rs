//! One collective at a board: what a rank announces, and what it waits for.
//!
//! Meetings are numbered, and use slots and banks in rotation. A rank writes one again only when
//! all have left the meeting that last used it. A rank that has a fault just leaves, which ends
//! every wait for it.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use rustix::thread::sched_getcpu;

use super::board::{BANKS, Board, Desk, SLOTS};
use crate::datatype::Sink;
use crate::mpi::coll::call::{Call, Form};
use crate::mpi::engine::observer::Cause;
use crate::mpi::{Communicator, ErrorClass, Result};
use crate::status::record::Kind;

/// Which collective a meeting is for.
#[derive(Clone, Copy)]
pub enum Business {
    Barrier,
    Bcast,
    Allgather,
    Alltoall,
    Reduce,
}

pub struct Meeting<'a> {
    board: &'a Board,
    comm: &'a Communicator,
    number: u64,
    /// What every rank must agree on, besides the length.
    purpose: u64,
    is_blocking: bool,
    done: bool,
}

impl<'a> Meeting<'a> {
    /// `detail` is whatever else the ranks must agree on, such as the root.
    #[inline]
    pub fn new<'c: 'a>(call: &Call<'c>, board: &'a Board, business: Business, detail: u32) -> Self {
        let number = board.latest.load(Relaxed) + 1;
        board.latest.store(number, Relaxed);
        let purpose = u64::from(call.tag()) << 32 | u64::from(detail << 3) | business as u64;
        let is_blocking = call.form() == Form::Blocking;
        Self { board, comm: call.comm(), number, purpose, is_blocking, done: false }
    }

    #[inline]
    fn size(&self) -> u32 {
        self.board.desks().len() as u32
    }

    #[inline]
    fn cause(&self) -> Option<Cause> {
        Some(Cause::new(self.comm, Kind::Collective, (self.purpose >> 32) as u32))
    }

    #[inline]
    fn desk(&self, rank: u32) -> &'a Desk {
        &self.board.desks()[rank as usize]
    }

    #[inline]
    pub fn space(&self, rank: u32, in_slot: bool, at: u64, len: u64) -> Sink {
        self.desk(rank).space(self.number, in_slot, at, len)
    }

    /// Waits until this rank may write its slot, and unless `in_slot` its bank too.
    #[inline]
    pub async fn claim(&self, in_slot: bool) -> Result<()> {
        let needed = self.number.saturating_sub(if in_slot { SLOTS } else { BANKS });
        if self.board.all_left.load(Relaxed) < needed {
            // Pairs with the release in `drop`.
            let slowest = || self.board.desks().iter().map(|desk| desk.left.load(Acquire)).min();
            if slowest() < Some(needed) {
                self.board.claimants().fetch_add(1, Relaxed);
                // With the fence in `drop`: a rank that leaves is either seen, or sees this count.
                fence(SeqCst);
                let waited =
                    self.comm.runtime().until(self.cause(), || slowest() >= Some(needed)).await;
                self.board.claimants().fetch_sub(1, Relaxed);
                waited?;
            }
            self.board.all_left.store(slowest().unwrap_or(needed), Relaxed);
        }
        Ok(())
    }

    /// Makes the first step, after a [`claim`](Self::claim): shows the length, and what has been
    /// written so far.
    #[inline(always)]
    pub fn announce(&self, call: &Call<'_>, len: u64) {
        let slot = self.desk(self.board.rank).slot(self.number);
        slot.len.store(len, Relaxed);
        slot.purpose.store(self.purpose, Relaxed);
        slot.steps.store(1, Relaxed);
        slot.is_sound.store(call.is_sound().into(), Relaxed);
        // Pairs with the acquire in `has_made`.
        slot.stamp.store(self.number, Release);
        self.board.wake(self.comm);
    }

    /// Says that this rank has made so many steps.
    #[inline]
    pub fn advance(&self, steps: u64) {
        // Pairs with the acquire in `has_made`.
        self.desk(self.board.rank).slot(self.number).steps.store(steps as u32, Release);
        self.board.wake(self.comm);
    }

    /// Ranks are only ever a few steps apart, so the count may wrap.
    #[inline]
    fn has_made(&self, rank: u32, steps: u64) -> bool {
        let slot = self.desk(rank).slot(self.number);
        slot.stamp.load(Acquire) == self.number
            && slot.steps.load(Acquire).wrapping_sub(steps as u32) as i32 >= 0
    }

    #[inline]
    fn others(&self, ranks: Range<u32>) -> impl Iterator<Item = u32> + use<> {
        let own = self.board.rank;
        ranks.filter(move |&rank| rank != own)
    }

    /// Whether every rank has announced, after a wait too short to need progress.
    #[inline(always)]
    pub fn all_come_soon(&self) -> bool {
        let (mut spins, all) = (self.comm.runtime().driver.spins(), 0..self.size());
        if spins == 0 {
            return self.linger(all, 1);
        }
        for rank in self.others(all) {
            let stamp = &self.desk(rank).slot(self.number).stamp;
            while stamp.load(Acquire) != self.number {
                let Some(fewer) = spins.checked_sub(1) else { return false };
                spins = fewer;
                std::hint::spin_loop();
            }
        }
        true
    }

    /// On a crowded core, whether each of `ranks` soon makes so many steps. The last of the core's
    /// ranks to come keeps it: the others could only wait too, and it is then first in the next step.
    #[inline(never)]
    fn linger(&self, ranks: Range<u32>, steps: u64) -> bool {
        let is_over = || self.others(ranks.clone()).all(|rank| self.has_made(rank, steps));
        let yielding_helps = || {
            let (cpu, shown) = (sched_getcpu() as u32 + 1, &self.desk(self.board.rank).cpu);
            if shown.load(Relaxed) != cpu {
                shown.store(cpu, Relaxed);
            }
            let is_here = |&rank: &u32| self.desk(rank).cpu.load(Relaxed) == cpu;
            let mut neighbours = self.others(0..self.size()).filter(is_here).peekable();
            neighbours.peek().is_none() || neighbours.any(|rank| !self.has_made(rank, steps))
        };
        is_over() || self.comm.runtime().driver.linger(is_over, yielding_helps)
    }

    /// Waits until each of `ranks` has made so many steps, or has quit.
    #[inline]
    pub async fn outwait(&self, ranks: Range<u32>, steps: u64) -> Result<()> {
        let is_crowded = || self.comm.runtime().driver.spins() == 0;
        if self.is_blocking && is_crowded() && self.linger(ranks.clone(), steps) {
            return Ok(());
        }
        let is_past =
            |rank| self.has_made(rank, steps) || self.desk(rank).quit.load(Acquire) >= self.number;
        self.comm.runtime().until(self.cause(), || self.others(ranks.clone()).all(is_past)).await
    }

    /// Like [`outwait`](Self::outwait), but quitting is a fault. Returns whether the call is sound.
    #[inline]
    pub async fn follow(&self, call: &mut Call<'_>, ranks: Range<u32>, steps: u64) -> Result<bool> {
        self.outwait(ranks.clone(), steps).await?;
        if let Some(rank) = self.others(ranks).find(|&rank| !self.has_made(rank, steps)) {
            failed(call, rank);
        }
        Ok(call.is_sound())
    }

    /// Waits for the announcements of `ranks`, and checks each against the length that is expected
    /// of it. Returns whether the call is sound.
    #[inline]
    pub async fn hear(
        &self,
        call: &mut Call<'_>,
        ranks: Range<u32>,
        expected: impl Fn(u32) -> u64,
    ) -> Result<bool> {
        self.outwait(ranks.clone(), 1).await?;
        Ok(self.check(call, ranks, expected))
    }

    /// The second half of [`hear`](Self::hear), once each of `ranks` has announced or quit.
    #[inline(always)]
    pub fn check(
        &self,
        call: &mut Call<'_>,
        ranks: Range<u32>,
        expected: impl Fn(u32) -> u64,
    ) -> bool {
        for rank in self.others(ranks.clone()) {
            let slot = self.desk(rank).slot(self.number);
            if !self.has_made(rank, 1) || slot.is_sound.load(Relaxed) == 0 {
                failed(call, rank);
            } else if slot.len.load(Relaxed) != expected(rank) {
                call.mismatch(call.member(rank), Some(slot.len.load(Relaxed)), expected(rank));
            } else if slot.purpose.load(Relaxed) != self.purpose {
                astray(call, rank);
            }
        }
        if ranks.len() == self.board.desks().len() {
            // All have come to this meeting, so nobody need be asked about earlier ones.
            self.board.all_left.store(self.number - 1, Relaxed);
        }
        call.is_sound()
    }

    /// This rank has made every step that others may wait for.
    #[inline]
    pub fn close(&mut self) {
        self.done = true;
    }
}

impl Drop for Meeting<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let desk = self.desk(self.board.rank);
        if !self.done {
            // Pairs with the acquire in `outwait`.
            desk.quit.store(self.number, Release);
        }
        // Pairs with the acquire in `claim`.
        desk.left.store(self.number, Release);
        // Pairs with the fence in `claim`.
        fence(SeqCst);
        if !self.done || self.board.claimants().load(Relaxed) > 0 {
            self.board.wake(self.comm);
        }
    }
}

#[cold]
fn failed(call: &mut Call<'_>, rank: u32) {
    let rank = call.member(rank);
    let why = format_args!("rank {rank} failed; check that the ranks' counts and datatypes agree");
    call.fault(ErrorClass::Count, why);
}

#[cold]
fn astray(call: &mut Call<'_>, rank: u32) {
    let rank = call.member(rank);
    let why = format_args!(
        "rank {rank} is in another collective, or has another root or datatype; \
         check that all ranks make the same calls in the same order"
    );
    call.fault(ErrorClass::Other, why);
}
