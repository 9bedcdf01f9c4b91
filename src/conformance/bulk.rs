//! Checks of the `Bulk` trait.

use super::side::{Pair, until};
use super::{Check, Checked, Factory, Guarded, Stop, pattern};
use crate::transport::{BulkKey, Read, Region};

pub const CHECKS: &[Check] = &[
    ("bulk/reads", reads),
    ("bulk/nonsense-key", nonsense_key),
    ("bulk/disconnect-ends-reads", disconnect_ends_reads),
    ("bulk/revoked-before-the-read", |start| revoked_early(start, None)),
    ("bulk/revoked-as-the-read-starts", |start| revoked_early(start, Some(0))),
    ("bulk/revoked-during-the-read", |start| revoked_early(start, Some(1))),
    ("bulk/released-destination", released_destination),
];

/// A backend may refuse an exposure or a read, so each is tried this often.
const ATTEMPTS: usize = 20;

/// `a` exposes and `b` reads.
struct Bench {
    /// Dropped before the memory that it may be using.
    pair: Pair,
    source: Vec<u8>,
    destinations: Vec<Guarded>,
}

impl Bench {
    fn new(start: &Factory) -> Checked<Self> {
        let mut pair = Pair::new(start)?;
        if pair.a.backend.bulk().is_none() {
            return Err(Stop::Skipped("it has no bulk transfers".to_owned()));
        }
        let source = pattern(1, pair.a.profile.max_bulk.min((6 << 20) + 3));
        Ok(Self { pair, source, destinations: Vec::new() })
    }

    fn expose(&mut self, offset: usize) -> Checked<BulkKey> {
        let part = &self.source[offset..];
        let region = Region { address: part.as_ptr().expose_provenance(), len: part.len() };
        let (bulk, link) = (self.pair.a.backend.bulk().ok_or("no bulk")?, self.pair.ab);
        // SAFETY: the source changes only after it is revoked, and outlives the backend.
        let key = (0..ATTEMPTS).find_map(|_| unsafe { bulk.expose(link, region) });
        key.ok_or(Stop::Skipped("it exposes nothing here".to_owned()))
    }

    /// Returns whether the read started. Its id is its index in `destinations`.
    fn read(&mut self, key: BulkKey, len: usize) -> Checked<bool> {
        let id = self.destinations.len();
        self.destinations.push(Guarded::new(len, id % 8));
        let address = self.destinations[id].room().as_mut_ptr().expose_provenance();
        let read = Read { id: id as u64, key, destination: Region { address, len } };
        // SAFETY: the destination outlives the backend, and is looked at only after the read ends.
        Ok(unsafe { self.pair.b.backend.bulk().ok_or("no bulk")?.read(self.pair.ba, read) }.is_ok())
    }

    fn await_reads(&mut self, count: usize) -> Checked {
        let Pair { a, b, .. } = &mut self.pair;
        until("`read_done`", [a, b], |[_, b]| Ok(b.log.reads.len() >= count))?;
        b.poll()?;
        let mut ids: Vec<u64> = b.log.reads.iter().map(|&(id, _)| id).collect();
        ids.sort_unstable();
        ids.dedup();
        ensure!([ids.len(), b.log.reads.len()] == [count; 2], "a read was reported twice");
        Ok(())
    }
}

fn reads(start: &Factory) -> Checked {
    let mut bench = Bench::new(start)?;
    let whole = bench.source.len();
    let lengths = [1, 2, 3, 4, 5, 63, 1000, 4095, 4097, 65_537, (1 << 20) + 1, whole];
    let mut parts = Vec::new();
    let mut started = 0;
    for (index, len) in lengths.into_iter().filter(|&len| len <= whole).enumerate() {
        let offset = index.min(whole - len);
        let key = bench.expose(offset)?;
        started += usize::from(bench.read(key, len)?);
        parts.push((offset..offset + len, key));
    }
    bench.await_reads(started)?;
    let mut failure = None;
    let mut succeeded = 0;
    for (id, result) in std::mem::take(&mut bench.pair.b.log.reads) {
        let (range, key) = parts.get(id as usize).ok_or("`read_done` named an unknown read")?;
        bench.pair.a.backend.bulk().ok_or("no bulk")?.revoke(bench.pair.ab, key);
        if result.is_ok() {
            bench.destinations[id as usize].holds("a read", &bench.source[range.clone()])?;
            succeeded += 1;
        }
        failure = failure.or(result.err());
    }
    if succeeded == 0 {
        let cause = failure.map_or("none started".to_owned(), |error| error.to_string());
        return Err(Stop::Skipped(format!("no read works here: {cause}")));
    }
    Ok(())
}

fn nonsense_key(start: &Factory) -> Checked {
    let mut bench = Bench::new(start)?;
    bench.expose(0)?;
    let mut started = 0;
    for word in [0, 1, 1 << 63, u64::MAX] {
        started += usize::from(bench.read(BulkKey([word; 4]), bench.source.len().min(64))?);
    }
    let Pair { a, b, ba, .. } = &mut bench.pair;
    until("reads with nonsense keys to end, or their link", [a, b], |[_, b]| {
        Ok(b.log.reads.len() >= started || b.tally(*ba).closed)
    })?;
    // A key that happens to name the exposed region may work, but nothing else may be read.
    for (id, _) in b.log.reads.iter().filter(|(_, result)| result.is_ok()) {
        let destination = bench.destinations.get(*id as usize).ok_or("an unknown read ended")?;
        destination.holds("a read with a nonsense key", &bench.source[..destination.len])?;
    }
    Ok(())
}

fn disconnect_ends_reads(start: &Factory) -> Checked {
    let mut bench = Bench::new(start)?;
    for _ in 0..3 {
        let key = bench.expose(0)?;
        bench.read(key, bench.source.len())?;
    }
    let Pair { a, b, ab, ba } = &mut bench.pair;
    a.poll()?;
    b.disconnect(*ba);
    bench.destinations.iter_mut().for_each(|destination| destination.room().fill(Guarded::FILL));
    until("`closed`", [a, b], |[a, _]| Ok(a.tally(*ab).closed))?;
    let untouched = |one: &Guarded| one.memory == vec![Guarded::FILL; one.memory.len()];
    ensure!(bench.destinations.iter().all(untouched), "a read went on after `disconnect`");
    Ok(())
}

/// The owner sends a frame, revokes and overwrites, after the reader has had so many `polls`. The
/// read must end, and not in silently wrong data, and the link must go on working.
fn revoked_early(start: &Factory, polls: Option<usize>) -> Checked {
    let mut bench = Bench::new(start)?;
    let original = bench.source.clone();
    let key = bench.expose(0)?;
    let mut started = polls.is_some() && bench.read(key, original.len())?;
    let Pair { a, b, ab, ba } = &mut bench.pair;
    for _ in 0..polls.unwrap_or(0) {
        b.poll()?;
        a.poll()?;
    }
    // The reader is polled only as far as the frame needs that.
    while !a.try_send(*ab, 0)? {
        a.poll()?;
        b.poll()?;
    }
    a.poll()?;
    until("a frame to depart", [a, b], |[a, _]| Ok(a.tally(*ab).held == 0))?;
    let (warning, ba) = (a.tally(*ab).sent, *ba);
    a.backend.bulk().ok_or("no bulk")?.revoke(*ab, &key);
    bench.source.iter_mut().for_each(|byte| *byte = !*byte);
    started |= polls.is_none() && bench.read(key, original.len())?;

    bench.await_reads(started.into())?;
    let at_once = bench.pair.a.backend.bulk().ok_or("no bulk")?.revokes_at_once();
    let log = &bench.pair.b.log;
    if log.reads.first().is_some_and(|(_, result)| result.is_ok())
        && (at_once || log.links[&ba].received_at_last_read < warning)
    {
        bench.destinations[0].holds("a read of a revoked region", &original)?;
    }
    bench.pair.send(8)?;
    bench.pair.settle()
}

/// Whether or not the backend agrees to let go of a read under way, that read is reported once.
fn released_destination(start: &Factory) -> Checked {
    let mut bench = Bench::new(start)?;
    let key = bench.expose(0)?;
    let started = bench.read(key, bench.source.len())?;
    let Pair { a, b, ba, .. } = &mut bench.pair;
    a.poll()?;
    b.poll()?;
    let pending = started && b.log.reads.is_empty();
    let released = pending && b.backend.bulk().ok_or("no bulk")?.release_destination(*ba, 0);
    if released {
        bench.destinations[0].room().fill(Guarded::FILL);
    }
    bench.await_reads(started.into())?;
    if released {
        bench.destinations[0].holds("a released destination", &[])?;
    }
    bench.pair.send(8)?;
    bench.pair.settle()
}
