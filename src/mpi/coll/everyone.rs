//! Moving data from every rank to every rank.

use std::ops::Range;

use super::blocks::{Blocks, Bundle};
use super::call::Call;
use super::scratch::Scratch;
use crate::datatype::{Sink, Source};
use crate::mpi::Result;

/// How many peers an all-to-all talks to at once, which bounds its requests.
const WINDOW: u32 = 32;

/// 1, 2, 4 and so on, while below `size`.
pub fn distances(size: u32) -> impl DoubleEndedIterator<Item = u32> {
    (0..size.next_power_of_two().ilog2()).map(|round| 1 << round)
}

/// The ranks that are `distance` before and after this one, in a ring.
#[inline]
fn neighbours(call: &Call<'_>, distance: u32) -> (u32, u32) {
    let (rank, size) = (call.rank(), call.size());
    let wrap = |rank: u32| rank.checked_sub(size).unwrap_or(rank);
    (wrap(rank + size - distance), wrap(rank + distance))
}

/// Dissemination: in round `k`, every rank signals the one `2^k` after it.
pub async fn barrier(call: &mut Call<'_>) -> Result<()> {
    for distance in distances(call.size()) {
        let (before, after) = neighbours(call, distance);
        call.exchange(after, &Source::empty(), before, Sink::empty()).await?;
    }
    Ok(())
}

/// Bruck's algorithm, without its rotation: a rank has the blocks from its own on, and each round
/// doubles them. Those that wrap past the last rank go in a second message.
pub async fn allgather(
    call: &mut Call<'_>,
    send: Option<Source>,
    receive: Blocks<'_>,
) -> Result<()> {
    let (rank, size, blocks) = (call.rank(), call.size(), receive.checked(call));
    let own = blocks.sink(rank)?;
    if size == 1 {
        send.inspect(|send| call.copy(send, &own));
        return Ok(());
    }

    // The first round sends from the caller's buffer, so that the copy does not hold it up.
    let (before, after) = neighbours(call, 1);
    let mut round = call.round();
    round.send(before, send.as_ref().unwrap_or(&own.as_source()))?;
    round.receive(after, blocks.sink(after)?)?;
    send.inspect(|send| round.copy(send, &own));
    round.complete().await?;
    drop(round);

    for distance in distances(size).skip(1) {
        let (before, after) = neighbours(call, distance);
        let count = distance.min(size - distance);
        let (outgoing, incoming) = (
            bundles(&blocks, rank..rank + count, size)?,
            bundles(&blocks, after..after + count, size)?,
        );
        let mut round = call.round();
        outgoing.iter().flatten().try_for_each(|bundle| round.send(before, &bundle.pack()?))?;
        incoming.iter().flatten().try_for_each(|bundle| round.receive(after, bundle.sink()))?;
        round.complete().await?;
        if round.is_sound() {
            incoming.iter().flatten().try_for_each(Bundle::unpack)?;
        }
    }
    Ok(())
}

/// The blocks of `ranks` up to the last rank, and those that wrap around.
fn bundles<'a>(
    blocks: &'a Blocks<'a>,
    ranks: Range<u32>,
    size: u32,
) -> Result<[Option<Bundle<'a>>; 2]> {
    let wrapped = (ranks.end > size).then(|| blocks.bundle(0..ranks.end - size)).transpose()?;
    Ok([Some(blocks.bundle(ranks.start..ranks.end.min(size))?), wrapped])
}

/// Every block goes straight to its rank. Each rank starts with a different peer.
pub async fn alltoall(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    let (rank, size, receive) = (call.rank(), call.size(), receive.checked(call));
    let Some(send) = send else { return alltoall_in_place(call, receive).await };
    let send = send.checked(call);
    for first in (0..size).step_by(WINDOW as usize) {
        let mut round = call.round();
        for distance in first.max(1)..size.min(first + WINDOW) {
            let (before, after) = neighbours(round.call(), distance);
            round.send(after, &send.source(after)?)?;
            round.receive(before, receive.sink(before)?)?;
        }
        if first == 0 {
            round.copy(&send.source(rank)?, &receive.sink(rank)?);
        }
        round.complete().await?;
    }
    Ok(())
}

/// In step `k`, the pairs of ranks that add up to `k` swap blocks, so one block is copied at a time.
async fn alltoall_in_place(call: &mut Call<'_>, blocks: Blocks<'_>) -> Result<()> {
    let (rank, size) = (call.rank(), call.size());
    for peer in (0..size).map(|step| (step + size - rank) % size).filter(|&peer| peer != rank) {
        let block = blocks.sink(peer)?;
        let copy = Scratch::new(block.len())?;
        copy.whole().copy_from(&block.as_source());
        call.exchange(peer, &copy.whole().as_source(), peer, block).await?;
    }
    Ok(())
}
