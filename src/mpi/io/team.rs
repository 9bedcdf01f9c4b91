//! What the ranks tell each other in one collective call on a file.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::post::Line;
use crate::mpi::coll::{Blocks, Call, Form, Scratch, Ticket, dispatch};
use crate::mpi::engine::context::Channel;
use crate::mpi::{Communicator, Error, ErrorClass, Result};

/// The classes that an error keeps on its way to other ranks. Any other becomes the first.
const CLASSES: &[ErrorClass] = {
    use ErrorClass::*;
    &[
        Other,
        Access,
        Amode,
        Arg,
        BadFile,
        Buffer,
        Count,
        FileExists,
        FileInUse,
        Io,
        NoMem,
        NoSpace,
        NoSuchFile,
        NotSame,
        Quota,
        ReadOnly,
        Type,
        UnsupportedDatarep,
        UnsupportedOperation,
    ]
};

/// A call's place among the file's collectives, taken when it is started.
#[derive(Clone, Copy)]
pub struct Turn([Ticket; 3]);

impl Turn {
    pub fn take(comm: &Communicator) -> Self {
        Self(std::array::from_fn(|_| Ticket::take(comm, Form::Nonblocking)))
    }
}

#[derive(Clone, Copy)]
pub struct Team<'a> {
    pub comm: &'a Communicator,
    pub turn: Turn,
}

impl<'a> Team<'a> {
    pub fn start(comm: &'a Communicator) -> Self {
        Self { comm, turn: Turn::take(comm) }
    }

    /// For messages to the aggregators.
    pub fn requests(&self) -> Line<'a> {
        Line { comm: self.comm, channel: Channel::Collective, tag: self.call(1).tag() }
    }

    /// For messages from them.
    pub fn answers(&self) -> Line<'a> {
        Line { comm: self.comm, channel: Channel::Collective, tag: self.call(2).tag() }
    }

    fn call(&self, ticket: usize) -> Call<'a> {
        Call::new(self.comm, "collective call on a file", self.turn.0[ticket])
    }

    /// Every rank's value.
    pub async fn share<T: FromBytes + Immutable + IntoBytes>(&self, own: T) -> Result<Vec<T>> {
        let (mut call, len, size) = (self.call(0), size_of::<T>() as u64, self.comm.size());
        let all = Scratch::new(len * u64::from(size))?;
        all.whole().write(len * u64::from(call.rank()), own.as_bytes());
        let ended = dispatch::allgather(&mut call, None, Blocks::dividing(&all, size)).await;
        call.finish(ended).map(|()| values(&all))
    }

    /// Gives each rank its value, and returns theirs for this one.
    pub async fn trade<T: FromBytes + Immutable + IntoBytes>(&self, own: Vec<T>) -> Result<Vec<T>> {
        let (mut call, size) = (self.call(0), self.comm.size());
        let (given, taken) = (copy_of(own.as_bytes())?, Scratch::new(own.as_bytes().len() as u64)?);
        let (send, receive) = (Blocks::dividing(&given, size), Blocks::dividing(&taken, size));
        let ended = dispatch::alltoall(&mut call, Some(send), receive).await;
        call.finish(ended).map(|()| values(&taken))
    }

    /// Fails on every rank if it failed on any. No rank returns before all have called it.
    pub async fn agree<T>(&self, own: Result<T>) -> Result<T> {
        let text = own.as_ref().err().map(Error::to_string).unwrap_or_default();
        let class = own.as_ref().err().map(|error| {
            CLASSES.iter().position(|&class| class == error.class()).unwrap_or(0) as u32
        });
        let all = self.share([class.unwrap_or(u32::MAX), text.len() as u32]).await?;
        let Some(rank) = all.iter().position(|[class, _]| *class != u32::MAX) else { return own };
        let ([class, len], mut call) = (all[rank], self.call(0));
        let is_first = rank == call.rank() as usize;
        let text = if is_first { copy_of(text.as_bytes()) } else { Scratch::new(len.into()) }?;
        let ended = dispatch::bcast(&mut call, text.whole(), rank.into()).await;
        call.finish(ended)?;
        let text = String::from_utf8_lossy(&values(&text)).into_owned();
        own.and(Err(Error::new(CLASSES[class as usize], format_args!("on rank {rank}: {text}"))))
    }

    /// Fails unless all ranks give the same `value`.
    pub async fn require_same(&self, value: [u64; 2], what: &str) -> Result<()> {
        let all = self.share(value).await?;
        let Some(rank) = all.iter().position(|other| *other != all[0]) else { return Ok(()) };
        let message = format_args!("ranks 0 and {rank} differ in {what}, which must be the same");
        Err(Error::new(ErrorClass::NotSame, message))
    }

    /// Runs `step` on rank 0 alone, and gives every rank its outcome.
    pub async fn on_first(&self, step: impl Future<Output = Result<u64>>) -> Result<u64> {
        let own = if self.comm.rank() == 0 { step.await } else { Ok(0) };
        match self.share([own.is_err().into(), *own.as_ref().unwrap_or(&0)]).await?[0] {
            [0, value] => Ok(value),
            _ => self.agree(own).await,
        }
    }
}

fn copy_of(bytes: &[u8]) -> Result<Scratch> {
    Scratch::new(bytes.len() as u64).inspect(|copy| copy.whole().write(0, bytes))
}

fn values<T: FromBytes + IntoBytes>(scratch: &Scratch) -> Vec<T> {
    let bytes = scratch.whole().as_source();
    let mut list = Vec::new();
    list.resize_with(bytes.len() as usize / size_of::<T>(), FromZeros::new_zeroed);
    bytes.read(0, list.as_mut_bytes());
    list
}
