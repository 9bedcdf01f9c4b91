//! The program's sends and receives, while calls are checked or profiled.

use super::{Ending, Receive, Send, SendMode};
use crate::datatype::{Sink, Source};
use crate::mpi::check::{self, Note, Watched};
use crate::mpi::engine::completion::Completion;
use crate::mpi::engine::context::Channel::PointToPoint;
use crate::mpi::engine::request::{RequestId, Requests};
use crate::mpi::{Communicator, Rank, Result, Tag, calls};
use crate::support::lock;

#[cold]
pub(super) fn start_send(
    comm: &Communicator,
    source: &Source,
    (to, tag): (Rank, Tag),
    mode: SendMode,
    ending: Ending,
) -> Result<RequestId> {
    let is_left_to_program = match ending {
        Ending::Blocking => false,
        Ending::Nonblocking => mode != SendMode::Buffered,
        Ending::Cancellable => true,
    };
    let watched = (comm.runtime().is_checked() && to != Rank::NULL).then(|| {
        let sources = Vec::from_iter(is_left_to_program.then(|| source.clone()));
        watched(comm, "dest", to, tag).sending(sources).held_if(mode == SendMode::Standard)
    });
    let start = |send: Send<'_>| send.start(source, mode, ending);
    let request = announce(comm, source.len(), (to, tag), is_left_to_program, start)?;
    watched.into_iter().for_each(|watched| comm.runtime().watch(request, watched));
    Ok(request)
}

/// Sends a copy, for a call that receives in the same place.
#[cold]
pub(super) fn start_copy(
    comm: &Communicator,
    source: &Source,
    to: (Rank, Tag),
) -> Result<RequestId> {
    announce(comm, source.len(), to, false, |send| send.start_copy(source))
}

/// Accounts for a send, and has it started. If it is checked, that is just behind its note.
fn announce(
    comm: &Communicator,
    len: u64,
    (to, tag): (Rank, Tag),
    may_be_cancelled: bool,
    start: impl FnOnce(Send<'_>) -> Result<RequestId>,
) -> Result<RequestId> {
    let (send, runtime) = (Send::new(comm, PointToPoint, to, tag)?, comm.runtime());
    if to == Rank::NULL {
        return start(send);
    }
    record(comm, to, tag, [len, 0]);
    if !runtime.is_checked() {
        return start(send);
    }
    let note = Note::new(len, may_be_cancelled);
    let _turn = lock(&runtime.announcing);
    start(send.after(&note)?)
}

/// `start` posts the receive, and gives its request.
#[cold]
pub(super) fn start_receive(
    comm: &Communicator,
    sink: Sink,
    (from, tag): (Rank, Tag),
    start: impl FnOnce(Sink) -> Result<RequestId>,
) -> Result<RequestId> {
    let request = start_watched(comm, sink, (from, tag), start)?;
    record(comm, from, tag, [0, 0]);
    comm.runtime().driver.with(|core| {
        let Requests { table, uncounted, .. } = &mut core.handler.requests;
        if let Some((receives, (key, request))) =
            uncounted.as_mut().zip(table.find_short(request.0))
        {
            request.bar_shortcuts();
            receives.begin(key);
        }
    });
    Ok(request)
}

#[cold]
pub(super) fn receive(comm: &Communicator, sink: Sink, (from, tag): (Rank, Tag)) -> Completion {
    let completion = match Receive::new(comm, PointToPoint, from, tag) {
        Ok(receive) if !comm.runtime().is_checked() => receive.wait(sink),
        receive => {
            let request = start_watched(comm, sink, (from, tag), |sink| receive?.start(sink));
            request.map_or_else(Completion::failed, |request| comm.runtime().wait(request))
        }
    };
    record(comm, completion.status.source, completion.status.tag, [0, completion.status.bytes]);
    completion
}

fn start_watched(
    comm: &Communicator,
    sink: Sink,
    (from, tag): (Rank, Tag),
    start: impl FnOnce(Sink) -> Result<RequestId>,
) -> Result<RequestId> {
    let request = start(sink.clone())?;
    if comm.runtime().is_checked() && from != Rank::NULL {
        comm.runtime().watch(request, watched(comm, "source", from, tag).receiving(sink));
    }
    Ok(request)
}

fn watched(comm: &Communicator, role: &str, peer: Rank, tag: Tag) -> Watched {
    Watched::new(format!(
        "{}({role} {peer}, tag {tag}) on {}",
        check::call_name(),
        check::name_of(comm)
    ))
}

fn record(comm: &Communicator, peer: Rank, tag: Tag, [sent, received]: [u64; 2]) {
    calls::with_timing(|timing| {
        timing.place(comm, peer.get(), tag.get());
        timing.count_bytes(sent, received);
    });
}
