//! Collective operations.
//!
//! Each algorithm is written once, as an `async fn` on a [`Call`]; the functions here run one to
//! its end on the caller's stack. A send buffer of `None` is `MPI_IN_PLACE`.

#[allow(unsafe_code)]
mod blocks;
mod call;
mod construct;
mod everyone;
#[allow(unsafe_code)]
mod operands;
mod reductions;
mod rooted;
#[allow(unsafe_code)]
mod scratch;
mod tree;

use super::op::Op;
use super::{Communicator, Rank, Result};
use crate::datatype::{Sink, Source};
pub use blocks::Blocks;
use call::Call;
pub use operands::Operands;
use operands::Reduction;

/// Runs an algorithm, which is given the call and then these arguments.
macro_rules! run {
    ($comm:expr, $name:literal, $algorithm:path $(, $argument:expr)*) => {{
        let mut call = Call::start($comm, $name);
        let ended = $comm.runtime().block_on($algorithm(&mut call $(, $argument)*));
        call.finish(ended)
    }};
}
use run;

impl Communicator {
    /// Returns once every rank has called it.
    pub fn barrier(&self) -> Result<()> {
        self.report(run!(self, "barrier", everyone::barrier))
    }
}

/// `MPI_Bcast`. The root's buffer is only read.
pub fn bcast(comm: &Communicator, buffer: Sink, root: Rank) -> Result<()> {
    run!(comm, "broadcast", rooted::bcast, buffer, root)
}

/// `MPI_Gather`. Only the root needs `receive`.
pub fn gather(
    comm: &Communicator,
    send: Option<Source>,
    receive: Option<Blocks<'_>>,
    root: Rank,
) -> Result<()> {
    run!(comm, "gather", rooted::gather, send, receive, root)
}

/// `MPI_Gatherv`. Only the root needs `receive`.
pub fn gatherv(
    comm: &Communicator,
    send: Option<Source>,
    receive: Option<Blocks<'_>>,
    root: Rank,
) -> Result<()> {
    run!(comm, "gather", rooted::gatherv, send, receive, root)
}

/// `MPI_Scatter`. Only the root needs `send`, and its `receive` may be `None`, for in place.
pub fn scatter(
    comm: &Communicator,
    send: Option<Blocks<'_>>,
    receive: Option<Sink>,
    root: Rank,
) -> Result<()> {
    run!(comm, "scatter", rooted::scatter, send, receive, root)
}

/// `MPI_Scatterv`. Only the root needs `send`, and its `receive` may be `None`, for in place.
pub fn scatterv(
    comm: &Communicator,
    send: Option<Blocks<'_>>,
    receive: Option<Sink>,
    root: Rank,
) -> Result<()> {
    run!(comm, "scatter", rooted::scatterv, send, receive, root)
}

/// `MPI_Allgather` and `MPI_Allgatherv`.
pub fn allgather(comm: &Communicator, send: Option<Source>, receive: Blocks<'_>) -> Result<()> {
    run!(comm, "allgather", everyone::allgather, send, receive)
}

/// `MPI_Alltoall` and `MPI_Alltoallv`.
pub fn alltoall(comm: &Communicator, send: Option<Blocks<'_>>, receive: Blocks<'_>) -> Result<()> {
    run!(comm, "all-to-all", everyone::alltoall, send, receive)
}

/// `MPI_Reduce`. Only the root's receive buffer is used.
pub fn reduce(comm: &Communicator, operands: Operands<'_>, op: Op<'_>, root: Rank) -> Result<()> {
    run!(comm, "reduce", reductions::reduce, operands, op, root)
}

/// `MPI_Allreduce`. Every rank gets the same bits.
pub fn allreduce(comm: &Communicator, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    run!(comm, "allreduce", reductions::allreduce, operands, op)
}

/// `MPI_Scan`.
pub fn scan(comm: &Communicator, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    run!(comm, "scan", reductions::scan, operands, op)
}

/// `MPI_Exscan`. Rank 0's receive buffer is not written.
pub fn exscan(comm: &Communicator, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    run!(comm, "exclusive scan", reductions::exscan, operands, op)
}

/// `MPI_Reduce_local`: sets the receive buffer to `send ∘ receive`.
pub fn reduce_local(operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    Reduction::local(operands, op)
}

/// An algorithm may be kept in a request, which any thread can poll.
const _: fn(&mut Call<'_>, Operands<'_>, Op<'_>, Blocks<'_>) = |call, operands, op, blocks| {
    fn sendable(_: impl Send) {}
    sendable(reductions::allreduce(call, operands, op));
    sendable(reductions::reduce(call, operands, op, Rank::NULL));
    sendable(rooted::gather(call, None, None, Rank::NULL));
    sendable(everyone::allgather(call, None, blocks));
    sendable(everyone::alltoall(call, None, blocks));
};
