//! One rank's calls in order of their ends, in bounded memory.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::support::biased_lock::current_thread;

/// Polls that follow each other within this many nanoseconds are one event.
const POLL_GAP: u64 = 50_000;
/// What a communicator's name costs beyond its letters.
const NAME_OVERHEAD: u64 = 64;

/// What a call did, as far as that is known.
#[derive(Default)]
pub(super) struct Details {
    pub comm: Option<String>,
    /// The destination, source or root.
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    pub sent: u64,
    pub received: u64,
}

pub(super) struct Event {
    pub name: &'static str,
    pub time: Range<u64>,
    /// Threads are numbered from 0, as they first call.
    pub thread: u32,
    /// More than one for a row of polls.
    pub calls: u32,
    pub comm: Option<Arc<String>>,
    pub peer: Option<u32>,
    pub tag: Option<u32>,
    pub sent: u64,
    pub received: u64,
}

const _: () = assert!(size_of::<Event>() == 80, "docs/checking.md gives this size");

#[derive(Default)]
pub(super) struct Timeline {
    pub events: Vec<Event>,
    /// How many calls came after it was full.
    pub dropped: u64,
    /// The bytes that it may still take.
    room: u64,
    names: FxHashSet<Arc<String>>,
    /// Each thread's number, and its latest event if that is a poll.
    threads: FxHashMap<usize, (u32, Option<usize>)>,
}

impl Timeline {
    pub fn new(room: u64) -> Self {
        Self { room, ..Self::default() }
    }

    pub fn threads(&self) -> u32 {
        self.threads.len() as u32
    }

    pub fn add(&mut self, name: &'static str, time: Range<u64>, is_nested: bool, details: Details) {
        let Details { comm, peer, tag, sent, received } = details;
        let comm = comm.filter(|comm| !comm.is_empty());
        let new_name = comm.as_ref().filter(|&comm| !self.names.contains(comm));
        let cost =
            size_of::<Event>() as u64 + new_name.map_or(0, |it| it.len() as u64 + NAME_OVERHEAD);
        if self.dropped > 0 || cost > self.room {
            self.dropped += 1;
            return;
        }
        let next = self.threads();
        let (thread, latest_poll) = self.threads.entry(current_thread()).or_insert((next, None));
        let is_poll = !is_nested && is_poll(name);
        if let Some(row) = latest_poll.map(|index| &mut self.events[index])
            && is_poll
            && row.name == name
            && time.start <= row.time.end + POLL_GAP
            && row.calls < u32::MAX
        {
            (row.time.end, row.calls) = (time.end, row.calls + 1);
            return;
        }
        (self.room, *latest_poll) = (self.room - cost, is_poll.then_some(self.events.len()));
        let comm = comm.map(|comm| {
            let name = self.names.get(&comm).cloned().unwrap_or_else(|| Arc::new(comm));
            self.names.insert(Arc::clone(&name));
            name
        });
        if self.events.len() == self.events.capacity() {
            let most = self.room as usize / size_of::<Event>() + 1;
            self.events.reserve_exact(self.events.len().max(1024).min(most));
        }
        self.events.push(Event {
            name,
            time,
            thread: *thread,
            calls: 1,
            comm,
            peer,
            tag,
            sent,
            received,
        });
    }
}

fn is_poll(name: &str) -> bool {
    let starts = [
        "MPI_Test",
        "MPI_Iprobe",
        "MPI_Improbe",
        "MPI_Request_get_status",
        "MPI_Win_test",
        "MPI_Parrived",
    ];
    starts.iter().any(|start| name.starts_with(start))
}
