//! Typed collectives that move data.
//!
//! A rank whose own arguments are wrong still takes part, with no data, so that the ranks that
//! depend on it fail too instead of waiting.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::data::zeroed;
use super::{Buffer, abort_on_panic};
use crate::datatype::{Primitive, Sink, Source};
use crate::mpi::raw::{self, Blocks};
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
        // SAFETY: the buffer stays borrowed until the collective is over.
        let (sink, root) = (unsafe { buffer.sink() }, root.into());
        self.blocking(|| raw::bcast(self, sink, root))
    }

    /// Replaces every other rank's vector with a copy of the root's, whatever its length.
    pub fn broadcast_vec<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &mut Vec<T>,
        root: impl Into<Rank>,
    ) -> Result<()> {
        let (root, mut len) = (root.into(), values.len());
        self.broadcast(&mut len, root)?;
        if root == self.rank() {
            return self.broadcast(values.as_mut_slice(), root);
        }
        let receive = |into: &mut [u8]| Exchange::Broadcast(into, root).run(self);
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
        let len = if root == self.rank() { values.len().saturating_mul(self.ranks()) } else { 0 };
        let gathered = filled(len, |into| {
            Exchange::Gather(values.as_bytes(), into, &Cuts::Equal, root).run(self)
        });
        Ok(Some(self.report(gathered)?).filter(|_| root == self.rank()))
    }

    /// Like [`gather`](Self::gather) for any lengths. The root also gets each rank's count.
    pub fn gatherv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        root: impl Into<Rank>,
    ) -> Result<Option<(Vec<T>, Vec<usize>)>> {
        let root = root.into();
        let counts = self.gather(&[values.len()], root)?;
        let known = counts.as_deref().unwrap_or_default();
        let gathered = self.report(filled(total(known), |into| {
            let cuts = Cuts::of::<T>(known, into);
            Exchange::Gather(values.as_bytes(), into, &cuts, root).run(self)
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
            Exchange::Allgather(values.as_bytes(), into, &Cuts::Equal).run(self)
        }))
    }

    /// Like [`allgather`](Self::allgather), into a slice of just the right length.
    pub fn allgather_into<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        all: &mut [T],
    ) -> Result<()> {
        let divides = self.check_divides(all.len());
        let into = all.as_mut_bytes();
        self.report(
            divides.and(Exchange::Allgather(values.as_bytes(), into, &Cuts::Equal).run(self)),
        )
    }

    /// Like [`allgather`](Self::allgather) for any lengths. Also gives each rank's count.
    pub fn allgatherv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
    ) -> Result<(Vec<T>, Vec<usize>)> {
        let counts = self.allgather(&[values.len()])?;
        let all = self.report(filled(total(&counts), |into| {
            let cuts = Cuts::of::<T>(&counts, into);
            Exchange::Allgather(values.as_bytes(), into, &cuts).run(self)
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
        let root = root.into();
        let divides = if root == self.rank() { self.check_divides(all.len()) } else { Ok(()) };
        let all = if divides.is_ok() { all.as_bytes() } else { &[] };
        let scatter = Exchange::Scatter(all, &Cuts::Equal, part.as_mut_bytes(), root);
        self.report(divides.and(scatter.run(self)))
    }

    /// Like [`scatter`](Self::scatter), where rank `r` gets the next `counts[r]` values.
    pub fn scatterv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        all: &[T],
        counts: &[usize],
        root: impl Into<Rank>,
    ) -> Result<Vec<T>> {
        let (root, mut count) = (root.into(), [0]);
        let checked =
            if root == self.rank() { self.check_counts(counts, all.len()) } else { Ok(()) };
        self.scatter(&self.to_tell(counts, &checked), &mut count, root)?;
        self.report(checked.and(check_told(&count)))?;
        let cuts = Cuts::of::<T>(counts, all.as_bytes());
        self.report(filled(count[0], |into| {
            Exchange::Scatter(all.as_bytes(), &cuts, into, root).run(self)
        }))
    }

    /// Cuts `values` into equal parts and sends one to each rank, receiving theirs in order of rank.
    pub fn alltoall<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        received: &mut [T],
    ) -> Result<()> {
        let divides = self.check_divides(values.len()).and(self.check_divides(received.len()));
        let values = if divides.is_ok() { values.as_bytes() } else { &[] };
        let exchange =
            Exchange::Alltoall(values, &Cuts::Equal, received.as_mut_bytes(), &Cuts::Equal);
        self.report(divides.and(exchange.run(self)))
    }

    /// Sends the next `counts[r]` values to each rank `r`. Gives what arrived, in order of rank, and
    /// how many values came from each.
    pub fn alltoallv<T: FromBytes + IntoBytes + Immutable>(
        &self,
        values: &[T],
        counts: &[usize],
    ) -> Result<(Vec<T>, Vec<usize>)> {
        let (checked, mut told) = (self.check_counts(counts, values.len()), vec![0; self.ranks()]);
        self.alltoall(&self.to_tell(counts, &checked), &mut told)?;
        self.report(checked.and(check_told(&told)))?;
        let values = values.as_bytes();
        let received = self.report(filled(total(&told), |into| {
            let cuts = (Cuts::of::<T>(counts, values), Cuts::of::<T>(&told, into));
            Exchange::Alltoall(values, &cuts.0, into, &cuts.1).run(self)
        }))?;
        Ok((received, told))
    }

    fn ranks(&self) -> usize {
        self.size() as usize
    }

    fn check_divides(&self, len: usize) -> Result<()> {
        let ranks = self.ranks();
        if len.is_multiple_of(ranks) {
            return Ok(());
        }
        let message = format_args!("{len} values cannot be divided equally among {ranks} ranks");
        Err(Error::new(ErrorClass::Count, message))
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

/// A new vector that `fill` has written. With no memory for it, `fill` still runs, on no bytes.
fn filled<T: FromBytes + IntoBytes>(
    len: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Vec<T>> {
    let mut values = zeroed::<T>(len);
    let result = fill(values.as_deref_mut().unwrap_or_default().as_mut_bytes());
    values.and_then(|values| result.map(|()| values))
}

/// How a slice of bytes is cut into a block for each rank.
enum Cuts {
    Equal,
    At { lengths: Vec<u64>, starts: Vec<i64>, whole: usize },
}

impl Cuts {
    /// Blocks of so many values. All are empty unless they add up to `bytes`.
    fn of<T>(counts: &[usize], bytes: &[u8]) -> Self {
        let fits = total(counts).checked_mul(size_of::<T>()) == Some(bytes.len());
        let unit = if fits { size_of::<T>() } else { 0 };
        let lengths: Vec<u64> = counts.iter().map(|count| (count * unit) as u64).collect();
        let next = |at: &mut i64, &length: &u64| Some(std::mem::replace(at, *at + length as i64));
        Self::At { starts: lengths.iter().scan(0, next).collect(), lengths, whole: bytes.len() }
    }

    /// # Safety
    /// The bytes must stay borrowed while the result is in use, and exclusively if it is written.
    unsafe fn blocks(&self, bytes: *const [u8], comm: &Communicator) -> Blocks<'_> {
        let (start, byte) = (bytes.cast(), Primitive::Byte.datatype());
        // SAFETY: either way the blocks lie apart within the bytes. A collective refuses lists that
        // are not as long as the communicator.
        unsafe {
            match self {
                Self::Equal => Blocks::uniform(start, (bytes.len() / comm.ranks()) as u64, byte),
                Self::At { lengths, starts, whole } => {
                    assert_eq!(*whole, bytes.len());
                    Blocks::varying(start, lengths, starts, byte)
                }
            }
        }
    }
}

/// A collective on bytes: what is sent, then what is received, each with its cuts if it has any.
enum Exchange<'a> {
    Broadcast(&'a mut [u8], Rank),
    Gather(&'a [u8], &'a mut [u8], &'a Cuts, Rank),
    Scatter(&'a [u8], &'a Cuts, &'a mut [u8], Rank),
    Allgather(&'a [u8], &'a mut [u8], &'a Cuts),
    Alltoall(&'a [u8], &'a Cuts, &'a mut [u8], &'a Cuts),
}

impl Exchange<'_> {
    #[inline(always)]
    fn run(self, comm: &Communicator) -> Result<()> {
        // SAFETY: every slice stays borrowed until the collective is over, and only the exclusive
        // ones are written.
        abort_on_panic(|| unsafe {
            let source = |bytes: &[u8]| Some(Source::bytes(bytes.as_ptr(), bytes.len()));
            let sink = |bytes: &mut [u8]| Sink::bytes(bytes.as_mut_ptr(), bytes.len());
            match self {
                Self::Broadcast(into, root) => raw::bcast(comm, sink(into), root),
                Self::Gather(from, into, cuts, root) => {
                    let gather = if let Cuts::Equal = cuts { raw::gather } else { raw::gatherv };
                    gather(comm, source(from), Some(cuts.blocks(&raw mut *into, comm)), root)
                }
                Self::Scatter(from, cuts, into, root) => {
                    let scatter = if let Cuts::Equal = cuts { raw::scatter } else { raw::scatterv };
                    scatter(comm, Some(cuts.blocks(from, comm)), Some(sink(into)), root)
                }
                Self::Allgather(from, into, cuts) => {
                    raw::allgather(comm, source(from), cuts.blocks(&raw mut *into, comm))
                }
                Self::Alltoall(from, from_cuts, into, cuts) => {
                    let into = cuts.blocks(&raw mut *into, comm);
                    raw::alltoall(comm, Some(from_cuts.blocks(from, comm)), into)
                }
            }
        })
    }
}
