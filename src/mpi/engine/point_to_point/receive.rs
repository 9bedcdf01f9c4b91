//! Starting a receive.

use super::{check_rank, check_tag};
use crate::datatype::Sink;
use crate::mpi::engine::Core;
use crate::mpi::engine::arrival::{Arrival, Body, fit};
use crate::mpi::engine::completion::Completion;
use crate::mpi::engine::context::{Channel, Queues};
use crate::mpi::engine::matching::Pattern;
use crate::mpi::engine::request::{RequestId, Work};
use crate::mpi::{Communicator, Rank, Result, Status, Tag};
use crate::support::table::Key;

/// A receive or a probe whose source and tag have been checked.
#[derive(Clone, Copy)]
pub(crate) struct Receive<'a> {
    pub(super) comm: &'a Communicator,
    pub(super) channel: Channel,
    /// `None` for [`Rank::NULL`].
    pub(super) pattern: Option<Pattern>,
}

/// A receive that has been started.
pub(super) enum Begun {
    /// The whole message was there. The number is the communicator's label.
    Done(Completion, u32),
    Pending(Key),
}

impl<'a> Receive<'a> {
    #[inline(always)]
    pub fn new(comm: &'a Communicator, channel: Channel, from: Rank, tag: Tag) -> Result<Self> {
        let tag = if tag == Tag::ANY { None } else { Some(check_tag(tag)?) };
        let pattern = match from {
            Rank::NULL => None,
            Rank::ANY => Some(Pattern::new(None, tag)),
            _ => Some(Pattern::new(Some(check_rank(comm, from, "source")?), tag)),
        };
        Ok(Self { comm, channel, pattern })
    }

    #[inline(always)]
    pub fn start(self, sink: Sink) -> Result<RequestId> {
        self.comm.runtime().driver.with(|core| {
            core.handler.requests.check_room()?;
            Ok(self.begin(core, sink).into_request(core))
        })
    }

    /// Starts the second half of an exchange, for which the first half has checked the room.
    #[inline]
    pub(super) fn start_surely(self, sink: Sink) -> RequestId {
        self.comm.runtime().driver.with(|core| self.begin(core, sink).into_request(core))
    }

    #[inline(always)]
    pub fn wait(self, sink: Sink) -> Completion {
        let runtime = self.comm.runtime();
        match runtime.driver.with(|core| self.begin(core, sink)) {
            Begun::Done(completion, _) => {
                runtime.give_tasks_a_turn();
                completion
            }
            Begun::Pending(request) => runtime.wait(request.into()),
        }
    }

    #[inline(always)]
    fn begin(self, core: &mut Core, sink: Sink) -> Begun {
        let (context, channel) = (self.comm.context().key(), self.channel);
        let (Some(pattern), Some(Queues { matchers, label, .. })) =
            (self.pattern, core.handler.contexts.get_mut(context))
        else {
            return Begun::Done(Completion::of(Status::NULL, None), 0);
        };
        let (matcher, label) = (&mut matchers[channel as usize], *label);
        if let Some(arrival) = matcher.unexpected.take(pattern) {
            return deliver(core, arrival, sink, label);
        }
        if let Some(failure) = &core.handler.failure {
            return Begun::Done(Completion::failed(failure.clone()), label);
        }
        let work = Work::Posted { sink, context, channel, pattern };
        let request = core.handler.requests.add(work, Status::EMPTY, label);
        matcher.posted.push(pattern, request);
        Begun::Pending(request)
    }
}

/// Receives a message that has arrived already.
#[inline(always)]
pub(super) fn deliver(core: &mut Core, arrival: Arrival, sink: Sink, label: u32) -> Begun {
    let mut status = arrival.status();
    let error = fit(&mut status, &sink);
    match arrival.body {
        Body::Whole(peer, payload) => {
            sink.write(0, &payload[..status.bytes as usize]);
            core.messenger.release(peer, payload.len());
            Begun::Done(Completion::of(status, error), label)
        }
        Body::Offered(offer) => {
            let request = core.handler.requests.add(Work::Receiving, status, label);
            if let Some(request) = core.handler.requests.table.get_mut(request) {
                request.error = error;
            }
            core.handler.requests.check_match(&offer, request);
            core.messenger.accept(&mut core.handler, &offer, sink, request.to_bits());
            Begun::Pending(request)
        }
    }
}

impl Begun {
    #[inline(always)]
    pub(super) fn into_request(self, core: &mut Core) -> RequestId {
        match self {
            Self::Pending(request) => request.into(),
            Self::Done(Completion { status, error, .. }, label) => {
                let request = core.handler.requests.add(Work::Done, status, label);
                if let Some(error) = error {
                    core.handler.requests.complete(request, Err(error));
                }
                request.into()
            }
        }
    }
}
