//! What the agent does with each message.

use zerocopy::FromBytes;

use super::{Agent, Body, Destination, Message, Route, Stage, token};
use crate::datatype::Sink;
use crate::endpoint::Peer;
use crate::endpoint::messenger::{Fate, Label, Messenger, Offer, Token};
use crate::mpi::engine::request::RequestId;
use crate::mpi::engine::service::Service;
use crate::mpi::rma::wire::{Claim, Command, Envelope, Head, Kind, LONGEST, NO_TICKET};
use crate::mpi::{Error, ErrorClass, Result};
use crate::support::table::Key;
use crate::transport::Urgency;

/// A message that cannot be obeyed yet.
pub struct Letter {
    envelope: Envelope,
    /// `None` if nothing is left to do.
    body: Option<Vec<u8>>,
    /// The transfer that it waits for.
    arriving: Option<Key>,
    /// It came whole, so its sender's credit is due when it goes.
    on_credit: bool,
}

impl Service for Agent {
    fn message(&mut self, from: Peer, label: Label, payload: &[u8]) -> Fate {
        let Some((route, envelope)) = self.admit(from, label) else { return Fate::Consumed };
        let inbox = &mut self.state(route.window).contact(route.rank).inbox;
        if inbox.is_empty() || envelope.kind == Kind::Reply {
            self.obey(route, envelope, payload);
            return Fate::Consumed;
        }
        let body = Some(payload.into());
        inbox.push_back(Letter { envelope, body, arriving: None, on_credit: true });
        Fate::Kept
    }

    fn offer(&mut self, label: Label, offer: &Offer) -> Option<(Sink, Token)> {
        let ((route, envelope), len) = (self.admit(offer.peer(), label)?, offer.len());
        let (sink, buffer) = match envelope.kind {
            Kind::Reply => return self.accept_reply(route, envelope.word, len),
            Kind::Put => (self.place_of_put(route, envelope.word, len)?, Vec::new()),
            _ if len > LONGEST => return None,
            _ => self.room(len),
        };
        let key = self.track(route, None, (buffer, &sink.as_source()), Stage::Letter);
        let letter = Letter { envelope, body: None, arriving: Some(key), on_credit: false };
        self.state(route.window).contact(route.rank).inbox.push_back(letter);
        Some((sink, token(key)))
    }

    fn ended(&mut self, token: Token, result: Result<()>) {
        let short = token.checked_sub(1).and_then(|short| u32::try_from(short).ok());
        if let Some((key, _)) = short.and_then(|short| self.transfers.find_short(short)) {
            self.finish(key, result);
        }
    }

    fn fail(&mut self, error: &Error) {
        for key in self.transfers.keys_where(|one| matches!(one.stage, Stage::Awaited(_))) {
            self.finish(key, Err(error.clone()));
        }
    }

    fn follow_up(
        &mut self,
        messenger: &mut Messenger,
        complete: &mut dyn FnMut(RequestId, Result<()>),
    ) {
        let mut answers = std::mem::take(&mut self.answers);
        for (route, message) in answers.drain(..) {
            // A rank that has left needs no answer.
            let _ = self.dispatch(messenger, route, message, Urgency::Now, false);
        }
        self.answers = answers;
        self.credits.drain(..).for_each(|(peer, len)| messenger.release(peer, len));
        self.finished.drain(..).for_each(|(request, result)| complete(request, result));
    }
}

impl Agent {
    /// `None` unless the message is from a rank of an open window.
    #[inline]
    fn admit(&mut self, peer: Peer, label: Label) -> Option<(Route, Envelope)> {
        let envelope @ Envelope { window, sender: rank, .. } = Envelope::of(label)?;
        self.find(window)?.ids.get(rank as usize)?;
        Some((Route { peer, window, rank }, envelope))
    }

    /// A buffer, and a sink that is valid for as long as a transfer keeps it.
    fn room(&mut self, len: u64) -> (Sink, Vec<u8>) {
        let mut buffer = self.buffer();
        buffer.resize(len as usize, 0);
        // SAFETY: moving a vector does not move its bytes.
        (unsafe { Sink::bytes(buffer.as_mut_ptr(), buffer.len()) }, buffer)
    }

    #[inline]
    fn place_of_put(&mut self, route: Route, offset: u64, len: u64) -> Option<Sink> {
        let state = self.state(route.window);
        let place = state.memory.find(state.rank, offset, len);
        place.map_err(|error| self.refuse(route, NO_TICKET, &error)).ok()
    }

    /// The transfer that awaits a reply with this ticket.
    fn awaited(&mut self, route: Route, ticket: u64) -> Option<(Key, &Destination)> {
        let ticket = u32::try_from(ticket).ok().filter(|&ticket| ticket != NO_TICKET)?;
        let (key, transfer) = self.transfers.find_short(ticket)?;
        let Stage::Awaited(destination) = &transfer.stage else { return None };
        let Route { window, rank, .. } = transfer.route;
        (window == route.window && rank == route.rank).then_some((key, destination))
    }

    /// Like [`awaited`](Self::awaited), and fails the transfer unless it wants `len` bytes.
    fn replied(&mut self, route: Route, ticket: u64, len: u64) -> Option<(Key, Destination)> {
        let (key, &Destination { ref sink, at, len: wanted }) = self.awaited(route, ticket)?;
        if len == wanted {
            return Some((key, Destination { sink: sink.clone(), at, len }));
        }
        self.finish(key, Err(malformed()));
        None
    }

    fn accept_reply(&mut self, route: Route, ticket: u64, len: u64) -> Option<(Sink, Token)> {
        let (key, destination) = self.replied(route, ticket, len)?;
        let ((sink, buffer), stage) = match destination.at {
            0 => ((destination.sink, Vec::new()), Stage::Moving),
            _ => (self.room(len), Stage::Buffering(destination)),
        };
        let transfer = self.transfers.get_mut(key)?;
        (transfer.buffer, transfer.stage) = (buffer, stage);
        Some((sink, token(key)))
    }

    /// Obeys the letters that were waiting for this one. `body` is `None` if its transfer failed.
    pub(super) fn letter_arrived(&mut self, route: Route, key: Key, body: Option<Vec<u8>>) {
        let inbox = &mut self.state(route.window).contact(route.rank).inbox;
        if let Some(letter) = inbox.iter_mut().find(|letter| letter.arriving == Some(key)) {
            // A put has gone straight into place.
            letter.body = body.filter(|_| letter.envelope.kind != Kind::Put);
            letter.arriving = None;
        }
        loop {
            let inbox = &mut self.state(route.window).contact(route.rank).inbox;
            if inbox.front().is_none_or(|letter| letter.arriving.is_some()) {
                return;
            }
            if let Some(Letter { envelope, body: Some(body), on_credit, .. }) = inbox.pop_front() {
                self.obey(route, envelope, &body);
                self.credits.extend(on_credit.then_some((route.peer, body.len())));
                self.recycle(body);
            }
        }
    }

    #[inline]
    fn obey(&mut self, route: Route, Envelope { kind, word, .. }: Envelope, body: &[u8]) {
        let state = self.state(route.window);
        match kind {
            Kind::Put | Kind::FlushedPut => {
                if let Some(place) = self.place_of_put(route, word, body.len() as u64) {
                    place.write(0, body);
                }
                if kind == Kind::FlushedPut {
                    self.signal(route, Kind::Flushed, 0);
                }
            }
            Kind::Command => self.command(route, word, body),
            Kind::Reply => {
                if let Some((key, to)) = self.replied(route, word, body.len() as u64) {
                    to.sink.write(to.at, body);
                    self.finish(key, Ok(()));
                }
            }
            Kind::Refused => {
                let error = Error::new(ErrorClass::RmaRange, String::from_utf8_lossy(body));
                match self.awaited(route, word) {
                    Some((key, _)) => self.finish(key, Err(error)),
                    None => {
                        self.state(route.window).engage(route.rank).fault.get_or_insert(error);
                    }
                }
            }
            Kind::Flush => self.signal(route, Kind::Flushed, 0),
            Kind::Flushed => state.contact(route.rank).flushes_answered += 1,
            Kind::Lock => {
                if !Claim::ALL.get(word as usize).is_some_and(|&one| state.lock.claim(route, one)) {
                    self.signal(route, Kind::Verdict, 0);
                }
                self.grant(route.window);
            }
            Kind::Verdict => state.contact(route.rank).verdict = Some(word == 1),
            Kind::Unlock => {
                state.lock.release();
                self.signal(route, Kind::Flushed, 0);
                self.grant(route.window);
            }
            Kind::Posted => state.contact(route.rank).posts += 1,
            Kind::Completed => state.completed.push(route.rank),
        }
    }

    fn command(&mut self, route: Route, offset: u64, body: &[u8]) {
        let Ok((head, rest)) = Head::read_from_prefix(body) else {
            return self.refuse(route, NO_TICKET, &malformed());
        };
        let (buffer, state) = (self.buffer(), self.state(route.window));
        let command = Command::decode(head, rest).ok_or_else(malformed);
        match command.and_then(|one| state.memory.obey(state.rank, offset, head, one, buffer)) {
            Ok(body) if head.ticket != NO_TICKET => {
                let reply = Message { kind: Kind::Reply, word: head.ticket.into(), body };
                self.answers.push((route, reply));
            }
            Ok(Body::Owned(buffer)) => self.recycle(buffer),
            Ok(Body::Lent(_)) => {}
            Err(error) => self.refuse(route, head.ticket, &error),
        }
    }

    fn grant(&mut self, window: u32) {
        while let Some(route) = self.state(window).lock.next() {
            self.signal(route, Kind::Verdict, 1);
        }
    }

    #[inline]
    fn signal(&mut self, route: Route, kind: Kind, word: u64) {
        self.answers.push((route, Message::signal(kind, word)));
    }

    #[cold]
    fn refuse(&mut self, route: Route, ticket: u32, error: &Error) {
        let body = Body::Owned(error.to_string().into());
        self.answers.push((route, Message { kind: Kind::Refused, word: ticket.into(), body }));
    }
}

#[cold]
fn malformed() -> Error {
    Error::new(ErrorClass::Intern, "a one-sided message was malformed; please report this bug")
}
