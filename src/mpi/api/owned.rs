//! Nonblocking requests that own their buffers.

mod future;
mod persistent;

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::lists::sealed::Handle;
use super::{Buffer, Data, Message, abort_on_panic};
use crate::endpoint::driver::Waiter;
use crate::mpi::raw::RequestId;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status, Tag};
pub use persistent::Persistent;

/// A nonblocking operation that owns its buffer until it is complete. It is also a [`Future`].
///
/// Dropping it never waits: a send goes on, and a receive is cancelled. The buffer is then freed
/// once nothing uses it, or leaked if its elements have a destructor.
///
/// ```
/// weft::mpi::Mpi::threads(2, |world| {
///     let other = 1 - world.rank();
///     let receive = world.irecv(vec![0u32; 3], other, 0)?;
///     let send = world.isend(vec![world.rank(); 3], other, 0)?;
///     assert_eq!(receive.wait()?.0, [other; 3]);
///     send.wait()?;
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
///
/// A borrowed buffer needs a [`Scope`](super::Scope), since a request can be forgotten:
///
/// ```compile_fail,E0597
/// # fn f(world: &weft::mpi::Communicator) {
/// let mut value = 0;
/// std::mem::forget(world.irecv(&mut value, 0, 0));
/// # }
/// ```
#[must_use = "dropping a request hides its outcome, and cancels a receive"]
pub struct Request<B: Send + 'static> {
    comm: Communicator,
    /// Set from the start of the operation until its outcome is taken.
    active: Option<RequestId>,
    /// `None` once it has been handed back.
    buffer: Option<Pinned<B>>,
    waiter: Waiter,
    is_receive: bool,
    has_destructor: bool,
    /// Whether the operation points into the buffer.
    is_lent: bool,
}

const SPENT: &str = "a request was used after awaiting it had given its buffer back";

/// A box that may be moved while others point into it.
struct Pinned<B>(NonNull<B>);

// SAFETY: it owns its value, as a box does.
unsafe impl<B: Send> Send for Pinned<B> {}
// SAFETY: as for `Send`.
unsafe impl<B: Sync> Sync for Pinned<B> {}

impl<B> Pinned<B> {
    fn into_inner(self) -> B {
        // SAFETY: the pointer came from a box, and the destructor does not run.
        *unsafe { Box::from_raw(ManuallyDrop::new(self).0.as_ptr()) }
    }
}

impl<B> Drop for Pinned<B> {
    fn drop(&mut self) {
        // SAFETY: the pointer came from a box.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

macro_rules! requests {
    ($($(#[$doc:meta])* $name:ident($peer:ident): $bound:ident, $init:ident, $call:literal;)*) => {$(
        $(#[$doc])*
        pub fn $name<K, B: $bound<K> + Send + 'static>(
            &self,
            buffer: B,
            $peer: impl Into<Rank>,
            tag: impl Into<Tag>,
        ) -> Result<Request<B>, Failed<B>> {
            let _call = self.enter(&$call);
            let mut once = self.$init(buffer, $peer, tag);
            let started = once.start();
            once.request.unless_failed(started)
        }
    )*};
}

impl Communicator {
    requests! {
        /// Starts a [`send`](Self::send) of a buffer that the request owns.
        isend(to): Data, send_init, "MPI_Isend";
        /// Starts an [`ssend`](Self::ssend) of a buffer that the request owns.
        issend(to): Data, ssend_init, "MPI_Issend";
        /// Starts a [`recv`](Self::recv) into a buffer that the request owns.
        irecv(from): Buffer, recv_init, "MPI_Irecv";
    }
}

impl Message {
    /// Starts to receive it into a buffer that the request owns.
    pub fn irecv<K, B: Buffer<K> + Send + 'static>(
        mut self,
        buffer: B,
    ) -> Result<Request<B>, Failed<B>> {
        let _call = super::data::entering(&"MPI_Imrecv", &buffer)(&self.comm);
        let mut request = Request::idle(&self.comm, buffer, true);
        // SAFETY: an active request leaves its buffer alone.
        let started = request.begin(|_, buffer| self.start(unsafe { B::sink(buffer) }));
        request.unless_failed(started)
    }
}

impl<B: Send + 'static> Request<B> {
    /// Waits until it is complete, and gives the buffer back.
    pub fn wait(mut self) -> Result<(B, Status), Failed<B>> {
        let outcome = self.finish();
        self.hand_back(outcome)
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn test(&self) -> bool {
        self.active.is_none_or(|id| self.comm.is_complete(id))
    }

    /// Withdraws it, unless it has been matched. [`Status::cancelled`] then says which happened.
    pub fn cancel(&self) {
        if let Some(id) = self.active {
            self.comm.cancel(id);
        }
    }

    fn idle<K>(comm: &Communicator, buffer: B, is_receive: bool) -> Self
    where
        B: Data<K>,
    {
        Self::holding(comm, buffer, is_receive, B::HAS_DESTRUCTOR)
    }

    pub(super) fn collective(
        comm: &Communicator,
        buffers: B,
        has_destructor: bool,
        start: impl FnOnce(&mut B) -> Result<RequestId>,
    ) -> Result<Self, Failed<B>> {
        let mut request = Self::holding(comm, buffers, false, has_destructor);
        let started = request.begin(|_, buffers| start(buffers));
        request.unless_failed(started)
    }

    fn holding(comm: &Communicator, buffer: B, is_receive: bool, has_destructor: bool) -> Self {
        let buffer = Some(Pinned(NonNull::from(Box::leak(Box::new(buffer)))));
        let (comm, waiter) = (comm.clone(), Waiter::default());
        Self { comm, active: None, buffer, waiter, is_receive, has_destructor, is_lent: true }
    }

    /// A started operation, whose result `value` is withheld until it is complete.
    pub(super) fn giving(comm: &Communicator, id: RequestId, value: B) -> Self {
        let mut request = Self::holding(comm, value, false, true);
        (request.active, request.is_lent) = (Some(id), false);
        request
    }

    fn begin(
        &mut self,
        start: impl FnOnce(&Communicator, &mut B) -> Result<RequestId>,
    ) -> Result<()> {
        if self.active.is_some() {
            let message = "the request is active already; wait for it first";
            return self.comm.report(Err(Error::new(ErrorClass::Request, message)));
        }
        // SAFETY: no operation is using the buffer.
        let buffer = unsafe { self.pointer().as_mut() };
        self.active = Some(self.comm.report(abort_on_panic(|| start(&self.comm, buffer)))?);
        Ok(())
    }

    fn unless_failed(mut self, started: Result<()>) -> Result<Self, Failed<B>> {
        match started {
            Ok(()) => Ok(self),
            Err(error) => Err(Failed { error, buffer: self.take_buffer() }),
        }
    }

    fn finish(&mut self) -> Result<Status> {
        let _call = self.comm.enter(&"MPI_Wait");
        let Some(id) = self.active.take() else { return Ok(Status::EMPTY) };
        self.stop_awaiting();
        self.comm.blocking(|| self.comm.runtime().wait(id).into_result())
    }

    fn stop_awaiting(&mut self) {
        self.comm.runtime().driver.forget(&mut self.waiter, |_, _| {});
    }

    fn hand_back(&mut self, outcome: Result<Status>) -> Result<(B, Status), Failed<B>> {
        match (outcome, self.take_buffer()) {
            (Ok(status), buffer) => Ok((buffer, status)),
            (Err(error), buffer) => Err(Failed { error, buffer }),
        }
    }

    fn pointer(&self) -> NonNull<B> {
        self.buffer.as_ref().expect(SPENT).0
    }

    fn take_buffer(&mut self) -> B {
        assert!(self.active.is_none());
        self.buffer.take().expect(SPENT).into_inner()
    }
}

impl<B: Send + 'static> Drop for Request<B> {
    fn drop(&mut self) {
        let Some(id) = self.active else { return };
        let buffer = self.buffer.take();
        abort_on_panic(|| {
            self.stop_awaiting();
            if self.is_receive {
                self.comm.cancel(id);
            }
            // The engine drops it in mid-step, where a destructor that called MPI would deadlock.
            let memory: Box<dyn Send> = match self.has_destructor {
                _ if !self.is_lent => Box::new(()),
                true => Box::new(ManuallyDrop::new(buffer)),
                false => Box::new(buffer),
            };
            let _ = self.comm.runtime().free(id, Some(memory));
        });
    }
}

/// An error, and the buffer of the request that it ended. `?` turns it into the [`Error`].
#[derive(thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct Failed<B> {
    /// What went wrong.
    pub error: Error,
    /// The buffer, which nothing uses any more.
    pub buffer: B,
}

impl<B> From<Failed<B>> for Error {
    fn from(failed: Failed<B>) -> Self {
        failed.error
    }
}

impl<B: Send + 'static> Handle for Request<B> {
    fn handle(&self) -> Option<(&Communicator, RequestId)> {
        Some((&self.comm, self.active?))
    }
}

impl<B> fmt::Debug for Failed<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(formatter)
    }
}

impl<B: Send + 'static> fmt::Debug for Request<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Request").field(&self.comm).finish()
    }
}
