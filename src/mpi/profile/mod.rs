//! `WEFT_PROFILE` and `WEFT_TRACE`: each rank times its calls, and rank 0 reports on all at the end.

mod clocks;
mod receives;
mod summary;
mod timeline;
mod trace;

use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::{Communicator, Result, calls};
use crate::Settings;
use crate::support::lock;
pub(crate) use clocks::now;
pub(crate) use receives::Receives;
use timeline::{Details, Timeline};
pub(crate) use trace::Output;

/// One rank's record of its calls. Times are in nanoseconds.
pub(crate) struct Profile {
    /// When the rank began to join its job.
    start: u64,
    /// `None` once they have been reported.
    records: Mutex<Option<Records>>,
}

#[derive(Default)]
struct Records {
    totals: FxHashMap<&'static str, Total>,
    /// How many threads are in a call, and since when any has been.
    inside: (u32, u64),
    /// For how long some thread was in a call.
    in_mpi: u64,
    timeline: Option<Timeline>,
    /// The clock's reading at the start.
    reading: clocks::Reading,
    /// Only rank 0 has one.
    output: Option<Output>,
}

/// Of one function.
#[derive(Clone, Copy, Default)]
struct Total {
    calls: u64,
    /// Without that of the calls that its callbacks made.
    time: u64,
    sent: u64,
    received: u64,
}

/// A call that is being timed.
pub(crate) struct Timing {
    profile: Arc<Profile>,
    name: &'static str,
    start: u64,
    /// Whether a callback of another call made it.
    is_nested: bool,
    /// The time of the calls that its own callbacks made.
    pub nested: u64,
    details: Details,
}

impl Profile {
    /// `None` if the settings ask for none.
    pub fn new(settings: &Settings, start: u64, output: Option<Output>) -> Option<Arc<Self>> {
        let timeline = (!settings.trace.is_empty()).then(|| Timeline::new(settings.trace_limit));
        let is_wanted = settings.profile || timeline.is_some();
        let records = Mutex::new(Some(Records { timeline, output, ..Records::default() }));
        is_wanted.then(|| Arc::new(Self { start, records }))
    }

    /// The last step in joining the job. Every rank must call it.
    pub fn open(self: &Arc<Self>, world: &Communicator) -> Result<()> {
        if !world.runtime().settings().trace.is_empty() {
            let reading = world.runtime().block_on(clocks::read(world))?;
            self.with_records(|records| records.reading = reading);
        }
        self.begin_at(self.start, calls::current().unwrap_or("MPI_Init"), false).end();
        Ok(())
    }

    pub fn begin(self: &Arc<Self>, name: &'static str, is_nested: bool) -> Timing {
        self.begin_at(now(), name, is_nested)
    }

    fn begin_at(self: &Arc<Self>, start: u64, name: &'static str, is_nested: bool) -> Timing {
        self.with_records(|Records { inside: (threads, since), .. }| {
            *since = if *threads == 0 { start.max(*since) } else { *since };
            *threads += 1;
        });
        Timing {
            profile: Arc::clone(self),
            name,
            start,
            is_nested,
            nested: 0,
            details: Details::default(),
        }
    }

    /// Prints the profile and writes the trace, the first time. Every rank must call it.
    pub fn report(&self, world: &Communicator) -> Result<()> {
        calls::end_timing();
        let Some(records) = lock(&self.records).take() else { return Ok(()) };
        let runtime = world.runtime();
        if runtime.settings().profile {
            runtime.block_on(summary::print(world, &records, now() - self.start))?;
        }
        let Records { timeline: Some(timeline), reading, output, .. } = records else {
            return Ok(());
        };
        runtime.block_on(trace::write(world, &timeline, (self.start, reading), output))
    }

    fn with_records(&self, work: impl FnOnce(&mut Records)) {
        lock(&self.records).as_mut().map(work);
    }
}

impl Timing {
    /// Says where the call acts, unless that has been said.
    pub fn place(&mut self, comm: &Communicator, peer: Option<u32>, tag: Option<u32>) {
        if self.details.comm.is_none() && !comm.runtime().settings().trace.is_empty() {
            (self.details.comm, self.details.peer, self.details.tag) =
                (Some(comm.name()), peer, tag);
        }
    }

    pub fn count_bytes(&mut self, sent: u64, received: u64) {
        self.details.sent = self.details.sent.saturating_add(sent);
        self.details.received = self.details.received.saturating_add(received);
    }

    /// Records the call, and gives its time.
    pub fn end(self) -> u64 {
        let (Self { profile, name, start, is_nested, nested, details }, end) = (self, now());
        profile.with_records(|records| {
            let Details { sent, received, .. } = details;
            let time = (end - start).saturating_sub(nested);
            records.totals.entry(name).or_default().add(Total { calls: 1, time, sent, received });
            let (threads, since) = &mut records.inside;
            *threads -= 1;
            if *threads == 0 {
                records.in_mpi += end.saturating_sub(std::mem::replace(since, end));
            }
            if let Some(timeline) = &mut records.timeline {
                timeline.add(name, start..end, is_nested, details);
            }
        });
        end - start
    }
}

impl Total {
    fn add(&mut self, more: Self) {
        self.calls += more.calls;
        self.time = self.time.saturating_add(more.time);
        self.sent = self.sent.saturating_add(more.sent);
        self.received = self.received.saturating_add(more.received);
    }
}

fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Writes to standard error at once, so that nothing comes between its lines.
fn tell(text: &str) {
    // Its failure has nowhere to go.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
}
