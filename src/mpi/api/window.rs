//! Windows: memory that other ranks read and write without this one taking part.

mod access;

use std::collections::BTreeMap;
use std::fmt;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::mpi::raw::{self, Backing, LockKind};
use crate::mpi::{
    AttributeKey, Communicator, Error, ErrorClass, Failed, Group, Info, Rank, Result,
};
pub use access::Target;

/// Elements of type `T` that each rank of a communicator opens to the others.
///
/// A peer may be writing them at any time, so there is no reference to them: a rank copies its own
/// with [`load`](Self::load) and [`store`](Self::store). Other accesses are allowed within an epoch, which
/// [`fence`](Self::fence), [`start`](Self::start) or a [`lock`](Self::lock) begins. Those that
/// conflict within one give unspecified values.
///
/// Every rank must [`free`](Self::free) it. Dropping it never waits, and leaves its memory open to
/// the others until the process ends. Errors are returned, and reach no error handler.
///
/// ```
/// use weft::mpi::{Mpi, Window, ops};
///
/// Mpi::threads(3, |world| {
///     let counter = Window::<u64>::allocate(&world, 1)?;
///     counter.lock_all()?;
///     let ticket = counter.fetch_and_op(1, (0, 0), ops::Sum)?;
///     counter.unlock_all()?;
///     assert_eq!(world.allreduce_value(ticket, ops::Sum)?, 0 + 1 + 2);
///     counter.free().map(drop)
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[must_use = "every rank must free a window"]
pub struct Window<T> {
    raw: raw::Window,
    /// Stands behind its requests.
    comm: Communicator,
    /// What it was given, by address. None is dropped while other ranks may use it.
    vectors: BTreeMap<usize, ManuallyDrop<Vec<T>>>,
}

impl<T: Copy + FromBytes + IntoBytes + Immutable> Window<T> {
    /// A window with `len` zeroed elements on this rank. This is the fastest kind, since ranks on
    /// one host map it. Every rank must call the same constructor.
    pub fn allocate(comm: &Communicator, len: usize) -> Result<Self> {
        Self::allocate_with(comm, len, &Info::new())
    }

    /// Like [`allocate`](Self::allocate), with hints such as `weft_accumulate`.
    pub fn allocate_with(comm: &Communicator, len: usize, info: &Info) -> Result<Self> {
        let _call = comm.enter(&"MPI_Win_allocate");
        Self::new(comm, Backing::Allocated(Self::bytes(len)), info)
    }

    /// Like [`allocate`](Self::allocate), but fails unless all ranks share memory.
    pub fn allocate_shared(comm: &Communicator, len: usize) -> Result<Self> {
        Self::allocate_shared_with(comm, len, &Info::new())
    }

    /// Like [`allocate_shared`](Self::allocate_shared), with hints.
    pub fn allocate_shared_with(comm: &Communicator, len: usize, info: &Info) -> Result<Self> {
        let _call = comm.enter(&"MPI_Win_allocate_shared");
        Self::new(comm, Backing::Shared(Self::bytes(len)), info)
    }

    /// A window over `values`, which [`free`](Self::free) gives back.
    /// So does a failure, unless the ranks have lost touch and another may be using it.
    pub fn create(comm: &Communicator, values: Vec<T>) -> Result<Self, Failed<Vec<T>>> {
        let _call = comm.enter(&"MPI_Win_create");
        let mut values = ManuallyDrop::new(values);
        let address = values.as_mut_ptr().expose_provenance();
        match Self::new(comm, Backing::Own(address, Self::bytes(values.len())), &Info::new()) {
            Ok(window) => Ok(Self { vectors: [(address, values)].into(), ..window }),
            Err(error) => {
                use ErrorClass::{Base, Comm, Disp, NoMem, RmaFlavor, Size};
                let agreed = matches!(error.class(), Base | Comm | Disp | NoMem | RmaFlavor | Size);
                let buffer = if agreed { ManuallyDrop::into_inner(values) } else { Vec::new() };
                Err(Failed { error, buffer })
            }
        }
    }

    /// A window with no memory until some is [attached](Self::attach). A [`Target`] in it is an
    /// address in bytes, and not an index.
    pub fn dynamic(comm: &Communicator) -> Result<Self> {
        let _call = comm.enter(&"MPI_Win_create_dynamic");
        Self::new(comm, Backing::Dynamic, &Info::new())
    }

    fn bytes(len: usize) -> i64 {
        len.saturating_mul(size_of::<T>()).try_into().unwrap_or(i64::MAX)
    }

    fn new(parent: &Communicator, backing: Backing, info: &Info) -> Result<Self> {
        let unit = if matches!(backing, Backing::Dynamic) { 1 } else { size_of::<T>().max(1) };
        // SAFETY: `create` neither touches nor drops its vector until the window has been freed.
        let raw = unsafe { raw::Window::new(parent, backing, unit as i64, info) }?;
        Ok(Self { comm: raw.communicator().clone(), raw, vectors: BTreeMap::new() })
    }

    /// Opens `values` in a dynamic window, and gives the address that the others must be told.
    pub fn attach(&mut self, mut values: Vec<T>) -> Result<usize, Failed<Vec<T>>> {
        let _call = self.comm.enter(&"MPI_Win_attach");
        let (address, len) = (values.as_mut_ptr().expose_provenance(), size_of_val(&values[..]));
        let attached = match len {
            0 => Err(Error::new(ErrorClass::RmaAttach, "an empty vector has no address")),
            // SAFETY: the vector is left alone until it is detached, or the window freed.
            _ => unsafe { self.raw.attach(address, len) },
        };
        if let Err(error) = attached {
            return Err(Failed { error, buffer: values });
        }
        self.vectors.insert(address, ManuallyDrop::new(values));
        Ok(address)
    }

    /// Takes back what was attached at `address`.
    pub fn detach(&mut self, address: usize) -> Result<Vec<T>> {
        let _call = self.comm.enter(&"MPI_Win_detach");
        self.raw.detach(address)?;
        Ok(self.vectors.remove(&address).map(ManuallyDrop::into_inner).unwrap_or_default())
    }

    /// Ends the window. Every rank must call it, in no epoch but a fence's. It gives the vector of
    /// [`create`](Self::create), and for other kinds an empty one.
    pub fn free(self) -> Result<Vec<T>> {
        let _call = self.comm.enter(&"MPI_Win_free");
        let created = self.raw.flavor() == raw::Flavor::Create;
        self.raw.free()?;
        let mut vectors: Vec<_> =
            self.vectors.into_values().map(ManuallyDrop::into_inner).collect();
        Ok(vectors.pop().filter(|_| created).unwrap_or_default())
    }
}

impl<T> Window<T> {
    /// The ranks that made it.
    pub fn group(&self) -> &Group {
        self.raw.group()
    }

    /// Its hints, among them `weft_accumulate`, which says how its ranks agreed to accumulate.
    pub fn info(&self) -> Info {
        self.raw.info()
    }

    /// Sets those hints that can change.
    pub fn set_info(&self, info: &Info) {
        self.raw.set_info(info);
    }

    /// Caches `value` in this process, until it is replaced or removed or the window is freed.
    pub fn set_attribute<V: Send + Sync + 'static>(&self, key: &AttributeKey<V>, value: V) {
        self.comm.set_attribute(key, value);
    }

    /// The value under `key`.
    pub fn attribute<V: Send + Sync + 'static>(&self, key: &AttributeKey<V>) -> Option<Arc<V>> {
        self.comm.attribute(key)
    }

    /// Takes away the value under `key`.
    pub fn remove_attribute<V: Send + Sync + 'static>(
        &self,
        key: &AttributeKey<V>,
    ) -> Option<Arc<V>> {
        self.comm.remove_attribute(key)
    }

    /// Completes all accesses since the last fence, and allows new ones. Every rank must call it.
    pub fn fence(&self) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_fence");
        self.raw.fence(false)
    }

    /// Lets `origins` access this rank, until [`wait`](Self::wait).
    pub fn post(&self, origins: &Group) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_post");
        self.raw.post(origins)
    }

    /// Begins an epoch of accesses to `targets`, each of which must [`post`](Self::post).
    pub fn start(&self, targets: &Group) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_start");
        self.raw.start(targets)
    }

    /// Ends the epoch of [`start`](Self::start).
    pub fn complete(&self) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_complete");
        self.raw.complete()
    }

    /// Waits until every origin of [`post`](Self::post) has completed.
    pub fn wait(&self) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_wait");
        self.raw.wait()
    }

    /// Does what [`wait`](Self::wait) does if that need not wait, and says whether it did.
    pub fn test(&self) -> Result<bool> {
        let _call = self.comm.enter(&"MPI_Win_test");
        self.raw.test()
    }

    /// Waits until this rank alone holds the lock of `rank`. Locks are granted in order.
    pub fn lock(&self, rank: impl Into<Rank>) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_lock");
        self.raw.lock(LockKind::Exclusive, rank.into(), false)
    }

    /// Like [`lock`](Self::lock), but others may hold it in this way too.
    pub fn lock_shared(&self, rank: impl Into<Rank>) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_lock");
        self.raw.lock(LockKind::Shared, rank.into(), false)
    }

    /// Completes the accesses to `rank`, and gives up its lock.
    pub fn unlock(&self, rank: impl Into<Rank>) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_unlock");
        self.raw.unlock(rank.into())
    }

    /// Takes a shared lock of every rank.
    pub fn lock_all(&self) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_lock_all");
        self.raw.lock_all(false)
    }

    /// Ends the epoch of [`lock_all`](Self::lock_all).
    pub fn unlock_all(&self) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_unlock_all");
        self.raw.unlock_all()
    }

    /// Waits until the accesses to `rank`, which is locked, have taken effect there.
    pub fn flush(&self, rank: impl Into<Rank>) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_flush");
        self.raw.flush(rank.into(), true)
    }

    /// Like [`flush`](Self::flush), for every rank that is locked.
    pub fn flush_all(&self) -> Result<()> {
        let _call = self.comm.enter(&"MPI_Win_flush_all");
        self.raw.flush_all(true)
    }

    /// Serves other ranks' accesses, and orders this rank's view of memory with theirs.
    pub fn sync(&self) {
        let _call = self.comm.enter(&"MPI_Win_sync");
        self.raw.sync();
    }
}

impl<T> fmt::Debug for Window<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Window(rank {} of {})", self.comm.rank(), self.comm.size())
    }
}
