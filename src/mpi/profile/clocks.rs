//! Sets each rank's clock against rank 0's.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashSet};
use rustix::time::{ClockId, clock_gettime};

use crate::mpi::construct::Team;
use crate::mpi::{Communicator, Result};

/// Of this many round trips the quickest counts, whose half bounds the error.
const ROUND_TRIPS: usize = 16;

/// Nanoseconds on this host's monotonic clock.
pub(crate) fn now() -> u64 {
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// How far rank 0's clock was ahead of this one, and when.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    at: u64,
    ahead: i64,
}

/// Turns this clock's times into rank 0's. Two readings allow for a difference in rate.
pub(super) fn aligned(time: u64, first: Reading, last: Reading) -> u64 {
    let share =
        time.wrapping_sub(first.at) as i64 as f64 / last.at.saturating_sub(first.at).max(1) as f64;
    let drift = share.clamp(0.0, 1.0) * (last.ahead - first.ahead) as f64;
    time.saturating_add_signed(first.ahead + drift as i64)
}

/// Every rank must call it. The first rank of each clock measures for all that share it.
pub(super) async fn read(world: &Communicator) -> Result<Reading> {
    let (team, rank) = (Team::collective(world, world.next_collective()), world.rank());
    let clocks = team.gather(&[identity()]).await?;
    let first = clocks.iter().position(|&clock| clock == clocks[rank as usize]).unwrap_or(0);
    let (mut reading, mut quickest) = (Reading::default(), u64::MAX);
    if rank == 0 {
        let mut seen = FxHashSet::default();
        let firsts: Vec<_> = (0..).zip(&clocks).filter(|&(_, clock)| seen.insert(clock)).collect();
        for &(asker, _) in &firsts[1..] {
            for _ in 0..ROUND_TRIPS {
                team.exchange(None, &[], Some(asker), 0).await?;
                team.exchange(Some(asker), &[now()], None, 0).await?;
            }
        }
    } else if first == rank as usize {
        for _ in 0..ROUND_TRIPS {
            let asked = now();
            let answer = team.exchange(Some(0), &[], Some(0), 1).await?[0];
            let trip = now() - asked;
            if trip < quickest {
                let at = asked + trip / 2;
                (reading, quickest) = (Reading { at, ahead: answer.wrapping_sub(at) as i64 }, trip);
            }
        }
    }
    let all = team.gather(&[reading.at, reading.ahead as u64]).await?;
    Ok(Reading { at: all[2 * first], ahead: all[2 * first + 1] as i64 })
}

/// The same for processes that read the same clock: those of one kernel and time namespace.
fn identity() -> u64 {
    let boot = std::fs::read("/proc/sys/kernel/random/boot_id").ok();
    FxBuildHasher.hash_one((
        boot,
        std::fs::read_link("/proc/self/ns/time").ok(),
        super::host_name(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drift_is_spread_between_the_readings() {
        let (first, last) = (Reading { at: 1000, ahead: -500 }, Reading { at: 3000, ahead: -300 });
        assert_eq!([900, 2000, 3000].map(|time| aligned(time, first, last)), [400, 1600, 2700]);
    }
}
