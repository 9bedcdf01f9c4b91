//! Collective operations. `docs/collectives.md` describes the algorithms.
//!
//! A [`Collective`] holds the arguments, and runs on the caller's stack or in a request. Either way
//! it is one `async fn` on a [`Call`]: [`dispatch`] checks it, and [`messages`] picks an algorithm
//! by the [`table`].

#[allow(unsafe_code)]
mod blocks;
mod call;
mod collective;
pub(super) mod dispatch;
mod everyone;
mod fold;
mod guard;
mod host;
mod inter;
#[allow(unsafe_code)]
mod kept;
mod messages;
mod neighbors;
#[allow(unsafe_code)]
mod operands;
mod reductions;
mod rooted;
mod round;
#[allow(unsafe_code)]
mod scratch;
mod shares;
mod table;
mod traffic;
mod tree;

use super::op::Op;
use super::{Communicator, Rank, Result};
use crate::datatype::{Sink, Source};
pub use blocks::Blocks;
pub(super) use call::{Call, Form, Ticket};
pub use collective::{Collective, Reduction};
pub use dispatch::Root;
pub(super) use host::Site;
pub use kept::Kept;
pub(super) use kept::Series;
pub use operands::Operands;
use operands::Reducer;
pub(super) use scratch::{Piece, Scratch};

impl Communicator {
    /// Returns once every rank has called it: on an intercommunicator, those of both groups.
    pub fn barrier(&self) -> Result<()> {
        let _call = self.enter(&"MPI_Barrier");
        self.report(Collective::Barrier.run(self))
    }
}

/// Declares a function that runs each of these collectives.
macro_rules! blocking {
    ($($name:ident = $variant:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("Runs a [`Collective::", stringify!($variant), "`].")]
        #[inline]
        pub fn $name(comm: &Communicator, $($argument: $type),*) -> Result<()> {
            Collective::$variant($($argument),*).run(comm)
        }
    )*};
}

blocking! {
    bcast = Bcast(buffer: Sink, root: Rank);
    gather = Gather(send: Option<Source>, receive: Option<Blocks<'_>>, root: Rank);
    gatherv = Gatherv(send: Option<Source>, receive: Option<Blocks<'_>>, root: Rank);
    scatter = Scatter(send: Option<Blocks<'_>>, receive: Option<Sink>, root: Rank);
    scatterv = Scatterv(send: Option<Blocks<'_>>, receive: Option<Sink>, root: Rank);
    allgather = Allgather(send: Option<Source>, receive: Blocks<'_>);
    alltoall = Alltoall(send: Option<Blocks<'_>>, receive: Blocks<'_>);
    reduce = Reduce(operands: Operands<'_>, op: Op<'_>, root: Rank);
    allreduce = Allreduce(operands: Operands<'_>, op: Op<'_>);
    scan = Scan(operands: Operands<'_>, op: Op<'_>);
    exscan = Exscan(operands: Operands<'_>, op: Op<'_>);
}

/// `MPI_Reduce_local`: sets the receive buffer to `send ∘ receive`.
pub fn reduce_local(operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    Reducer::local(operands, op)
}
