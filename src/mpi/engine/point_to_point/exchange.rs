//! A send and a receive in one call.

use super::general::finish_send;
use super::{Ending, Receive, Send, SendMode, express, observed};
use crate::datatype::{Sink, Source};
use crate::mpi::engine::completion::Completion;
use crate::mpi::engine::context::Channel::PointToPoint;
use crate::mpi::engine::request::{RequestId, Work};
use crate::mpi::{Communicator, Rank, Result, Status, Tag};

/// `MPI_Sendrecv`.
#[inline]
pub fn sendrecv(
    comm: &Communicator,
    source: &Source,
    to: (Rank, Tag),
    sink: Sink,
    from: (Rank, Tag),
) -> Completion {
    if Receive::new(comm, PointToPoint, from.0, from.1).is_ok()
        && express::send(comm, PointToPoint, source, to.0, to.1).is_some()
    {
        return super::recv(comm, sink, from.0, from.1);
    }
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
