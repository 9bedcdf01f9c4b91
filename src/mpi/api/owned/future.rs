//! Awaiting a request, under any executor.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::{Failed, Persistent, Request};
use crate::mpi::api::abort_on_panic;
use crate::mpi::{Result, Status};

/// Awaiting a request is like [`wait`](Request::wait), but blocks no thread. It works under any
/// executor, and is cancel-safe: a request that was polled through `&mut` can be awaited again.
///
/// Once it has given its output it has no buffer, and awaiting or waiting for it again panics.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> weft::mpi::Result<()> {
/// # let mpi = weft::mpi::Mpi::init()?;
/// # let (world, other) = (mpi.world(), 0);
/// let receive = world.irecv([0u32; 3], other, 0)?;
/// world.isend([1u32, 2, 3], other, 0)?.await?;
/// assert_eq!(receive.await?.0, [1, 2, 3]);
/// # Ok(())
/// # }
/// ```
impl<B: Send + 'static> Future for Request<B> {
    type Output = Result<(B, Status), Failed<B>>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let outcome = ready!(self.poll_finish(context));
        Poll::Ready(self.hand_back(outcome))
    }
}

/// The buffer is on the heap.
impl<B: Send + 'static> Unpin for Request<B> {}

impl<B: Send + 'static> Request<B> {
    fn poll_finish(&mut self, context: &Context<'_>) -> Poll<Result<Status>> {
        let _call = self.comm.enter(&"MPI_Test");
        let Some(id) = self.active else { return Poll::Ready(Ok(Status::EMPTY)) };
        let runtime = self.comm.runtime();
        let completion =
            ready!(abort_on_panic(|| runtime.poll_for_executor(id, &mut self.waiter, context)));
        self.active = None;
        Poll::Ready(self.comm.report(completion.into_result()))
    }
}

impl<B: Send + 'static> Persistent<B> {
    /// Like [`wait`](Self::wait), but blocks no thread. If it is dropped, the round goes on.
    pub async fn finished(&mut self) -> Result<Status> {
        /// The request outlives this future, whose waker must not be counted on afterwards.
        struct Awaited<'a, B: Send + 'static>(&'a mut Request<B>);
        impl<B: Send + 'static> Drop for Awaited<'_, B> {
            fn drop(&mut self) {
                self.0.stop_awaiting();
            }
        }
        let awaited = Awaited(&mut self.request);
        poll_fn(|context| awaited.0.poll_finish(context)).await
    }
}
