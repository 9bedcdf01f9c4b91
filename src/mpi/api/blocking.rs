//! Blocking point-to-point calls, and probes.

use std::any::type_name;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::data::{entering, number_in, zeroed};
use super::{Buffer, Data, abort_on_panic};
use crate::datatype::Sink;
use crate::mpi::raw::{self, MessageId, RequestId, SendMode};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status, Tag};

macro_rules! sends {
    ($($(#[$doc:meta])* $name:ident: $mode:ident, $call:literal;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name<K>(
            &self,
            data: &(impl Data<K> + ?Sized),
            to: impl Into<Rank>,
            tag: impl Into<Tag>,
        ) -> Result<()> {
            // SAFETY: the data stays borrowed until the send is complete.
            let (source, to, tag) = (unsafe { data.source() }, to.into(), tag.into());
            let enter = entering(&$call, data);
            self.blocking(|| raw::send_as(enter, self, &source, to, tag, SendMode::$mode))
        }
    )*};
}

impl Communicator {
    sends! {
        /// Sends `data`. It may wait until the message is received, as large ones do.
        send: Standard, "MPI_Send";
        /// Sends `data`, and waits until a receive has matched it.
        ssend: Synchronous, "MPI_Ssend";
        /// Sends a copy of `data`, and never waits for the receiver.
        /// See [`Builder::buffered_limit`](super::Builder::buffered_limit).
        bsend: Buffered, "MPI_Bsend";
        /// Sends `data` to a receive that is already posted. It is as fast as [`send`](Self::send).
        rsend: Standard, "MPI_Rsend";
    }

    /// Receives into `buffer`. A shorter message fills its start; a longer one fills all of it,
    /// and is an error of class [`Truncate`](ErrorClass::Truncate).
    #[inline]
    pub fn recv<K>(
        &self,
        buffer: &mut (impl Buffer<K> + ?Sized),
        from: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<Status> {
        let enter = entering(&"MPI_Recv", &*buffer);
        // SAFETY: the buffer stays borrowed until the receive is complete.
        let (sink, from, tag) = (unsafe { buffer.sink() }, from.into(), tag.into());
        self.blocking(|| raw::recv_as(enter, self, sink, from, tag).into_result())
    }

    /// Receives one value. A message of any other size is an error. [`Rank::NULL`] gives zeros.
    #[inline]
    pub fn recv_value<T: FromBytes + IntoBytes + Immutable>(
        &self,
        from: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<(T, Status)> {
        let mut value = T::new_zeroed();
        let status = self.recv(&mut value, from, tag)?;
        if status.bytes != size_of::<T>() as u64 && status.source != Rank::NULL {
            return self.report(Err(misfit::<T>(status)));
        }
        Ok((value, status))
    }

    /// Receives a message of any length into a new vector, as [`Message::recv_vec`] does.
    pub fn recv_vec<T: FromBytes + IntoBytes + Immutable>(
        &self,
        from: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<(Vec<T>, Status)> {
        let _call = self.enter(&"MPI_Recv");
        self.mprobe(from, tag)?.recv_vec()
    }

    /// Sends and receives at once, so that ranks in a ring cannot deadlock.
    #[inline]
    pub fn sendrecv<K, L>(
        &self,
        data: &(impl Data<K> + ?Sized),
        to: (impl Into<Rank>, impl Into<Tag>),
        buffer: &mut (impl Buffer<L> + ?Sized),
        from: (impl Into<Rank>, impl Into<Tag>),
    ) -> Result<Status> {
        let _call = self.enter(&"MPI_Sendrecv");
        self.declare([number_in(data), number_in(&*buffer)]);
        // SAFETY: both stay borrowed until the exchange is complete.
        let (source, sink) = unsafe { (data.source(), buffer.sink()) };
        let (to, from) = (envelope(to), envelope(from));
        self.blocking(|| raw::sendrecv(self, &source, to, sink, from).into_result())
    }

    /// Sends what is in `buffer`, and receives in its place.
    pub fn sendrecv_replace<K>(
        &self,
        buffer: &mut (impl Buffer<K> + ?Sized),
        to: (impl Into<Rank>, impl Into<Tag>),
        from: (impl Into<Rank>, impl Into<Tag>),
    ) -> Result<Status> {
        let _call = entering(&"MPI_Sendrecv_replace", &*buffer)(self);
        // SAFETY: the buffer stays borrowed until the exchange is complete.
        let (sink, to, from) = (unsafe { buffer.sink() }, envelope(to), envelope(from));
        self.blocking(|| raw::sendrecv_replace(self, sink, to, from).into_result())
    }

    /// Waits for a message and describes it, leaving it to be received.
    pub fn probe(&self, from: impl Into<Rank>, tag: impl Into<Tag>) -> Result<Status> {
        let _call = self.enter(&"MPI_Probe");
        self.report(raw::probe(self, from.into(), tag.into()))
    }

    /// Like [`probe`](Self::probe), but does not wait.
    pub fn iprobe(&self, from: impl Into<Rank>, tag: impl Into<Tag>) -> Result<Option<Status>> {
        let _call = self.enter(&"MPI_Iprobe");
        self.report(raw::iprobe(self, from.into(), tag.into()))
    }

    /// Waits for a message and sets it aside, so that no other thread can receive it.
    pub fn mprobe(&self, from: impl Into<Rank>, tag: impl Into<Tag>) -> Result<Message> {
        let _call = self.enter(&"MPI_Mprobe");
        let found = self.report(raw::mprobe(self, from.into(), tag.into()))?;
        Ok(Message::new(self, found))
    }

    /// Like [`mprobe`](Self::mprobe), but does not wait.
    pub fn improbe(&self, from: impl Into<Rank>, tag: impl Into<Tag>) -> Result<Option<Message>> {
        let _call = self.enter(&"MPI_Improbe");
        let found = self.report(raw::improbe(self, from.into(), tag.into()))?;
        Ok(found.map(|found| Message::new(self, found)))
    }

    /// Runs a call that has finished with its buffers when it returns.
    #[inline(always)]
    pub(super) fn blocking<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.report(abort_on_panic(call))
    }
}

#[inline(always)]
fn envelope((rank, tag): (impl Into<Rank>, impl Into<Tag>)) -> (Rank, Tag) {
    (rank.into(), tag.into())
}

#[cold]
fn misfit<T>(Status { source, tag, bytes, .. }: Status) -> Error {
    let message = format_args!(
        "the message from rank {source} with tag {tag} has {bytes} bytes, but one {} takes {}; \
         receive the type that was sent",
        type_name::<T>(),
        size_of::<T>()
    );
    Error::new(ErrorClass::Type, message)
}

/// A message that a matched probe has set aside. Dropping it discards the message.
#[derive(Debug)]
#[must_use = "dropping a matched message discards it"]
pub struct Message {
    pub(super) comm: Communicator,
    /// `None` once a receive has taken it.
    id: Option<MessageId>,
    status: Status,
}

impl Message {
    fn new(comm: &Communicator, (id, status): (MessageId, Status)) -> Self {
        Self { comm: comm.clone(), id: Some(id), status }
    }

    /// Its sender, tag and length.
    pub fn status(&self) -> Status {
        self.status
    }

    /// Receives it, as [`Communicator::recv`] does.
    pub fn recv<K>(mut self, buffer: &mut (impl Buffer<K> + ?Sized)) -> Result<Status> {
        let _call = entering(&"MPI_Mrecv", &*buffer)(&self.comm);
        // SAFETY: the buffer stays borrowed until the receive is complete.
        let sink = unsafe { buffer.sink() };
        let result = abort_on_panic(|| {
            let request = self.start(sink)?;
            self.comm.runtime().wait(request).into_result()
        });
        self.comm.report(result)
    }

    /// Receives it into a new vector. Fails, discarding it, if it is not a whole number of values
    /// or there is no memory for it.
    pub fn recv_vec<T: FromBytes + IntoBytes + Immutable>(self) -> Result<(Vec<T>, Status)> {
        let count = self.status.count::<T>();
        let whole = (count * size_of::<T>()) as u64 == self.status.bytes;
        let values = if whole { zeroed::<T>(count) } else { Err(misfit::<T>(self.status)) };
        let mut values = self.comm.report(values)?;
        let status = self.recv(values.as_mut_slice())?;
        Ok((values, status))
    }

    pub(super) fn start(&mut self, sink: Sink) -> Result<RequestId> {
        let id = self.id.unwrap_or(MessageId::NO_PROC);
        self.comm.runtime().receive_matched(id, sink).inspect(|_| self.id = None)
    }
}

impl Drop for Message {
    fn drop(&mut self) {
        // Receiving none of it releases a sender that waits.
        if self.id.is_some()
            && let Ok(request) = self.start(Sink::empty())
        {
            let _ = self.comm.runtime().free(request, None);
        }
    }
}
