//! Nonblocking calls on borrowed buffers.

use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use smallvec::SmallVec;

use super::data::entering;
use super::lists::sealed::Handle;
use super::{Buffer, Data, Message, abort_on_panic};
use crate::datatype::Sink;
use crate::mpi::raw::{self, Harvest, Quorum, RequestId, SendMode};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status, Tag};

/// Starts nonblocking operations on borrowed buffers. See [`Communicator::scope`].
///
/// A buffer cannot be touched while the scope may be using it:
///
/// ```compile_fail,E0506
/// # fn f(world: &weft::mpi::Communicator) -> weft::mpi::Result<()> {
/// let mut value = 0;
/// world.scope(|scope| {
///     std::mem::forget(scope.irecv(&mut value, 0, 0)?);
///     value = 1;
///     Ok(())
/// })
/// # }
/// ```
///
/// It must outlive the scope:
///
/// ```compile_fail,E0597
/// # fn f(world: &weft::mpi::Communicator) -> weft::mpi::Result<()> {
/// world.scope(|scope| {
///     let value = 0;
///     scope.isend(&value, 0, 0)?;
///     Ok(())
/// })
/// # }
/// ```
///
/// And no request can leave the scope:
///
/// ```compile_fail
/// # fn f(world: &weft::mpi::Communicator) {
/// let escaped = world.scope(|scope| scope.isend(&0, 0, 0));
/// # }
/// ```
pub struct Scope<'scope, 'env: 'scope> {
    ledger: &'scope Ledger<'scope>,
    /// Both are invariant, so that a borrow cannot be cut shorter than the scope.
    lifetimes: PhantomData<(&'scope mut &'scope (), &'env mut &'env ())>,
}

/// The requests of a scope. It lives on the stack of [`Communicator::scope`], where it cannot be
/// leaked, and dropping it withdraws those that are left.
struct Ledger<'comm> {
    comm: &'comm Communicator,
    open: RefCell<Open>,
}

#[derive(Default)]
struct Open {
    /// A slot whose request has been taken holds [`RequestId::SENT`].
    slots: SmallVec<[RequestId; 64]>,
    vacant: SmallVec<[u32; 8]>,
}

impl Communicator {
    /// Runs `body`, which may start nonblocking operations on borrowed buffers, and then waits for
    /// all that it has not waited for itself. The result is `body`'s, or else the first error of
    /// those. If `body` fails or panics, they are cancelled first.
    ///
    /// ```
    /// weft::mpi::Mpi::threads(2, |world| {
    ///     let other = 1 - world.rank();
    ///     let (mine, mut theirs) = ([world.rank(); 1000], [0u32; 1000]);
    ///     world.scope(|scope| {
    ///         scope.irecv(&mut theirs, other, 0)?;
    ///         scope.isend(&mine, other, 0)?;
    ///         Ok(())
    ///     })?;
    ///     assert_eq!(theirs, [other; 1000]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    #[inline]
    pub fn scope<'env, T>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<T>,
    ) -> Result<T> {
        let ledger = Ledger { comm: self, open: RefCell::default() };
        let value = body(&Scope { ledger: &ledger, lifetimes: PhantomData })?;
        self.report(ledger.drain()).map(|()| value)
    }
}

impl<'scope> Scope<'scope, '_> {
    /// Starts a [`send`](Communicator::send).
    #[inline]
    pub fn isend<K>(
        &self,
        data: &'scope (impl Data<K> + ?Sized),
        to: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<Pending<'scope>> {
        self.send(entering(&"MPI_Isend", data), data, to.into(), tag.into(), SendMode::Standard)
    }

    /// Starts an [`ssend`](Communicator::ssend).
    pub fn issend<K>(
        &self,
        data: &'scope (impl Data<K> + ?Sized),
        to: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<Pending<'scope>> {
        self.send(entering(&"MPI_Issend", data), data, to.into(), tag.into(), SendMode::Synchronous)
    }

    /// Starts a [`recv`](Communicator::recv).
    #[inline]
    pub fn irecv<K, B: Buffer<K> + ?Sized>(
        &self,
        buffer: &'scope mut B,
        from: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<Pending<'scope, B>> {
        let (from, tag) = (from.into(), tag.into());
        let enter = entering(&"MPI_Irecv", &*buffer);
        self.receive(buffer, |sink| raw::irecv_as(enter, self.ledger.comm, sink, from, tag))
    }

    /// Starts to receive a matched message.
    pub fn imrecv<K, B: Buffer<K> + ?Sized>(
        &self,
        buffer: &'scope mut B,
        mut message: Message,
    ) -> Result<Pending<'scope, B>> {
        let _call = entering(&"MPI_Imrecv", &*buffer)(self.ledger.comm);
        if !self.ledger.comm.is_of_same_rank(&message.comm) {
            let text = "the message was probed by another rank of this process; receive it there";
            return self.ledger.comm.report(Err(Error::new(ErrorClass::Comm, text)));
        }
        self.receive(buffer, |sink| message.start(sink))
    }

    /// Enters a request that `start` makes on the scope's communicator.
    pub(super) fn start_with(
        &self,
        start: impl FnOnce(&Communicator) -> Result<RequestId>,
    ) -> Result<Pending<'scope>> {
        self.start(NonNull::dangling(), || start(self.ledger.comm))
    }

    #[inline(always)]
    fn send<K>(
        &self,
        enter: impl FnOnce(&Communicator) -> raw::Entered,
        data: &'scope (impl Data<K> + ?Sized),
        to: Rank,
        tag: Tag,
        mode: SendMode,
    ) -> Result<Pending<'scope>> {
        // SAFETY: the data is borrowed for the whole scope, whose ledger completes the send.
        let source = unsafe { data.source() };
        self.start(NonNull::dangling(), || {
            raw::isend_as::<false, _>(enter, self.ledger.comm, &source, to, tag, mode)
        })
    }

    #[inline(always)]
    fn receive<K, B: Buffer<K> + ?Sized>(
        &self,
        buffer: &'scope mut B,
        start: impl FnOnce(Sink) -> Result<RequestId>,
    ) -> Result<Pending<'scope, B>> {
        let mut buffer = NonNull::from(buffer);
        // SAFETY: the buffer is borrowed for the whole scope, whose ledger completes the receive.
        let sink = unsafe { buffer.as_mut().sink() };
        self.start(buffer, || start(sink))
    }

    #[inline(always)]
    fn start<B: ?Sized>(
        &self,
        buffer: NonNull<B>,
        start: impl FnOnce() -> Result<RequestId>,
    ) -> Result<Pending<'scope, B>> {
        let ledger = self.ledger;
        let id = ledger.comm.report(abort_on_panic(start))?;
        let slot = if id == RequestId::SENT { 0 } else { ledger.enter(id) };
        Ok(Pending { ledger, id, slot, buffer, borrow: PhantomData })
    }
}

impl Ledger<'_> {
    #[inline(always)]
    fn enter(&self, id: RequestId) -> u32 {
        let open = &mut *self.open.borrow_mut();
        if let Some(slot) = open.vacant.pop() {
            open.slots[slot as usize] = id;
            return slot;
        }
        open.slots.push(id);
        open.slots.len() as u32 - 1
    }

    #[inline(always)]
    fn strike(&self, slot: u32) {
        let open = &mut *self.open.borrow_mut();
        open.slots[slot as usize] = RequestId::SENT;
        if open.vacant.len() + 1 == open.slots.len() {
            open.slots.clear();
            open.vacant.clear();
        } else {
            open.vacant.push(slot);
        }
    }

    /// Waits for every open request, and gives the first error.
    fn drain(&self) -> Result<()> {
        let slots = &mut self.open.borrow_mut().slots;
        if slots.is_empty() {
            return Ok(());
        }
        let _call = self.comm.enter(&"MPI_Waitall");
        let (ids, mut first) = (slots.as_slice(), None);
        abort_on_panic(|| {
            let id_at = |index: usize| Some(ids[index]);
            let report = |_, done: raw::Completion| first = first.take().or(done.error);
            let runtime = self.comm.runtime();
            let waited = runtime.select(Quorum::All, true, Harvest::Take, ids.len(), id_at, report);
            waited.expect("a ledger holds only live requests");
        });
        slots.clear();
        first.map_or(Ok(()), Err)
    }

    #[cold]
    fn withdraw(&self) {
        abort_on_panic(|| {
            for &id in &self.open.borrow().slots {
                let _ = self.comm.runtime().cancel(id);
            }
        });
        // The body's own error or panic is the one to report.
        let _ = self.drain();
    }
}

impl Drop for Ledger<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.open.get_mut().slots.is_empty() {
            self.withdraw();
        }
    }
}

/// An operation started in a [`Scope`]. If this is dropped or forgotten, the operation goes on,
/// and the scope waits for it. `B` is the buffer of a receive.
pub struct Pending<'scope, B: ?Sized = ()> {
    ledger: &'scope Ledger<'scope>,
    id: RequestId,
    slot: u32,
    buffer: NonNull<B>,
    borrow: PhantomData<&'scope mut B>,
}

impl<'scope, B: ?Sized> Pending<'scope, B> {
    /// Waits until it is complete.
    #[inline]
    pub fn wait(self) -> Result<Status> {
        let Self { ledger, id, slot, .. } = self;
        if id == RequestId::SENT {
            return Ok(Status::EMPTY);
        }
        let _call = ledger.comm.enter(&"MPI_Wait");
        let completion = abort_on_panic(|| ledger.comm.runtime().wait(id));
        ledger.strike(slot);
        ledger.comm.report(completion.into_result())
    }

    /// Waits, and gives back the buffer for the rest of the scope.
    pub fn wait_buffer(self) -> Result<(&'scope mut B, Status)> {
        let mut buffer = self.buffer;
        let status = self.wait()?;
        // SAFETY: it was borrowed for the scope, and its only user has finished. A send's is `()`.
        Ok((unsafe { buffer.as_mut() }, status))
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    #[inline]
    pub fn test(&self) -> bool {
        self.ledger.comm.is_complete(self.id)
    }

    /// Withdraws it, unless it has been matched. [`Status::cancelled`] then says which happened.
    pub fn cancel(&self) {
        self.ledger.comm.cancel(self.id);
    }
}

impl<B: ?Sized> Handle for Pending<'_, B> {
    #[inline]
    fn handle(&self) -> Option<(&Communicator, RequestId)> {
        Some((self.ledger.comm, self.id))
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Scope").field(self.ledger.comm).finish()
    }
}

impl<B: ?Sized> fmt::Debug for Pending<'_, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Pending").field(self.ledger.comm).finish()
    }
}
