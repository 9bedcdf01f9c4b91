//! `WEFT_TIMEOUT` under a launcher that is not Weft's, where the ranks must see to it themselves.
//!
//! A thread of each rank keeps the time. The first rank on each host reads that host's pages, and
//! sends them to a few ranks that are known to all. The first of those that is not stopped prints
//! the report and aborts. If none does, each host prints its own part.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use super::Observer;
use crate::mpi::communicator::ContextIds;
use crate::mpi::engine::context::Context;
use crate::mpi::{Communicator, Rank, Result};
use crate::status::record::Identity;
use crate::status::{self, Page, Report, Sighting, TIMED_OUT, reader};
use crate::support::{at_exit, signals};

/// How many ranks, spread over the job, are sent the pages.
const COLLECTORS: u32 = 8;
/// Counted from when a rank notices: by then the others have noticed too,
const ALL_NOTICED: Duration = Duration::from_millis(500);
/// the pages have come that ever will,
const ALL_SENT: Duration = Duration::from_millis(2500);
/// and a collector would have ended the job.
const GIVE_UP: Duration = Duration::from_secs(6);
/// After the limit, when the kernel ends a rank that has not ended, such as one that is stopped.
const KILL_AFTER: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// The limit holds once for joining the job, and once for all that follows.
pub struct Clock(Option<(Duration, Sender<Communicator>)>);

impl Clock {
    pub fn start(limit: Option<Duration>, rank: u32, size: u32) -> Self {
        let Some(limit) = limit else { return Self(None) };
        let (sender, joined) = mpsc::channel();
        let keep_time = move || match joined.recv_timeout(limit) {
            Ok(comm) => {
                thread::sleep(limit);
                Expiry { comm, limit }.run()
            }
            Err(RecvTimeoutError::Timeout) => expire_while_joining(limit, rank, size),
            Err(RecvTimeoutError::Disconnected) => {}
        };
        let builder = thread::Builder::new().name("weft-timeout".to_owned());
        if let Err(error) = signals::with_all_blocked(|| builder.spawn(keep_time)) {
            eprintln!("weft: warning: WEFT_TIMEOUT will end rank {rank} with no report: {error}");
        }
        Self(Some((limit, sender)))
    }

    /// Ranks leave `MPI_Init` together, however late each began. Every rank calls this before it
    /// makes any communicator.
    pub fn restart(self, world: &Communicator) {
        // It takes a context even with no limit, so that the id means the same to all.
        let context = Context::reserve(world.runtime());
        let Some((limit, keeper)) = self.0 else { return std::mem::forget(context) };
        let ids = ContextIds::Same(context.id());
        let comm = Communicator::assemble(context, world.rank(), world.group().clone(), ids);
        signals::kill_after(limit.saturating_add(KILL_AFTER));
        let _ = keeper.send(comm).map_err(std::mem::forget);
    }
}

/// No rank can reach another yet, so each host speaks for itself.
fn expire_while_joining(limit: Duration, rank: u32, size: u32) -> ! {
    show_expired();
    thread::sleep(ALL_NOTICED);
    let own = reader::own_identity(rank, size);
    let is_ours = |it: &Identity| {
        (it.job, it.size, &it.slurm, &it.program) == (0, size, &own.slurm, &own.program)
    };
    let seen: Vec<_> = reader::ranks_of_this_host().filter(|it| is_ours(&it.identity)).collect();
    if is_first(&seen, rank, |_| true) {
        report(limit, size, seen);
    } else {
        // The launcher may end all ranks as soon as one has ended.
        thread::sleep(ALL_SENT);
    }
    at_exit::skip(TIMED_OUT)
}

fn show_expired() {
    Page::get().inspect(|page| page.update(|identity| identity.expired = true));
}

/// Whether `own` is the lowest of those `among` the ranks that have noticed.
fn is_first(seen: &[Sighting], own: u32, among: impl Fn(u32) -> bool) -> bool {
    let noticed = seen.iter().filter(|it| it.identity.expired).map(|it| it.identity.rank);
    among(own) && noticed.filter(|&rank| among(rank)).all(|rank| rank >= own)
}

/// Prints it, and gives its heading.
fn report(limit: Duration, size: u32, seen: Vec<Sighting>) -> String {
    let heading = format!("weft: the job has reached its limit of {limit:?} (WEFT_TIMEOUT)");
    let report = format!("{heading}\n{}", Report::new(&Sighting::roll(size, seen)));
    // One write, so that the lines of several ranks do not mix. Its failure has nowhere to go.
    let _ = std::io::stderr().write_all(report.as_bytes());
    heading
}

struct Expiry {
    /// Of all ranks, and for nothing else.
    comm: Communicator,
    limit: Duration,
}

impl Expiry {
    fn run(&self) -> ! {
        let (runtime, start) = (self.comm.runtime(), Instant::now());
        runtime.with_observer(Observer::freeze);
        show_expired();
        thread::sleep(ALL_NOTICED);

        let (own, size) = (self.comm.rank(), self.comm.size());
        let is_ours = |seen: &Sighting| seen.identity.job == runtime.job_identity;
        let mut seen: Vec<Sighting> = reader::ranks_of_this_host().filter(is_ours).collect();
        let speaks_for_host = is_first(&seen, own, |_| true);
        let is_chosen = match seen.len() >= size as usize {
            true => speaks_for_host,
            false => self.collect(&mut seen, speaks_for_host, start + ALL_SENT),
        };
        if !is_chosen {
            let turn = if speaks_for_host { GIVE_UP } else { GIVE_UP + ALL_SENT };
            self.serve_until(start + turn);
        }
        let heading = report(self.limit, size, seen);
        runtime.bootstrap().abort(TIMED_OUT.into(), &heading);
        // Exit handlers would call MPI, in the middle of a call.
        at_exit::skip(TIMED_OUT)
    }

    /// Brings the hosts' pages together, and says whether this rank is to print them.
    fn collect(&self, seen: &mut Vec<Sighting>, speaks_for_host: bool, until: Instant) -> bool {
        let (own, size) = (self.comm.rank(), self.comm.size());
        let mut collectors: Vec<u32> = (0..COLLECTORS)
            .map(|index| (u64::from(size) * u64::from(index) / u64::from(COLLECTORS)) as u32)
            .collect();
        collectors.dedup();
        if speaks_for_host {
            let pages = status::encode(seen);
            for &collector in &collectors {
                // One that cannot be reached is no worse than one that is stopped.
                let _ = self.comm.isend(pages.clone(), collector, 0).map(std::mem::forget);
            }
        }
        while collectors.contains(&own) && seen.len() < size as usize && Instant::now() < until {
            match self.receive() {
                Ok(Some(more)) => add(seen, more),
                _ => self.serve_until(Instant::now() + LOOK_EVERY),
            }
        }
        is_first(seen, own, |rank| collectors.contains(&rank))
    }

    fn receive(&self) -> Result<Option<Vec<Sighting>>> {
        let Some(message) = self.comm.improbe(Rank::ANY, 0)? else { return Ok(None) };
        Ok(status::decode(&message.recv_vec::<u8>()?.0))
    }

    /// Makes progress, unless the rank has left the job.
    fn serve_until(&self, time: Instant) {
        let runtime = self.comm.runtime();
        if runtime.check_alive().is_ok() {
            runtime
                .driver
                .wait_until(Some(time), |core| core.handler.failure.is_some().then_some(()));
        }
        thread::sleep(time.saturating_duration_since(Instant::now()));
    }
}

fn add(seen: &mut Vec<Sighting>, more: Vec<Sighting>) {
    seen.extend(more);
    seen.sort_by_key(|it| it.identity.rank);
    seen.dedup_by_key(|it| it.identity.rank);
}
