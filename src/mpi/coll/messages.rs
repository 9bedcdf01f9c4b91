//! Each collective by messages, on an intracommunicator or a team. The arguments have been checked.
//!
//! The algorithms for large data are boxed, which keeps the futures of the others small.

use super::blocks::Blocks;
use super::call::Call;
use super::guard::{Choice, Pattern};
use super::operands::Reducer;
use super::shares::Shares;
use super::tree::Links;
use super::{everyone, reductions, rooted};
use crate::datatype::{Sink, Source};
use crate::mpi::Result;
use crate::settings::collectives::{Algorithm, Kind};

pub use super::everyone::{alltoall_pairwise as alltoallv, barrier};
pub use super::rooted::{gather_linear as gatherv, scatter_linear as scatterv};

pub async fn bcast(call: &mut Call<'_>, buffer: Sink, root: u32) -> Result<()> {
    let choice = Choice::new(call, Kind::Bcast, Pattern::FromRoot(root), buffer.len());
    if !choice.open(call, 0).await? {
        return Ok(());
    }
    // No order need be kept, so the root stands at one end, where it sends everything only once.
    let (size, place) = (call.size(), (call.rank() + call.size() - root) % call.size());
    match links(choice.algorithm, place, size, 0) {
        None => rooted::bcast_tree(call, buffer, root).await?,
        Some(links) => {
            let links = links.rotated(root, size);
            Box::pin(rooted::bcast_pipelined(call, buffer, links, choice.segment)).await?;
        }
    }
    choice.close(call).await
}

/// For equal blocks. Only the root uses `blocks`, and only its `send` may be `None`.
pub async fn gather(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
    root: u32,
) -> Result<()> {
    let own = send.as_ref().map_or(0, Source::len);
    let bytes = if call.rank() == root { blocks.len(root) } else { own };
    let choice = Choice::new(call, Kind::Gather, Pattern::ToRoot(root), bytes);
    match choice.algorithm {
        _ if !choice.open(call, 0).await? => {}
        Algorithm::Linear => rooted::gather_linear(call, send, blocks, root).await?,
        _ => rooted::gather_tree(call, send, blocks, root).await?,
    }
    choice.close(call).await
}

/// For equal blocks. Only the root uses `blocks`, and only its `receive` may be `None`.
pub async fn scatter(
    call: &mut Call<'_>,
    blocks: Blocks<'_>,
    receive: Option<Sink>,
    root: u32,
) -> Result<()> {
    let own = receive.as_ref().map_or(0, Sink::len);
    let bytes = if call.rank() == root { blocks.len(root) } else { own };
    let choice = Choice::new(call, Kind::Scatter, Pattern::FromRoot(root), bytes);
    match choice.algorithm {
        _ if !choice.open(call, 0).await? => {}
        Algorithm::Linear => rooted::scatter_linear(call, blocks, receive, root).await?,
        _ => rooted::scatter_tree(call, blocks, receive, root).await?,
    }
    choice.close(call).await
}

/// For blocks of any sizes.
pub async fn allgather(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
) -> Result<()> {
    let bytes = blocks.total(call.size());
    let choice = Choice::new(call, Kind::Allgather, Pattern::Dissemination, bytes);
    match choice.algorithm {
        _ if !choice.open(call, 0).await? => Ok(()),
        Algorithm::Ring => everyone::allgather_ring(call, send, blocks).await,
        _ => everyone::allgather_bruck(call, send, blocks).await,
    }
}

/// For equal blocks.
pub async fn alltoall(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    let choice = Choice::new(call, Kind::Alltoall, Pattern::Dissemination, receive.len(0));
    match choice.algorithm {
        _ if !choice.open(call, 0).await? => Ok(()),
        Algorithm::Bruck => everyone::alltoall_bruck(call, send, receive).await,
        _ => everyone::alltoall_pairwise(call, send, receive).await,
    }
}

/// Only the root receives, whatever `reducer` says.
pub async fn reduce(call: &mut Call<'_>, reducer: Reducer<'_>, root: u32) -> Result<()> {
    let reducer = &reducer.receiving(call.rank() == root);
    let choice = Choice::new(call, Kind::Reduce, Pattern::ToRoot(root), reducer.bytes());
    match links(choice.algorithm, call.rank(), call.size(), root) {
        _ if !choice.open(call, reducer.units).await? => {}
        None => reductions::reduce_tree(call, reducer, root).await?,
        Some(links) => {
            Box::pin(reductions::pipelined(call, reducer, links, false, choice.segment)).await?;
        }
    }
    choice.close(call).await
}

pub async fn allreduce(call: &mut Call<'_>, reducer: Reducer<'_>) -> Result<()> {
    let choice = Choice::new(call, Kind::Allreduce, Pattern::Butterfly, reducer.bytes());
    match choice.algorithm {
        _ if !choice.open(call, reducer.units).await? => Ok(()),
        Algorithm::Pairwise => {
            let (units, size) = (u128::from(reducer.units), u128::from(call.size()));
            let bounds = (0..=size).map(|rank| (units * rank / size) as u64).collect();
            Box::pin(reductions::pairwise(call, &reducer, bounds, true, choice.segment)).await
        }
        _ => butterflies(call, &reducer, &choice).await,
    }
}

/// Each rank receives its share, whatever `reducer` says.
pub async fn reduce_scatter(
    call: &mut Call<'_>,
    reducer: Reducer<'_>,
    shares: Shares<'_>,
) -> Result<()> {
    let reducer = &reducer.wanting(shares.of(call.rank()));
    let choice = Choice::new(call, Kind::ReduceScatter, Pattern::Butterfly, reducer.bytes());
    match choice.algorithm {
        _ if !choice.open(call, shares.digest(reducer.units)).await? => Ok(()),
        Algorithm::Pairwise => {
            let bounds = shares.bounds(reducer.units_per_item);
            Box::pin(reductions::pairwise(call, reducer, bounds, false, choice.segment)).await
        }
        _ => butterflies(call, reducer, &choice).await,
    }
}

/// If `exclusive`, the first rank receives nothing.
pub async fn scan(call: &mut Call<'_>, reducer: Reducer<'_>, exclusive: bool) -> Result<()> {
    let (rank, size) = (call.rank(), call.size());
    let reducer = &reducer.receiving(rank > 0 || !exclusive);
    let choice = Choice::new(call, Kind::Scan, Pattern::Prefixes { exclusive }, reducer.bytes());
    match links(choice.algorithm, rank, size, size - 1) {
        _ if !choice.open(call, reducer.units).await? => {}
        Some(links) => {
            Box::pin(reductions::pipelined(call, reducer, links, exclusive, choice.segment))
                .await?;
        }
        None => {
            for mut window in reducer.windows(choice.segment) {
                reductions::prefixes(call, &mut window, exclusive).await?;
            }
        }
    }
    choice.close(call).await
}

async fn butterflies(call: &mut Call<'_>, reducer: &Reducer<'_>, choice: &Choice) -> Result<()> {
    // The messages are halves, quarters and so on of a window, so it is larger than a segment.
    for mut window in reducer.windows(choice.segment.saturating_mul(4)) {
        reductions::butterfly(call, &mut window, choice.algorithm == Algorithm::Halving).await?;
    }
    Ok(())
}

/// The links of an algorithm that is a pipeline.
#[inline]
fn links(algorithm: Algorithm, rank: u32, size: u32, root: u32) -> Option<Links> {
    match algorithm {
        Algorithm::Binary => Some(Links::binary(rank, size, root)),
        Algorithm::Chain => Some(Links::chain(rank, size, root)),
        _ => None,
    }
}
