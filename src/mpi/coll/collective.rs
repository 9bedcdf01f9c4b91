//! A collective with its arguments, which can be run in any of the three forms.

use std::pin::pin;

use super::blocks::Blocks;
use super::call::Call;
use super::dispatch::{self, Root};
use super::host::express;
use super::neighbors;
use super::operands::{Operands, Reducer};
use crate::datatype::{Sink, Source};
use crate::mpi::op::Op;
use crate::mpi::{Communicator, Rank, Result};

/// A collective with its arguments: what is sent, what is received, and the root. A rank's own
/// buffer of `None` is `MPI_IN_PLACE`, and only the root of a gather or scatter needs its blocks.
#[derive(Clone)]
pub enum Collective<'a> {
    /// `MPI_Barrier`
    Barrier,
    /// `MPI_Bcast`. The root's buffer is only read.
    Bcast(Sink, Rank),
    /// `MPI_Gather`
    Gather(Option<Source>, Option<Blocks<'a>>, Rank),
    /// `MPI_Gatherv`
    Gatherv(Option<Source>, Option<Blocks<'a>>, Rank),
    /// `MPI_Scatter`
    Scatter(Option<Blocks<'a>>, Option<Sink>, Rank),
    /// `MPI_Scatterv`
    Scatterv(Option<Blocks<'a>>, Option<Sink>, Rank),
    /// `MPI_Allgather` and `MPI_Allgatherv`
    Allgather(Option<Source>, Blocks<'a>),
    /// `MPI_Alltoall`, or with blocks that are not uniform its `v` and `w` forms
    Alltoall(Option<Blocks<'a>>, Blocks<'a>),
    /// `MPI_Reduce`. Only the root's receive buffer is used.
    Reduce(Operands<'a>, Op<'a>, Rank),
    /// `MPI_Allreduce`. Every rank gets the same bits.
    Allreduce(Operands<'a>, Op<'a>),
    /// `MPI_Reduce_scatter`, or with no counts `MPI_Reduce_scatter_block`. The operands' count is
    /// that of all the shares.
    ReduceScatter(Operands<'a>, Op<'a>, Option<&'a [u64]>),
    /// `MPI_Scan`
    Scan(Operands<'a>, Op<'a>),
    /// `MPI_Exscan`. Rank 0's receive buffer is not written.
    Exscan(Operands<'a>, Op<'a>),
    /// `MPI_Neighbor_allgather` and `MPI_Neighbor_allgatherv`
    NeighborAllgather(Source, Blocks<'a>),
    /// `MPI_Neighbor_alltoall`, with its `v` and `w` forms
    NeighborAlltoall(Blocks<'a>, Blocks<'a>),
}

/// Who gets the result of a reduction.
#[derive(Clone, Copy)]
pub enum Reduction<'a> {
    /// The root.
    To(Rank),
    /// Every rank.
    All,
    /// Each rank gets this many items, or an equal share.
    Scattered(Option<&'a [u64]>),
    /// Each rank gets that of the ranks up to itself.
    Scan,
    /// Each rank gets that of the ranks before it.
    Exscan,
}

impl<'a> Reduction<'a> {
    /// The collective that does this.
    #[inline(always)]
    pub fn of(self, operands: Operands<'a>, op: Op<'a>) -> Collective<'a> {
        match self {
            Self::To(root) => Collective::Reduce(operands, op, root),
            Self::All => Collective::Allreduce(operands, op),
            Self::Scattered(counts) => Collective::ReduceScatter(operands, op, counts),
            Self::Scan => Collective::Scan(operands, op),
            Self::Exscan => Collective::Exscan(operands, op),
        }
    }
}

impl Collective<'_> {
    /// Runs it to its end, on this stack.
    #[inline(always)]
    pub fn run(self, comm: &Communicator) -> Result<()> {
        let ended = match self {
            Self::Barrier => express::barrier(comm, self.name()),
            Self::Allreduce(operands, op) => express::allreduce(comm, self.name(), operands, op),
            _ => None,
        };
        ended.unwrap_or_else(|| self.run_in_full(comm))
    }

    #[inline(never)]
    fn run_in_full(self, comm: &Communicator) -> Result<()> {
        let mut call = Call::start(comm, self.name());
        if comm.runtime().is_observed() {
            self.observe(comm)?;
        }
        let ended = comm.runtime().block_on_pinned(pin!(self.dispatch(&mut call)));
        call.finish(ended)
    }

    pub(super) async fn dispatch(self, call: &mut Call<'_>) -> Result<()> {
        use dispatch::*;
        match self {
            Self::Barrier => barrier(call).await,
            Self::Bcast(buffer, root) => bcast(call, buffer, root).await,
            Self::Gather(send, receive, root) => gather(call, send, receive, root, true).await,
            Self::Gatherv(send, receive, root) => gather(call, send, receive, root, false).await,
            Self::Scatter(send, receive, root) => scatter(call, send, receive, root, true).await,
            Self::Scatterv(send, receive, root) => scatter(call, send, receive, root, false).await,
            Self::Allgather(send, receive) => allgather(call, send, receive).await,
            Self::Alltoall(send, receive) => alltoall(call, send, receive).await,
            Self::Reduce(operands, op, root) => reduce(call, operands, op, root).await,
            Self::Allreduce(operands, op) => allreduce(call, operands, op).await,
            Self::ReduceScatter(operands, op, counts) => {
                reduce_scatter(call, operands, counts, op).await
            }
            Self::Scan(operands, op) => scan(call, operands, op, false).await,
            Self::Exscan(operands, op) => scan(call, operands, op, true).await,
            Self::NeighborAllgather(send, receive) => {
                neighbors::allgather(call, send, receive).await
            }
            Self::NeighborAlltoall(send, receive) => neighbors::alltoall(call, send, receive).await,
        }
    }

    /// Finds the errors that would end it at once, so that the call that makes a request has them.
    pub(super) fn check(&self, comm: &Communicator) -> Result<()> {
        match *self {
            Self::Barrier | Self::Allgather(..) | Self::Alltoall(..) => Ok(()),
            Self::Bcast(_, root)
            | Self::Gather(.., root)
            | Self::Gatherv(.., root)
            | Self::Scatter(.., root)
            | Self::Scatterv(.., root) => Root::of(comm, root).map(drop),
            Self::Reduce(.., root) if Root::of(comm, root)? == Root::Beside => Ok(()),
            Self::Reduce(operands, op, _)
            | Self::Allreduce(operands, op)
            | Self::ReduceScatter(operands, op, _) => Reducer::new(operands, op).map(drop),
            Self::Scan(operands, op) | Self::Exscan(operands, op) => {
                dispatch::check_scan(comm).and(Reducer::new(operands, op).map(drop))
            }
            Self::NeighborAllgather(..) | Self::NeighborAlltoall(..) => comm.neighbors().map(drop),
        }
    }

    /// What errors call it.
    #[inline]
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Barrier => "barrier",
            Self::Bcast(..) => "broadcast",
            Self::Gather(..) | Self::Gatherv(..) => "gather",
            Self::Scatter(..) | Self::Scatterv(..) => "scatter",
            Self::Allgather(..) => "allgather",
            Self::Alltoall(..) => "all-to-all",
            Self::Reduce(..) => "reduce",
            Self::Allreduce(..) => "allreduce",
            Self::ReduceScatter(..) => "reduce-scatter",
            Self::Scan(..) => "scan",
            Self::Exscan(..) => "exclusive scan",
            Self::NeighborAllgather(..) => "neighbourhood allgather",
            Self::NeighborAlltoall(..) => "neighbourhood all-to-all",
        }
    }
}
