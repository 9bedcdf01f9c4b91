//! Probes, and the messages that matched probes set aside.

use super::receive::{Begun, Receive, deliver};
use crate::datatype::Sink;
use crate::mpi::calls;
use crate::mpi::check::{Watched, call_name};
use crate::mpi::engine::Core;
use crate::mpi::engine::completion::Completion;
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::observer::Subject;
use crate::mpi::engine::request::RequestId;
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result, Status, Tag};
use crate::support::table::Key;

/// Names a message that a matched probe has taken, in 31 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MessageId(pub u32);

impl MessageId {
    /// What a matched probe of [`Rank::NULL`] gives.
    pub const NO_PROC: Self = Self(Key::SHORT_CAPACITY as u32);
}

/// `MPI_Probe`.
pub fn probe(comm: &Communicator, from: Rank, tag: Tag) -> Result<Status> {
    let receive = Receive::new(comm, Channel::PointToPoint, from, tag)?;
    comm.runtime().driver.wait_for(|core| receive.explain(core), |core| receive.look(core))
}

/// `MPI_Iprobe`.
pub fn iprobe(comm: &Communicator, from: Rank, tag: Tag) -> Result<Option<Status>> {
    let receive = Receive::new(comm, Channel::PointToPoint, from, tag)?;
    comm.runtime()
        .driver
        .test_for(|core| receive.explain(core), |core| receive.look(core))
        .transpose()
}

/// `MPI_Mprobe`.
pub fn mprobe(comm: &Communicator, from: Rank, tag: Tag) -> Result<(MessageId, Status)> {
    let receive = Receive::new(comm, Channel::PointToPoint, from, tag)?;
    comm.runtime().driver.wait_for(|core| receive.explain(core), |core| receive.set_aside(core))
}

/// `MPI_Improbe`.
pub fn improbe(comm: &Communicator, from: Rank, tag: Tag) -> Result<Option<(MessageId, Status)>> {
    let receive = Receive::new(comm, Channel::PointToPoint, from, tag)?;
    comm.runtime()
        .driver
        .test_for(|core| receive.explain(core), |core| receive.set_aside(core))
        .transpose()
}

impl Receive<'_> {
    fn explain(self, core: &mut Core) {
        core.handler.awaits(Subject::Probe(self.comm.context().key(), self.pattern));
    }

    fn look(self, core: &mut Core) -> Option<Result<Status>> {
        let Some(pattern) = self.pattern else { return Some(Ok(Status::NULL)) };
        let queues = core.handler.contexts.get_mut(self.comm.context().key())?;
        let found = queues.matchers[self.channel as usize].unexpected.find(pattern);
        found.map(|arrival| Ok(arrival.status())).or_else(|| core.handler.failure.clone().map(Err))
    }

    fn set_aside(self, core: &mut Core) -> Option<Result<(MessageId, Status)>> {
        let Some(pattern) = self.pattern else {
            return Some(Ok((MessageId::NO_PROC, Status::NULL)));
        };
        if core.handler.probed.len() >= Key::SHORT_CAPACITY {
            let message = "16 million matched messages are waiting; receive some";
            return Some(Err(Error::new(ErrorClass::NoMem, message)));
        }
        let queues = core.handler.contexts.get_mut(self.comm.context().key())?;
        let Some(arrival) = queues.matchers[self.channel as usize].unexpected.take(pattern) else {
            return core.handler.failure.clone().map(Err);
        };
        let status = arrival.status();
        Some(Ok((MessageId(core.handler.probed.insert((arrival, queues.label)).short()), status)))
    }
}

impl Runtime {
    /// `MPI_Imrecv`. Waiting for the request makes it `MPI_Mrecv`.
    pub fn receive_matched(&self, message: MessageId, sink: Sink) -> Result<RequestId> {
        if !self.is_observed() || message == MessageId::NO_PROC {
            return self.start_matched(message, sink);
        }
        let request = self.start_matched(message, sink.clone())?;
        let status =
            self.driver.with(|core| Some(core.handler.requests.find(request).ok()?.1.status));
        calls::count_bytes(0, status.map_or(0, |status| status.bytes));
        if self.is_checked() {
            self.watch(request, Watched::new(call_name().into()).receiving(sink));
        }
        Ok(request)
    }

    fn start_matched(&self, message: MessageId, sink: Sink) -> Result<RequestId> {
        self.driver.with(|core| {
            core.handler.requests.check_room()?;
            if message == MessageId::NO_PROC {
                return Ok(Begun::Done(Completion::of(Status::NULL, None), 0).into_request(core));
            }
            let key = core.handler.probed.find_short(message.0).map(|(key, _)| key);
            let (arrival, label) =
                key.and_then(|key| core.handler.probed.remove(key)).ok_or_else(|| {
                    Error::new(
                        ErrorClass::Request,
                        "the message has been received already, or never existed",
                    )
                })?;
            Ok(deliver(core, arrival, sink, label).into_request(core))
        })
    }
}
