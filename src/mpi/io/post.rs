//! Messages that own their memory, so that any number can be under way.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Communicator, Rank, Result, Status};

/// Messages with one tag, which arrive in order.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub comm: &'a Communicator,
    pub channel: Channel,
    pub tag: u32,
}

/// A message under way, and what keeps its bytes alive. It must be dropped and not leaked.
pub struct Parcel<'a, T> {
    /// Dropped first.
    pending: Pending<'a>,
    keeps: T,
}

struct Pending<'a>(&'a Communicator, RequestId);

impl<'a> Line<'a> {
    pub fn send<T>(&self, to: u32, source: &Source, keeps: T) -> Result<Parcel<'a, T>> {
        let send = Send::new(self.comm, self.channel, to.into(), self.tag.into())?;
        Ok(Parcel { pending: Pending(self.comm, send.start_standard(source)?), keeps })
    }

    pub fn receive<T>(&self, from: Rank, sink: Sink, keeps: T) -> Result<Parcel<'a, T>> {
        let receive = Receive::new(self.comm, self.channel, from, self.tag.into())?;
        Ok(Parcel { pending: Pending(self.comm, receive.start(sink)?), keeps })
    }

    pub fn send_list<T>(&self, to: u32, list: Vec<T>) -> Result<Parcel<'a, Vec<T>>>
    where
        T: IntoBytes + Immutable,
    {
        // SAFETY: the parcel keeps the list, whose items stay in place, until the send has ended.
        let source = unsafe { Source::bytes(list.as_ptr().cast(), size_of_val(&list[..])) };
        self.send(to, &source, list)
    }

    pub fn receive_list<T>(&self, from: Rank, len: usize) -> Result<Parcel<'a, Vec<T>>>
    where
        T: FromBytes,
    {
        let mut list: Vec<T> = std::iter::repeat_with(FromZeros::new_zeroed).take(len).collect();
        let bytes = size_of_val(&list[..]);
        // SAFETY: as for sending, and any bytes make a `T`.
        self.receive(from, unsafe { Sink::bytes(list.as_mut_ptr().cast(), bytes) }, list)
    }
}

impl<T> Parcel<'_, T> {
    pub async fn delivered(self) -> Result<T> {
        Ok(self.with_status().await?.0)
    }

    pub async fn with_status(mut self) -> Result<(T, Status)> {
        let Pending(comm, request) = &mut self.pending;
        if *request == RequestId::SENT {
            return Ok((self.keeps, Status::EMPTY));
        }
        let completion = comm.runtime().finished(*request).await;
        *request = RequestId::SENT;
        Ok((self.keeps, completion.into_result()?))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.1 != RequestId::SENT && self.0.runtime().cancel(self.1).is_ok() {
            self.0.runtime().wait(self.1);
        }
    }
}
