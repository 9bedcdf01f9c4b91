//! What the engine does with each message that arrives.

use std::collections::VecDeque;
use std::time::Duration;

use super::Engine;
use super::context::Matcher;
use super::matching::{Pattern, Unexpected};
use crate::datatype::{Sink, copy_bytes};
use crate::endpoint::driver::{Errand, Halt, Ticket};
use crate::endpoint::messenger::{Fate, Handler, Label, Messenger, Offer, Token};
use crate::endpoint::{self, Peer};
use crate::mpi::check::Note;
use crate::mpi::group::Process;
use crate::mpi::{Error, ErrorClass, Status};
use crate::support::table::Key;

/// A message that came before its receive.
pub struct Arrival {
    pub envelope: Pattern,
    pub body: Body,
}

pub enum Body {
    Whole(Peer, Kept),
    Offered(Box<Offer>),
}

/// A copy of a payload. A short one needs no allocation.
pub enum Kept {
    Short(Short),
    Long(Box<[u8]>),
}

const SHORT: usize = 32;

pub struct Short {
    len: usize,
    bytes: [u8; SHORT],
}

impl std::ops::Deref for Kept {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Short(short) => &short.bytes[..short.len],
            Self::Long(bytes) => bytes,
        }
    }
}

impl Arrival {
    #[inline]
    pub fn status(&self) -> Status {
        let bytes = match &self.body {
            Body::Whole(_, payload) => payload.len() as u64,
            Body::Offered(offer) => offer.len(),
        };
        status(self.envelope, bytes)
    }

    pub fn discard(self, messenger: &mut Messenger) {
        match self.body {
            Body::Whole(peer, payload) => messenger.release(peer, payload.len()),
            Body::Offered(offer) => messenger.decline(&offer),
        }
    }
}

#[inline]
pub fn status(envelope: Pattern, bytes: u64) -> Status {
    Status { source: envelope.source().into(), tag: envelope.tag().into(), bytes, cancelled: false }
}

/// Cuts a message's status down to what `sink` holds. Gives an error if that loses anything.
#[inline(always)]
pub fn fit(status: &mut Status, sink: &Sink) -> Option<Error> {
    #[cold]
    fn truncate(status: &mut Status, room: u64) -> Error {
        let Status { source, tag, bytes, .. } = *status;
        status.bytes = room;
        let message = format_args!(
            "the message from rank {source} with tag {tag} has {bytes} bytes, \
             but the receive buffer holds {room}"
        );
        Error::new(ErrorClass::Truncate, message)
    }
    (status.bytes > sink.len()).then(|| truncate(status, sink.len()))
}

#[inline(always)]
fn keep(unexpected: &mut Unexpected<Arrival>, from: Peer, envelope: Pattern, payload: &[u8]) {
    let arrival = |kept| Arrival { envelope, body: Body::Whole(from, kept) };
    if payload.len() > SHORT {
        return unexpected.push(envelope, arrival(Kept::Long(payload.into())));
    }
    // Filled in place: moving it just afterwards would wait for these stores.
    let blank = || arrival(Kept::Short(Short { len: payload.len(), bytes: [0; SHORT] }));
    if let Body::Whole(_, Kept::Short(short)) = &mut unexpected.push_with(envelope, blank).body {
        copy_bytes(payload, &mut short.bytes);
    }
}

impl Engine {
    /// The queues that a message is for. `None` if its communicator has been freed.
    #[inline(always)]
    pub(super) fn matcher_for(&mut self, label: Label) -> Option<&mut Matcher> {
        let queues = self.contexts.get_mut(Key::from_bits(label.words[0])?)?;
        queues.matchers.get_mut(usize::from(label.channel))
    }

    #[inline(never)]
    fn message_for_no_context(&mut self, from: Peer, label: Label, payload: &[u8]) -> Fate {
        if label.channel == Note::CHANNEL {
            self.take_note(from, label, payload);
        }
        self.hook.message(from, label, payload)
    }

    fn ended(&mut self, token: Token, result: Result<(), endpoint::Error>) {
        let Some(request) = Key::from_bits(token) else {
            let result = result.map_err(|error| self.explain(error));
            return self.hook.call().map_or((), |service| service.ended(token, result));
        };
        match result {
            Ok(()) => self.requests.complete(request, Ok(())),
            Err(endpoint::Error::Cancelled) => self.requests.cancelled(request),
            Err(error) => self.requests.complete(request, Err(self.explain(error))),
        }
    }
}

impl Handler for Engine {
    #[inline(always)]
    fn message(&mut self, from: Peer, label: Label, payload: &[u8]) -> Fate {
        let envelope = Pattern::exact(label.words[1]);
        let Some(matcher) = self.matcher_for(label) else {
            let Label { channel, words: [first, second] } = label;
            return self.message_for_no_context(
                from,
                Label { channel, words: [first, second] },
                payload,
            );
        };
        let Some(request) = matcher.posted.take(envelope) else {
            keep(&mut matcher.unexpected, from, envelope, payload);
            return Fate::Kept;
        };
        self.requests.fill(request, envelope, payload);
        Fate::Consumed
    }

    fn offer(&mut self, label: Label, offer: &Offer) -> Option<(Sink, Token)> {
        let envelope = Pattern::exact(label.words[1]);
        let is_last_chance = self.check_offer(label, offer);
        let Some(matcher) = self.matcher_for(label) else {
            return Some(self.hook.offer(label, offer));
        };
        let Some(request) = matcher.posted.take(envelope) else {
            if is_last_chance {
                return Some((Sink::empty(), 0));
            }
            let body = Body::Offered(Box::new(offer.clone()));
            matcher.unexpected.push(envelope, Arrival { envelope, body });
            return None;
        };
        self.requests.check_match(offer, request);
        Some((self.requests.matched(request, status(envelope, offer.len())), request.to_bits()))
    }

    fn retract(&mut self, label: Label, is_it: &dyn Fn(&Offer) -> bool) -> bool {
        let select =
            |arrival: &Arrival| matches!(&arrival.body, Body::Offered(offer) if is_it(offer));
        let envelope = Pattern::exact(label.words[1]);
        let matcher = self.matcher_for(label);
        let arrival = matcher.and_then(|matcher| matcher.unexpected.withdraw(envelope, select));
        if let Some(Arrival { body: Body::Offered(offer), .. }) = &arrival {
            self.requests.ledger.iter_mut().for_each(|ledger| ledger.retract(offer));
        }
        arrival.is_some()
    }

    fn set_aside(&mut self, from: Peer, label: Label) -> bool {
        self.set_newest_aside(from, label).is_some()
    }

    fn verdict(&mut self, from: Peer, withdrawn: bool) -> Option<usize> {
        self.obey_verdict(from, withdrawn)
    }

    fn sent(&mut self, token: Token, result: Result<(), endpoint::Error>) {
        self.ended(token, result);
    }

    fn received(&mut self, token: Token, result: Result<(), endpoint::Error>) {
        self.ended(token, result);
    }

    /// An alias is a rank or else an identity, so a reply needs no lookup, and a loss can be named.
    fn joined(&mut self, peer: Peer, alias: u64) {
        let is_rank = alias < self.size.into();
        let process = if is_rank { Process(alias as u32) } else { self.stranger(alias) };
        if self.peer(process).is_none() {
            self.set_peer(process, peer);
        }
    }

    fn warn(&mut self, warning: &str) {
        // One write, so that the lines of several ranks do not mix. Its failure has nowhere to go.
        let line = format!("weft: warning: rank {}: {warning}\n", self.own_rank);
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }

    fn left(&mut self, peer: Peer, cause: endpoint::Error) {
        if matches!(cause, endpoint::Error::Lost { .. }) && !self.is_disconnected(peer) {
            self.fail(self.explain(cause));
        }
    }

    #[inline(always)]
    fn follow_up(&mut self, messenger: &mut Messenger) -> bool {
        self.hook.due && {
            self.let_service_follow_up(messenger);
            true
        }
    }

    #[inline(always)]
    fn serves_peers(&self) -> bool {
        self.hook.clients != 0
    }

    fn next_woken(&mut self) -> Option<Ticket> {
        self.requests.woken.pop()
    }

    #[inline(always)]
    fn needs_attention(&self) -> bool {
        self.requests.errands.len() | self.watches.len() != 0
    }

    fn look_around(&mut self) -> bool {
        self.check_watches()
    }

    fn errands(&mut self) -> Option<&mut VecDeque<Errand>> {
        Some(&mut self.requests.errands)
    }

    fn scanned(&mut self) {
        self.observer.iter_mut().for_each(|observer| observer.glance());
    }

    fn heartbeat(&self) -> Option<Duration> {
        Some(self.observer.as_ref()?.heartbeat())
    }

    fn halted(&mut self, messenger: &Messenger, halt: &Halt) {
        self.tell_of_halt(messenger, halt);
    }

    fn resumed(&mut self, wait: usize) {
        self.observer.iter_mut().for_each(|observer| observer.resume(wait));
    }

    #[inline(always)]
    fn wants_to_hear_of_polls(&self) -> bool {
        self.observer.as_ref().is_some_and(|observer| observer.wants_poll())
    }

    fn polled(&mut self, messenger: &Messenger) {
        self.tell_of_poll(messenger);
    }
}
