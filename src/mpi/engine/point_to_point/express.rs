//! Shortcuts for the commonest calls: contiguous data, valid arguments, one thread.
//!
//! Each does exactly what the general path would, or else changes nothing and answers `None`. They
//! have no errors to build and nothing to drop, which halves the instructions of a small message.

use crate::datatype::{Sink, Source};
use crate::endpoint::messenger::Label;
use crate::mpi::engine::Core;
use crate::mpi::engine::arrival::{Body, status};
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::matching::Pattern;
use crate::mpi::engine::request::{RequestId, Work};
use crate::mpi::{Communicator, Rank, Status, Tag};

/// Up to this length, copying calls no function, so the compiler keeps everything in registers.
const TINY: u64 = 32;

/// A standard send that is complete on return.
#[inline(always)]
pub fn send(
    comm: &Communicator,
    channel: Channel,
    source: &Source,
    to: Rank,
    tag: Tag,
) -> Option<()> {
    start::<false>(comm, channel, source, to, tag).map(drop)
}

/// The same, as a request. With `RECEIPT`, one that can be cancelled.
#[inline(always)]
pub fn start<const RECEIPT: bool>(
    comm: &Communicator,
    channel: Channel,
    source: &Source,
    to: Rank,
    tag: Tag,
) -> Option<RequestId> {
    #[inline(never)]
    fn send_longer<const RECEIPT: bool>(
        comm: &Communicator,
        channel: Channel,
        source: &Source,
        to: Rank,
        tag: Tag,
    ) -> Option<RequestId> {
        send_any::<RECEIPT>(comm, channel, source, to, tag)
    }
    // A copy that the compiler knows nothing else can change.
    let run = source.as_run()?;
    if run.len() <= TINY {
        send_any::<RECEIPT>(comm, channel, &run, to, tag)
    } else {
        send_longer::<RECEIPT>(comm, channel, source, to, tag)
    }
}

#[inline(always)]
fn send_any<const RECEIPT: bool>(
    comm: &Communicator,
    channel: Channel,
    source: &Source,
    to: Rank,
    tag: Tag,
) -> Option<RequestId> {
    source.contiguous()?;
    let envelope = Pattern::new(Some(comm.rank()), Some(tag.get()?));
    let (process, context) = comm.destination(member(comm, to)?);
    let label = Label { channel: channel as u16, words: [context, envelope.to_bits()] };
    comm.runtime().driver.alone(
        #[inline(always)]
        |core| {
            if channel == Channel::PointToPoint && core.handler.tasks_want_a_turn() {
                return None;
            }
            let (peer, mut id) = (core.handler.peer(process)?, RequestId::SENT);
            let receipts = &mut core.handler.requests.receipts;
            core.messenger.send_now(
                peer,
                label,
                source,
                #[inline(always)]
                || {
                    let name;
                    (id, name) = RECEIPT.then(|| receipts.issue())?;
                    Some(name)
                },
            )?;
            Some(id)
        },
    )
}

/// Posts a receive, when no message is waiting.
#[inline(always)]
pub fn post(
    comm: &Communicator,
    channel: Channel,
    sink: &Sink,
    from: Rank,
    tag: Tag,
) -> Option<RequestId> {
    sink.contiguous()?;
    let (pattern, context) = (pattern(comm, from, tag)?, comm.context().key());
    comm.runtime().driver.alone(
        #[inline(always)]
        |Core { handler, .. }| {
            if channel == Channel::PointToPoint && handler.is_observed() {
                return None;
            }
            let queues = handler.contexts.get_mut(context)?;
            let matcher = &mut queues.matchers[channel as usize];
            if !matcher.unexpected.is_empty()
                || handler.failure.is_some()
                || !handler.requests.has_room()
            {
                return None;
            }
            let request = handler.requests.add_with(
                queues.label,
                #[inline(always)]
                || {
                    let sink = sink.as_run().unwrap_or(Sink::empty());
                    // Copied whole, the constant would go by the stack, and the copy would stall.
                    let status = Status { bytes: 0, ..Status::EMPTY };
                    (Work::Posted { sink, context, channel, pattern }, status)
                },
            );
            matcher.posted.push(pattern, request);
            Some(request.into())
        },
    )
}

/// A blocking receive of the oldest waiting message, or else of the very next to arrive. It needs
/// no request.
#[inline(always)]
pub fn receive(
    comm: &Communicator,
    channel: Channel,
    sink: &Sink,
    from: Rank,
    tag: Tag,
) -> Option<Status> {
    let sink = &sink.as_run()?;
    let (pattern, context) = (pattern(comm, from, tag)?, comm.context().key());
    comm.runtime().driver.alone(
        #[inline(always)]
        |Core { messenger, handler, .. }| {
            if channel == Channel::PointToPoint && handler.tasks_want_a_turn() {
                return None;
            }
            let matcher = &mut handler.contexts.get_mut(context)?.matchers[channel as usize];
            if !matcher.unexpected.is_empty() {
                let (peer, status) = matcher.unexpected.take_first(
                    pattern,
                    #[inline(always)]
                    |arrival| match &arrival.body {
                        Body::Whole(peer, payload) => {
                            Some((*peer, copy(sink, arrival.envelope, payload)?))
                        }
                        Body::Offered(_) => None,
                    },
                )?;
                messenger.release(peer, status.bytes as usize);
                return Some(status);
            }
            if !matcher.posted.is_empty() || handler.failure.is_some() {
                return None;
            }
            let expected = || handler.peer(comm.destination(from.get()?).0);
            messenger.receive_now(
                expected,
                #[inline(always)]
                |label, payload| {
                    let envelope = Pattern::exact(label.words[1]);
                    let ours =
                        label.words[0] == context.to_bits() && label.channel == channel as u16;
                    if ours && pattern.accepts(envelope) {
                        copy(sink, envelope, payload)
                    } else {
                        None
                    }
                },
            )
        },
    )
}

#[inline(always)]
fn copy(sink: &Sink, envelope: Pattern, payload: &[u8]) -> Option<Status> {
    if payload.len() as u64 > sink.len() {
        return None;
    }
    sink.write(0, payload);
    Some(status(envelope, payload.len() as u64))
}

#[inline(always)]
fn member(comm: &Communicator, rank: Rank) -> Option<u32> {
    rank.get().filter(|&rank| rank < comm.reach())
}

#[inline(always)]
fn pattern(comm: &Communicator, from: Rank, tag: Tag) -> Option<Pattern> {
    let source = if from == Rank::ANY { None } else { Some(member(comm, from)?) };
    Some(Pattern::new(source, if tag == Tag::ANY { None } else { Some(tag.get()?) }))
}
