//! Reading and writing windows.

use std::slice;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Window;
use crate::datatype::{Datatype, Primitive, Sink, Source};
use crate::mpi::api::abort_on_panic;
use crate::mpi::ops::{Method, Reduction};
use crate::mpi::raw::{self, Update};
use crate::mpi::{Buffer, Data, Error, ErrorClass, Failed, Rank, Request, Result};

/// A place in some rank's [`Window`]. A pair of a rank and an index converts to one.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    rank: Rank,
    index: usize,
    layout: Option<(u64, &'a Datatype)>,
}

impl<'a> Target<'a> {
    /// `count` items of `datatype`, from the element at `index` on. For an accumulate, the type
    /// must be made of the primitive that the window's elements are.
    pub fn typed(
        rank: impl Into<Rank>,
        index: usize,
        count: usize,
        datatype: &'a Datatype,
    ) -> Self {
        Self { rank: rank.into(), index, layout: Some((count as u64, datatype)) }
    }

    /// With no layout of its own, it is `bytes` of `element`.
    fn raw(self, bytes: u64, element: Primitive) -> raw::Target<'a> {
        let (count, datatype) = self.layout.unwrap_or((bytes / element.size(), element.datatype()));
        let displacement = self.index.try_into().unwrap_or(i64::MAX);
        raw::Target { rank: self.rank, displacement, count, datatype }
    }
}

impl<R: Into<Rank>> From<(R, usize)> for Target<'_> {
    fn from((rank, index): (R, usize)) -> Self {
        Self { rank: rank.into(), index, layout: None }
    }
}

/// Each call returns once its buffers are free again, so what it reads has arrived. What it writes
/// is certain to have arrived after a flush, or at the end of the epoch.
impl<T: Copy + FromBytes + IntoBytes + Immutable> Window<T> {
    /// Fills `buffer` from this rank's own elements, from `index` on. It needs no epoch.
    pub fn load<K, B: Buffer<K> + ?Sized>(&self, buffer: &mut B, index: usize) -> Result<()> {
        // SAFETY: it is used only within this call.
        let sink = unsafe { B::sink(buffer) };
        self.raw.locally(index as u64, sink.len(), |own| sink.copy_from(&own.as_source()))
    }

    /// Copies `data` to this rank's own elements, from `index` on. It needs no epoch.
    pub fn store<K, D: Data<K> + ?Sized>(&self, data: &D, index: usize) -> Result<()> {
        // SAFETY: it is used only within this call.
        let source = unsafe { D::source(data) };
        self.raw.locally(index as u64, source.len(), |own| own.copy_from(&source))
    }

    /// Copies `data` to the target.
    pub fn put<'a, K, D: Data<K> + ?Sized>(
        &self,
        data: &D,
        to: impl Into<Target<'a>>,
    ) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Put");
        let to = to.into();
        // SAFETY: it stays borrowed until it has been released.
        self.blocking(to, || self.start_put(&unsafe { D::source(data) }, to))
    }

    /// Fills `buffer` from the target.
    pub fn get<'a, K, B: Buffer<K> + ?Sized>(
        &self,
        buffer: &mut B,
        from: impl Into<Target<'a>>,
    ) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Get");
        let from = from.into();
        // SAFETY: it stays borrowed until it has been released.
        self.blocking(from, || self.start_get(&unsafe { B::sink(buffer) }, from))
    }

    /// Starts a [`put`](Self::put) of a buffer that the request owns.
    pub fn iput<'a, K, B: Data<K> + Send + 'static>(
        &self,
        data: B,
        to: impl Into<Target<'a>>,
    ) -> Result<Request<B>, Failed<B>> {
        let _call = self.comm.enter(&"MPI_Rput");
        let to = to.into();
        // SAFETY: an active request leaves its buffer alone.
        let start = |data: &mut B| self.start_put(&unsafe { B::source(data) }, to);
        self.nonblocking(data, B::HAS_DESTRUCTOR, to, start)
    }

    /// Starts a [`get`](Self::get) into a buffer that the request owns.
    pub fn iget<'a, K, B: Buffer<K> + Send + 'static>(
        &self,
        buffer: B,
        from: impl Into<Target<'a>>,
    ) -> Result<Request<B>, Failed<B>> {
        let _call = self.comm.enter(&"MPI_Rget");
        let from = from.into();
        // SAFETY: an active request leaves its buffer alone.
        let start = |buffer: &mut B| self.start_get(&unsafe { B::sink(buffer) }, from);
        self.nonblocking(buffer, B::HAS_DESTRUCTOR, from, start)
    }

    /// Combines `values` into the target, each atomically, with an operation of [`ops`].
    ///
    /// [`ops`]: crate::mpi::ops
    pub fn accumulate<'a>(
        &self,
        values: &[T],
        to: impl Into<Target<'a>>,
        op: impl Reduction<T>,
    ) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Accumulate");
        let (to, how) = (to.into(), predefined(&op)?);
        // SAFETY: they stay borrowed until they have been released.
        self.blocking(to, || unsafe { self.start_update(values, None, to, how) })
    }

    /// Like [`accumulate`](Self::accumulate), and gives the target's earlier values.
    pub fn get_accumulate<'a>(
        &self,
        values: &[T],
        to: impl Into<Target<'a>>,
        op: impl Reduction<T>,
    ) -> Result<Vec<T>> {
        let _call = self.comm.enter(&"MPI_Get_accumulate");
        let mut earlier = values.to_vec();
        self.exchange(values, &mut earlier, to.into(), predefined(&op)?).map(|()| earlier)
    }

    /// Starts an [`accumulate`](Self::accumulate) of values that the request owns.
    pub fn iaccumulate<'a>(
        &self,
        values: Vec<T>,
        to: impl Into<Target<'a>>,
        op: impl Reduction<T>,
    ) -> Result<Request<Vec<T>>, Failed<Vec<T>>>
    where
        T: Send + 'static,
    {
        let _call = self.comm.enter(&"MPI_Raccumulate");
        let to = to.into();
        self.nonblocking(values, false, to, |values| {
            // SAFETY: an active request leaves its buffer alone.
            unsafe { self.start_update(values, None, to, predefined(&op)?) }
        })
    }

    /// Starts a [`get_accumulate`](Self::get_accumulate). The request gives back `values`, and then
    /// the target's earlier ones.
    #[allow(clippy::type_complexity)]
    pub fn iget_accumulate<'a>(
        &self,
        values: Vec<T>,
        to: impl Into<Target<'a>>,
        op: impl Reduction<T>,
    ) -> Result<Request<[Vec<T>; 2]>, Failed<[Vec<T>; 2]>>
    where
        T: Send + 'static,
    {
        let _call = self.comm.enter(&"MPI_Rget_accumulate");
        let to = to.into();
        self.nonblocking([values.clone(), values], false, to, |[values, earlier]| {
            // SAFETY: an active request leaves its buffers alone.
            unsafe { self.start_update(values, Some(earlier), to, predefined(&op)?) }
        })
    }

    /// Like [`get_accumulate`](Self::get_accumulate), for one element.
    pub fn fetch_and_op<'a>(
        &self,
        value: T,
        to: impl Into<Target<'a>>,
        op: impl Reduction<T>,
    ) -> Result<T> {
        self.exchange_one(value, to.into(), predefined(&op)?)
    }

    /// Reads one element atomically. This and the next four need elements of 1, 2, 4, 8 or 16 bytes.
    pub fn fetch<'a>(&self, from: impl Into<Target<'a>>) -> Result<T> {
        self.exchange_one(T::new_zeroed(), from.into(), (Update::Keep, word::<T>()?))
    }

    /// Replaces one element atomically, and gives its earlier value.
    pub fn swap<'a>(&self, value: T, to: impl Into<Target<'a>>) -> Result<T> {
        self.exchange_one(value, to.into(), (Update::Replace, word::<T>()?))
    }

    /// Like [`fetch`](Self::fetch), for each element of `buffer`.
    pub fn fetch_each<'a>(&self, buffer: &mut [T], from: impl Into<Target<'a>>) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Get_accumulate");
        self.exchange(&[], buffer, from.into(), (Update::Keep, word::<T>()?))
    }

    /// Like [`swap`](Self::swap), for each of `values`.
    ///
    /// ```
    /// use weft::mpi::{AttributeKey, Info, Mpi, Window};
    ///
    /// Mpi::threads(2, |world| {
    ///     let (mut hints, name) = (Info::new(), AttributeKey::new());
    ///     hints.set("weft_accumulate", "target");
    ///     let window = Window::<u32>::allocate_with(&world, 3, &hints)?;
    ///     assert_eq!(window.info().get("weft_accumulate"), Some("target"));
    ///     window.set_attribute(&name, "triples");
    ///
    ///     let (other, mut now) = (1 - world.rank(), [0; 3]);
    ///     window.lock(other)?;
    ///     assert_eq!(window.swap_each(&[7, 8], (other, 1))?, [0, 0]);
    ///     window.fetch_each(&mut now, (other, 0))?;
    ///     window.unlock(other)?;
    ///     assert_eq!((now, window.attribute(&name).as_deref()), ([0, 7, 8], Some(&"triples")));
    ///     window.free().map(drop)
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn swap_each<'a>(&self, values: &[T], to: impl Into<Target<'a>>) -> Result<Vec<T>> {
        let _call = self.comm.enter(&"MPI_Get_accumulate");
        let (mut earlier, how) = (values.to_vec(), (Update::Replace, word::<T>()?));
        self.exchange(values, &mut earlier, to.into(), how).map(|()| earlier)
    }

    /// Like [`swap`](Self::swap), if the element has the bytes of `expected`.
    pub fn compare_and_swap<'a>(
        &self,
        expected: T,
        value: T,
        to: impl Into<Target<'a>>,
    ) -> Result<T> {
        let _call = self.comm.enter(&"MPI_Compare_and_swap");
        let (to, mut earlier) = (Target { layout: None, ..to.into() }, [value]);
        let (target, given) = (to.raw(size_of::<T>() as u64, word::<T>()?), [value, expected]);
        // SAFETY: all three outlast their release.
        let (value, expected, result) =
            unsafe { (source(&given[..1]), source(&given[1..]), sink(&mut earlier)) };
        self.count_bytes(value.len(), result.len());
        self.blocking(to, || self.raw.compare_and_swap(&value, &expected, &result, target))?;
        Ok(earlier[0])
    }

    fn exchange_one(&self, value: T, to: Target<'_>, how: (Update, Primitive)) -> Result<T> {
        let _call = self.comm.enter(&"MPI_Fetch_and_op");
        let mut earlier = value;
        self.exchange(&[value], slice::from_mut(&mut earlier), to, how).map(|()| earlier)
    }

    fn exchange(
        &self,
        values: &[T],
        earlier: &mut [T],
        to: Target<'_>,
        how: (Update, Primitive),
    ) -> Result<()> {
        // SAFETY: both stay borrowed until they have been released.
        self.blocking(to, || unsafe { self.start_update(values, Some(earlier), to, how) })
    }

    #[inline]
    fn count_bytes(&self, sent: u64, received: u64) {
        if self.comm.runtime().is_observed() {
            crate::mpi::calls::count_bytes(sent, received);
        }
    }

    fn start_put(&self, source: &Source, to: Target<'_>) -> Result<()> {
        self.count_bytes(source.len(), 0);
        self.raw.put(source, to.raw(source.len(), Primitive::Byte))
    }

    fn start_get(&self, sink: &Sink, from: Target<'_>) -> Result<()> {
        self.count_bytes(0, sink.len());
        self.raw.get(sink, from.raw(sink.len(), Primitive::Byte))
    }

    /// # Safety
    /// The slices are left alone until they have been released.
    unsafe fn start_update(
        &self,
        values: &[T],
        earlier: Option<&mut [T]>,
        to: Target<'_>,
        (update, element): (Update, Primitive),
    ) -> Result<()> {
        // SAFETY: by this function's terms.
        let (origin, result) = unsafe { (source(values), earlier.map(|earlier| sink(earlier))) };
        self.count_bytes(origin.len(), result.as_ref().map_or(0, Sink::len));
        let len = result.as_ref().map_or(origin.len(), Sink::len);
        let (target, datatype) = (to.raw(len, element), element.datatype());
        match &result {
            Some(result) if values.len() == 1 && to.layout.is_none() => {
                self.raw.fetch_and_op(&origin, result, target, update)
            }
            _ => {
                let result = result.as_ref().map(|result| (result, datatype));
                self.raw.accumulate((&origin, datatype), result, target, update)
            }
        }
    }

    /// Runs an access, and releases its buffers even if it fails halfway.
    fn blocking(&self, to: Target<'_>, start: impl FnOnce() -> Result<()>) -> Result<()> {
        abort_on_panic(|| start().and(self.raw.release_buffers(to.rank)))
    }

    fn nonblocking<B: Send + 'static>(
        &self,
        buffer: B,
        has_destructor: bool,
        to: Target<'_>,
        start: impl FnOnce(&mut B) -> Result<()>,
    ) -> Result<Request<B>, Failed<B>> {
        Request::collective(&self.comm, buffer, has_destructor, |buffer| {
            start(buffer).inspect_err(|_| drop(self.raw.release_buffers(to.rank)))?;
            self.raw.request(to.rank)
        })
    }
}

/// # Safety
/// The slice stays as it is while the result is in use.
unsafe fn source<T: IntoBytes + Immutable>(values: &[T]) -> Source {
    // SAFETY: its bytes are initialised.
    unsafe { Source::bytes(values.as_ptr().cast(), size_of_val(values)) }
}

/// # Safety
/// The slice is left alone while the result is in use.
unsafe fn sink<T: FromBytes>(values: &mut [T]) -> Sink {
    // SAFETY: any bytes make a `T`.
    unsafe { Sink::bytes(values.as_mut_ptr().cast(), size_of_val(values)) }
}

fn predefined<T>(op: &impl Reduction<T>) -> Result<(Update, Primitive)> {
    match op.method() {
        Method::Predefined(operation, element) => Ok((Update::Combine(operation), element)),
        Method::Closure(_) => Err(Error::new(
            ErrorClass::Op,
            "a closure cannot run on another rank; use one of `ops`",
        )),
    }
}

/// The integer that is as wide as `T`.
fn word<T>() -> Result<Primitive> {
    use Primitive::{Integer16, Uint8, Uint16, Uint32, Uint64};
    let size = size_of::<T>() as u64;
    [Uint8, Uint16, Uint32, Uint64, Integer16]
        .into_iter()
        .find(|word| word.size() == size)
        .ok_or_else(|| {
            Error::new(ErrorClass::Type, format_args!("elements of {size} bytes cannot be atomic"))
        })
}
