//! The short steps that an endpoint's calls are made of, each taken under its lock.

use zerocopy::FromZeros;

use super::events::Vigil;
use super::inbox::{Arrival, Body, Place};
use super::mailbox::{MESSAGES, Mailbox, Operation, Posted, Stage, TOO_LARGE};
use super::waiting::Topic;
use super::{Envelope, Filter, Message};
use crate::datatype::{Sink, Source};
use crate::endpoint::driver::{Core, Ticket};
use crate::endpoint::messenger::{Label, Mode, Token};
use crate::endpoint::{Error, Peer, Refusal};
use crate::support::table::Key;
use crate::transport::Urgency;

/// Long messages, each from another peer, that one receive brings in at once. With more than one,
/// a peer that stalls does not hold up the rest.
const MAX_FETCHES: usize = 4;

/// What an attempt to take a message achieved.
pub enum Taking {
    Done(Result<Message, Error>),
    /// A transfer has begun, and needs progress.
    Started,
}

impl Core<Mailbox> {
    /// `None` means that the send is complete already.
    #[inline]
    pub(super) fn start_send(
        &mut self,
        envelope: Envelope,
        source: &Source,
    ) -> Result<Option<Key>, Error> {
        if self.handler.closed {
            return Err(Error::Closed);
        }
        let label = Label { channel: MESSAGES, words: [envelope.tag, 0] };
        let started =
            self.messenger.send(envelope.peer, label, source, Mode::Standard, Urgency::Now);
        let Some(send) = started.map_err(|error| self.handler.history.explain(error))? else {
            return Ok(None);
        };
        let key = self.handler.begin(Stage::Sending(envelope, send));
        self.handler.pending_sends += 1;
        if self.messenger.name_send(send, key.to_bits()) {
            self.progress();
        }
        Ok(Some(key))
    }

    /// Takes room in the outbox, if it is this future's turn and there is enough.
    pub(super) fn reserve(
        &mut self,
        peer: Peer,
        len: usize,
        ticket: Ticket,
    ) -> Option<Result<(), Error>> {
        if let Some(error) = self.obstacle(peer.into(), &Vigil::default()) {
            return Some(Err(error));
        }
        let Mailbox { waiting, outbox, .. } = &mut self.handler;
        let its_turn = waiting.oldest(Topic::Room(peer)).is_none_or(|oldest| ticket <= oldest);
        (its_turn && outbox.reserve(peer, len)).then_some(Ok(()))
    }

    pub(super) fn start_receive(&mut self, filter: Filter, sink: Sink) -> Key {
        let key = self.handler.begin(Stage::Posted);
        let oldest = self.candidates(filter).first().copied();
        let Some(Arrival { envelope, body }) = oldest.and_then(|at| self.handler.inbox.remove(at))
        else {
            match self.obstacle(filter, &Vigil::default()) {
                Some(error) => self.handler.end(key, Err(error)),
                None => self.handler.posted.push_back(Posted { filter, sink, operation: key }),
            }
            return key;
        };
        self.handler.matched(key, envelope, &sink);
        match body {
            Body::Whole(payload) => {
                self.handler.fill(key, &sink, &payload);
                self.messenger.release(envelope.peer, envelope.len);
            }
            Body::Offered(offer) => {
                self.messenger.accept(&mut self.handler, &offer, sink, key.to_bits());
            }
            Body::Fetched(fetch) => match self.handler.operations.get_mut(fetch) {
                Some(Operation { stage: Stage::Receiving { .. }, heir, .. }) => {
                    *heir = Some((key, sink));
                }
                _ => self.handler.bequeath(fetch, key, &sink),
            },
        }
        key
    }

    fn candidates(&self, filter: Filter) -> smallvec::SmallVec<[Place; 4]> {
        if self.handler.closed { Default::default() } else { self.handler.inbox.candidates(filter) }
    }

    /// Why a receive that has found no message should not wait for one.
    fn obstacle(&mut self, filter: Filter, vigil: &Vigil) -> Option<Error> {
        match filter.peer {
            _ if self.handler.closed => Some(Error::Closed),
            Some(peer) if self.messenger.backend_of(peer).is_some() => None,
            Some(peer) => Some(self.handler.history.explain(Error::Left(peer))),
            None => self.handler.history.loss_for(vigil),
        }
    }

    pub(super) fn probe(
        &mut self,
        filter: Filter,
        vigil: &Vigil,
    ) -> Option<Result<Envelope, Error>> {
        match self.candidates(filter).first() {
            Some(&place) => self.handler.inbox.get(place).map(|arrival| Ok(arrival.envelope)),
            None => self.obstacle(filter, vigil).map(Err),
        }
    }

    /// Takes the oldest message that is here in full, or starts to fetch one that is not. A message
    /// keeps its place while it is fetched, so a caller can give up at any time and lose nothing.
    pub(super) fn take(&mut self, filter: Filter, limit: usize, vigil: &Vigil) -> Option<Taking> {
        let mut fetches = 0;
        for place in self.candidates(filter) {
            let Arrival { envelope, body } = self.handler.inbox.get(place)?;
            let envelope = *envelope;
            let objection = match *body {
                Body::Fetched(key) if !self.handler.has_ended(key) => {
                    fetches += 1;
                    continue;
                }
                _ if envelope.len > limit => {
                    Some((Refusal::TooLarge, Error::TooLarge { envelope, limit }))
                }
                Body::Offered(_) if fetches >= MAX_FETCHES => continue,
                Body::Offered(_) => match u8::new_vec_zeroed(envelope.len) {
                    Ok(memory) => return self.fetch(place, memory).map(|()| Taking::Started),
                    Err(_) => Some((Refusal::OutOfMemory, Error::OutOfMemory(envelope))),
                },
                Body::Whole(_) | Body::Fetched(_) => None,
            };
            let arrival = self.handler.inbox.remove(place)?;
            if let Some((reason, error)) = objection {
                self.discard(arrival, Some(reason));
                return Some(Taking::Done(Err(error)));
            }
            let bytes = self.unpack(arrival);
            let Envelope { peer, tag, .. } = envelope;
            return Some(Taking::Done(bytes.map(|bytes| Message { peer, tag, bytes })));
        }
        self.obstacle(filter, vigil).map(|error| Taking::Done(Err(error)))
    }

    #[allow(unsafe_code)]
    fn fetch(&mut self, place: Place, mut memory: Vec<u8>) -> Option<()> {
        let envelope = self.handler.inbox.get(place)?.envelope;
        // SAFETY: the operation keeps the memory, untouched, until it has ended.
        let sink = unsafe { Sink::bytes(memory.as_mut_ptr(), memory.len()) };
        let key = self.handler.begin(Stage::Receiving { envelope, room: envelope.len });
        self.handler.operations.get_mut(key)?.fetched = memory;
        let body = &mut self.handler.inbox.get_mut(place)?.body;
        if let Body::Offered(offer) = std::mem::replace(body, Body::Fetched(key)) {
            self.messenger.accept(&mut self.handler, &offer, sink, key.to_bits());
        }
        Some(())
    }

    /// Lets go of an arrival that nobody will receive, and tells its sender. No reason means that
    /// the endpoint is closing.
    fn discard(&mut self, arrival: Arrival, reason: Option<Refusal>) {
        let Envelope { peer, tag, len } = arrival.envelope;
        match &arrival.body {
            Body::Offered(offer) => return self.messenger.refuse(offer, reason),
            Body::Whole(_) if reason == Some(Refusal::TooLarge) => {
                let label = Label { channel: TOO_LARGE, words: [tag, len as u64] };
                let nothing = Source::empty();
                // It fails only if the sender has gone.
                let _ = self.messenger.send(peer, label, &nothing, Mode::Standard, Urgency::Now);
            }
            &Body::Fetched(key) => self.abandon(key),
            Body::Whole(_) => {}
        }
        let _ = self.unpack(arrival);
    }

    /// Lets go of every arrival, since the endpoint is closing.
    pub(super) fn discard_all(&mut self) {
        for arrival in self.handler.inbox.drain() {
            self.discard(arrival, None);
        }
    }

    /// Lets go of an arrival, and gives its bytes if they are all here.
    fn unpack(&mut self, arrival: Arrival) -> Result<Vec<u8>, Error> {
        match arrival.body {
            Body::Whole(bytes) => {
                self.messenger.release(arrival.envelope.peer, bytes.len());
                return Ok(bytes);
            }
            Body::Offered(offer) => self.messenger.decline(&offer),
            Body::Fetched(key) if !self.handler.has_ended(key) => {
                self.handler.orphan(key, Box::new(()));
            }
            Body::Fetched(key) => {
                if let Some(Operation { stage: Stage::Ended(outcome), fetched, .. }) =
                    self.handler.operations.remove(key)
                {
                    return outcome.map(|_| fetched);
                }
            }
        }
        Err(Error::Cancelled)
    }

    /// Withdraws an operation, unless it has been matched.
    pub(super) fn cancel(&mut self, key: Key) {
        match self.handler.operations.get(key).map(|operation| &operation.stage) {
            Some(&Stage::Sending(_, send)) => self.messenger.cancel(&mut self.handler, send),
            Some(Stage::Posted) => {
                let posted = &mut self.handler.posted;
                if let Some(position) = posted.iter().position(|one| one.operation == key) {
                    posted.remove(position);
                }
                self.handler.end(key, Err(Error::Cancelled));
            }
            _ => {}
        }
    }

    /// Ends an operation, matched or not, as soon as its buffer is safe to give back.
    pub(super) fn abandon(&mut self, key: Key) {
        match self.handler.operations.get(key).map(|operation| &operation.stage) {
            Some(&Stage::Sending(_, send)) => self.messenger.abandon_send(&mut self.handler, send),
            Some(Stage::Receiving { .. }) => {
                let token = self.token_of(key);
                self.messenger.abandon_receive(&mut self.handler, token);
            }
            Some(Stage::Posted) => {
                self.handler.fail_posted(|posted| posted.operation == key, &Error::Abandoned);
            }
            Some(Stage::Ended(_)) | None => {}
        }
    }

    /// The messenger's name for a matched receive, which is that of its fetch if it has one.
    fn token_of(&self, receive: Key) -> Token {
        let feeds_it = |one: &Operation| one.heir.as_ref().is_some_and(|heir| heir.0 == receive);
        self.handler.operations.keys_where(feeds_it).first().unwrap_or(&receive).to_bits()
    }

    /// How many bytes an operation has moved. The answer never falls.
    pub(super) fn transferred(&mut self, key: Key) -> usize {
        let now = match self.handler.operations.get(key).map(|operation| &operation.stage) {
            Some(&Stage::Sending(_, send)) => self.messenger.bytes_sent(send) as usize,
            Some(&Stage::Receiving { room, .. }) => {
                room.min(self.messenger.bytes_received(self.token_of(key)) as usize)
            }
            Some(Stage::Ended(Ok(envelope))) => envelope.len,
            Some(&Stage::Ended(Err(Error::Truncated { room, .. }))) => room,
            _ => 0,
        };
        self.handler.operations.get_mut(key).map_or(now, |operation| {
            operation.moved = operation.moved.max(now);
            operation.moved
        })
    }

    /// Ends an operation at once, by disconnecting the peer that it depends on.
    pub(super) fn cut_off(&mut self, key: Key) {
        if let Some(&Stage::Sending(envelope, _) | &Stage::Receiving { envelope, .. }) =
            self.handler.operations.get(key).map(|operation| &operation.stage)
        {
            self.disconnect(envelope.peer);
        }
    }

    pub(super) fn disconnect(&mut self, peer: Peer) {
        self.messenger.say_goodbye(peer);
        self.progress();
        self.messenger.disconnect(&mut self.handler, peer);
    }

    /// Stops the backends, and with them all access to buffers. Then ends every operation.
    pub(super) fn shut_down(&mut self) {
        self.handler.closed = true;
        self.wake_all();
        if let Some(idle) = self.handler.idle_messenger.take() {
            drop(std::mem::replace(&mut self.messenger, idle));
        }
        self.handler.posted.clear();
        for key in self.handler.operations.keys_where(|_| true) {
            self.handler.end(key, Err(Error::Closed));
        }
        for arrival in self.handler.inbox.drain() {
            let _ = self.unpack(arrival);
        }
    }
}
