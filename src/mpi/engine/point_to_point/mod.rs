//! Point-to-point calls, on raw buffers.
//!
//! Each of the four basic calls tries its shortcut in [`express`], and if that declines, the function
//! of the same name in [`general`].

mod exchange;
pub(crate) mod express;
mod general;
mod observed;
#[allow(unsafe_code)]
mod parcel;
pub mod partitioned;
mod probe;
mod receive;
mod send;

use std::sync::Arc;

use super::completion::Completion;
use super::context::Channel::PointToPoint;
use super::request::RequestId;
use crate::datatype::{Sink, Source};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Tag, calls};
pub use exchange::{isendrecv, isendrecv_replace, sendrecv, sendrecv_replace};
pub(crate) use parcel::Parcel;
pub use probe::{MessageId, improbe, iprobe, mprobe, probe};
pub(crate) use receive::Receive;
pub use send::SendMode;
pub(crate) use send::{Ending, Send};

/// `MPI_Send` and its modes.
#[inline(always)]
pub fn send(
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<()> {
    send_as(|_| (), comm, source, to, tag, mode)
}

/// Like `send`, for a call that is `enter`ed only if the shortcut declines.
#[inline(always)]
pub fn send_as<E>(
    enter: impl FnOnce(&Communicator) -> E,
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<()> {
    if mode == SendMode::Standard && express::send(comm, PointToPoint, source, to, tag).is_some() {
        return Ok(());
    }
    entering(enter, comm, general::send, source, to, tag, mode)
}

/// Starts a send. One that is complete at once gets [`RequestId::SENT`].
#[inline(always)]
pub fn isend(
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<RequestId> {
    isend_as::<false, _>(|_| (), comm, source, to, tag, mode)
}

/// `MPI_Isend` and its modes; see [`send_as`]. With `RECEIPT`, its message can be cancelled even
/// after it has left.
#[inline(always)]
pub fn isend_as<const RECEIPT: bool, E>(
    enter: impl FnOnce(&Communicator) -> E,
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<RequestId> {
    if mode == SendMode::Standard
        && let Some(id) = express::start::<RECEIPT>(comm, PointToPoint, source, to, tag)
    {
        return Ok(id);
    }
    entering(enter, comm, general::start::<RECEIPT>, source, to, tag, mode)
}

/// `MPI_Recv`.
#[inline(always)]
pub fn recv(comm: &Communicator, sink: Sink, from: Rank, tag: Tag) -> Completion {
    recv_as(|_| (), comm, sink, from, tag)
}

/// See [`send_as`].
#[inline(always)]
pub fn recv_as<E>(
    enter: impl FnOnce(&Communicator) -> E,
    comm: &Communicator,
    sink: Sink,
    from: Rank,
    tag: Tag,
) -> Completion {
    match express::receive(comm, PointToPoint, &sink, from, tag) {
        Some(status) => Completion::of(status, None),
        None => entering(enter, comm, general::receive, sink, from, tag, ()),
    }
}

/// `MPI_Irecv`.
#[inline(always)]
pub fn irecv(comm: &Communicator, sink: Sink, from: Rank, tag: Tag) -> Result<RequestId> {
    irecv_as(|_| (), comm, sink, from, tag)
}

/// See [`send_as`].
#[inline(always)]
pub fn irecv_as<E>(
    enter: impl FnOnce(&Communicator) -> E,
    comm: &Communicator,
    sink: Sink,
    from: Rank,
    tag: Tag,
) -> Result<RequestId> {
    match express::post(comm, PointToPoint, &sink, from, tag) {
        Some(request) => Ok(request),
        None => entering(enter, comm, general::post, sink, from, tag, ()),
    }
}

/// Keeps the entering of a call out of its shortcut's code. The arguments stay in their registers.
#[inline(never)]
fn entering<E, B, M, R>(
    enter: impl FnOnce(&Communicator) -> E,
    comm: &Communicator,
    general: impl FnOnce(&Communicator, B, Rank, Tag, M) -> R,
    buffer: B,
    peer: Rank,
    tag: Tag,
    mode: M,
) -> R {
    let _call = enter(comm);
    general(comm, buffer, peer, tag, mode)
}

/// `MPI_Send_init` and its modes.
pub fn send_init(
    comm: &Communicator,
    source: Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<RequestId> {
    Send::new(comm, PointToPoint, to, tag)?;
    let own = comm.clone();
    persistent(comm, move || isend_as::<true, _>(|_| (), &own, &source, to, tag, mode))
}

/// `MPI_Recv_init`.
pub fn recv_init(comm: &Communicator, sink: Sink, from: Rank, tag: Tag) -> Result<RequestId> {
    Receive::new(comm, PointToPoint, from, tag)?;
    let own = comm.clone();
    persistent(comm, move || irecv(&own, sink.clone(), from, tag))
}

fn persistent(
    comm: &Communicator,
    start: impl Fn() -> Result<RequestId> + std::marker::Send + Sync + 'static,
) -> Result<RequestId> {
    let typings = comm.runtime().is_checked().then(calls::typings);
    let start = Arc::new(move || {
        typings.iter().cloned().for_each(calls::declare);
        start()
    });
    comm.runtime().persistent(comm.runtime().label_of(comm), start)
}

impl super::Engine {
    pub(super) fn label_of(&self, comm: &Communicator) -> u32 {
        self.contexts.get(comm.context().key()).map_or(0, |queues| queues.label)
    }
}

#[inline(always)]
fn check_rank(comm: &Communicator, rank: Rank, role: &str) -> Result<u32> {
    #[cold]
    fn bad(rank: Rank, size: u32, role: &str) -> Error {
        if size == 0 {
            let message = "the communicator is still being made; wait for its request first";
            return Error::new(ErrorClass::Comm, message);
        }
        let rank = if rank == Rank::ANY {
            "the wildcard (in C, MPI_ANY_SOURCE is -1)".to_owned()
        } else {
            rank.to_string()
        };
        let message =
            format_args!("the {role} is {rank}, but the communicator has ranks 0 to {}", size - 1);
        Error::new(ErrorClass::Rank, message)
    }
    rank.get().filter(|&rank| rank < comm.reach()).ok_or_else(|| bad(rank, comm.reach(), role))
}

#[inline(always)]
pub(crate) fn check_tag(tag: Tag) -> Result<u32> {
    #[cold]
    fn bad(tag: Tag) -> Error {
        Error::new(
            ErrorClass::Tag,
            format_args!("the tag is {tag}, but must be from 0 to {}", Tag::MAX),
        )
    }
    tag.get().ok_or_else(|| bad(tag))
}
