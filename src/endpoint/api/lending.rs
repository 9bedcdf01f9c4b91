//! Lends the caller's memory to operations: for one call, for a scope, or by owning it.
//!
//! Each way keeps one rule: the memory is neither used nor freed until its operation has ended.

use std::collections::BTreeSet;
use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::futures::end_of;
use super::mailbox::Stage;
use super::shared::{Shared, deadline};
use super::{Endpoint, Envelope, Filter};
use crate::datatype::{Sink, Source};
use crate::endpoint::{Error, Peer};
use crate::support::lock;
use crate::support::table::Key;

impl Shared {
    /// # Safety
    ///
    /// `data` stays valid and unchanged until the operation has ended.
    unsafe fn lend_to_send(&self, peer: Peer, tag: u64, data: &[u8]) -> Key {
        // SAFETY: the caller's promise.
        let source = unsafe { Source::bytes(data.as_ptr(), data.len()) };
        let envelope = Envelope { peer, tag, len: data.len() };
        self.with(|core| match core.start_send(envelope, &source) {
            Ok(Some(key)) => key,
            ended => core.handler.begin(Stage::Ended(ended.map(|_| envelope))),
        })
    }

    /// Sends a copy of `data`, for which the outbox has given room. Returns whether it is queued.
    pub(super) fn send_copy(&self, envelope: Envelope, data: &[u8]) -> Result<bool, Error> {
        let mut copy = Vec::new();
        let allocated = copy.try_reserve_exact(data.len()).map(|()| copy.extend_from_slice(data));
        // SAFETY: the operation keeps the copy until it has ended.
        let source = unsafe { Source::bytes(copy.as_ptr(), copy.len()) };
        self.with(|core| {
            let allocated = allocated.map_err(|_| Error::OutOfMemory(envelope));
            let started = allocated.and_then(|()| core.start_send(envelope, &source));
            core.handler.queue(envelope, started, copy)
        })
    }

    /// # Safety
    ///
    /// `buffer` stays valid and unused until the operation has ended.
    unsafe fn lend_to_receive(&self, filter: Filter, buffer: &mut [u8]) -> Key {
        let len = buffer.len();
        // SAFETY: the caller's promise.
        let sink = unsafe { Sink::bytes(buffer.as_mut_ptr(), len) };
        self.with(|core| core.start_receive(filter, sink))
    }
}

impl Endpoint {
    /// Sends a message, and returns once `data` is free again.
    ///
    /// A short message is buffered at its receiver while that has room. Any other waits until it
    /// is received, so two endpoints must not both `send` first: use [`scope`](Self::scope) or
    /// [`start_send`](Self::start_send) to exchange. Success does not prove that it was received.
    pub fn send<T: IntoBytes + Immutable>(
        &self,
        peer: Peer,
        tag: u64,
        data: &[T],
    ) -> Result<(), Error> {
        let data = data.as_bytes();
        // SAFETY: the send ends before this returns or unwinds.
        let source = unsafe { Source::bytes(data.as_ptr(), data.len()) };
        let envelope = Envelope { peer, tag, len: data.len() };
        match self.shared.with(|core| core.start_send(envelope, &source))? {
            Some(key) => self.shared.finish(key).map(drop),
            None => Ok(()),
        }
    }

    /// Receives a message straight into the start of `buffer`. One that does not fit fills the
    /// buffer and gives [`Error::Truncated`].
    pub fn recv_into<T: FromBytes + IntoBytes>(
        &self,
        from: impl Into<Filter>,
        buffer: &mut [T],
    ) -> Result<Envelope, Error> {
        // SAFETY: the receive ends before this returns or unwinds.
        let key = unsafe { self.shared.lend_to_receive(from.into(), buffer.as_mut_bytes()) };
        self.shared.finish(key)
    }

    /// Like [`recv_into`](Self::recv_into), but gives `None` if no message has begun to arrive in
    /// `time`, which may be zero. One that has begun is waited for.
    pub fn recv_into_timeout<T: FromBytes + IntoBytes>(
        &self,
        from: impl Into<Filter>,
        buffer: &mut [T],
        time: Duration,
    ) -> Result<Option<Envelope>, Error> {
        let deadline = deadline(time);
        // SAFETY: the receive ends before this returns or unwinds.
        let key = unsafe { self.shared.lend_to_receive(from.into(), buffer.as_mut_bytes()) };
        if !self.shared.ends_by(deadline, key) {
            self.shared.with(|core| core.cancel(key));
        }
        match self.shared.finish(key) {
            Err(Error::Cancelled) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    /// Starts to send `data`, which the request gives back.
    pub fn start_send<T>(&self, peer: Peer, tag: u64, data: Vec<T>) -> Request<T>
    where
        T: IntoBytes + Immutable + Copy + Send + 'static,
    {
        // SAFETY: the request keeps the allocation, or leaks it, until the send has ended.
        let key = unsafe { self.shared.lend_to_send(peer, tag, data.as_bytes()) };
        Request { shared: Arc::clone(&self.shared), key, buffer: Some(data) }
    }

    /// Starts to receive into `buffer`, which the request gives back with its length unchanged.
    pub fn start_recv<T>(&self, from: impl Into<Filter>, mut buffer: Vec<T>) -> Request<T>
    where
        T: FromBytes + IntoBytes + Copy + Send + 'static,
    {
        // SAFETY: the request keeps the allocation, or leaks it, until the receive has ended.
        let key = unsafe { self.shared.lend_to_receive(from.into(), buffer.as_mut_bytes()) };
        Request { shared: Arc::clone(&self.shared), key, buffer: Some(buffer) }
    }

    /// Runs `body`, which may start operations on borrowed buffers, and ends them all.
    ///
    /// After `Ok`, it waits for the operations that `body` did not, and fails if one does. After an
    /// error or a panic it cancels them, and disconnects any peer that keeps one going for longer
    /// than the [linger](crate::endpoint::Builder::linger) time.
    ///
    /// ```
    /// # use weft::endpoint::{Endpoint, Error};
    /// let endpoint = Endpoint::builder().build()?;
    /// let me = endpoint.connect(endpoint.address())?;
    /// let (outgoing, mut incoming) = (vec![1.5f64; 100_000], vec![0.0f64; 100_000]);
    /// endpoint.scope(|scope| {
    ///     scope.send(me, 0, &outgoing);
    ///     scope.recv_into(me, &mut incoming);
    ///     Ok::<_, Error>(())
    /// })?;
    /// assert_eq!(incoming, outgoing);
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// A buffer must outlive the scope:
    ///
    /// ```compile_fail,E0597
    /// # use weft::endpoint::{Endpoint, Error, Filter};
    /// # let endpoint = Endpoint::builder().build().unwrap();
    /// endpoint.scope(|scope| {
    ///     let mut local = [0u8; 8];
    ///     scope.recv_into(Filter::ANY, &mut local);
    ///     Ok::<_, Error>(())
    /// });
    /// ```
    pub fn scope<'env, R, E: From<Error>>(
        &'env self,
        body: impl for<'scope> FnOnce(&'scope Scope<'scope, 'env>) -> Result<R, E>,
    ) -> Result<R, E> {
        let ledger = Ledger { shared: &self.shared, open: Mutex::default() };
        let result = body(&Scope { ledger: &ledger, scope: PhantomData, env: PhantomData })?;
        while let Some(key) = ledger.pop() {
            self.shared.finish(key)?;
        }
        Ok(result)
    }
}

/// A send or receive in progress, which owns its buffer.
///
/// If it is dropped, a send carries on and a receive is cancelled. A message that had already
/// matched the receive is then discarded.
#[must_use = "a request reports its errors only when waited for"]
pub struct Request<T: Send + 'static> {
    shared: Arc<Shared>,
    key: Key,
    /// `None` once it has been given back.
    buffer: Option<Vec<T>>,
}

impl<T: Send + 'static> Request<T> {
    /// Waits for the end, and gives the buffer back whatever happened. A send's envelope names its
    /// receiver.
    pub fn wait(mut self) -> (Result<Envelope, Error>, Vec<T>) {
        (self.shared.finish(self.key), self.buffer.take().unwrap_or_default())
    }

    /// Makes progress, and says whether [`wait`](Self::wait) would return at once.
    pub fn is_done(&self) -> bool {
        self.shared.has_ended(self.key)
    }

    /// Like [`is_done`](Self::is_done), but waits up to `time` for a yes.
    pub fn is_done_within(&self, time: Duration) -> bool {
        self.shared.ends_by(deadline(time), self.key)
    }

    /// Completes once [`wait`](Self::wait) would return at once. Dropping the future leaves the
    /// request as it was.
    pub fn done_async(&self) -> impl Future<Output = ()> + Send + use<'_, T> {
        end_of(&self.shared, self.key)
    }

    /// Makes progress, and says how many bytes have moved so far. The count never falls, and
    /// rises in steps of at most 8 MiB.
    pub fn transferred(&self) -> usize {
        self.shared.transferred(self.key)
    }

    /// Gives it up, even in mid-transfer. Unless it has ended already, it ends in
    /// [`Error::Abandoned`], and an operation that had matched it ends in [`Error::AbandonedBy`],
    /// or with the whole message if that was through. The peer stays usable.
    ///
    /// It does not wait for the peer to answer, only until the buffer is safe to give back.
    ///
    /// ```
    /// # use weft::endpoint::{Endpoint, Error};
    /// # let (endpoint, other) = (Endpoint::builder().build()?, Endpoint::builder().build()?);
    /// # let stalled = endpoint.connect(other.address())?;
    /// let send = endpoint.start_send(stalled, 0, vec![0u8; 1 << 20]);
    /// if !send.is_done_within(std::time::Duration::from_millis(10)) {
    ///     println!("giving up after {} bytes", send.transferred());
    ///     send.abandon();
    /// }
    /// let (result, buffer) = send.wait();
    /// assert_eq!((result, buffer.len()), (Err(Error::Abandoned), 1 << 20));
    /// # Ok::<(), Error>(())
    /// ```
    pub fn abandon(&self) {
        self.shared.with(|core| core.abandon(self.key));
    }

    /// Asks to withdraw it. Unless it has been matched, it then ends in [`Error::Cancelled`]. A
    /// send may need its peer's answer for that.
    pub fn cancel(&self) {
        self.shared.with(|core| core.cancel(self.key));
    }
}

impl<T: Send + 'static> Drop for Request<T> {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.shared.with(|core| {
                let operation = core.handler.operations.get(self.key);
                if operation.is_some_and(|operation| matches!(operation.stage, Stage::Posted)) {
                    core.cancel(self.key);
                }
                core.handler.orphan(self.key, Box::new(buffer));
            });
        }
    }
}

/// The operations of a scope that nobody has waited for. Dropping it ends them.
struct Ledger<'a> {
    shared: &'a Shared,
    open: Mutex<BTreeSet<Key>>,
}

impl Ledger<'_> {
    fn open(&self) -> MutexGuard<'_, BTreeSet<Key>> {
        lock(&self.open)
    }

    fn pop(&self) -> Option<Key> {
        self.open().pop_first()
    }

    fn enter(&self, key: Key) -> ScopedRequest<'_> {
        self.open().insert(key);
        ScopedRequest { ledger: self, key }
    }
}

impl Drop for Ledger<'_> {
    fn drop(&mut self) {
        let keys: Vec<Key> = std::iter::from_fn(|| self.pop()).collect();
        if !keys.is_empty() {
            self.shared.wind_up(&keys);
        }
    }
}

/// Starts operations on buffers that stay borrowed until [`Endpoint::scope`] returns.
pub struct Scope<'scope, 'env: 'scope> {
    ledger: &'scope Ledger<'scope>,
    // Invariant, so that neither lifetime can shrink to admit a shorter borrow.
    scope: PhantomData<&'scope mut &'scope ()>,
    env: PhantomData<&'env mut &'env ()>,
}

impl<'scope> Scope<'scope, '_> {
    /// Starts to send `data`.
    pub fn send<T: IntoBytes + Immutable>(
        &self,
        peer: Peer,
        tag: u64,
        data: &'scope [T],
    ) -> ScopedRequest<'scope> {
        // SAFETY: the borrow lasts until the ledger has ended the send.
        self.ledger.enter(unsafe { self.ledger.shared.lend_to_send(peer, tag, data.as_bytes()) })
    }

    /// Starts to receive into `buffer`.
    pub fn recv_into<T: FromBytes + IntoBytes>(
        &self,
        from: impl Into<Filter>,
        buffer: &'scope mut [T],
    ) -> ScopedRequest<'scope> {
        let (filter, buffer) = (from.into(), buffer.as_mut_bytes());
        // SAFETY: the borrow lasts until the ledger has ended the receive.
        self.ledger.enter(unsafe { self.ledger.shared.lend_to_receive(filter, buffer) })
    }
}

/// An operation of a [`Scope`]. If this is dropped, the scope waits for it instead.
pub struct ScopedRequest<'scope> {
    ledger: &'scope Ledger<'scope>,
    key: Key,
}

impl ScopedRequest<'_> {
    /// Waits for the end. A send's envelope names its receiver.
    pub fn wait(self) -> Result<Envelope, Error> {
        self.ledger.open().remove(&self.key);
        self.ledger.shared.finish(self.key)
    }

    /// As [`Request::is_done`].
    pub fn is_done(&self) -> bool {
        self.ledger.shared.has_ended(self.key)
    }

    /// As [`Request::is_done_within`].
    pub fn is_done_within(&self, time: Duration) -> bool {
        self.ledger.shared.ends_by(deadline(time), self.key)
    }

    /// As [`Request::transferred`].
    pub fn transferred(&self) -> usize {
        self.ledger.shared.transferred(self.key)
    }

    /// As [`Request::abandon`]. [Wait](Self::wait) for it afterwards, or the scope fails with it.
    pub fn abandon(&self) {
        self.ledger.shared.with(|core| core.abandon(self.key));
    }

    /// As [`Request::cancel`]. [Wait](Self::wait) for it afterwards, or the scope fails with it.
    pub fn cancel(&self) {
        self.ledger.shared.with(|core| core.cancel(self.key));
    }
}

impl<T: Send + 'static> fmt::Debug for Request<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Request").finish_non_exhaustive()
    }
}

impl fmt::Debug for Scope<'_, '_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Scope").finish_non_exhaustive()
    }
}

impl fmt::Debug for ScopedRequest<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("ScopedRequest").finish_non_exhaustive()
    }
}
