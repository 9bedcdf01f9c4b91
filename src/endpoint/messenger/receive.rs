//! The receiving side of an offered message.

use zerocopy::IntoBytes;

use super::links::Route;
use super::peer::Peer;
use super::wire::{Control, Opening};
use super::{Handler, Messenger, Token};
use crate::datatype::Sink;
use crate::endpoint::backend::Backend;
use crate::endpoint::{Error, Refusal};
use crate::shm::Shm;
use crate::support::table::Key;
use crate::transport::{BulkKey, Read, Region};

/// A message that waits at its sender. Its send stays pending until it is accepted or declined.
#[derive(Clone, Debug)]
pub struct Offer {
    pub(super) peer: Peer,
    pub(super) route: Route,
    pub(super) send: u64,
    pub(super) len: u64,
    pub(super) opening: Opening,
}

impl Offer {
    pub fn peer(&self) -> Peer {
        self.peer
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Tells it from every other offer.
    pub fn name(&self) -> (Peer, u64) {
        (self.peer, self.send)
    }

    /// The message, if it is short enough to have come inside its offer.
    pub fn inline(&self) -> &[u8] {
        match &self.opening {
            Opening::Inline(words) => &words.as_bytes()[..self.len as usize],
            _ => &[],
        }
    }
}

pub struct Incoming {
    peer: Peer,
    /// The link that the offer came on, where its pieces are exposed.
    route: Route,
    send: u64,
    token: Token,
    sink: Sink,
    /// How much of the message fits the sink.
    wanted: u64,
    missing: u64,
    reads: u32,
    /// Set once a side has given up. The receive then waits only for its reads in flight.
    quitter: Option<Quitter>,
}

#[derive(Clone, Copy)]
enum Quitter {
    Sender,
    Receiver,
}

/// A piece that is being read, one slice at a time.
pub struct Reading {
    receive: Key,
    peer: Peer,
    route: Route,
    offset: u64,
    len: u64,
    key: BulkKey,
    /// Bytes of the piece that are here, and bytes in the slice that is in flight.
    done: u64,
    slice: u64,
}

impl Incoming {
    fn expects(&self, peer: Peer, offset: u64, len: u64) -> bool {
        self.peer == peer && len <= self.missing && offset <= self.wanted - len
    }

    /// Takes a fragment and says whether it was the last. `None` if it does not belong here.
    pub fn fill(&mut self, peer: Peer, offset: u64, bytes: &[u8]) -> Option<bool> {
        self.expects(peer, offset, bytes.len() as u64).then(|| {
            self.sink.write(offset, bytes);
            self.missing -= bytes.len() as u64;
            self.missing == 0
        })
    }
}

impl Messenger {
    /// Receives as much of an offer as fits `sink`. [`Handler::received`] may be called at once.
    pub fn accept(&mut self, handler: &mut impl Handler, offer: &Offer, sink: Sink, token: Token) {
        let &Offer { peer, route, send, len, opening } = offer;
        let wanted = len.min(sink.len());
        if let Opening::Inline(words) = opening {
            sink.write(0, &words.as_bytes()[..wanted as usize]);
        }
        if wanted == 0 || matches!(opening, Opening::Inline(_)) {
            self.decline(offer);
            return handler.received(token, Ok(()));
        }
        let Some(state) = self.roster.peers.get(peer.0) else {
            return handler.received(token, Err(Error::Left(peer)));
        };
        let backend = &self.backends.slots[route.backend as usize].backend;
        let mapped = matches!((backend, opening), (Backend::Shm(_), Opening::Exposed { key, .. }) if Shm::is_mapped(key));
        let readable = (state.readable || mapped) && sink.contiguous().is_some();
        let incoming = Incoming {
            peer,
            route,
            send,
            token,
            sink,
            wanted,
            missing: wanted,
            reads: 0,
            quitter: None,
        };
        let key = self.receives.insert(incoming);

        if wanted < len {
            self.control(peer, Control::Taken { send, offset: wanted, len: len - wanted });
        }
        let mut start = 0;
        if let (Opening::Exposed { len, key: region }, true) = (opening, readable) {
            start = len.min(wanted);
            self.read(key, 0, start, region);
        }
        if start < wanted {
            let (receive, exposed) = (key.to_bits(), start > 0);
            self.control(peer, Control::Want { send, receive, start, end: wanted, exposed });
        }
    }

    /// Lets the send behind an offer complete, without moving its message.
    pub fn decline(&mut self, offer: &Offer) {
        self.control(offer.peer, Control::Taken { send: offer.send, offset: 0, len: offer.len });
    }

    /// Fails the send behind an offer. No reason means that this side is closing.
    pub fn refuse(&mut self, offer: &Offer, reason: Option<Refusal>) {
        let send = offer.send;
        let answer = reason.map_or(Control::Leaving { send }, |_| Control::Refuse { send, reason });
        self.control(offer.peer, answer);
    }

    fn accepted(&self, token: Token) -> Option<(Key, &Incoming)> {
        self.receives.iter().find(|(_, incoming)| incoming.token == token)
    }

    /// How much of an accepted offer has come.
    pub fn bytes_received(&self, token: Token) -> u64 {
        let Some((key, incoming)) = self.accepted(token) else { return 0 };
        let partly_read = self.reads.iter().filter(|(_, reading)| reading.receive == key);
        let partly_read: u64 = partly_read.map(|(_, reading)| reading.done).sum();
        (incoming.wanted - incoming.missing + partly_read).min(incoming.wanted)
    }

    /// Ends an accepted offer in [`Error::Abandoned`], as soon as its reads in flight have ended.
    pub fn abandon_receive(&mut self, handler: &mut impl Handler, token: Token) {
        if let Some((key, &Incoming { peer, send, quitter: None, .. })) = self.accepted(token) {
            self.control(peer, Control::Refuse { send, reason: None });
            self.quit(handler, key, Quitter::Receiver);
        }
    }

    pub(super) fn sender_gave_up(&mut self, handler: &mut impl Handler, peer: Peer, send: u64) {
        for key in self.receives.keys_where(|one| one.peer == peer && one.send == send) {
            self.quit(handler, key, Quitter::Sender);
        }
        // A read of what it revoked may have failed, which says nothing about later ones.
        if let Some(state) = self.roster.peers.get_mut(peer.0) {
            state.readable = true;
        }
        self.abandonment_arrived(handler, peer, send);
    }

    fn quit(&mut self, handler: &mut impl Handler, receive: Key, quitter: Quitter) {
        let Some(incoming) = self.receives.get_mut(receive) else { return };
        incoming.quitter.get_or_insert(quitter);
        let route = incoming.route;
        for id in self.reads.keys_where(|reading| reading.receive == receive) {
            let bulk = self.backends.bulk(route);
            if bulk.is_some_and(|bulk| bulk.release_destination(route.link, id.to_bits())) {
                self.end_read(id, false);
            }
        }
        self.finish_if_full(handler, receive);
    }

    pub(super) fn piece(
        &mut self,
        peer: Peer,
        id: u64,
        offset: u64,
        len: u64,
        key: BulkKey,
    ) -> Option<()> {
        let receive = Key::from_bits(id)?;
        match self.receives.get(receive).filter(|incoming| incoming.quitter.is_none()) {
            Some(one) => {
                one.expects(peer, offset, len).then(|| self.read(receive, offset, len, key))
            }
            None => Some(()),
        }
    }

    /// Fills a range that lies within the sink: by a bulk read, or else by asking for fragments.
    fn read(&mut self, receive: Key, offset: u64, len: u64, key: BulkKey) {
        if let Some(&Incoming { peer, route, .. }) = self.receives.get(receive) {
            self.read_slice(Reading { receive, peer, route, offset, len, key, done: 0, slice: 0 });
        }
    }

    #[allow(unsafe_code)]
    fn read_slice(&mut self, reading: Reading) {
        let Reading { receive, route, mut key, done, .. } = reading;
        let Some(incoming) = self.receives.get_mut(receive) else { return };
        let (offset, mut len) = (reading.offset + done, reading.len - done);
        if matches!(self.backends.slots[route.backend as usize].backend, Backend::Shm(_)) {
            (key, len) = (Shm::key_at(key, done), len.min(self.roster.grain));
        }
        let id = self.reads.insert(Reading { slice: len, ..reading });
        incoming.reads += 1;
        let fits = len <= self.backends.profile(route).max_bulk as u64;
        let started = incoming.sink.contiguous().zip(self.backends.bulk(route)).is_some_and(
            |(start, bulk)| {
                let destination = Region {
                    address: start.expose_provenance() + offset as usize,
                    len: len as usize,
                };
                // SAFETY: the sink stays valid until the handler hears that the receive has ended,
                // which waits for every read or for the link to be disconnected.
                fits && unsafe {
                    bulk.read(route.link, Read { id: id.to_bits(), key, destination })
                }
                .is_ok()
            },
        );
        if !started {
            self.end_read(id, false);
        }
    }

    pub(super) fn read_done(
        &mut self,
        handler: &mut impl Handler,
        route: Route,
        id: u64,
        succeeded: bool,
    ) {
        let id =
            Key::from_bits(id).filter(|&id| self.reads.get(id).is_some_and(|r| r.route == route));
        if let Some(receive) = id.and_then(|id| self.end_read(id, succeeded)) {
            self.finish_if_full(handler, receive);
        }
    }

    fn end_read(&mut self, id: Key, succeeded: bool) -> Option<Key> {
        let reading = self.reads.remove(id)?;
        let Reading { receive, peer, offset, len, .. } = reading;
        let incoming = self.receives.get_mut(receive)?;
        incoming.reads -= 1;
        if incoming.quitter.is_some() {
            return Some(receive);
        }
        let (send, done) = (incoming.send, reading.done + reading.slice);
        if succeeded && done < len {
            let bytes = incoming.wanted - incoming.missing + done;
            let state = self.roster.peers.get_mut(peer.0)?;
            if state.controls.is_empty() {
                state.try_control(&mut self.backends, &Control::Progress { send, bytes });
            }
            self.read_slice(Reading { done, ..reading });
        } else if succeeded {
            incoming.missing = incoming.missing.saturating_sub(len);
            self.control(peer, Control::Taken { send, offset, len });
        } else {
            self.roster.peers.get_mut(peer.0)?.readable = false;
            let (start, end) = (offset, offset + len);
            self.control(
                peer,
                Control::Want { send, receive: receive.to_bits(), start, end, exposed: false },
            );
        }
        Some(receive)
    }

    pub(super) fn finish_if_full(&mut self, handler: &mut impl Handler, receive: Key) {
        if self
            .receives
            .get(receive)
            .is_some_and(|one| (one.missing == 0 || one.quitter.is_some()) && one.reads == 0)
            && let Some(incoming) = self.receives.remove(receive)
        {
            let result = match incoming.quitter {
                None => Ok(()),
                Some(Quitter::Sender) => Err(Error::AbandonedBy(incoming.peer)),
                Some(Quitter::Receiver) => Err(Error::Abandoned),
            };
            handler.received(incoming.token, result);
        }
    }

    pub(super) fn fail_receives(&mut self, handler: &mut impl Handler, peer: Peer, cause: &Error) {
        for id in self.reads.keys_where(|reading| reading.peer == peer) {
            self.reads.remove(id);
        }
        for receive in self.receives.keys_where(|incoming| incoming.peer == peer) {
            if let Some(incoming) = self.receives.remove(receive) {
                handler.received(incoming.token, Err(cause.clone()));
            }
        }
    }
}
