//! Which futures wait for what, so that an event wakes only those that it concerns.

use std::collections::{BTreeSet, VecDeque};

use super::{Envelope, Filter};
use crate::endpoint::Peer;
use crate::endpoint::driver::Ticket;
use crate::support::table::Key;

/// What a future waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// A message with this sender and tag, where they are given.
    Message(Option<Peer>, Option<u64>),
    /// Its turn at a peer's outbox.
    Room(Peer),
    End(Key),
    Flushed,
    Caller,
    Event,
}

impl From<Filter> for Topic {
    fn from(filter: Filter) -> Self {
        Self::Message(filter.peer, filter.tag)
    }
}

#[derive(Default)]
pub struct Waiting {
    queues: BTreeSet<(Topic, Ticket)>,
    pub woken: VecDeque<Ticket>,
}

impl Waiting {
    pub fn join(&mut self, topic: Topic, ticket: Ticket) {
        self.queues.insert((topic, ticket));
    }

    pub fn leave(&mut self, topic: Topic, ticket: Ticket) {
        self.queues.remove(&(topic, ticket));
    }

    pub fn oldest(&self, topic: Topic) -> Option<Ticket> {
        let (found, ticket) = *self.queues.range((topic, Ticket::FIRST)..).next()?;
        (found == topic).then_some(ticket)
    }

    /// Wakes the oldest future, which keeps its place.
    pub fn nudge(&mut self, topic: Topic) {
        self.woken.extend(self.oldest(topic));
    }

    /// Wakes the oldest future and takes it out of the queue, so that the next call wakes another.
    pub fn wake_one(&mut self, topic: Topic) {
        if let Some(ticket) = self.oldest(topic) {
            self.leave(topic, ticket);
            self.woken.push_back(ticket);
        }
    }

    #[inline]
    pub fn wake_all(&mut self, topic: Topic) {
        self.wake_between(topic, topic);
    }

    /// Wakes one receive for each filter that admits the message.
    #[inline]
    pub fn announce(&mut self, envelope: &Envelope) {
        if !self.queues.is_empty() {
            for peer in [Some(envelope.peer), None] {
                self.wake_one(Topic::Message(peer, Some(envelope.tag)));
                self.wake_one(Topic::Message(peer, None));
            }
        }
    }

    /// Wakes every receive that names this sender, or with `None` that names no sender.
    pub fn wake_receives(&mut self, peer: Option<Peer>) {
        self.wake_between(Topic::Message(peer, None), Topic::Message(peer, Some(u64::MAX)));
    }

    #[inline]
    fn wake_between(&mut self, first: Topic, last: Topic) {
        while let Some(&(topic, ticket)) = self.queues.range((first, Ticket::FIRST)..).next()
            && topic <= last
        {
            self.leave(topic, ticket);
            self.woken.push_back(ticket);
        }
    }
}
