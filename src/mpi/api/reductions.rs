//! Typed reductions.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::slice;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::abort_on_panic;
use super::ops::{Method, Reduction};
use crate::datatype::{Datatype, Primitive};
use crate::mpi::raw::{self, Op, Operands};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

impl Communicator {
    /// Combines the ranks' values, element by element, and leaves the same result on all.
    ///
    /// ```
    /// use weft::mpi::{Mpi, ops};
    ///
    /// Mpi::threads(3, |world| {
    ///     let mut values = [1, world.rank()];
    ///     world.allreduce(&mut values, ops::Sum)?;
    ///     assert_eq!(values, [3, 3]);
    ///     let largest = world.allreduce_value(world.rank() + 1, |a: u32, b: u32| a.max(b))?;
    ///     assert_eq!(largest, 3);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    #[inline]
    pub fn allreduce<T>(&self, values: &mut [T], op: impl Reduction<T>) -> Result<()> {
        let _call = self.enter(&"MPI_Allreduce");
        self.report(reduction(None, values, op, |operands, op| raw::allreduce(self, operands, op)))
    }

    /// Like [`allreduce`](Self::allreduce), with the result in another slice of the same length.
    #[inline]
    pub fn allreduce_into<T>(
        &self,
        values: &[T],
        result: &mut [T],
        op: impl Reduction<T>,
    ) -> Result<()> {
        let _call = self.enter(&"MPI_Allreduce");
        let lengths = (values.len(), result.len());
        let reduced =
            reduction(Some(values), result, op, |operands, op| raw::allreduce(self, operands, op));
        self.report(if lengths.0 == lengths.1 { reduced } else { Err(unequal(lengths)) })
    }

    /// Like [`allreduce`](Self::allreduce), for one value.
    #[inline]
    pub fn allreduce_value<T>(&self, mut value: T, op: impl Reduction<T>) -> Result<T> {
        self.allreduce(slice::from_mut(&mut value), op).map(|()| value)
    }

    /// Like [`allreduce`](Self::allreduce), but only the root's values are replaced.
    #[inline]
    pub fn reduce<T>(
        &self,
        values: &mut [T],
        op: impl Reduction<T>,
        root: impl Into<Rank>,
    ) -> Result<()> {
        let _call = self.enter(&"MPI_Reduce");
        let root = root.into();
        let run = |operands: Operands<'_>, op: Op<'_>| raw::reduce(self, operands, op, root);
        let (start, count) = (values.as_mut_ptr(), values.len());
        let send = (root != self.rank()).then_some(start.cast_const());
        // SAFETY: the slice is borrowed exclusively, and only the root uses its receive buffer.
        self.report(unsafe { reduction_at(send, start, count, op, run) })
    }

    /// Replaces the values with the combination of those of ranks 0 to this one.
    pub fn scan<T>(&self, values: &mut [T], op: impl Reduction<T>) -> Result<()> {
        let _call = self.enter(&"MPI_Scan");
        self.report(reduction(None, values, op, |operands, op| raw::scan(self, operands, op)))
    }

    /// Replaces the values with the combination of those of all lower ranks. Rank 0 keeps its own.
    pub fn exscan<T>(&self, values: &mut [T], op: impl Reduction<T>) -> Result<()> {
        let _call = self.enter(&"MPI_Exscan");
        self.report(reduction(None, values, op, |operands, op| raw::exscan(self, operands, op)))
    }
}

/// Slices of unequal length take part with no values, so that the other ranks fail and do not wait.
#[inline(always)]
fn reduction<T>(
    send: Option<&[T]>,
    receive: &mut [T],
    op: impl Reduction<T>,
    run: impl FnOnce(Operands<'_>, Op<'_>) -> Result<()>,
) -> Result<()> {
    let count = if send.is_none_or(|send| send.len() == receive.len()) { receive.len() } else { 0 };
    // SAFETY: both slices hold `count` values, and the borrows keep them apart.
    unsafe { reduction_at(send.map(<[T]>::as_ptr), receive.as_mut_ptr(), count, op, run) }
}

/// # Safety
/// The pointers must meet the terms of [`Operands::new`] for `count` values.
#[inline(always)]
unsafe fn reduction_at<T>(
    send: Option<*const T>,
    receive: *mut T,
    count: usize,
    op: impl Reduction<T>,
    run: impl FnOnce(Operands<'_>, Op<'_>) -> Result<()>,
) -> Result<()> {
    let run = |datatype: &Datatype, op: Op<'_>| {
        let send = send.map(<*const T>::cast);
        // SAFETY: the caller vouches for the memory, and one item of the datatype is one `T`.
        run(unsafe { Operands::new(send, receive.cast(), count as u64, datatype) }, op)
    };
    let closure = match op.method() {
        Method::Predefined(operation, primitive) => {
            return abort_on_panic(|| run(primitive.datatype(), operation.into()));
        }
        Method::Closure(closure) => closure,
    };
    let in_closure = AtomicBool::new(false);
    let combine = |left: *const u8, right: *mut u8, count: u64| {
        in_closure.store(true, Relaxed);
        // SAFETY: a reduction passes `count` items, each of which is a `T`.
        unsafe { apply_closure(&closure, left, right, count) };
        in_closure.store(false, Relaxed);
    };
    let datatype = Datatype::contiguous(size_of::<T>() as u64, Primitive::Byte.datatype())?;
    // A collective withdraws its messages as it unwinds, so the closure's panic can be passed on.
    catch_unwind(AssertUnwindSafe(|| run(&datatype, Op::User(&combine)))).unwrap_or_else(|panic| {
        match in_closure.load(Relaxed) {
            true => resume_unwind(panic),
            false => abort_on_panic(|| resume_unwind(panic)),
        }
    })
}

/// Sets each value at `right` to `closure(left, right)`.
///
/// # Safety
/// Both must hold `count` values, of a type that any bytes are valid for.
#[inline(always)]
pub(super) unsafe fn apply_closure<T>(
    closure: &impl Fn(T, T) -> T,
    left: *const u8,
    right: *mut u8,
    count: u64,
) {
    let (left, right) = (left.cast::<T>(), right.cast::<T>());
    for index in 0..count as usize {
        // SAFETY: the caller's terms.
        unsafe {
            let (left, right) = (left.add(index), right.add(index));
            right.write_unaligned(closure(left.read_unaligned(), right.read_unaligned()));
        }
    }
}

#[cold]
fn unequal((values, result): (usize, usize)) -> Error {
    let message =
        format_args!("there are {values} values to reduce, but room for {result} results");
    Error::new(ErrorClass::Count, message)
}
