//! The recent history of peers coming and going, in bounded memory.

use std::cell::Cell;
use std::collections::VecDeque;

use crate::endpoint::{Envelope, Error, Peer, Refusal};
use crate::transport;

/// Unread events that are kept, and lost peers whose cause is remembered.
const REMEMBERED: usize = 4096;

/// A change in an endpoint's peers, or news that no operation is left to report.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// A peer that this endpoint had not connected to has called.
    Joined(Peer),
    /// A peer has closed its endpoint, or either side has disconnected.
    Left(Peer),
    /// A peer has died, or its link has failed.
    #[non_exhaustive]
    Lost {
        /// Who was lost.
        peer: Peer,
        /// How.
        cause: transport::Error,
    },
    /// A peer discarded a short message, whose send had succeeded already. A longer one's send
    /// fails with [`Error::Refused`] instead.
    #[non_exhaustive]
    Refused {
        /// The message. It names the receiver.
        envelope: Envelope,
        /// Why.
        reason: Refusal,
    },
    /// This many older events were dropped, since only 4096 unread ones are kept.
    /// [`Endpoint::peers`](super::Endpoint::peers) gives the present state.
    Missed(u64),
}

#[derive(Default)]
pub struct History {
    events: VecDeque<Event>,
    missed: u64,
    losses: VecDeque<(Peer, Error)>,
    /// How many of the newest losses no receive from any peer has reported.
    unreported: usize,
    /// How many losses there have ever been.
    lost: u64,
}

/// Lets one wait on any peer notice a loss that another wait has reported meanwhile. It holds the
/// count of losses when the wait last found nothing.
#[derive(Default)]
pub struct Vigil(Cell<Option<u64>>);

impl History {
    pub fn record(&mut self, event: Event) {
        if self.events.len() == REMEMBERED {
            self.events.pop_front();
            self.missed += 1;
        }
        self.events.push_back(event);
    }

    pub fn next_event(&mut self) -> Option<Event> {
        match std::mem::take(&mut self.missed) {
            0 => self.events.pop_front(),
            missed => Some(Event::Missed(missed)),
        }
    }

    pub fn record_loss(&mut self, peer: Peer, cause: transport::Error) {
        self.record(Event::Lost { peer, cause: cause.clone() });
        if self.losses.len() == REMEMBERED {
            self.losses.pop_front();
        }
        self.losses.push_back((peer, Error::Lost { peer, cause }));
        self.unreported = (self.unreported + 1).min(REMEMBERED);
        self.lost += 1;
    }

    pub fn next_loss(&mut self) -> Option<Error> {
        let (_, loss) = self.losses.get(self.losses.len() - self.unreported)?;
        self.unreported -= 1;
        Some(loss.clone())
    }

    /// A loss that nobody has reported, or else one that happened during this wait.
    pub fn loss_for(&mut self, Vigil(began): &Vigil) -> Option<Error> {
        let lost_meanwhile = began.replace(Some(self.lost)).is_some_and(|lost| lost != self.lost);
        self.next_loss().or_else(|| Some(self.losses.back().filter(|_| lost_meanwhile)?.1.clone()))
    }

    /// Replaces "it has left" with how the peer was lost, if it was.
    pub fn explain(&self, error: Error) -> Error {
        let loss = self.losses.iter().rev().find(|(peer, _)| error == Error::Left(*peer));
        loss.map_or(error, |(_, loss)| loss.clone())
    }
}
