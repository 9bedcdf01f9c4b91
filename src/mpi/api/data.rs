//! What can be sent, and what can be received into.

use std::mem::needs_drop;
use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::datatype::{self, Datatype, Primitive, Sink, Source};
use crate::mpi::raw::{Entered, Name};
use crate::mpi::{Communicator, Error, ErrorClass, Memory, Result};
use sealed::{Heap, Inline, Readable, Through, Viewed, Writable};

/// Something that can be sent: a number, array, slice, string or struct that is [`IntoBytes`] and
/// [`Immutable`]; a `Vec`, `Box`, `Arc` or [`Memory`] of those; or a [`View`]. The compiler infers `K`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be sent as a message",
    note = "a struct needs `#[derive(IntoBytes, Immutable)]`, `#[repr(C)]` and no padding"
)]
pub trait Data<K>: Readable<K> {}

/// Something that can be received into: [`Data`] that is writable, and [`FromBytes`], so that any
/// bytes make a valid value. A `Vec` keeps its length. The compiler infers `K`.
#[diagnostic::on_unimplemented(
    message = "a message cannot be received into `{Self}`",
    note = "a struct needs `#[derive(FromBytes, IntoBytes, Immutable)]`, `#[repr(C)]` and no padding"
)]
pub trait Buffer<K>: Data<K> + Writable<K> {}

#[diagnostic::do_not_recommend]
impl<K, T: Readable<K> + ?Sized> Data<K> for T {}
#[diagnostic::do_not_recommend]
impl<K, T: Writable<K> + ?Sized> Buffer<K> for T {}

/// `K` keeps the implementations apart, which would overlap if `Vec` were ever `IntoBytes`.
mod sealed {
    use super::{Sink, Source};

    pub struct Inline;
    pub struct Heap;
    pub struct Through<K>(K);
    pub struct Viewed<K>(K);

    pub trait Readable<K> {
        /// Dropping it may run a user's destructor.
        const HAS_DESTRUCTOR: bool;

        /// The kind of number that it is made of, if it is plain to see.
        fn number() -> Option<super::Primitive> {
            None
        }

        /// # Safety
        /// `self` must not be moved, changed or dropped while the result is in use.
        unsafe fn source(&self) -> Source;
    }

    pub trait Writable<K>: Readable<K> {
        /// # Safety
        /// `self` must not be touched in any way while the result is in use.
        unsafe fn sink(&mut self) -> Sink;
    }
}

impl<T: IntoBytes + Immutable + ?Sized> Readable<Inline> for T {
    const HAS_DESTRUCTOR: bool = needs_drop::<T>();

    fn number() -> Option<Primitive> {
        number_named(std::any::type_name::<T>())
    }

    #[inline(always)]
    unsafe fn source(&self) -> Source {
        let bytes = self.as_bytes();
        // SAFETY: the bytes are initialised, and the caller keeps them as they are.
        unsafe { Source::bytes(bytes.as_ptr(), bytes.len()) }
    }
}

impl<T: FromBytes + IntoBytes + Immutable + ?Sized> Writable<Inline> for T {
    #[inline(always)]
    unsafe fn sink(&mut self) -> Sink {
        let bytes = self.as_mut_bytes();
        // SAFETY: any bytes make a `T`, and the caller leaves them alone.
        unsafe { Sink::bytes(bytes.as_mut_ptr(), bytes.len()) }
    }
}

/// What a type of this name is, or holds in arrays. Bytes may stand for anything, so they do not count.
fn number_named(name: &str) -> Option<Primitive> {
    use Primitive::*;
    Some(match name.trim_start_matches('[').split([';', ']']).next()? {
        "i16" => Int16,
        "u16" => Uint16,
        "i32" => Int32,
        "u32" => Uint32,
        "i64" | "isize" => Int64,
        "u64" | "usize" => Uint64,
        "f32" => Float,
        "f64" => Double,
        _ => return None,
    })
}

/// Tells the kind of number in such data.
#[inline(always)]
pub(super) fn number_in<K, D: Data<K> + ?Sized>(_: &D) -> fn() -> Option<Primitive> {
    D::number
}

/// Enters a call that sends or receives such data.
#[inline(always)]
pub(super) fn entering<K, D: Data<K> + ?Sized>(
    name: Name,
    _: &D,
) -> impl FnOnce(&Communicator) -> Entered + use<K, D> {
    move |comm| {
        let call = comm.enter(name);
        comm.declare([D::number; 2]);
        call
    }
}

macro_rules! readable_target {
    ($(<$($param:ident $(: ?$sized:ident)?),*> $pointer:ty as $kind:ty => $target:ty as $inner:ty;)*) => {$(
        impl<$($param $(: ?$sized)?),*> Readable<$kind> for $pointer
        where
            $target: Readable<$inner>,
        {
            const HAS_DESTRUCTOR: bool = <$target as Readable<$inner>>::HAS_DESTRUCTOR;

            fn number() -> Option<Primitive> {
                <$target as Readable<$inner>>::number()
            }

            #[inline(always)]
            unsafe fn source(&self) -> Source {
                // SAFETY: the target stays as it is for as long as the pointer does.
                unsafe { <$target as Readable<$inner>>::source(self) }
            }
        }
    )*};
}

macro_rules! writable_target {
    ($(<$($param:ident $(: ?$sized:ident)?),*> $pointer:ty as $kind:ty => $target:ty as $inner:ty;)*) => {$(
        impl<$($param $(: ?$sized)?),*> Writable<$kind> for $pointer
        where
            $target: Writable<$inner>,
        {
            #[inline(always)]
            unsafe fn sink(&mut self) -> Sink {
                // SAFETY: the pointer is the only way to its target.
                unsafe { <$target as Writable<$inner>>::sink(self) }
            }
        }
    )*};
}

readable_target! {
    <T> Vec<T> as Heap => [T] as Inline;
    <T> Memory<T> as Heap => [T] as Inline;
    <> String as Heap => str as Inline;
    <T: ?Sized> Box<T> as Heap => T as Inline;
    <K, T: ?Sized> Arc<T> as Through<K> => T as K;
    <K, T: ?Sized> &T as Through<K> => T as K;
    <K, T: ?Sized> &mut T as Through<K> => T as K;
}

writable_target! {
    <T> Vec<T> as Heap => [T] as Inline;
    <T> Memory<T> as Heap => [T] as Inline;
    <T: ?Sized> Box<T> as Heap => T as Inline;
    <K, T: ?Sized> &mut T as Through<K> => T as K;
}

/// The part of a buffer that a [`Datatype`] picks out, sent or received with no copy of your own.
/// It borrows or owns the buffer, as `B` does.
///
/// ```
/// use weft::mpi::{Mpi, View};
///
/// Mpi::threads(2, |world| {
///     if world.rank() == 0 {
///         let matrix = [1, 2, 3, 4, 5, 6];
///         // The second column of two rows of three.
///         return world.send(&View::strided(&matrix[1..], 2, 1, 3)?, 1, 0);
///     }
///     assert_eq!(world.recv_vec::<i32>(0, 0)?.0, [2, 5]);
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct View<B> {
    buffer: B,
    /// The bytes that the buffer had when the items were checked against it.
    len: u64,
    origin: usize,
    count: u64,
    datatype: Datatype,
}

impl<B> View<B> {
    /// `count` items of `datatype`. Fails if any of their bytes lies outside the buffer.
    pub fn new<K>(buffer: B, count: usize, datatype: &Datatype) -> Result<Self>
    where
        B: Data<K>,
    {
        Self::with_origin(buffer, 0, count, datatype)
    }

    /// Like [`new`](Self::new), with displacement 0 at byte `origin`, so that others may be negative.
    pub fn with_origin<K>(
        buffer: B,
        origin: usize,
        count: usize,
        datatype: &Datatype,
    ) -> Result<Self>
    where
        B: Data<K>,
    {
        // SAFETY: the source is never read.
        let whole = unsafe { buffer.source() };
        if whole.contiguous().is_none() {
            let message = "a view cannot be made of a view with gaps; nest the datatypes instead";
            return Err(Error::new(ErrorClass::Buffer, message));
        }
        let (count, len) = (count as u64, whole.len() as usize);
        let span = datatype.span(count)?;
        let [start, end] = [span.start, span.end].map(|at| i128::from(at) + origin as i128);
        if !span.is_empty() && (start < 0 || end > len as i128) {
            return Err(datatype::Error::OutOfBounds { start, end, len }.into());
        }
        datatype.commit();
        Ok(Self { buffer, len: whole.len(), origin, count, datatype: datatype.clone() })
    }

    /// `count` runs of `length` elements, each starting `stride` elements after the one before.
    pub fn strided<K, T>(buffer: B, count: usize, length: usize, stride: usize) -> Result<Self>
    where
        B: Data<K> + AsRef<[T]>,
    {
        let element = Datatype::contiguous(size_of::<T>() as u64, Primitive::Byte.datatype())?;
        let stride = i64::try_from(stride).map_err(|_| datatype::Error::TypeTooLarge)?;
        Self::new(buffer, 1, &Datatype::vector(count as u64, length as u64, stride, &element)?)
    }

    /// The whole buffer.
    pub fn get_ref(&self) -> &B {
        &self.buffer
    }

    /// Gives the buffer back.
    pub fn into_inner(self) -> B {
        self.buffer
    }
}

const CHECKED: &str = "the view was checked when it was made";
/// A crate may implement `Clone` for a box of its own unsized type, in any way.
const RESIZED: &str = "cloning a view changed the length of its buffer";

impl<K, B: Readable<K>> Readable<Viewed<K>> for View<B> {
    const HAS_DESTRUCTOR: bool = B::HAS_DESTRUCTOR;

    unsafe fn source(&self) -> Source {
        // SAFETY: the items lie within the buffer, whose length has not changed.
        unsafe {
            let whole = self.buffer.source();
            assert!(whole.len() == self.len, "{RESIZED}");
            let start = whole.contiguous().expect(CHECKED);
            Source::typed(start.wrapping_add(self.origin), self.count, &self.datatype)
                .expect(CHECKED)
        }
    }
}

impl<K, B: Writable<K>> Writable<Viewed<K>> for View<B> {
    unsafe fn sink(&mut self) -> Sink {
        // SAFETY: the items lie within the buffer, whose length has not changed.
        unsafe {
            let whole = self.buffer.sink();
            assert!(whole.len() == self.len, "{RESIZED}");
            let start = whole.contiguous().expect(CHECKED);
            Sink::typed(start.wrapping_add(self.origin), self.count, &self.datatype).expect(CHECKED)
        }
    }
}

/// A vector of zeros, or an error where `vec!` would abort.
pub(super) fn zeroed<T: FromBytes>(len: usize) -> Result<Vec<T>> {
    T::new_vec_zeroed(len).map_err(|_| {
        let message = format_args!("no memory for {len} values of {} bytes", size_of::<T>());
        Error::new(ErrorClass::NoMem, message)
    })
}
