//! What a collective does with its buffers, whose lengths may change until it starts.

use std::sync::Arc;

use super::Collective;
use super::cuts::Cuts;
use crate::datatype::{Datatype, Primitive, Sink, Source};
use crate::mpi::api::ops::{Method, Reduction};
use crate::mpi::api::reductions::apply_closure;
use crate::mpi::api::{Buffer, Data, abort_on_panic};
use crate::mpi::coll::Form;
use crate::mpi::raw::{self, Kept, Op, Operands, Operation};
use crate::mpi::{Communicator, Rank};

pub struct Plan<B> {
    /// What is sent, and what is received into. One that works in place only has the second.
    memory: unsafe fn(&mut B) -> (Source, Sink),
    /// The kinds of number in both.
    numbers: [fn() -> Option<Primitive>; 2],
    pub has_destructor: bool,
    kind: Kind,
}

pub enum Kind {
    Barrier,
    Broadcast(Rank),
    Gather(Cuts, Rank),
    Scatter(Cuts, Rank),
    Allgather(Cuts),
    Alltoall(Cuts, Cuts),
    NeighborAllgather(Cuts),
    NeighborAlltoall(Cuts, Cuts),
    InPlace(Operator, raw::Reduction<'static>),
    ReduceScatter(Operator, Option<Vec<u64>>),
}

/// An operation, and a datatype for the values that it applies to.
pub enum Operator {
    Predefined(Operation, Primitive),
    Closure(Arc<dyn Fn(*const u8, *mut u8, u64) + Send + Sync>, Datatype),
}

impl Operator {
    pub fn new<T>(op: impl Reduction<T> + Send + Sync + 'static) -> Self
    where
        T: 'static,
    {
        if let Method::Predefined(operation, primitive) = op.method() {
            return Self::Predefined(operation, primitive);
        }
        let function = move |left, right, count| {
            if let Method::Closure(closure) = op.method() {
                // SAFETY: a reduction passes `count` items, each of which is a `T`.
                abort_on_panic(|| unsafe { apply_closure(&closure, left, right, count) });
            }
        };
        let datatype = Datatype::contiguous(size_of::<T>() as u64, Primitive::Byte.datatype());
        Self::Closure(Arc::new(function), datatype.expect("no type is larger than memory"))
    }

    fn parts(&self) -> (Op<'_>, &Datatype) {
        match self {
            Self::Predefined(operation, primitive) => ((*operation).into(), primitive.datatype()),
            Self::Closure(function, datatype) => (Op::User(&**function), datatype),
        }
    }
}

impl Collective<()> {
    pub(super) fn without_buffers(kind: Kind) -> Self {
        let memory = |_: &mut ()| (Source::empty(), Sink::empty());
        Self {
            buffers: (),
            plan: Plan { memory, numbers: [|| None; 2], has_destructor: false, kind },
        }
    }
}

impl<B> Collective<B> {
    #[inline]
    pub(super) fn on<K>(buffers: B, kind: Kind) -> Self
    where
        B: Buffer<K>,
    {
        // SAFETY: by the terms of `describe`.
        let memory = |buffer: &mut B| (Source::empty(), unsafe { B::sink(buffer) });
        Self {
            buffers,
            plan: Plan { memory, numbers: [B::number; 2], has_destructor: B::HAS_DESTRUCTOR, kind },
        }
    }
}

impl<S, R> Collective<(S, R)> {
    #[inline]
    pub(super) fn between<K, L>(send: S, receive: R, kind: Kind) -> Self
    where
        S: Data<K>,
        R: Buffer<L>,
    {
        // SAFETY: by the terms of `describe`.
        let memory = |both: &mut (S, R)| unsafe { (S::source(&both.0), R::sink(&mut both.1)) };
        let has_destructor = S::HAS_DESTRUCTOR || R::HAS_DESTRUCTOR;
        Self {
            buffers: (send, receive),
            plan: Plan { memory, numbers: [S::number, R::number], has_destructor, kind },
        }
    }
}

impl<B> Plan<B> {
    /// The standard's name for it.
    #[inline]
    pub fn name(&self, form: Form) -> raw::Name {
        macro_rules! forms {
            ($name:literal, $nonblocking:literal) => {
                match form {
                    Form::Blocking => &concat!("MPI_", $name),
                    Form::Nonblocking => &concat!("MPI_", $nonblocking),
                    Form::Persistent => &concat!("MPI_", $name, "_init"),
                }
            };
        }
        match &self.kind {
            Kind::Barrier => forms!("Barrier", "Ibarrier"),
            Kind::Broadcast(_) => forms!("Bcast", "Ibcast"),
            Kind::Gather(cuts, _) if cuts.is_equal() => forms!("Gather", "Igather"),
            Kind::Gather(..) => forms!("Gatherv", "Igatherv"),
            Kind::Scatter(cuts, _) if cuts.is_equal() => forms!("Scatter", "Iscatter"),
            Kind::Scatter(..) => forms!("Scatterv", "Iscatterv"),
            Kind::Allgather(cuts) if cuts.is_equal() => forms!("Allgather", "Iallgather"),
            Kind::Allgather(_) => forms!("Allgatherv", "Iallgatherv"),
            Kind::Alltoall(_, cuts) if cuts.is_equal() => forms!("Alltoall", "Ialltoall"),
            Kind::Alltoall(..) => forms!("Alltoallv", "Ialltoallv"),
            Kind::NeighborAllgather(cuts) if cuts.is_equal() => {
                forms!("Neighbor_allgather", "Ineighbor_allgather")
            }
            Kind::NeighborAllgather(_) => forms!("Neighbor_allgatherv", "Ineighbor_allgatherv"),
            Kind::NeighborAlltoall(_, cuts) if cuts.is_equal() => {
                forms!("Neighbor_alltoall", "Ineighbor_alltoall")
            }
            Kind::NeighborAlltoall(..) => forms!("Neighbor_alltoallv", "Ineighbor_alltoallv"),
            Kind::InPlace(_, raw::Reduction::To(_)) => forms!("Reduce", "Ireduce"),
            Kind::InPlace(_, raw::Reduction::Scan) => forms!("Scan", "Iscan"),
            Kind::InPlace(_, raw::Reduction::Exscan) => forms!("Exscan", "Iexscan"),
            Kind::InPlace(..) => forms!("Allreduce", "Iallreduce"),
            Kind::ReduceScatter(_, None) => forms!("Reduce_scatter_block", "Ireduce_scatter_block"),
            Kind::ReduceScatter(..) => forms!("Reduce_scatter", "Ireduce_scatter"),
        }
    }

    /// # Safety
    /// The buffers must not be moved or touched until every request made of the result is complete.
    pub unsafe fn keep(&self, comm: &Communicator, buffers: &mut B) -> Kept {
        let function: Option<Box<dyn Send + Sync>> = match &self.kind {
            Kind::InPlace(Operator::Closure(function, _), _)
            | Kind::ReduceScatter(Operator::Closure(function, _), _) => {
                Some(Box::new(Arc::clone(function)))
            }
            _ => None,
        };
        // SAFETY: the same terms, and the result owns the function.
        unsafe { self.describe(comm, buffers, |collective| collective.keep(function)) }
    }

    /// # Safety
    /// The buffers must not be moved or touched until the collective that `then` is given is over.
    #[inline]
    pub unsafe fn describe<T>(
        &self,
        comm: &Communicator,
        buffers: &mut B,
        then: impl FnOnce(raw::Collective<'_>) -> T,
    ) -> T {
        use raw::Collective::*;
        comm.declare(self.numbers);
        let (ranks, [first, second]) = (comm.remote_size() as usize, &mut [None, None]);
        // With no topology the collective fails before it looks at its blocks.
        let degrees =
            || comm.neighbors().map_or((0, 0), |it| (it.destinations().len(), it.sources().len()));
        // SAFETY: the caller leaves the memory alone, and only the sink's is written.
        then(unsafe {
            let (source, sink) = (self.memory)(buffers);
            let into = sink.as_source();
            match &self.kind {
                Kind::Barrier => Barrier,
                Kind::Broadcast(root) => Bcast(sink, *root),
                Kind::Gather(cuts, root) => {
                    let gather = if cuts.is_equal() { Gather } else { Gatherv };
                    gather(Some(source), Some(cuts.blocks(&into, ranks, first)), *root)
                }
                Kind::Scatter(cuts, root) => {
                    let scatter = if cuts.is_equal() { Scatter } else { Scatterv };
                    scatter(Some(cuts.blocks(&source, ranks, first)), Some(sink), *root)
                }
                Kind::Allgather(cuts) => Allgather(Some(source), cuts.blocks(&into, ranks, first)),
                Kind::Alltoall(from, to) => Alltoall(
                    Some(from.blocks(&source, ranks, first)),
                    to.blocks(&into, ranks, second),
                ),
                Kind::NeighborAllgather(cuts) => {
                    NeighborAllgather(source, cuts.blocks(&into, degrees().1, first))
                }
                Kind::NeighborAlltoall(from, to) => NeighborAlltoall(
                    from.blocks(&source, degrees().0, first),
                    to.blocks(&into, degrees().1, second),
                ),
                Kind::InPlace(operator, reduction) => {
                    let (op, datatype) = operator.parts();
                    let (start, count) = values(&into, datatype);
                    // Only a rank that gets the result is in place.
                    let sends =
                        matches!(reduction, &raw::Reduction::To(root) if root != comm.rank());
                    let send = sends.then_some(start);
                    reduction.of(Operands::new(send, start.cast_mut(), count, datatype), op)
                }
                Kind::ReduceScatter(operator, counts) => {
                    let (op, datatype) = operator.parts();
                    let ((send, count), (share, room)) =
                        (values(&source, datatype), values(&into, datatype));
                    let own = match counts {
                        Some(counts) => counts.get(comm.rank() as usize).copied(),
                        None => Some(count / u64::from(comm.size())),
                    };
                    // No communicator has no ranks, so an empty list is always refused.
                    let counts = if own == Some(room) { counts.as_deref() } else { Some(&[][..]) };
                    ReduceScatter(
                        Operands::new(Some(send), share.cast_mut(), count, datatype),
                        op,
                        counts,
                    )
                }
            }
        })
    }
}

/// Where the values of a slice begin, and how many there are.
fn values(memory: &Source, datatype: &Datatype) -> (*const u8, u64) {
    let count = memory.len().checked_div(datatype.size()).unwrap_or(0);
    memory.contiguous().map_or((std::ptr::null(), 0), |start| (start, count))
}
