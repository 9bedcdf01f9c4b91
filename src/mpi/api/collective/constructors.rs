//! One constructor for each collective.

use super::Collective;
use super::cuts::Cuts;
use super::plan::{Kind, Operator};
use crate::datatype::Datatype;
use crate::mpi::api::ops::Reduction;
use crate::mpi::api::{Buffer, Data};
use crate::mpi::{Rank, raw};

impl Collective<()> {
    /// Completes once every rank has started it.
    pub fn barrier() -> Self {
        Self::without_buffers(Kind::Barrier)
    }
}

macro_rules! in_place {
    ($($(#[$doc:meta])* $name:ident($($root:ident)?) = $reduction:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<K, T: 'static>(
            values: B,
            op: impl Reduction<T> + Send + Sync + 'static,
            $($root: impl Into<Rank>)?
        ) -> Self
        where
            B: Buffer<K> + AsRef<[T]>,
        {
            Self::on(values, Kind::InPlace(Operator::new(op), $reduction))
        }
    )*};
}

impl<B> Collective<B> {
    /// Copies the root's buffer into every other rank's, which must have the same size.
    pub fn broadcast<K>(buffer: B, root: impl Into<Rank>) -> Self
    where
        B: Buffer<K>,
    {
        Self::on(buffer, Kind::Broadcast(root.into()))
    }

    in_place! {
        /// Replaces the root's values with the combination of all ranks', element by element.
        reduce(root) = raw::Reduction::To(root.into());
        /// Replaces the values with the combination of all ranks', element by element.
        allreduce() = raw::Reduction::All;
        /// Replaces the values with the combination of those of ranks 0 to this one.
        scan() = raw::Reduction::Scan;
        /// Replaces the values with the combination of those of all lower ranks. Rank 0 keeps its own.
        exscan() = raw::Reduction::Exscan;
    }
}

/// Each names which of `S` and `R` are slices of `T`.
macro_rules! between {
    ($($(#[$doc:meta])* $name:ident($send:ident, $receive:ident $(, $more:ident: $type:ty)*)
        where $($slice:ident),+ = $kind:expr;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<K, L, T>($send: S, $receive: R $(, $more: $type)*) -> Self
        where
            S: Data<K>,
            R: Buffer<L>,
            $($slice: AsRef<[T]>),+
        {
            Self::between($send, $receive, $kind)
        }
    )*};
}

impl<S, R> Collective<(S, R)> {
    between! {
        /// Fills the root's `all` with every rank's data, in order of rank. The others' is ignored.
        gather(data, all, root: impl Into<Rank>) where R
            = Kind::Gather(Cuts::equal::<T>(), root.into());
        /// Like [`gather`](Self::gather), where the root expects `counts[r]` values from rank `r`.
        gatherv(data, all, counts: &[usize], root: impl Into<Rank>) where R
            = Kind::Gather(Cuts::counted::<T>(counts), root.into());
        /// Gives each rank an equal part of the root's `all`. The others' is ignored.
        scatter(all, part, root: impl Into<Rank>) where S
            = Kind::Scatter(Cuts::equal::<T>(), root.into());
        /// Like [`scatter`](Self::scatter), where the root gives `counts[r]` values to rank `r`.
        scatterv(all, part, counts: &[usize], root: impl Into<Rank>) where S
            = Kind::Scatter(Cuts::counted::<T>(counts), root.into());
        /// Fills `all` with every rank's data, in order of rank.
        allgather(data, all) where R = Kind::Allgather(Cuts::equal::<T>());
        /// Like [`allgather`](Self::allgather), with `counts[r]` values from rank `r`.
        allgatherv(data, all, counts: &[usize]) where R
            = Kind::Allgather(Cuts::counted::<T>(counts));
        /// Sends each rank an equal part of `values`, and receives theirs in order of rank.
        alltoall(values, received) where S, R = Kind::Alltoall(Cuts::equal::<T>(), Cuts::equal::<T>());
        /// Like [`alltoall`](Self::alltoall), with `to[r]` values for rank `r` and `from[r]` from it.
        alltoallv(values, received, to: &[usize], from: &[usize]) where S, R
            = Kind::Alltoall(Cuts::counted::<T>(to), Cuts::counted::<T>(from));
        /// Like [`alltoall`](Self::alltoall), with an offset in bytes and a datatype for each block.
        alltoallw(values, received, to: &[(usize, Datatype)], from: &[(usize, Datatype)]) where S, R
            = Kind::Alltoall(Cuts::typed(to), Cuts::typed(from));

        /// Sends `data` to every destination of [`neighbors`](crate::mpi::Communicator::neighbors),
        /// and fills `all` with a block from each source. That of [`Rank::NULL`] is left as it is.
        neighbor_allgather(data, all) where R = Kind::NeighborAllgather(Cuts::equal::<T>());
        /// Like [`neighbor_allgather`](Self::neighbor_allgather), with a count for each source.
        neighbor_allgatherv(data, all, counts: &[usize]) where R
            = Kind::NeighborAllgather(Cuts::counted::<T>(counts));
        /// Like [`neighbor_allgather`](Self::neighbor_allgather), with an equal part of `values`
        /// for each destination.
        neighbor_alltoall(values, received) where S, R
            = Kind::NeighborAlltoall(Cuts::equal::<T>(), Cuts::equal::<T>());
        /// Like [`neighbor_alltoall`](Self::neighbor_alltoall), with a count for each block.
        neighbor_alltoallv(values, received, to: &[usize], from: &[usize]) where S, R
            = Kind::NeighborAlltoall(Cuts::counted::<T>(to), Cuts::counted::<T>(from));
        /// Like [`neighbor_alltoall`](Self::neighbor_alltoall), with an offset in bytes and a
        /// datatype for each block.
        neighbor_alltoallw(values, received, to: &[(usize, Datatype)], from: &[(usize, Datatype)])
            where S, R = Kind::NeighborAlltoall(Cuts::typed(to), Cuts::typed(from));
    }

    /// Combines the ranks' values, element by element, and gives each rank an equal share.
    pub fn reduce_scatter_block<K, L, T: 'static>(
        values: S,
        share: R,
        op: impl Reduction<T> + Send + Sync + 'static,
    ) -> Self
    where
        S: Data<K> + AsRef<[T]>,
        R: Buffer<L> + AsRef<[T]>,
    {
        Self::between(values, share, Kind::ReduceScatter(Operator::new(op), None))
    }

    /// Like [`reduce_scatter_block`](Self::reduce_scatter_block), where rank `r` gets the next
    /// `counts[r]` values.
    pub fn reduce_scatter<K, L, T: 'static>(
        values: S,
        share: R,
        counts: &[usize],
        op: impl Reduction<T> + Send + Sync + 'static,
    ) -> Self
    where
        S: Data<K> + AsRef<[T]>,
        R: Buffer<L> + AsRef<[T]>,
    {
        let counts = counts.iter().map(|&count| count as u64).collect();
        Self::between(values, share, Kind::ReduceScatter(Operator::new(op), Some(counts)))
    }
}
