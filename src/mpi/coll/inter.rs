//! Collectives on an intercommunicator, where each group's data goes to the other. Rank 0 leads its
//! group. The arguments have been checked.

use super::blocks::Blocks;
use super::call::Call;
use super::messages;
use super::operands::Reducer;
use super::scratch::Scratch;
use super::shares::Shares;
use crate::datatype::{Sink, Source};
use crate::mpi::Result;

const LEADER: u32 = 0;

pub async fn barrier(call: &mut Call<'_>) -> Result<()> {
    messages::barrier(&mut call.local()).await?;
    if call.rank() == LEADER {
        call.exchange(LEADER, &Source::empty(), LEADER, Sink::empty()).await?;
    }
    messages::bcast(&mut call.local(), Sink::empty(), LEADER).await
}

/// The root's part of a broadcast.
pub async fn send_bcast(call: &mut Call<'_>, buffer: Sink) -> Result<()> {
    call.send(LEADER, &buffer.as_source()).await
}

/// The other group's part of a broadcast.
pub async fn receive_bcast(call: &mut Call<'_>, buffer: Sink, root: u32) -> Result<()> {
    if call.rank() == LEADER {
        call.receive(root, buffer.clone()).await?;
    }
    messages::bcast(&mut call.local(), buffer, LEADER).await
}

/// The root's part of a gather.
pub async fn collect(call: &mut Call<'_>, blocks: Blocks<'_>) -> Result<()> {
    let (peers, mut round) = (call.peers(), call.round());
    (0..peers).try_for_each(|rank| round.receive(rank, blocks.sink(rank)?))?;
    round.complete().await
}

/// The root's part of a scatter.
pub async fn deal(call: &mut Call<'_>, blocks: Blocks<'_>) -> Result<()> {
    let (peers, mut round) = (call.peers(), call.round());
    (0..peers).try_for_each(|rank| round.send(rank, &blocks.source(rank)?))?;
    round.complete().await
}

/// Each leader gathers the other group's blocks, and broadcasts them.
pub async fn allgather(call: &mut Call<'_>, send: Source, blocks: Blocks<'_>) -> Result<()> {
    let (peers, leads) = (call.peers(), call.rank() == LEADER);
    let mut round = call.round();
    round.send(LEADER, &send)?;
    (0..peers).filter(|_| leads).try_for_each(|rank| round.receive(rank, blocks.sink(rank)?))?;
    round.complete().await?;
    drop(round);
    let all = blocks.bundle(0..peers, peers)?;
    if leads && call.is_sound() {
        all.pack()?;
    }
    messages::bcast(&mut call.local(), all.sink(), LEADER).await?;
    if !leads && call.is_sound() { all.unpack() } else { Ok(()) }
}

/// The root's part of a reduction.
pub async fn receive_reduced(call: &mut Call<'_>, reducer: Reducer<'_>) -> Result<()> {
    call.receive(LEADER, reducer.result()?).await
}

/// The other group's part of a reduction.
pub async fn send_reduced(call: &mut Call<'_>, reducer: Reducer<'_>, root: u32) -> Result<()> {
    let Some((_memory, result)) = reduce_locally(call, reducer).await? else { return Ok(()) };
    call.send(root, &result).await
}

pub async fn allreduce(call: &mut Call<'_>, reducer: Reducer<'_>) -> Result<()> {
    if let Some((_memory, ours)) = reduce_locally(call, reducer).await? {
        call.exchange(LEADER, &ours, LEADER, reducer.result()?).await?;
    }
    messages::bcast(&mut call.local(), reducer.result()?, LEADER).await
}

pub async fn reduce_scatter(
    call: &mut Call<'_>,
    reducer: Reducer<'_>,
    shares: Shares<'_>,
) -> Result<()> {
    let own = reducer.wanting(shares.of(call.rank())).result()?;
    let Some((_memory, ours)) = reduce_locally(call, reducer).await? else {
        return call.local().receive(LEADER, own).await;
    };
    let theirs = Scratch::new(ours.len())?;
    call.exchange(LEADER, &ours, LEADER, theirs.whole()).await?;
    let bounds = shares.bounds(reducer.item_size());
    let share = |rank: u32| theirs.part(bounds[rank as usize]..bounds[rank as usize + 1]);
    let (size, mut group) = (call.size(), call.local());
    let mut round = group.round();
    (1..size).try_for_each(|rank| round.send(rank, &share(rank).as_source()))?;
    if round.is_sound() {
        own.copy_from(&share(LEADER).as_source());
    }
    round.complete().await
}

/// Gives the leader its own group's result, and the memory that holds it.
async fn reduce_locally(
    call: &mut Call<'_>,
    reducer: Reducer<'_>,
) -> Result<Option<(Scratch, Source)>> {
    if call.rank() != LEADER {
        return messages::reduce(&mut call.local(), reducer, LEADER).await.map(|()| None);
    }
    let (memory, reducer) = reducer.with_own_result()?;
    messages::reduce(&mut call.local(), reducer, LEADER).await?;
    Ok(Some((memory, reducer.result()?.as_source())))
}
