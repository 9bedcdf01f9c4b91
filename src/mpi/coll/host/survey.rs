//! Finds out which ranks share a host, and gives each host a board.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::board::Board;
use super::levels::Hosts;
use crate::memory::{MemoryKey, SharedMemory};
use crate::mpi::Result;
use crate::mpi::coll::blocks::Blocks;
use crate::mpi::coll::call::Call;
use crate::mpi::coll::messages;
use crate::mpi::coll::scratch::Scratch;

/// Where a communicator's ranks are.
pub enum Place {
    One(Board),
    Many(Hosts),
}

/// `None` if that is of no use: no two ranks share a host, or all do and they have no board.
pub async fn survey(call: &mut Call<'_>) -> Result<Option<Place>> {
    let runtime = call.comm().runtime();
    let name = runtime.memory_domain().map_or(0, |domain| {
        let mut hasher = blake3::Hasher::new();
        hasher.update(domain.as_bytes()).update(runtime.settings().coll_group.as_bytes());
        u64::read_from_prefix(hasher.finalize().as_bytes()).map_or(0, |(name, _)| name)
    });
    let mut hosts = Hosts::new(&gather(call, name).await?, call.rank());
    if hosts.count() == call.size() {
        return Ok(None);
    }
    if hosts.local.len() > 1 {
        hosts.board = share_board(&mut call.among(&hosts.local, hosts.index)).await?;
    }
    Ok(if hosts.count() == 1 { hosts.board.map(Place::One) } else { Some(Place::Many(hosts)) })
}

/// All of a host's ranks get the board, or none does.
async fn share_board(call: &mut Call<'_>) -> Result<Option<Board>> {
    let (comm, runtime) = (call.comm(), call.comm().runtime());
    let members: Vec<_> = (0..call.size()).map(|rank| call.member(rank)).collect();
    let permit = runtime.board_permit();
    let create = || {
        let memory = SharedMemory::create(Board::size(call.size())).ok()?;
        let grant = |&rank: &u32| matches!(runtime.try_grant_memory(comm, rank, &memory), Ok(true));
        members.iter().all(grant).then_some(memory)
    };
    let created = (call.rank() == 0 && permit.is_some()).then(create).flatten();
    let key = gather(call, created.as_ref().map_or(MemoryKey::NONE, SharedMemory::key)).await?[0];
    if key == MemoryKey::NONE {
        return Ok(None);
    }
    // A rank with no permit maps it too, so that the grant is not left lying.
    let memory = created.clone().or_else(|| runtime.map_memory(key).ok());
    let board = memory
        .zip(permit)
        .and_then(|(memory, permit)| Board::new(memory, permit, call.rank(), members, comm.size()));
    let everyone = gather(call, u8::from(board.is_some())).await?.iter().all(|&has| has == 1);
    // Waking links this rank to each of the others, by which it would learn of their death.
    Ok(board.filter(|_| everyone).inspect(|board| board.wake(comm)))
}

async fn gather<T: FromBytes + IntoBytes + Immutable + Copy>(
    call: &mut Call<'_>,
    own: T,
) -> Result<Vec<T>> {
    let each = size_of::<T>() as u64;
    let scratch = Scratch::new(each * u64::from(call.size()))?;
    scratch.whole().write(each * u64::from(call.rank()), own.as_bytes());
    messages::allgather(call, None, Blocks::dividing(&scratch, call.size())).await?;
    call.soundness()?;
    let mut all = vec![own; call.size() as usize];
    scratch.whole().as_source().read(0, all.as_mut_bytes());
    Ok(all)
}
