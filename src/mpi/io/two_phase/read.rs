//! The two roles in a collective read.

use std::ops::Range;

use super::Backlog;
use super::pattern::{Coverage, Pattern, Sent};
use super::round::Round;
use crate::datatype::Sink;
use crate::mpi::Result;
use crate::mpi::coll::{Piece, Scratch};
use crate::mpi::io::directly::WIDEST_HOLE;
use crate::mpi::io::pause;
use crate::mpi::io::post::Parcel;

/// Gets this rank's shares from their aggregators.
pub async fn ask(round: &Round<'_>, sink: &Sink) -> Result<()> {
    async fn finish((pattern, data): (Sent<'_>, Parcel<'_, Piece<'_>>)) -> Result<()> {
        pattern.delivered().await?;
        data.delivered().await.map(|piece| piece.unpack())
    }
    let (questions, answers) = (round.team.requests(), round.team.answers());
    let mut backlog = Backlog::new(round.allowance());
    for share in round.foreign_shares() {
        while let Some(oldest) = backlog.make_room() {
            finish(oldest).await?;
        }
        let (pattern, piece) = (round.pattern(share), Piece::new(sink, share.bytes.clone())?);
        let weight = pattern.weight();
        let data = answers.receive(share.aggregator.into(), piece.sink(), piece)?;
        backlog.push((pattern.send(&questions, share.aggregator)?, data), weight);
    }
    while let Some(oldest) = backlog.pop() {
        finish(oldest).await?;
    }
    Ok(())
}

/// Reads and deals out this rank's windows. After the disk has failed, which is the inner error,
/// it deals out zeros.
pub async fn serve(round: &Round<'_>, sink: &Sink, buffer: &Scratch) -> Result<Result<()>> {
    let (questions, answers) = (round.team.requests(), round.team.answers());
    let (mut wanted, mut read) = (Coverage::default(), Ok(()));
    let mut backlog = Backlog::<Parcel<Scratch>>::new(round.allowance());
    for (window, ranks) in &round.duties {
        let mut patterns = Vec::new();
        for &rank in ranks {
            let pattern = if rank == round.rank() {
                round.pattern(round.share_of(*window))
            } else {
                Pattern::receive(&questions, rank).await?
            };
            wanted.add(&pattern);
            patterns.push(pattern);
        }
        for run in bridged(&wanted) {
            let (offset, part) = (window * round.width + run.start, buffer.part(run));
            let got = read.clone().and_then(|()| round.pass.file.disk.read(offset, &part));
            // Another host may know of more of the file than this one does.
            fill_with_zeros(&part, *got.as_ref().unwrap_or(&0));
            read = got.map(drop);
        }
        wanted.clear();
        for (&rank, pattern) in ranks.iter().zip(patterns) {
            if rank == round.rank() {
                let piece = Piece::new(sink, round.share_of(*window).bytes.clone())?;
                pattern.gather(&buffer.whole().as_source(), &piece.sink());
                piece.unpack();
                continue;
            }
            while let Some(oldest) = backlog.make_room() {
                oldest.delivered().await?;
            }
            let data = Scratch::new(pattern.bytes())?;
            pattern.gather(&buffer.whole().as_source(), &data.whole());
            backlog.push(answers.send(rank, &data.whole().as_source(), data)?, pattern.bytes());
        }
        pause(round.team.comm).await;
    }
    while let Some(oldest) = backlog.pop() {
        oldest.delivered().await?;
    }
    Ok(read)
}

/// The runs, joined over small holes.
fn bridged(wanted: &Coverage) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for run in wanted.runs() {
        match joined.last_mut() {
            Some(last) if run.start - last.end <= WIDEST_HOLE => last.end = run.end,
            _ => joined.push(run),
        }
    }
    joined
}

fn fill_with_zeros(sink: &Sink, from: u64) {
    const ZEROS: &[u8] = &[0; 4096];
    for at in (from..sink.len()).step_by(ZEROS.len()) {
        sink.write(at, &ZEROS[..ZEROS.len().min((sink.len() - at) as usize)]);
    }
}
