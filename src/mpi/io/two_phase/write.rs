//! The two roles in a collective write.

use super::Backlog;
use super::pattern::{Coverage, Pattern, Sent};
use super::round::Round;
use crate::datatype::Source;
use crate::mpi::Result;
use crate::mpi::coll::Scratch;
use crate::mpi::io::directly::Packed;
use crate::mpi::io::pause;
use crate::mpi::io::post::Parcel;
use crate::mpi::io::view::Extent;

/// The extents that are listed for the disk at a time.
const EXTENTS: usize = 4096;

/// Sends this rank's shares to their aggregators.
pub async fn give(round: &Round<'_>, source: &Source) -> Result<()> {
    async fn finish((pattern, data): (Sent<'_>, Parcel<'_, Packed>)) -> Result<()> {
        pattern.delivered().await?;
        data.delivered().await.map(drop)
    }
    let (line, mut backlog) = (round.team.requests(), Backlog::new(round.allowance()));
    for share in round.foreign_shares() {
        while let Some(oldest) = backlog.make_room() {
            finish(oldest).await?;
        }
        let (pattern, packed) = (round.pattern(share), Packed::of(source, share.bytes.clone())?);
        let (weight, data) = (pattern.weight(), packed.source.clone());
        let pattern = pattern.send(&line, share.aggregator)?;
        backlog.push((pattern, line.send(share.aggregator, &data, packed)?), weight);
    }
    while let Some(oldest) = backlog.pop() {
        finish(oldest).await?;
    }
    Ok(())
}

/// Assembles and writes this rank's windows. After the disk has failed, which is the inner error,
/// it still takes what the others send.
pub async fn collect(round: &Round<'_>, source: &Source, buffer: &Scratch) -> Result<Result<()>> {
    let (mut covered, mut written) = (Coverage::default(), Ok(()));
    let mut senders: Vec<u32> = round.duties.iter().flat_map(|duty| duty.1.clone()).rev().collect();
    senders.retain(|&rank| rank != round.rank());
    let mut inbox = Inbox { round, senders, backlog: Backlog::new(round.width) };
    for (window, ranks) in &round.duties {
        let mut place = |pattern: &Pattern, packed: &Source| {
            pattern.scatter(packed, &buffer.whole());
            covered.add(pattern);
        };
        for &rank in ranks {
            if rank == round.rank() {
                let share = round.share_of(*window);
                place(&round.pattern(share), &Packed::of(source, share.bytes.clone())?.source);
            } else {
                let (pattern, data) = inbox.next().await?;
                place(&pattern, &data.whole().as_source());
            }
        }
        // The next window's data travels while this one is written.
        inbox.fill().await?;
        written = written.and_then(|()| write_out(round, *window, buffer, &covered));
        covered.clear();
        pause(round.team.comm).await;
    }
    Ok(written)
}

fn write_out(round: &Round, window: u64, buffer: &Scratch, covered: &Coverage) -> Result<()> {
    let mut extents = covered.runs().map(|run| Extent {
        offset: window * round.width + run.start,
        at: run.start,
        len: run.end - run.start,
    });
    loop {
        let some: Vec<Extent> = extents.by_ref().take(EXTENTS).collect();
        round.pass.file.disk.write(&buffer.whole().as_source(), &some)?;
        if some.len() < EXTENTS {
            return Ok(());
        }
    }
}

/// Receives the other ranks' shares ahead of their use.
struct Inbox<'a> {
    round: &'a Round<'a>,
    /// Those of the shares not yet asked for, with the next one last.
    senders: Vec<u32>,
    backlog: Backlog<(Pattern, Parcel<'a, Scratch>)>,
}

impl Inbox<'_> {
    async fn fill(&mut self) -> Result<()> {
        let line = self.round.team.requests();
        while let Some(rank) = self.senders.pop_if(|_| !self.backlog.is_full()) {
            let pattern = Pattern::receive(&line, rank).await?;
            let (data, weight) = (Scratch::new(pattern.bytes())?, pattern.weight());
            self.backlog.push((pattern, line.receive(rank.into(), data.whole(), data)?), weight);
        }
        Ok(())
    }

    async fn next(&mut self) -> Result<(Pattern, Scratch)> {
        if self.backlog.entries.is_empty() {
            self.fill().await?;
        }
        let (pattern, data) = self.backlog.pop().expect("the round lists every share");
        Ok((pattern, data.delivered().await?))
    }
}
