//! An endpoint's async calls.
//!
//! Each takes effect within the poll that completes it. Until then it holds only a place in a
//! queue, which is why it can be dropped at any time.

use std::cell::Cell;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use zerocopy::{Immutable, IntoBytes};

use super::events::Vigil;
use super::mailbox::Mailbox;
use super::shared::Shared;
use super::steps::Taking;
use super::waiting::Topic;
use super::{Endpoint, Envelope, Event, Filter, Message, next_event};
use crate::endpoint::driver::{Core, Driver, Ticket, Waiter};
use crate::endpoint::{Error, Peer};
use crate::support::table::Key;

/// Waits in a row that may end at once, before one gives the executor's other tasks a turn.
const LONGEST_STREAK: u32 = 128;

thread_local! {
    static STREAK: Cell<u32> = const { Cell::new(0) };
}

/// These work under any executor, and every one is cancel-safe: a future that is dropped before
/// it completes has had no effect. The first that has to wait starts a thread, which from then on
/// moves messages while no call does.
///
/// ```
/// use weft::endpoint::{Endpoint, Error};
///
/// # tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
/// let (server, client) = (Endpoint::builder().build()?, Endpoint::builder().build()?);
/// let to_server = client.connect(server.address())?;
/// client.send_async(to_server, 7, b"hello").await?;
///
/// let caller = server.accept_async().await?;
/// assert_eq!(*server.recv_async(caller).await?, *b"hello");
/// # Ok::<(), Error>(())
/// # }).unwrap();
/// ```
impl Endpoint {
    /// Waits for room in the queue to `peer`, and puts a copy of `data` there. The message is sent
    /// if and only if this gives `Ok`, which does not prove that it will be received.
    ///
    /// The queue holds 2 MiB, in which a longer message counts as 1 MiB. Senders get room in the
    /// order in which they began to wait. To spare the copy, use [`start_send`](Self::start_send)
    /// and [`Request::done_async`](super::Request::done_async).
    pub fn send_async<'a, T: IntoBytes + Immutable>(
        &'a self,
        peer: Peer,
        tag: u64,
        data: &'a [T],
    ) -> impl Future<Output = Result<(), Error>> + Send + use<'a, T> {
        let data = data.as_bytes();
        async move {
            let reserve = |core: &mut Core<Mailbox>, ticket| core.reserve(peer, data.len(), ticket);
            Wait::new(&self.shared, Topic::Room(peer), reserve).await?;
            if self.shared.send_copy(Envelope { peer, tag, len: data.len() }, data)? {
                // Without a thread, the message still moves during later calls.
                let _ = Driver::start_thread(&self.shared);
            }
            Ok(())
        }
    }

    /// Waits until nothing that [`send_async`](Self::send_async) has queued is left, for any peer.
    /// It fails with the first error that such a message has met since the last flush.
    pub async fn flush_async(&self) -> Result<(), Error> {
        Wait::new(&self.shared, Topic::Flushed, |core, _| {
            let outbox = &mut core.handler.outbox;
            outbox.is_empty().then(|| outbox.failure.take().map_or(Ok(()), Err))
        })
        .await
    }

    /// As [`recv`](Self::recv). If it is dropped, a message on its way keeps its place.
    pub fn recv_async<F: Into<Filter>>(
        &self,
        from: F,
    ) -> impl Future<Output = Result<Message, Error>> + Send + use<'_, F> {
        let (filter, limit, vigil) =
            (from.into(), self.shared.limits.max_message, Vigil::default());
        Wait::new(&self.shared, filter.into(), move |core, _| {
            loop {
                if let Taking::Done(result) = core.take(filter, limit, &vigil)? {
                    return Some(result);
                }
            }
        })
    }

    /// Waits for a peer that has called this endpoint. Each is given once, oldest first. One that
    /// has gone again is given only while messages from it remain.
    ///
    /// A peer need not be accepted in order to be received from.
    pub async fn accept_async(&self) -> Result<Peer, Error> {
        Wait::new(&self.shared, Topic::Caller, |core, _| match core.handler.closed {
            true => Some(Err(Error::Closed)),
            false => core.handler.next_caller().map(Ok),
        })
        .await
    }

    /// As [`event`](Self::event).
    pub async fn event_async(&self) -> Result<Event, Error> {
        Wait::new(&self.shared, Topic::Event, |core, _| next_event(core)).await
    }
}

/// Waits for an operation to end, and leaves it to be collected.
pub(super) async fn end_of(shared: &Arc<Shared>, key: Key) {
    Wait::new(shared, Topic::End(key), |core, _| core.handler.has_ended(key).then_some(())).await;
}

/// Waits in the queue of `topic` until `ready` gives a result.
struct Wait<'a, F> {
    shared: &'a Arc<Shared>,
    topic: Topic,
    waiter: Waiter,
    ready: F,
}

impl<'a, R, F: FnMut(&mut Core<Mailbox>, Ticket) -> Option<R>> Wait<'a, F> {
    fn new(shared: &'a Arc<Shared>, topic: Topic, ready: F) -> Self {
        Self { shared, topic, waiter: Waiter::default(), ready }
    }
}

impl<R, F: FnMut(&mut Core<Mailbox>, Ticket) -> Option<R> + Unpin> Future for Wait<'_, F> {
    type Output = R;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<R> {
        let streak = STREAK.replace(0);
        if streak == LONGEST_STREAK {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        let Self { shared, topic, waiter, ready } = self.get_mut();
        let step = |core: &mut Core<Mailbox>, ticket| {
            let result = ready(core, ticket);
            match result {
                Some(_) => core.handler.stop_waiting(*topic, ticket),
                None => core.handler.waiting.join(*topic, ticket),
            }
            result
        };
        let poll = shared.fused(|_| Driver::poll(shared, waiter, context, step));
        if poll.is_ready() {
            STREAK.set(streak + 1);
        }
        poll
    }
}

impl<F> Drop for Wait<'_, F> {
    fn drop(&mut self) {
        let Self { shared, topic, waiter, .. } = self;
        shared.fused(|driver| {
            driver.forget(waiter, |core, ticket| core.handler.stop_waiting(*topic, ticket));
        });
    }
}
