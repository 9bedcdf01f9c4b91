//! The messages between the ranks of a file.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::Channel;
pub(crate) use crate::mpi::engine::point_to_point::Parcel;
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::{Communicator, Rank, Result};

/// Messages with one tag, which arrive in order.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub comm: &'a Communicator,
    pub channel: Channel,
    pub tag: u32,
}

impl<'a> Line<'a> {
    pub fn send<T>(&self, to: u32, source: &Source, keeps: T) -> Result<Parcel<'a, T>> {
        self.sending(to)?.parcel(source, keeps)
    }

    pub fn receive<T>(&self, from: Rank, sink: Sink, keeps: T) -> Result<Parcel<'a, T>> {
        self.receiving(from)?.parcel(sink, keeps)
    }

    pub fn send_list<T>(&self, to: u32, list: Vec<T>) -> Result<Parcel<'a, Vec<T>>>
    where
        T: IntoBytes + Immutable,
    {
        self.sending(to)?.list(list)
    }

    pub fn receive_list<T>(&self, from: Rank, len: usize) -> Result<Parcel<'a, Vec<T>>>
    where
        T: FromBytes,
    {
        self.receiving(from)?
            .list(std::iter::repeat_with(FromZeros::new_zeroed).take(len).collect())
    }

    fn sending(&self, rank: u32) -> Result<Send<'a>> {
        Send::new(self.comm, self.channel, rank.into(), self.tag.into())
    }

    fn receiving(&self, rank: Rank) -> Result<Receive<'a>> {
        Receive::new(self.comm, self.channel, rank, self.tag.into())
    }
}
