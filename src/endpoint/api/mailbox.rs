//! An endpoint's operations, and what becomes of them as things arrive.

use std::collections::VecDeque;

use super::events::History;
use super::inbox::{Body, Inbox};
use super::outbox::Outbox;
use super::waiting::{Topic, Waiting};
use super::{Envelope, Event, Filter};
use crate::datatype::Sink;
use crate::endpoint::driver::Ticket;
use crate::endpoint::messenger::{Fate, Handler, Label, Messenger, Offer, SendId, Token};
use crate::endpoint::{Error, Peer, Refusal};
use crate::support::table::{Key, Table};

/// How an operation ended. A send's envelope names its receiver.
pub type Outcome = Result<Envelope, Error>;

/// The channel of users' messages, whose label holds the tag.
pub const MESSAGES: u16 = 0;
/// The channel of empty messages that tell of a discarded one. The label holds its tag and length.
pub const TOO_LARGE: u16 = 1;

pub struct Mailbox {
    pub operations: Table<Operation>,
    /// Receives that no message has matched, oldest first.
    pub posted: VecDeque<Posted>,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub history: History,
    pub waiting: Waiting,
    /// Peers that have called and have not been accepted, each with whether it is still here.
    callers: VecDeque<(Peer, bool)>,
    pub pending_sends: usize,
    /// No new operation may start.
    pub closed: bool,
    /// Has no backends, and takes the real one's place when the endpoint shuts down.
    pub idle_messenger: Option<Messenger>,
}

pub struct Posted {
    pub filter: Filter,
    pub sink: Sink,
    pub operation: Key,
}

pub struct Operation {
    pub stage: Stage,
    /// The most bytes that it has been seen to have moved.
    pub moved: usize,
    /// The memory that a fetch fills.
    pub fetched: Vec<u8>,
    /// A receive that matched this fetch, and gets a copy.
    pub heir: Option<(Key, Sink)>,
    /// Nobody will ask how it ended. This is its buffer, to be dropped then.
    pub orphan: Option<Box<dyn Send>>,
    /// A send that has room in the outbox.
    pub queued: bool,
}

pub enum Stage {
    Sending(Envelope, SendId),
    Posted,
    Receiving { envelope: Envelope, room: usize },
    Ended(Outcome),
}

impl Mailbox {
    pub fn new(idle_messenger: Messenger) -> Self {
        Self {
            operations: Table::default(),
            posted: VecDeque::new(),
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            history: History::default(),
            waiting: Waiting::default(),
            callers: VecDeque::new(),
            pending_sends: 0,
            closed: false,
            idle_messenger: Some(idle_messenger),
        }
    }

    pub fn begin(&mut self, stage: Stage) -> Key {
        self.operations.insert(Operation {
            stage,
            moved: 0,
            fetched: Vec::new(),
            heir: None,
            orphan: None,
            queued: false,
        })
    }

    pub fn has_ended(&self, key: Key) -> bool {
        self.operations.get(key).is_none_or(|operation| matches!(operation.stage, Stage::Ended(_)))
    }

    /// If the operation has ended, forgets it and says how.
    pub fn collect(&mut self, key: Key) -> Option<Outcome> {
        self.has_ended(key).then(|| match self.operations.remove(key) {
            Some(Operation { stage: Stage::Ended(outcome), .. }) => outcome,
            _ => Err(Error::Closed),
        })
    }

    /// Call once nothing uses the operation's buffer.
    pub fn end(&mut self, key: Key, result: Result<(), Error>) {
        let result = result.map_err(|error| self.history.explain(error));
        let Some(operation) = self.operations.get_mut(key) else { return };
        let outcome = match operation.stage {
            Stage::Sending(envelope, _) => {
                self.pending_sends -= 1;
                result.clone().map(|()| envelope)
            }
            Stage::Receiving { envelope, room } => result.clone().and(fit(envelope, room)),
            Stage::Posted => result.clone().and(Err(Error::Cancelled)),
            Stage::Ended(_) => return,
        };
        let stage = std::mem::replace(&mut operation.stage, Stage::Ended(outcome));
        let queued = operation.queued;
        if let Some((heir, sink)) = operation.heir.take() {
            self.bequeath(key, heir, &sink);
        } else if operation.orphan.is_some() {
            self.operations.remove(key);
        }
        self.waiting.wake_all(Topic::End(key));
        match stage {
            Stage::Sending(envelope, _) if queued => self.queued_send_ended(envelope, result),
            // It may have been a fetch, which also held up the messages behind it.
            Stage::Receiving { envelope, .. } if self.inbox.has_any_from(envelope.peer) => {
                self.waiting.announce(&envelope);
            }
            _ => {}
        }
    }

    /// Takes charge of a send that has room in the outbox. Returns whether it is still pending.
    pub fn queue(
        &mut self,
        envelope: Envelope,
        started: Result<Option<Key>, Error>,
        copy: Vec<u8>,
    ) -> Result<bool, Error> {
        if let Ok(Some(key)) = started
            && !self.has_ended(key)
            && let Some(operation) = self.operations.get_mut(key)
        {
            operation.queued = true;
            operation.orphan = Some(Box::new(copy));
            return Ok(true);
        }
        self.make_room(envelope);
        started?.and_then(|key| self.collect(key)).transpose().map(|_| false)
    }

    fn queued_send_ended(&mut self, envelope: Envelope, result: Result<(), Error>) {
        self.make_room(envelope);
        let Err(error) = result else { return };
        if let Error::Refused { reason, .. } = error {
            self.record(Event::Refused { envelope, reason });
        }
        self.outbox.failure.get_or_insert(error);
    }

    fn make_room(&mut self, Envelope { peer, len, .. }: Envelope) {
        self.outbox.release(peer, len);
        self.waiting.nudge(Topic::Room(peer));
        if self.outbox.is_empty() {
            self.waiting.wake_all(Topic::Flushed);
        }
    }

    /// A future that goes may have been woken in the place of others, so it passes the turn on.
    pub fn stop_waiting(&mut self, topic: Topic, ticket: Ticket) {
        self.waiting.leave(topic, ticket);
        if self.waiting.oldest(topic).is_none() {
            return;
        }
        match topic {
            Topic::Message(peer, tag)
                if !self.inbox.candidates(Filter { peer, tag }).is_empty() =>
            {
                self.waiting.wake_one(topic);
            }
            Topic::Caller if !self.callers.is_empty() => self.waiting.wake_one(topic),
            Topic::Room(_) => self.waiting.nudge(topic),
            _ => {}
        }
    }

    pub fn next_caller(&mut self) -> Option<Peer> {
        std::iter::from_fn(|| self.callers.pop_front())
            .find_map(|(peer, here)| (here || self.inbox.has_any_from(peer)).then_some(peer))
    }

    fn record(&mut self, event: Event) {
        self.history.record(event);
        self.waiting.wake_all(Topic::Event);
    }

    fn keep(&mut self, envelope: Envelope, body: Body) {
        self.inbox.push(envelope, body);
        self.waiting.announce(&envelope);
    }

    /// Ends `heir` with the bytes of a fetch that has ended.
    pub fn bequeath(&mut self, fetch: Key, heir: Key, sink: &Sink) {
        match self.operations.remove(fetch) {
            Some(Operation { stage: Stage::Ended(Err(error)), .. }) => self.end(heir, Err(error)),
            Some(Operation { fetched, .. }) => self.fill(heir, sink, &fetched),
            None => self.end(heir, Err(Error::Closed)),
        }
    }

    pub fn matched(&mut self, key: Key, envelope: Envelope, sink: &Sink) {
        if let Some(operation) = self.operations.get_mut(key) {
            operation.stage = Stage::Receiving { envelope, room: sink.len() as usize };
        }
    }

    pub fn fill(&mut self, key: Key, sink: &Sink, payload: &[u8]) {
        sink.write(0, &payload[..payload.len().min(sink.len() as usize)]);
        self.end(key, Ok(()));
    }

    /// Lets an operation run on with nobody waiting for it.
    pub fn orphan(&mut self, key: Key, buffer: Box<dyn Send>) {
        if self.collect(key).is_none()
            && let Some(operation) = self.operations.get_mut(key)
        {
            operation.orphan = Some(buffer);
        }
    }

    /// Ends the unmatched receives that are selected. Returns whether there were any.
    pub fn fail_posted(&mut self, select: impl Fn(&Posted) -> bool, error: &Error) -> bool {
        let mut failed = Vec::new();
        self.posted.retain(|posted| {
            failed.extend(select(posted).then_some(posted.operation));
            failed.last() != Some(&posted.operation)
        });
        failed.iter().for_each(|&key| self.end(key, Err(error.clone())));
        !failed.is_empty()
    }

    fn take_posted(&mut self, envelope: Envelope) -> Option<Posted> {
        let position = self.posted.iter().position(|posted| posted.filter.admits(&envelope))?;
        let posted = self.posted.remove(position)?;
        self.matched(posted.operation, envelope, &posted.sink);
        Some(posted)
    }

    /// Takes in a message of any channel but the users'.
    #[cold]
    fn notice(&mut self, peer: Peer, Label { channel, words: [tag, len] }: Label) {
        if channel == TOO_LARGE {
            let envelope = Envelope { peer, tag, len: len as usize };
            self.record(Event::Refused { envelope, reason: Refusal::TooLarge });
        }
    }

    /// Forgets what a departed peer can no longer deliver. Where a later message did arrive, the
    /// failure keeps its place, so that no gap goes unnoticed.
    fn forget_undeliverable(&mut self, peer: Peer) {
        let failed = |operations: &Table<Operation>, body: &Body| match *body {
            Body::Whole(_) => false,
            Body::Offered(_) => true,
            Body::Fetched(key) => {
                operations.get(key).is_some_and(|fetch| matches!(fetch.stage, Stage::Ended(Err(_))))
            }
        };
        while let Some(last) = self.inbox.pop_last_if(peer, |body| failed(&self.operations, body)) {
            if let Body::Fetched(key) = last.body {
                self.operations.remove(key);
            }
        }
    }
}

fn fit(envelope: Envelope, room: usize) -> Outcome {
    if envelope.len <= room { Ok(envelope) } else { Err(Error::Truncated { envelope, room }) }
}

impl Handler for Mailbox {
    fn message(&mut self, peer: Peer, label: Label, payload: &[u8]) -> Fate {
        let envelope = Envelope { peer, tag: label.words[0], len: payload.len() };
        if label.channel != MESSAGES {
            self.notice(peer, label);
        } else if let Some(Posted { sink, operation, .. }) = self.take_posted(envelope) {
            self.fill(operation, &sink, payload);
        } else if !self.closed {
            self.keep(envelope, Body::Whole(payload.to_vec()));
            return Fate::Kept;
        }
        Fate::Consumed
    }

    fn offer(&mut self, label: Label, offer: &Offer) -> Option<(Sink, Token)> {
        if label.channel != MESSAGES {
            self.notice(offer.peer(), label);
            return Some((Sink::empty(), 0));
        }
        let envelope =
            Envelope { peer: offer.peer(), tag: label.words[0], len: offer.len() as usize };
        let posted = self.take_posted(envelope);
        if posted.is_none() {
            self.keep(envelope, Body::Offered(Box::new(offer.clone())));
        }
        posted.map(|posted| (posted.sink, posted.operation.to_bits()))
    }

    fn retract(&mut self, label: Label, is_it: &dyn Fn(&Offer) -> bool) -> bool {
        self.inbox.withdraw(label.words[0], is_it)
    }

    fn sent(&mut self, token: Token, result: Result<(), Error>) {
        self.received(token, result);
    }

    fn received(&mut self, token: Token, result: Result<(), Error>) {
        if let Some(key) = Key::from_bits(token) {
            self.end(key, result);
        }
    }

    fn joined(&mut self, peer: Peer, _: u64) {
        self.record(Event::Joined(peer));
        self.callers.push_back((peer, true));
        self.waiting.wake_one(Topic::Caller);
    }

    fn next_woken(&mut self) -> Option<Ticket> {
        self.waiting.woken.pop_front()
    }

    fn left(&mut self, peer: Peer, error: Error) {
        self.forget_undeliverable(peer);
        self.callers.retain_mut(|(caller, here)| {
            *here &= *caller != peer;
            *here || self.inbox.has_any_from(*caller)
        });
        self.waiting.wake_receives(Some(peer));
        self.waiting.wake_all(Topic::Room(peer));
        self.fail_posted(|posted| posted.filter.peer == Some(peer), &error);
        let Error::Lost { cause, .. } = &error else {
            return self.record(Event::Left(peer));
        };
        self.history.record_loss(peer, cause.clone());
        self.waiting.wake_all(Topic::Event);
        self.waiting.wake_receives(None);
        if self.fail_posted(|posted| posted.filter.peer.is_none(), &error) {
            self.history.next_loss();
        }
    }
}
