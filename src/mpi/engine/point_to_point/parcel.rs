//! Messages that own their memory, so that any number can be under way, and a future that is
//! dropped leaves none behind.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{Receive, Send};
use crate::datatype::{Sink, Source};
use crate::mpi::engine::request::RequestId;
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::{Result, Status};

/// A message under way, and what keeps its bytes alive. Dropping it withdraws the message.
pub(crate) struct Parcel<'a, T> {
    /// Dropped first.
    pending: Pending<'a>,
    keeps: T,
}

struct Pending<'a>(&'a Runtime, RequestId);

impl<'a> Send<'a> {
    /// Starts to send `source`, whose memory `keeps` holds.
    pub fn parcel<T>(self, source: &Source, keeps: T) -> Result<Parcel<'a, T>> {
        Ok(Parcel { pending: Pending(self.comm.runtime(), self.start_standard(source)?), keeps })
    }

    pub fn list<T: IntoBytes + Immutable>(self, list: Vec<T>) -> Result<Parcel<'a, Vec<T>>> {
        // SAFETY: the parcel keeps the list, whose items stay in place, until the send has ended.
        let source = unsafe { Source::bytes(list.as_ptr().cast(), size_of_val(&list[..])) };
        self.parcel(&source, list)
    }
}

impl<'a> Receive<'a> {
    /// Starts to receive into `sink`, whose memory `keeps` holds.
    pub fn parcel<T>(self, sink: Sink, keeps: T) -> Result<Parcel<'a, T>> {
        Ok(Parcel { pending: Pending(self.comm.runtime(), self.start(sink)?), keeps })
    }

    pub fn list<T: FromBytes>(self, mut list: Vec<T>) -> Result<Parcel<'a, Vec<T>>> {
        let bytes = size_of_val(&list[..]);
        // SAFETY: as for sending, and any bytes make a `T`.
        self.parcel(unsafe { Sink::bytes(list.as_mut_ptr().cast(), bytes) }, list)
    }
}

impl<T> Parcel<'_, T> {
    pub async fn delivered(self) -> Result<T> {
        Ok(self.with_status().await?.0)
    }

    pub async fn with_status(mut self) -> Result<(T, Status)> {
        let Pending(runtime, request) = &mut self.pending;
        if *request == RequestId::SENT {
            return Ok((self.keeps, Status::EMPTY));
        }
        let completion = runtime.finished(*request).await;
        *request = RequestId::SENT;
        Ok((self.keeps, completion.into_result()?))
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        if self.1 != RequestId::SENT && self.0.cancel(self.1).is_ok() {
            self.0.wait(self.1);
        }
    }
}
