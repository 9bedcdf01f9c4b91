//! Collectives that know which ranks share a host.
//!
//! A communicator's [`Site`] finds that out once it has been used enough. Ranks of one host then
//! meet at a [`board`] in shared memory, and several hosts work in two [`levels`]. Until then, and
//! wherever there is no board, each function here goes by messages.

#[allow(unsafe_code)]
mod board;
#[allow(unsafe_code)]
mod copy;
pub mod express;
mod levels;
mod meeting;
mod movement;
mod reduction;
mod site;
mod survey;

use super::blocks::Blocks;
use super::call::Call;
use super::messages;
use super::operands::Reducer;
use crate::datatype::{Sink, Source};
use crate::mpi::Result;
use crate::settings::collectives::Kind;
pub(crate) use site::Site;
use site::Turn;
use survey::Place;

pub async fn barrier(call: &mut Call<'_>) -> Result<()> {
    if let Some((_turn, place)) = Turn::take(call, None).await? {
        return match place {
            Place::One(board) => movement::barrier(call, board).await,
            Place::Many(hosts) => Box::pin(levels::barrier(call, hosts)).await,
        };
    }
    messages::barrier(call).await
}

pub async fn bcast(call: &mut Call<'_>, buffer: Sink, root: u32) -> Result<()> {
    if let Some((_turn, place)) = Turn::take(call, Some(Kind::Bcast)).await? {
        return match place {
            Place::One(board) => movement::bcast(call, board, &buffer, root).await,
            Place::Many(hosts) => Box::pin(levels::bcast(call, hosts, buffer, root)).await,
        };
    }
    messages::bcast(call, buffer, root).await
}

pub async fn allgather(
    call: &mut Call<'_>,
    send: Option<Source>,
    blocks: Blocks<'_>,
) -> Result<()> {
    if let Some((_turn, Place::One(board))) = Turn::take(call, Some(Kind::Allgather)).await? {
        return movement::allgather(call, board, send, blocks).await;
    }
    messages::allgather(call, send, blocks).await
}

pub async fn alltoall(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    if let Some((_turn, Place::One(board))) = Turn::take(call, Some(Kind::Alltoall)).await?
        && movement::alltoall(call, board, send, receive).await?
    {
        return Ok(());
    }
    messages::alltoall(call, send, receive).await
}

pub async fn reduce(call: &mut Call<'_>, reducer: Reducer<'_>, root: u32) -> Result<()> {
    if let Some((_turn, place)) = Turn::take(call, Some(Kind::Reduce)).await? {
        match place {
            Place::One(board) if reduction::reduce(call, board, &reducer, Some(root)).await? => {
                return Ok(());
            }
            Place::Many(hosts) if hosts.keep_order_of(&reducer) => {
                return Box::pin(levels::reduce(call, hosts, reducer, root)).await;
            }
            _ => {}
        }
    }
    messages::reduce(call, reducer, root).await
}

pub async fn allreduce(call: &mut Call<'_>, reducer: Reducer<'_>) -> Result<()> {
    if let Some((_turn, place)) = Turn::take(call, Some(Kind::Allreduce)).await? {
        match place {
            Place::One(board) if reduction::reduce(call, board, &reducer, None).await? => {
                return Ok(());
            }
            Place::Many(hosts) if hosts.keep_order_of(&reducer) => {
                return Box::pin(levels::allreduce(call, hosts, reducer)).await;
            }
            _ => {}
        }
    }
    messages::allreduce(call, reducer).await
}
