//! Moving data from every rank to every rank.

use super::blocks::Blocks;
use super::call::Call;
use super::scratch::{Piece, Scratch};
use super::table;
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
pub fn neighbours(call: &Call<'_>, distance: u32) -> (u32, u32) {
    around(call.rank(), call.size(), distance)
}

#[inline]
fn around(rank: u32, size: u32, distance: u32) -> (u32, u32) {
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
/// doubles them.
pub async fn allgather_bruck(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
) -> Result<()> {
    let (rank, size) = (call.rank(), call.size());
    pass_on_own(call, send, &blocks).await?;
    for distance in distances(size).skip(1) {
        let (before, after) = neighbours(call, distance);
        let count = distance.min(size - distance);
        let outgoing = blocks.bundle(rank..rank + count, size)?;
        let incoming = blocks.bundle(after..after + count, size)?;
        call.exchange(before, &outgoing.pack()?, after, incoming.sink()).await?;
        if call.is_sound() {
            incoming.unpack()?;
        }
    }
    Ok(())
}

/// Each rank passes on the block that it received last.
pub async fn allgather_ring(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
) -> Result<()> {
    pass_on_own(call, send, &blocks).await?;
    for distance in 2..call.size() {
        let (before, after) = neighbours(call, 1);
        let (last, next) = (neighbours(call, distance - 1).1, neighbours(call, distance).1);
        call.exchange(before, &blocks.source(last)?, after, blocks.sink(next)?).await?;
    }
    Ok(())
}

/// An allgather's first round sends from the caller's buffer, so that the copy does not hold it up.
async fn pass_on_own(call: &mut Call<'_>, send: Option<Source>, blocks: &Blocks<'_>) -> Result<()> {
    let (own, (before, after)) = (blocks.sink(call.rank())?, neighbours(call, 1));
    let mut round = call.round();
    if round.call().size() > 1 {
        round.send(before, send.as_ref().unwrap_or(&own.as_source()))?;
        round.receive(after, blocks.sink(after)?)?;
    }
    send.inspect(|send| round.copy(send, &own));
    round.complete().await
}

/// Bruck's algorithm, for equal blocks. Slot `i` holds a block that has `i` ranks to go back in all,
/// and in round `k` it goes `2^k` if `i` has that bit.
pub async fn alltoall_bruck(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    let (rank, size, send, len) =
        (call.rank(), call.size(), send.unwrap_or(receive), receive.len(0));
    let (all, half) = (u64::from(size) * len, u64::from(size / 2) * len);
    let (slots, outgoing, incoming) =
        (Scratch::new(all)?, Scratch::new(half)?, Scratch::new(half)?);
    let at = |scratch: &Scratch, index: u32| {
        scratch.part(u64::from(index) * len..u64::from(index + 1) * len)
    };
    for slot in 0..size {
        call.copy(&send.source(around(rank, size, slot).0)?, &at(&slots, slot));
    }
    for distance in distances(size) {
        let moving = (0..).zip((0..size).filter(|slot| slot & distance != 0));
        let bytes = 0..moving.clone().count() as u64 * len;
        for (index, slot) in moving.clone().filter(|_| call.is_sound()) {
            at(&outgoing, index).copy_from(&at(&slots, slot).as_source());
        }
        let (before, after) = neighbours(call, distance);
        let source = outgoing.part(bytes.clone()).as_source();
        call.exchange(before, &source, after, incoming.part(bytes)).await?;
        for (index, slot) in moving.filter(|_| call.is_sound()) {
            at(&slots, slot).copy_from(&at(&incoming, index).as_source());
        }
    }
    for slot in (0..size).filter(|_| call.is_sound()) {
        receive.sink(around(rank, size, slot).1)?.copy_from(&at(&slots, slot).as_source());
    }
    Ok(())
}

/// Every block goes straight to its rank.
pub async fn alltoall_pairwise(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    match send {
        Some(send) => pairwise(call, |to| send.source(to), receive).await,
        None => swap_in_place(call, receive).await,
    }
}

/// Sends to and receives from every peer, on an intercommunicator too. Each rank starts with a
/// different one.
pub async fn pairwise(
    call: &mut Call<'_>,
    send: impl Fn(u32) -> Result<Source>,
    receive: Blocks<'_>,
) -> Result<()> {
    let (rank, peers, has_own) = (call.rank(), call.peers(), !call.comm().is_inter());
    let ring = peers.max(call.size());
    for first in (0..ring).step_by(WINDOW as usize) {
        let mut round = call.round();
        for distance in first.max(has_own.into())..ring.min(first + WINDOW) {
            let (before, after) = around(rank, ring, distance);
            if after < peers {
                round.send(after, &send(after)?)?;
            }
            if before < peers {
                round.receive(before, receive.sink(before)?)?;
            }
        }
        if first == 0 && has_own {
            round.copy(&send(rank)?, &receive.sink(rank)?);
        }
        round.complete().await?;
    }
    Ok(())
}

/// In step `k`, the pairs of ranks that add up to `k` swap blocks, a segment at a time. The last is
/// short or empty, so two ranks with different sizes both have a fault, and stop together.
async fn swap_in_place(call: &mut Call<'_>, blocks: Blocks<'_>) -> Result<()> {
    let (rank, size, segment) = (call.rank(), call.size(), table::segment(call));
    for peer in (0..size).map(|step| (step + size - rank) % size).filter(|&peer| peer != rank) {
        let block = blocks.sink(peer)?;
        for start in (0..=block.len()).step_by(segment as usize) {
            let bytes = start..block.len().min(start.saturating_add(segment));
            let copy = Scratch::copy_of(&block.as_source(), bytes.clone())?;
            let piece = Piece::new(&block, bytes)?;
            call.exchange(peer, &copy.whole().as_source(), peer, piece.sink()).await?;
            if !call.is_sound() {
                break;
            }
            piece.unpack();
        }
    }
    Ok(())
}
