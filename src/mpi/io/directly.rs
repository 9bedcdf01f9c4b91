//! A rank's own reads and writes, in steps of bounded size.

use super::access::{Pass, Transfer};
use super::disk::Disk;
use super::pause;
use super::view::Extent;
use crate::datatype::{Sink, Source};
use crate::mpi::Result;
use crate::mpi::coll::{Piece, Scratch};

const STEP_BYTES: u64 = 4 << 20;
const STEP_EXTENTS: usize = 4096;
/// Reading over a longer hole costs more than another system call.
pub const WIDEST_HOLE: u64 = 16 << 10;

/// Returns the bytes moved, which are fewer only if a read met the end of the file.
pub async fn run(pass: &Pass<'_>) -> Result<u64> {
    let (disk, start, len) =
        (&pass.file.disk, pass.positions.start, pass.positions.end - pass.positions.start);
    let mut done = 0;
    while done < len {
        if done > 0 {
            pause(&pass.file.comm).await;
        }
        let positions = start + done..start + len.min(done + STEP_BYTES);
        let extents: Vec<Extent> = pass.view.extents(positions).take(STEP_EXTENTS).collect();
        let end = done + extents.last().map_or(0, |last| last.at + last.len);
        match pass.transfer {
            Transfer::Write(source) => {
                disk.write(&Packed::of(source, done..end)?.source, &extents)?
            }
            Transfer::Read(sink) => {
                let staging = sink.contiguous().is_none().then(|| Scratch::new(end - done));
                let staging = staging.transpose()?;
                let run = sink.run_at(done, end - done).or(staging.as_ref().map(Scratch::whole));
                let run = run.unwrap_or(Sink::empty());
                let read = sieve(disk, &extents, &run, pass.hints.sieve)?;
                if staging.is_some() {
                    sink.copy_part(done, &run.as_source(), 0, read);
                }
                if done + read < end {
                    return Ok(done + read);
                }
            }
        }
        done = end;
    }
    Ok(len)
}

/// Reads extents that lie close together in one go, up to the first that the file ends in.
fn sieve(disk: &Disk, mut extents: &[Extent], into: &Sink, most: u64) -> Result<u64> {
    while let Some(first) = extents.first() {
        let is_near = |pair: &&[Extent]| {
            pair[1].offset.wrapping_sub(pair[0].end()) <= WIDEST_HOLE
                && pair[1].end() - first.offset <= most
        };
        let near;
        (near, extents) = extents.split_at(1 + extents.windows(2).take_while(is_near).count());
        if near.len() == 1 {
            let read =
                disk.read(first.offset, &Piece::new(into, first.at..first.at + first.len)?.sink())?;
            if read < first.len {
                return Ok(first.at + read);
            }
            continue;
        }
        let hull = Scratch::new(near[near.len() - 1].end() - first.offset)?;
        let end = first.offset + disk.read(first.offset, &hull.whole())?;
        let hull = hull.whole().as_source();
        for extent in near {
            let there = end.saturating_sub(extent.offset).min(extent.len);
            into.copy_part(extent.at, &hull, extent.offset - first.offset, there);
            if there < extent.len {
                return Ok(extent.at + there);
            }
        }
    }
    Ok(into.len())
}

/// Some bytes of a source as one run: in place if they are one, and otherwise by a copy.
pub struct Packed {
    pub source: Source,
    _copy: Option<Scratch>,
}

impl Packed {
    pub fn of(source: &Source, bytes: std::ops::Range<u64>) -> Result<Self> {
        if let Some(source) = source.run_at(bytes.start, bytes.end - bytes.start) {
            return Ok(Self { source, _copy: None });
        }
        let copy = Scratch::copy_of(source, bytes)?;
        Ok(Self { source: copy.whole().as_source(), _copy: Some(copy) })
    }
}
