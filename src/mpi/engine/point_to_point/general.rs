//! The path that takes any send or receive, and reports what is wrong with it.
//!
//! These stay out of line, so that the shortcuts' code is small, and all take five arguments for
//! [`entering`](super::entering).

use super::{Ending, Receive, Send, SendMode, express, observed};
use crate::datatype::{Sink, Source};
use crate::mpi::engine::completion::Completion;
use crate::mpi::engine::context::Channel::PointToPoint;
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Communicator, Rank, Result, Tag};

#[inline(never)]
pub fn send(
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<()> {
    match start_send(comm, source, (to, tag), mode, Ending::Blocking)? {
        RequestId::SENT => {
            comm.runtime().give_tasks_a_turn();
            Ok(())
        }
        request => finish_send(comm, request),
    }
}

#[inline(never)]
pub fn start<const RECEIPT: bool>(
    comm: &Communicator,
    source: &Source,
    to: Rank,
    tag: Tag,
    mode: SendMode,
) -> Result<RequestId> {
    let ending = if RECEIPT { Ending::Cancellable } else { Ending::Nonblocking };
    start_send(comm, source, (to, tag), mode, ending)
}

#[inline(always)]
fn start_send(
    comm: &Communicator,
    source: &Source,
    (to, tag): (Rank, Tag),
    mode: SendMode,
    ending: Ending,
) -> Result<RequestId> {
    if comm.runtime().is_observed() {
        return observed::start_send(comm, source, (to, tag), mode, ending);
    }
    Send::new(comm, PointToPoint, to, tag)?.start(source, mode, ending)
}

#[inline(never)]
pub fn finish_send(comm: &Communicator, request: RequestId) -> Result<()> {
    comm.runtime().wait(request).error.map_or(Ok(()), Err)
}

#[inline(never)]
pub fn receive(comm: &Communicator, sink: Sink, from: Rank, tag: Tag, _: ()) -> Completion {
    if comm.runtime().is_observed() {
        return observed::receive(comm, sink, (from, tag));
    }
    let shortcut = || express::receive(comm, PointToPoint, &sink, from, tag);
    if let Some(status) = comm.runtime().driver.stand_by(shortcut) {
        return Completion::of(status, None);
    }
    match Receive::new(comm, PointToPoint, from, tag) {
        Ok(receive) => receive.wait(sink),
        Err(error) => Completion::failed(error),
    }
}

#[inline(never)]
pub fn post(comm: &Communicator, sink: Sink, from: Rank, tag: Tag, _: ()) -> Result<RequestId> {
    let receive = Receive::new(comm, PointToPoint, from, tag)?;
    if comm.runtime().is_observed() {
        return observed::start_receive(comm, sink, (from, tag), |sink| receive.start(sink));
    }
    receive.start(sink)
}
