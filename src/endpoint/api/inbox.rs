//! The messages that have arrived and that nobody has received.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Unbounded};

use smallvec::SmallVec;

use super::{Envelope, Filter};
use crate::endpoint::Peer;
use crate::endpoint::messenger::Offer;
use crate::support::table::Key;

/// A message's sender, and its number in order of arrival.
pub type Place = (Peer, u64);

pub struct Arrival {
    pub envelope: Envelope,
    pub body: Body,
}

pub enum Body {
    /// It holds its sender's credit.
    Whole(Vec<u8>),
    Offered(Box<Offer>),
    /// This operation is bringing it into memory of the endpoint's own, or has done so.
    Fetched(Key),
}

#[derive(Default)]
pub struct Inbox {
    arrivals: BTreeMap<Place, Arrival>,
    by_tag: BTreeSet<(Peer, u64, u64)>,
    arrived: u64,
}

impl Inbox {
    pub fn push(&mut self, envelope: Envelope, body: Body) {
        self.arrived += 1;
        self.arrivals.insert((envelope.peer, self.arrived), Arrival { envelope, body });
        self.by_tag.insert((envelope.peer, envelope.tag, self.arrived));
    }

    pub fn get(&self, place: Place) -> Option<&Arrival> {
        self.arrivals.get(&place)
    }

    pub fn get_mut(&mut self, place: Place) -> Option<&mut Arrival> {
        self.arrivals.get_mut(&place)
    }

    pub fn remove(&mut self, place: Place) -> Option<Arrival> {
        let arrival = self.arrivals.remove(&place)?;
        self.by_tag.remove(&(place.0, arrival.envelope.tag, place.1));
        Some(arrival)
    }

    /// Each peer's oldest message that `filter` admits, oldest first.
    pub fn candidates(&self, filter: Filter) -> SmallVec<[Place; 4]> {
        if let Some(peer) = filter.peer {
            return self.oldest(peer, filter.tag).into_iter().collect();
        }
        let first = self.arrivals.keys().next().map(|&(peer, _)| peer);
        let senders = std::iter::successors(first, |&peer| {
            let later = self.arrivals.range((Excluded((peer, u64::MAX)), Unbounded)).next();
            later.map(|(&(peer, _), _)| peer)
        });
        let mut places: SmallVec<[Place; 4]> =
            senders.filter_map(|peer| self.oldest(peer, filter.tag)).collect();
        places.sort_unstable_by_key(|&(_, number)| number);
        places
    }

    pub fn has_any_from(&self, peer: Peer) -> bool {
        self.sent_by(peer).next().is_some()
    }

    fn oldest(&self, peer: Peer, tag: Option<u64>) -> Option<Place> {
        let Some(tag) = tag else { return self.sent_by(peer).next().map(|(&place, _)| place) };
        let entry = self.by_tag.range((peer, tag, 0)..=(peer, tag, u64::MAX)).next();
        entry.map(|&(_, _, number)| (peer, number))
    }

    fn sent_by(&self, peer: Peer) -> impl DoubleEndedIterator<Item = (&Place, &Arrival)> {
        self.arrivals.range((peer, 0)..=(peer, u64::MAX))
    }

    /// Removes the offer for which `is_it` holds. Returns whether there was one.
    pub fn withdraw(&mut self, tag: u64, is_it: &dyn Fn(&Offer) -> bool) -> bool {
        let found = self.candidates(Filter::ANY.tag(tag)).into_iter().find_map(|(peer, _)| {
            let tagged = self.by_tag.range((peer, tag, 0)..=(peer, tag, u64::MAX));
            tagged.map(|&(_, _, number)| (peer, number)).find(
                |place| matches!(&self.arrivals[place].body, Body::Offered(offer) if is_it(offer)),
            )
        });
        found.and_then(|place| self.remove(place)).is_some()
    }

    /// Removes the last message of `peer`, if `select` holds for it.
    pub fn pop_last_if(&mut self, peer: Peer, select: impl Fn(&Body) -> bool) -> Option<Arrival> {
        let (&place, _) = self.sent_by(peer).next_back().filter(|(_, last)| select(&last.body))?;
        self.remove(place)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Arrival> + use<> {
        self.by_tag.clear();
        std::mem::take(&mut self.arrivals).into_values()
    }
}
