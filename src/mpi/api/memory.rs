//! Buffers that other ranks can reach directly.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use zerocopy::FromBytes;

use crate::mpi::Result;
use crate::mpi::raw::{self, Allocation};

/// A slice on Weft's own heap, like that of `MPI_Alloc_mem`. Use it as a `Box<[T]>`.
///
/// Large messages in it are faster: ranks on one host map it, and an RDMA adapter keeps it
/// registered. It needs no running [`Mpi`](super::Mpi). After a `fork` it is shared with the
/// child, not copied.
///
/// ```
/// use weft::mpi::{Memory, Mpi};
///
/// Mpi::threads(2, |world| {
///     let mut values = Memory::<f64>::zeroed(100_000)?;
///     if world.rank() == 0 {
///         values.fill(0.5);
///         return world.send(&values, 1, 0);
///     }
///     let (values, _) = world.irecv(values, 0, 0)?.wait()?;
///     assert_eq!(values.iter().sum::<f64>(), 50_000.0);
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
pub struct Memory<T> {
    allocation: Allocation,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: FromBytes + Copy> Memory<T> {
    /// `len` elements whose bytes are all zero. A page takes memory once it is touched.
    pub fn zeroed(len: usize) -> Result<Self> {
        let allocation = raw::allocate(len.saturating_mul(size_of::<T>()), align_of::<T>())?;
        Ok(Self { allocation, len, elements: PhantomData })
    }

    /// A copy of `values`.
    pub fn from_slice(values: &[T]) -> Result<Self> {
        let mut memory = Self::zeroed(values.len())?;
        memory.copy_from_slice(values);
        Ok(memory)
    }
}

impl<T> Deref for Memory<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the allocation is aligned and long enough, and any bytes make a `T`. Peers write
        // to it only during a receive, which borrows it mutably.
        unsafe { std::slice::from_raw_parts(self.allocation.as_ptr().cast(), self.len) }
    }
}

impl<T> DerefMut for Memory<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and this value is its only owner.
        unsafe { std::slice::from_raw_parts_mut(self.allocation.as_ptr().cast(), self.len) }
    }
}

impl<T: fmt::Debug> fmt::Debug for Memory<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(formatter)
    }
}
