//! Point-to-point calls, on raw buffers.

pub(crate) mod express;
mod observed;
pub mod partitioned;
mod probe;
mod receive;
mod send;

use std::sync::Arc;

use super::completion::Completion;
use super::context::Channel::PointToPoint;
use super::request::{RequestId, Work};
use crate::datatype::{Sink, Source};
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status, Tag, calls};
use crate::transport::Urgency;
use observed::Ending;
pub use probe::{MessageId, improbe, iprobe, mprobe, probe};
pub(crate) use receive::Receive;
pub(crate) use send::Send;
pub use send::SendMode;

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

/// Like [`send`], for a call that is `enter`ed only if the shortcut declines.
#[inline(always)]
pub fn send_as<E>(
    enter: impl FnOnce(&Communicator) -> E,
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<()> {
    #[inline(never)]
    fn general(
        comm: &Communicator,
        source: &Source,
        to: Rank,
        tag: Tag,
        mode: SendMode,
    ) -> Result<()> {
        if comm.runtime().is_observed() {
            return finish_send(
                comm,
                observed::start_send(comm, source, (to, tag), mode, Ending::Blocking)?,
            );
        }
        match Send::new(comm, PointToPoint, to, tag)?.start(source, mode, Urgency::Now)? {
            RequestId::SENT => {
                comm.runtime().give_tasks_a_turn();
                Ok(())
            }
            request => finish_send(comm, request),
        }
    }
    if mode == SendMode::Standard && express::send(comm, PointToPoint, source, to, tag).is_some() {
        return Ok(());
    }
    entering(enter, comm, general, source, to, tag, mode)
}

#[inline(never)]
fn finish_send(comm: &Communicator, request: RequestId) -> Result<()> {
    comm.runtime().wait(request).error.map_or(Ok(()), Err)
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
    #[inline(never)]
    fn general<const RECEIPT: bool>(
        comm: &Communicator,
        source: &Source,
        to: Rank,
        tag: Tag,
        mode: SendMode,
    ) -> Result<RequestId> {
        if comm.runtime().is_observed() {
            let ending = if RECEIPT { Ending::Cancellable } else { Ending::Nonblocking };
            return observed::start_send(comm, source, (to, tag), mode, ending);
        }
        Send::new(comm, PointToPoint, to, tag)?.start_as::<RECEIPT>(source, mode, Urgency::Soon)
    }
    if mode == SendMode::Standard
        && let Some(id) = express::start::<RECEIPT>(comm, PointToPoint, source, to, tag)
    {
        return Ok(id);
    }
    entering(enter, comm, general::<RECEIPT>, source, to, tag, mode)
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
    #[inline(never)]
    fn general(comm: &Communicator, sink: Sink, from: Rank, tag: Tag, _: ()) -> Completion {
        if comm.runtime().is_observed() {
            return observed::receive(comm, sink, (from, tag));
        }
        match Receive::new(comm, PointToPoint, from, tag) {
            Ok(receive) => receive.wait(sink),
            Err(error) => Completion::failed(error),
        }
    }
    match express::receive(comm, PointToPoint, &sink, from, tag) {
        Some(status) => Completion::of(status, None),
        None => entering(enter, comm, general, sink, from, tag, ()),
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
    #[inline(never)]
    fn general(comm: &Communicator, sink: Sink, from: Rank, tag: Tag, _: ()) -> Result<RequestId> {
        let receive = Receive::new(comm, PointToPoint, from, tag)?;
        if comm.runtime().is_observed() {
            return observed::start_receive(comm, sink, (from, tag), |sink| receive.start(sink));
        }
        receive.start(sink)
    }
    match express::post(comm, PointToPoint, &sink, from, tag) {
        Some(request) => Ok(request),
        None => entering(enter, comm, general, sink, from, tag, ()),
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

/// `MPI_Sendrecv`.
#[inline]
pub fn sendrecv(
    comm: &Communicator,
    source: &Source,
    to: (Rank, Tag),
    sink: Sink,
    from: (Rank, Tag),
) -> Completion {
    let started = start_both(comm, source, to, sink, from, Ending::Blocking);
    started.map_or_else(Completion::failed, |(send, receive)| {
        let received = comm.runtime().wait(receive);
        let sent = if send == RequestId::SENT { Ok(()) } else { finish_send(comm, send) };
        Completion::of(received.status, received.error.or(sent.err()))
    })
}

/// `MPI_Isendrecv`.
pub fn isendrecv(
    comm: &Communicator,
    source: &Source,
    to: (Rank, Tag),
    sink: Sink,
    from: (Rank, Tag),
) -> Result<RequestId> {
    start_both(comm, source, to, sink, from, Ending::Nonblocking)
        .map(|(send, receive)| join(comm, send, receive))
}

/// `MPI_Sendrecv_replace`.
pub fn sendrecv_replace(
    comm: &Communicator,
    buffer: Sink,
    to: (Rank, Tag),
    from: (Rank, Tag),
) -> Completion {
    isendrecv_replace(comm, buffer, to, from)
        .map_or_else(Completion::failed, |id| comm.runtime().wait(id))
}

/// `MPI_Isendrecv_replace`.
pub fn isendrecv_replace(
    comm: &Communicator,
    buffer: Sink,
    to: (Rank, Tag),
    from: (Rank, Tag),
) -> Result<RequestId> {
    let receive = Receive::new(comm, PointToPoint, from.0, from.1)?;
    if comm.runtime().is_observed() {
        let send = observed::start_copy(comm, &buffer.as_source(), to)?;
        let receive =
            observed::start_receive(comm, buffer, from, |sink| Ok(receive.start_surely(sink)))?;
        return Ok(join(comm, send, receive));
    }
    let send = Send::new(comm, PointToPoint, to.0, to.1)?.start_copy(&buffer.as_source())?;
    Ok(join(comm, send, receive.start_surely(buffer)))
}

/// Sends first, so that the peer can begin. Nothing starts unless both can.
#[inline(always)]
fn start_both(
    comm: &Communicator,
    source: &Source,
    to: (Rank, Tag),
    sink: Sink,
    from: (Rank, Tag),
    ending: Ending,
) -> Result<(RequestId, RequestId)> {
    let receive = Receive::new(comm, PointToPoint, from.0, from.1)?;
    if comm.runtime().is_observed() {
        let send = observed::start_send(comm, source, to, SendMode::Standard, ending)?;
        return Ok((
            send,
            observed::start_receive(comm, sink, from, |sink| Ok(receive.start_surely(sink)))?,
        ));
    }
    let send = Send::new(comm, PointToPoint, to.0, to.1)?.start_standard(source)?;
    Ok((send, receive.start_surely(sink)))
}

fn join(comm: &Communicator, send: RequestId, receive: RequestId) -> RequestId {
    comm.runtime().driver.with(|core| {
        let label = core.handler.label_of(comm);
        core.handler.requests.add(Work::Exchange { send, receive }, Status::EMPTY, label).into()
    })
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
