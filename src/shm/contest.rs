//! Which way long messages take: one copy by the kernel, or two through the ring.
//!
//! Either can be three times as fast as the other. It depends on the processor, on where the two
//! cores lie, on the kernel's mitigations and on the size of the pages. So each link times the way
//! that it uses, and now and then gives the other a trial.

use std::time::Duration;

/// A lap ends after so many reads, or fewer that add up to so many bytes.
const READS_PER_LAP: u32 = 8;
const BYTES_PER_LAP: u64 = 16 << 20;
/// A way is judged by the better of its last two laps. The first warms the caches, and either may
/// have been interrupted.
const LAPS_PER_TRIAL: u32 = 2;
/// Trials are spaced so that they lose about one part in this many.
const THRIFT: f32 = 64.0;
const LAPS_BETWEEN_TRIALS: (f32, f32) = (16.0, 512.0);
/// The kernel leaves each buffer partly in the other core's cache. The program pays for that later.
const KERNEL_HANDICAP: f32 = 1.1;
/// Lengths up to 128 KiB, 512 KiB, 2 MiB and 8 MiB, and longer.
const SIZES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Kernel,
    Ring,
}

/// A read's way, and the contest that it counts for.
#[derive(Clone, Copy)]
pub struct Entry {
    pub way: Way,
    class: usize,
}

/// One contest for each size, one way and in an exchange.
pub struct Contests([Contest; 2 * SIZES]);

#[derive(Clone, Copy)]
struct Contest {
    way: Way,
    /// During a trial of `way`, what the other costs.
    to_beat: Option<f32>,
    laps_left: u32,
    /// Nanoseconds for a byte, in the lap before this one.
    last_cost: f32,
    lap: Lap,
}

#[derive(Clone, Copy, Default)]
struct Lap {
    reads: u32,
    bytes: u64,
    time: Duration,
}

impl Default for Contests {
    fn default() -> Self {
        let (laps_left, last_cost, lap) = (LAPS_PER_TRIAL, f32::INFINITY, Lap::default());
        Self([Contest { way: Way::Ring, to_beat: None, laps_left, last_cost, lap }; 2 * SIZES])
    }
}

impl Contests {
    pub fn enter(&self, len: u64, exchanging: bool) -> Entry {
        let size = (len.saturating_sub(1) >> 15).max(1).ilog(4) as usize;
        let class = 2 * size.min(SIZES - 1) + usize::from(exchanging);
        Entry { way: self.0[class].way, class }
    }

    /// `time` is what the read added to the time for which the link was reading.
    pub fn record(&mut self, entry: Entry, bytes: u64, time: Duration) {
        let contest = &mut self.0[entry.class];
        if entry.way == contest.way {
            let lap = &mut contest.lap;
            *lap = Lap { reads: lap.reads + 1, bytes: lap.bytes + bytes, time: lap.time + time };
            if lap.reads >= READS_PER_LAP || lap.bytes >= BYTES_PER_LAP {
                contest.end_lap();
            }
        }
    }
}

impl Contest {
    fn end_lap(&mut self) {
        let Lap { bytes, time, .. } = std::mem::take(&mut self.lap);
        let handicap = if self.way == Way::Kernel { KERNEL_HANDICAP } else { 1.0 };
        let latest = handicap * time.as_nanos() as f32 / bytes as f32;
        let cost = latest.min(std::mem::replace(&mut self.last_cost, latest));
        self.laps_left -= 1;
        if self.laps_left > 0 {
            return;
        }
        let (fewest, most) = LAPS_BETWEEN_TRIALS;
        let laps = match self.to_beat.take() {
            None => {
                self.to_beat = Some(cost);
                self.change_way();
                LAPS_PER_TRIAL as f32
            }
            // An upset may have been luck, so the rematch is soon.
            Some(rival) if cost < rival => fewest,
            Some(rival) => {
                self.change_way();
                (THRIFT * LAPS_PER_TRIAL as f32 * (cost / rival - 1.0)).max(fewest).min(most)
            }
        };
        self.laps_left = laps as u32;
    }

    fn change_way(&mut self) {
        self.way = if self.way == Way::Ring { Way::Kernel } else { Way::Ring };
        self.last_cost = f32::INFINITY;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The microseconds that `reads` reads of `len` bytes take, if each costs `kernel` or `ring`.
    fn spent(contests: &mut Contests, reads: u64, len: u64, kernel: u64, ring: u64) -> u64 {
        let read = |_| {
            let entry = contests.enter(len, false);
            let cost = if entry.way == Way::Kernel { kernel } else { ring };
            contests.record(entry, len, Duration::from_micros(cost));
            cost
        };
        (0..reads).map(read).sum()
    }

    #[test]
    fn the_faster_way_wins_and_trials_cost_little() {
        for (kernel, ring) in [(100, 130), (100, 300), (130, 100), (300, 100)] {
            let total = spent(&mut Contests::default(), 20_000, 1 << 20, kernel, ring);
            assert!(total < 20_000 * 103, "{total} for {kernel} against {ring}");
        }
    }

    #[test]
    fn a_change_of_conditions_is_followed() {
        let mut contests = Contests::default();
        spent(&mut contests, 1000, 1 << 20, 200, 100);
        spent(&mut contests, 1200, 1 << 20, 100, 200);
        assert!(spent(&mut contests, 1000, 1 << 20, 100, 200) < 1000 * 104);
    }

    #[test]
    fn each_size_has_its_own_winner() {
        let mut contests = Contests::default();
        spent(&mut contests, 64, 128 << 10, 30, 10);
        spent(&mut contests, 64, (128 << 10) + 1, 10, 30);
        assert_eq!(contests.enter(128 << 10, false).way, Way::Ring);
        assert_eq!(contests.enter(512 << 10, false).way, Way::Kernel);
    }

    #[test]
    fn a_clock_that_stands_still_does_no_harm() {
        assert_eq!(spent(&mut Contests::default(), 1000, 1 << 20, 0, 0), 0);
    }
}
