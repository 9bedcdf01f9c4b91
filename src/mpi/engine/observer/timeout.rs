//! `WEFT_TIMEOUT` under a launcher that is not Weft's, where the ranks must see to it themselves.
//!
//! Only ranks that are in MPI notice the time. The first of them on each host reads that host's
//! pages, and sends them to a few ranks that are known to all. The first of those that has noticed
//! prints the report and aborts. If none has, each host prints its own part. If no rank notices at
//! all, the kernel kills them.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::LONGEST_HEARTBEAT;
use crate::endpoint::driver::{Errand, Job};
use crate::mpi::communicator::ContextIds;
use crate::mpi::engine::context::Context;
use crate::mpi::{Communicator, Rank, Result};
use crate::status::{self, Report, Sighting, TIMED_OUT, reader};
use crate::support::{at_exit, signals};

/// How many ranks, spread over the job, are sent the pages.
const COLLECTORS: u32 = 8;
/// Counted from when a rank notices: by then the others that are in MPI have noticed too,
const ALL_NOTICED: Duration = LONGEST_HEARTBEAT.saturating_mul(2);
/// the pages have come that ever will,
const ALL_SENT: Duration = Duration::from_millis(2500);
/// and a collector would have ended the job.
const GIVE_UP: Duration = Duration::from_secs(6);
/// After the limit, when the kernel ends a rank that has not ended.
const KILL_AFTER: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(10);

struct Expiry {
    /// Of all ranks, and for nothing else.
    comm: Communicator,
    limit: Duration,
}

/// Starts the clock, if there is a limit. Every rank calls it before it makes any communicator.
pub fn arm(world: &Communicator) {
    // It takes a context even with no limit, so that the id means the same to all.
    let context = Context::reserve(world.runtime());
    let Some(limit) = world.runtime().settings().timeout else { return std::mem::forget(context) };
    let ids = ContextIds::Same(context.id());
    let comm = Communicator::assemble(context, world.rank(), world.group().clone(), ids);
    signals::kill_after(limit.saturating_add(KILL_AFTER));
    let deadline = status::now().saturating_add(limit.as_millis().try_into().unwrap_or(u64::MAX));
    let errand = Errand::Run(Arc::new(Expiry { comm: comm.clone(), limit }));
    comm.runtime().with_observer(|observer| observer.timeout = Some((deadline, errand)));
}

impl Job for Expiry {
    fn run(&self) {
        let (runtime, start) = (self.comm.runtime(), Instant::now());
        let pause_until = |time| runtime.driver.wait_until(Some(time), |_| None::<()>);
        runtime.page.iter().for_each(|page| page.update(|identity| identity.expired = true));
        pause_until(start + ALL_NOTICED);

        let (own, size) = (self.comm.rank(), self.comm.size());
        let is_ours = |seen: &Sighting| seen.identity.job == runtime.job_identity;
        let mut seen: Vec<Sighting> = reader::ranks_of_this_host().filter(is_ours).collect();
        let mut collectors: Vec<u32> = (0..COLLECTORS)
            .map(|index| (u64::from(size) * u64::from(index) / u64::from(COLLECTORS)) as u32)
            .collect();
        collectors.dedup();
        let is_first = |seen: &[Sighting], among: &dyn Fn(u32) -> bool| {
            let noticed = seen.iter().filter(|it| it.identity.expired).map(|it| it.identity.rank);
            among(own) && noticed.filter(|&rank| among(rank)).all(|rank| rank >= own)
        };
        let speaks_for_host = is_first(&seen, &|_| true);
        let mut is_chosen = speaks_for_host && seen.len() >= size as usize;
        if seen.len() < size as usize {
            if speaks_for_host {
                let pages = status::encode(&seen);
                for &collector in &collectors {
                    // One that cannot be reached is no worse than one that computes.
                    let _ = self.comm.isend(pages.clone(), collector, 0).map(std::mem::forget);
                }
            }
            while collectors.contains(&own)
                && seen.len() < size as usize
                && start.elapsed() < ALL_SENT
            {
                match self.receive() {
                    Ok(Some(more)) => add(&mut seen, more),
                    _ => _ = pause_until(Instant::now() + LOOK_EVERY),
                }
            }
            is_chosen = is_first(&seen, &|rank| collectors.contains(&rank));
        }
        if !is_chosen {
            pause_until(start + GIVE_UP + if speaks_for_host { Duration::ZERO } else { ALL_SENT });
        }

        let line =
            format!("weft: the job has reached its limit of {:?} (WEFT_TIMEOUT)", self.limit);
        let report = format!("{line}\n{}", Report::new(&Sighting::roll(size, seen)));
        // One write, so that the lines of several ranks do not mix. Its failure has nowhere to go.
        let _ = std::io::stderr().write_all(report.as_bytes());
        runtime.bootstrap().abort(TIMED_OUT.into(), &line);
        // Exit handlers would call MPI, in the middle of a call.
        at_exit::skip(TIMED_OUT)
    }
}

impl Expiry {
    fn receive(&self) -> Result<Option<Vec<Sighting>>> {
        let Some(message) = self.comm.improbe(Rank::ANY, 0)? else { return Ok(None) };
        Ok(status::decode(&message.recv_vec::<u8>()?.0))
    }
}

fn add(seen: &mut Vec<Sighting>, more: Vec<Sighting>) {
    seen.extend(more);
    seen.sort_by_key(|it| it.identity.rank);
    seen.dedup_by_key(|it| it.identity.rank);
}
