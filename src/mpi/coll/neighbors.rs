//! The neighbourhood collectives.

use super::blocks::Blocks;
use super::call::Call;
use crate::datatype::Source;
use crate::mpi::Result;

/// `MPI_Neighbor_allgather` and its `v` form.
pub async fn allgather(call: &mut Call<'_>, send: Source, receive: Blocks<'_>) -> Result<()> {
    exchange(call, |_| Ok(send.clone()), receive).await
}

/// `MPI_Neighbor_alltoall` and its `v` and `w` forms.
pub async fn alltoall(call: &mut Call<'_>, send: Blocks<'_>, receive: Blocks<'_>) -> Result<()> {
    let send = send.checked_for(call.comm().neighbors()?.destinations().len() as u32, call);
    exchange(call, |index| send.source(index), receive).await
}

async fn exchange(
    call: &mut Call<'_>,
    send: impl Fn(u32) -> Result<Source>,
    receive: Blocks<'_>,
) -> Result<()> {
    let neighbors = call.comm().neighbors()?;
    let sources = neighbors.sources();
    let receive = receive.checked_for(sources.len() as u32, call);
    let mut round = call.round();
    // Messages between two ranks match in order. In a periodic dimension of size 1 or 2 both
    // neighbours are one rank, whose first message went backwards and so comes from ahead.
    for index in (0..sources.len() as u32).map(|index| index ^ u32::from(neighbors.is_cartesian()))
    {
        if let Some(from) = sources[index as usize].get() {
            round.receive(from, receive.sink(index)?)?;
        }
    }
    for (index, to) in (0..).zip(neighbors.destinations()) {
        if let Some(to) = to.get() {
            round.send(to, &send(index)?)?;
        }
    }
    round.complete().await
}
