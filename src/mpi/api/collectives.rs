//! Typed collectives that move data.
//!
//! A rank whose own arguments are wrong still takes part, with no data, so that the ranks that
//! depend on it fail too instead of waiting.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::data::zeroed;
use super::{Buffer, Collective};
use crate::mpi::raw::Root;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

/// Told in place of each count by a rank whose counts are wrong.
const BAD_COUNT: usize = usize::MAX;

impl Communicator {
    /// Copies the root's buffer into every other rank's, which must have the same size.
    #[inline]
    pub fn broadcast<K>(
        &self,
        buffer: &mut (impl Buffer<K> + ?Sized),
        root: impl Into<Rank>,
    ) -> Result<()> {
        Collective::broadcast(buffer, root).run(self)
    }

    /// Replaces every other rank's vector with a copy of the root's, whatever its length.
    pub fn broadcast_vec<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &mut Vec<T>,
        root: impl Into<Rank>,
    ) -> Result<()> {
        let _call = self.enter(&"MPI_Bcast");
        let (root, mut len) = (root.into(), values.len());
        self.broadcast(&mut len, root)?;
        if Root::is_self(self, root) || !Root::serves_self(self, root) {
            return self.broadcast(values.as_mut_slice(), root);
        }
        let receive = |into: &mut [T]| Collective::broadcast(into, root).run_unreported(self);
        *values = self.report(filled(len, receive))?;
        Ok(())
    }

    /// Gives the root every rank's values, in order of rank. All must have as many.
    pub fn gather<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        root: impl Into<Rank>,
    ) -> Result<Option<Vec<T>>> {
        let root = root.into();
        let is_root = Root::is_self(self, root);
        // An intercommunicator's root sends nothing, but its values say how many each rank does.
        let len = if is_root { values.len().saturating_mul(self.ranks()) } else { 0 };
        let gather = |into: &mut [T]| Collective::gather(values, into, root).run_unreported(self);
        Ok(Some(self.report(filled(len, gather))?).filter(|_| is_root))
    }

    /// Like [`gather`](Self::gather) for any lengths. The root also gets each rank's count.
    pub fn gatherv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        root: impl Into<Rank>,
    ) -> Result<Option<(Vec<T>, Vec<usize>)>> {
        let _call = self.enter(&"MPI_Gatherv");
        let root = root.into();
        let counts = self.gather(&[values.len()], root)?;
        let known = counts.as_deref().unwrap_or_default();
        let gathered = self.report(filled(total(known), |into| {
            Collective::gatherv(values, into, known, root).run_unreported(self)
        }))?;
        Ok(counts.map(|counts| (gathered, counts)))
    }

    /// Gives every rank the values of all, in order of rank. All must have as many.
    ///
    /// ```
    /// weft::mpi::Mpi::threads(3, |world| {
    ///     assert_eq!(world.allgather(&[world.rank() * 10])?, [0, 10, 20]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn allgather<T: FromBytes + IntoBytes + Immutable>(&self, values: &[T]) -> Result<Vec<T>> {
        self.report(filled(values.len().saturating_mul(self.ranks()), |into| {
            Collective::allgather(values, into).run_unreported(self)
        }))
    }

    /// Like [`allgather`](Self::allgather), into a slice of just the right length.
    pub fn allgather_into<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        all: &mut [T],
    ) -> Result<()> {
        Collective::allgather(values, all).run(self)
    }

    /// Like [`allgather`](Self::allgather) for any lengths. Also gives each rank's count.
    pub fn allgatherv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
    ) -> Result<(Vec<T>, Vec<usize>)> {
        let _call = self.enter(&"MPI_Allgatherv");
        let counts = self.allgather(&[values.len()])?;
        let all = self.report(filled(total(&counts), |into| {
            Collective::allgatherv(values, into, &counts).run_unreported(self)
        }))?;
        Ok((all, counts))
    }

    /// Cuts the root's `all` into equal parts, and gives one to each rank. The others' is ignored.
    pub fn scatter<T: FromBytes + IntoBytes + Immutable>(
        &self,
        all: &[T],
        part: &mut [T],
        root: impl Into<Rank>,
    ) -> Result<()> {
        Collective::scatter(all, part, root).run(self)
    }

    /// Like [`scatter`](Self::scatter), where rank `r` gets the next `counts[r]` values.
    pub fn scatterv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        all: &[T],
        counts: &[usize],
        root: impl Into<Rank>,
    ) -> Result<Vec<T>> {
        let _call = self.enter(&"MPI_Scatterv");
        let (root, mut count) = (root.into(), [0]);
        let checked =
            if Root::is_self(self, root) { self.check_counts(counts, all.len()) } else { Ok(()) };
        self.scatter(&self.to_tell(counts, &checked), &mut count, root)?;
        self.report(checked.and(check_told(&count)))?;
        self.report(filled(count[0], |into| {
            Collective::scatterv(all, into, counts, root).run_unreported(self)
        }))
    }

    /// Cuts `values` into equal parts and sends one to each rank, receiving theirs in order of rank.
    pub fn alltoall<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        received: &mut [T],
    ) -> Result<()> {
        Collective::alltoall(values, received).run(self)
    }

    /// Sends the next `counts[r]` values to each rank `r`. Gives what arrived, in order of rank, and
    /// how many values came from each.
    pub fn alltoallv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        counts: &[usize],
    ) -> Result<(Vec<T>, Vec<usize>)> {
        let _call = self.enter(&"MPI_Alltoallv");
        let (checked, mut told) = (self.check_counts(counts, values.len()), vec![0; self.ranks()]);
        self.alltoall(&self.to_tell(counts, &checked), &mut told)?;
        self.report(checked.and(check_told(&told)))?;
        let received = self.report(filled(total(&told), |into| {
            Collective::alltoallv(values, into, counts, &told).run_unreported(self)
        }))?;
        Ok((received, told))
    }

    fn ranks(&self) -> usize {
        self.remote_size() as usize
    }

    fn check_counts(&self, counts: &[usize], len: usize) -> Result<()> {
        let (ranks, given, sum) = (self.ranks(), counts.len(), total(counts));
        if (given, sum) == (ranks, len) {
            return Ok(());
        }
        let message = format_args!(
            "there are {given} counts that add up to {sum}, \
             but {ranks} ranks need one each, for {len} values in all"
        );
        Err(Error::new(ErrorClass::Count, message))
    }

    fn to_tell(&self, counts: &[usize], checked: &Result<()>) -> Vec<usize> {
        if checked.is_ok() { counts.to_vec() } else { vec![BAD_COUNT; self.ranks()] }
    }
}

fn check_told(counts: &[usize]) -> Result<()> {
    if !counts.contains(&BAD_COUNT) {
        return Ok(());
    }
    Err(Error::new(ErrorClass::Count, "another rank gave counts that do not fit its values"))
}

fn total(counts: &[usize]) -> usize {
    counts.iter().fold(0, |total, &count| total.saturating_add(count))
}

/// A new vector that `fill` has written. With no memory for it, `fill` still runs, on no values.
fn filled<T: FromBytes + IntoBytes>(
    len: usize,
    fill: impl FnOnce(&mut [T]) -> Result<()>,
) -> Result<Vec<T>> {
    let mut values = zeroed::<T>(len);
    let result = fill(values.as_deref_mut().unwrap_or_default());
    values.and_then(|values| result.map(|()| values))
}
