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

/// A yield this long went to something that computes, and keeps the core for a whole time slice.
const LONG_YIELD: Duration = Duration::from_millis(1);
/// After one, this many waits spin briefly and then sleep: the scheduler lets a sleeper back in at
/// once, but not a thread that has yielded.
const WAITS_WITHOUT_YIELDING: u32 = 16;

/// What this thread has learnt about its core.
struct Neighbourhood {
    crowded: Cell<bool>,
    /// Yields if crowded, and otherwise idle tests, since the last review.
    count: Cell<u32>,
    switches: Cell<i64>,
    /// Waits still to end in sleep rather than in yielding.
    shy: Cell<u32>,
}

thread_local! {
    // A job starts with many processes at work, so begin politely.
    static CORE: Neighbourhood = const {
        Neighbourhood { crowded: Cell::new(true), count: Cell::new(0), switches: Cell::new(0), shy: Cell::new(0) }
    };
}

impl Neighbourhood {
    fn yield_now(&self) {
        let before = Instant::now();
        std::thread::yield_now();
        if before.elapsed() > LONG_YIELD {
            self.shy.set(WAITS_WITHOUT_YIELDING);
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

    #[inline(never)]
    fn pause_longer(&mut self, contended: bool) -> Option<Scan> {
        let yielding = self.crowded || contended;
        if self.crowded && CORE.with(|core| core.shy.get() > 0) {
            if self.polls < SPINS_PER_SCAN {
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
