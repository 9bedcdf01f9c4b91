//! Collective access, in which a few ranks deal with the file for all.
//!
//! The file is cut into *windows* of whole stripes, which belong to the *aggregators* in turn. In a
//! [`Round`], every rank goes through its *shares* of the windows in order, and every aggregator
//! through its windows, each at its own pace. Neither ever waits for anything but an earlier or the
//! same window, so bounded queues cannot deadlock.

mod pattern;
mod read;
mod round;
mod write;

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::access::{Pass, Passed, Transfer};
use super::directly;
use super::team::Team;
use crate::mpi::Result;
use crate::mpi::coll::Scratch;
use round::Round;

/// What each rank tells the others first.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Summary {
    /// The offsets between which its data lies, which are equal if it has none.
    start: u64,
    end: u64,
    /// For a read, the size of the file.
    size: u64,
    ascends: u16,
    again: u16,
    /// It is an aggregator, and has no memory for a window.
    failed: u32,
}

pub(super) async fn run(mut pass: Pass<'_>, team: Team<'_>, again: bool) -> Result<Passed> {
    let (file, view, writing) = (pass.file, pass.view, pass.transfer.is_write());
    // An aggregator on another host may touch what this rank has written by itself.
    let size = file.publish().and_then(|()| if writing { Ok(0) } else { file.disk.size() });
    let offset = |position| view.offset(position).unwrap_or(0);
    let (start, end) = match &pass.positions {
        positions if positions.is_empty() => (0, 0),
        positions => (offset(positions.start), offset(positions.end - 1) + 1),
    };
    let (ascends, again) = (view.ascends(&pass.positions).into(), again.into());
    let aggregates =
        file.hosts.candidates[..pass.hints.aggregators as usize].contains(&team.comm.rank());
    let buffer = Scratch::new(if aggregates { pass.hints.window() } else { 0 });
    let failed = buffer.is_err().into();
    let own = Summary { start, end, size: *size.as_ref().unwrap_or(&0), ascends, again, failed };
    let mut all = team.share(own).await?;
    file.refresh();
    let buffer = match buffer {
        Ok(buffer) if all.iter().all(|rank| rank.failed == 0) => buffer,
        // The others hear why when the call ends.
        other => return Ok(Passed { bytes: other.map(|_| 0), again: false }),
    };

    let again = all.iter().any(|rank| rank.again != 0);
    let file_size = all.iter().map(|rank| rank.size).max().unwrap_or(0);
    let all_ascend = all.iter().all(|rank| rank.ascends != 0);
    all.retain(|rank| rank.start < rank.end);
    all.sort_unstable_by_key(|rank| rank.start);
    // Hosts that write parts of one block may overwrite each other with their cached copies.
    let grain = if writing && file.hosts.are_many() { pass.hints.stripe } else { 1 };
    let meet = |pair: &[Summary]| pair[0].end.div_ceil(grain) > pair[1].start / grain;
    let wanted = pass.hints.two_phase(writing).unwrap_or_else(|| all.windows(2).any(meet));

    let bytes = if wanted && all_ascend && !all.is_empty() {
        if !writing {
            pass.positions.end = view.first_from(file_size, pass.positions.clone());
        }
        let mut outcome = Ok(pass.positions.end - pass.positions.start);
        let mut next = Some((all[0].start / pass.hints.window(), pass.positions.start));
        while let Some((window, position)) = next {
            let round = Round::plan(&pass, team, window, position).await?;
            let ended = match pass.transfer {
                Transfer::Read(sink) => {
                    join(read::ask(&round, sink), read::serve(&round, sink, &buffer)).await
                }
                Transfer::Write(source) => {
                    join(write::give(&round, source), write::collect(&round, source, &buffer)).await
                }
            };
            let ended = ended?;
            outcome = outcome.and_then(|bytes| ended.map(|()| bytes));
            next = round.next;
        }
        outcome
    } else if !all_ascend && writing && file.hosts.are_many() {
        file.keeper.lock().await?;
        file.refresh();
        let written = directly::run(&pass).await;
        let published = file.publish();
        file.keeper.unlock().await?;
        published.and(written)
    } else {
        directly::run(&pass).await
    };
    Ok(Passed { bytes: size.and(file.publish()).and(bytes), again })
}

/// Runs a rank's two roles side by side.
async fn join<T>(
    client: impl Future<Output = Result<()>>,
    aggregator: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (mut client, mut aggregator) = (pin!(client), pin!(aggregator));
    let (mut served, mut output) = (false, None);
    poll_fn(|context| {
        served = served || client.as_mut().poll(context)?.is_ready();
        if output.is_none()
            && let Poll::Ready(ended) = aggregator.as_mut().poll(context)?
        {
            output = Some(ended);
        }
        output.take_if(|_| served).map_or(Poll::Pending, |output| Poll::Ready(Ok(output)))
    })
    .await
}

/// Messages under way, oldest first, with the memory that each stands for.
struct Backlog<T> {
    entries: VecDeque<(T, u64)>,
    bytes: u64,
    limit: u64,
}

impl<T> Backlog<T> {
    const MOST_ENTRIES: usize = 256;

    fn new(limit: u64) -> Self {
        Self { entries: VecDeque::new(), bytes: 0, limit }
    }

    fn is_full(&self) -> bool {
        self.bytes >= self.limit || self.entries.len() >= Self::MOST_ENTRIES
    }

    fn push(&mut self, entry: T, bytes: u64) {
        self.bytes += bytes;
        self.entries.push_back((entry, bytes));
    }

    fn pop(&mut self) -> Option<T> {
        let (entry, bytes) = self.entries.pop_front()?;
        self.bytes -= bytes;
        Some(entry)
    }

    /// The oldest, if it must end before another starts.
    fn make_room(&mut self) -> Option<T> {
        if self.is_full() { self.pop() } else { None }
    }
}
