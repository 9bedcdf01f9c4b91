//! How a thread spends a wait: spinning, yielding, and when it gives up and sleeps.
//!
//! Nobody tells a thread whether it has a core to itself. It finds out: if yielding makes it lose
//! the core, others are queueing for it.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::support::scheduler::involuntary_switches;
use crate::transport::Scan;

/// Idle polls between full scans: about 5 us, so that a scan's system call rarely delays a message.
const SPINS_PER_SCAN: u32 = 256;
/// Idle polls between trial yields on a core that seems to be ours.
const SPINS_PER_TRIAL: u32 = 8 * SPINS_PER_SCAN;
const YIELDS_PER_SCAN: u32 = 8;
/// This many yields in a row with nobody else running show that the core is ours.
const YIELDS_PER_REVIEW: u32 = 32;

/// A yield this short let nobody run, and so says nothing about them.
const EMPTY_YIELD: Duration = Duration::from_micros(2);
/// A yield this long went to something that computes, and keeps the core for a whole time slice.
const LONG_YIELD: Duration = Duration::from_millis(1);
/// A long yield counts for this many short ones. Ranks that share a core and mostly wait cause a
/// long one now and then, and do far worse if some sleep while others yield.
const WEIGHT_OF_LONG_YIELD: u32 = 4;
/// When long yields outweigh the short ones by this much, the core is shared with a computation.
const PROOF_OF_COMPUTING: u32 = 4 * WEIGHT_OF_LONG_YIELD;
/// Then this many waits spin briefly and sleep: the scheduler lets a sleeper back in at once, but
/// not a thread that has yielded.
const WAITS_WITHOUT_YIELDING: u32 = 16;
/// Enough for an answer from another core, and little to take from those who share this one.
const SPINS_BEFORE_SHY_SLEEP: u32 = 64;

/// A lingering thread yields this often before it polls its backends,
const LINGERING_YIELDS: u32 = 4;
/// and spins for about as long as a few switches take where yielding would help nobody.
const LINGERING_SPINS: u32 = 512;

/// What this thread has learnt about its core.
struct Neighbourhood {
    crowded: Cell<bool>,
    /// Yields if crowded, and otherwise idle tests, since the last review.
    count: Cell<u32>,
    switches: Cell<i64>,
    /// By how much long yields have lately outweighed short ones.
    suspicion: Cell<u32>,
    /// Waits still to end in sleep rather than in yielding.
    shy: Cell<u32>,
}

thread_local! {
    // A job starts with many processes at work, so begin politely.
    static CORE: Neighbourhood = const {
        Neighbourhood {
            crowded: Cell::new(true),
            count: Cell::new(0),
            switches: Cell::new(0),
            suspicion: Cell::new(0),
            shy: Cell::new(0),
        }
    };
}

impl Neighbourhood {
    fn yield_now(&self) {
        let before = Instant::now();
        std::thread::yield_now();
        let (took, suspicion) = (before.elapsed(), self.suspicion.get());
        if took > LONG_YIELD {
            self.suspicion.set(PROOF_OF_COMPUTING.min(suspicion + WEIGHT_OF_LONG_YIELD));
            if self.suspicion.get() == PROOF_OF_COMPUTING {
                self.shy.set(WAITS_WITHOUT_YIELDING);
            }
        } else if took > EMPTY_YIELD {
            self.suspicion.set(suspicion.saturating_sub(1));
        }
    }

    fn give_way(&self) {
        self.yield_now();
        self.count.set(self.count.get() + 1);
        if self.count.get() >= YIELDS_PER_REVIEW {
            self.review();
        }
    }

    fn try_yielding(&self) {
        self.switches.set(involuntary_switches());
        self.yield_now();
        self.review();
    }

    fn review(&self) {
        let switches = involuntary_switches();
        self.crowded.set(self.switches.replace(switches) != switches);
        self.count.set(0);
    }
}

/// Call after a test that found nothing to do. A program that polls must not starve its peers.
pub(super) fn after_idle_test() {
    CORE.with(|core| {
        if core.crowded.get() {
            core.give_way();
        } else if core.count.replace(core.count.get() + 1) >= SPINS_PER_TRIAL {
            core.try_yielding();
        }
    });
}

/// Whether a future may begin to spin. Beside a thread that computes, its yields would cost more
/// than a sleep.
pub(super) fn may_spin() -> bool {
    CORE.with(|core| !core.crowded.get() || core.shy.replace(core.shy.get().saturating_sub(1)) == 0)
}

/// How many polls a thread may spin for before it begins a proper wait.
#[inline]
pub(super) fn free_spins() -> u32 {
    if CORE.with(|core| core.crowded.get()) { 0 } else { SPINS_PER_SCAN }
}

/// Waits a moment on a crowded core without polling any backend, since every instruction between
/// two switches delays all who share it. Returns whether the wait `is_over`.
#[inline]
pub(super) fn linger(is_over: impl Fn() -> bool, yielding_helps: impl Fn() -> bool) -> bool {
    CORE.with(|core| {
        for _ in 0..LINGERING_YIELDS {
            if !core.crowded.get() || core.shy.get() > 0 {
                break;
            }
            let spins = if yielding_helps() { 0 } else { LINGERING_SPINS };
            for _ in 0..spins {
                if is_over() {
                    return true;
                }
                std::hint::spin_loop();
            }
            core.give_way();
            if is_over() {
                return true;
            }
        }
        false
    })
}

/// One stretch of waiting in which nothing happened.
pub(super) struct Patience {
    spin: Duration,
    polls: u32,
    crowded: bool,
    since: Option<Instant>,
}

impl Patience {
    #[inline]
    pub fn new(spin: Duration) -> Self {
        Self { spin, polls: 0, crowded: CORE.with(|core| core.crowded.get()), since: None }
    }

    /// Passes a moment, then says how to poll next, or `None` when it is time to sleep. With
    /// `contended`, other threads want the lock, and get a turn at it.
    #[inline]
    pub fn pause(&mut self, contended: bool) -> Option<Scan> {
        self.polls = self.polls.wrapping_add(1);
        if !(self.crowded | contended) && !self.polls.is_multiple_of(SPINS_PER_SCAN) {
            std::hint::spin_loop();
            return Some(Scan::Busy);
        }
        self.pause_longer(contended)
    }

    /// Counts a shortcut's [`free_spins`]. Returns whether it may spin again, after a full scan.
    pub fn allows_another_round(&mut self) -> bool {
        self.polls = self.polls.wrapping_add(SPINS_PER_SCAN);
        !self.crowded && self.pause_longer(false).is_some()
    }

    #[inline(never)]
    fn pause_longer(&mut self, contended: bool) -> Option<Scan> {
        let yielding = self.crowded || contended;
        if self.crowded && CORE.with(|core| core.shy.get() > 0) {
            if self.polls < SPINS_BEFORE_SHY_SLEEP {
                return Some(Scan::Busy);
            }
            CORE.with(|core| core.shy.set(core.shy.get() - 1));
            return None;
        }
        self.crowded = CORE.with(|core| {
            if yielding {
                core.give_way();
            } else if self.polls.is_multiple_of(SPINS_PER_TRIAL) {
                core.try_yielding();
            }
            core.crowded.get()
        });
        if yielding && !self.polls.is_multiple_of(YIELDS_PER_SCAN) {
            return Some(Scan::Busy);
        }
        let now = Instant::now();
        (now.duration_since(*self.since.get_or_insert(now)) < self.spin).then_some(Scan::All)
    }
}
