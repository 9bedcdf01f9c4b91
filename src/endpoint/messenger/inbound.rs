//! Turns a backend's events into calls to the handler, and into chores for when the poll is over.

use super::links::Route;
use super::peer::Peer;
use super::receive::{Incoming, Offer};
use super::roster::{Greeting, Link, Roster, Stage};
use super::send::Outgoing;
use super::wire::{self, Control};
use super::{Fate, Handler, Label, Messenger, Token};
use crate::datatype::Sink;
use crate::endpoint::Error;
use crate::support::table::{Key, Table};
use crate::transport::{self, Events, Header, LinkId};

/// The parts of a messenger that are free while one of its backends is being polled.
pub struct Inbound<'a, H> {
    pub backend: u32,
    pub roster: &'a mut Roster,
    pub receives: &'a mut Table<Incoming>,
    pub chores: &'a mut Vec<Chore>,
    pub handler: &'a mut H,
}

/// Something that needs a backend.
pub enum Chore {
    Greet(Peer),
    Repay(Peer),
    Accept(Offer, Sink, Token),
    Obey(Peer, Control),
    Answer(Peer, Control),
    Filled(Key),
    ReadDone(Route, u64, Result<(), transport::Error>),
    Departed(Peer, u64),
    Expel(Peer, String),
}

impl<H: Handler> Events for Inbound<'_, H> {
    fn opened(&mut self, link: LinkId) {
        self.roster.add(self.route(link));
    }

    #[inline(always)]
    fn frame(&mut self, link: LinkId, header: &Header, payload: &[u8]) {
        // Field by field, so that only the slower branch needs the header in memory.
        let (route, &Header { len, kind, channel, words: [first, second] }) =
            (self.route(link), header);
        if kind == wire::EAGER
            && let Some(&mut Link { peer, stage: Stage::Open }) = self.roster.link(route)
            && let Some(state) = self.roster.peers.get_mut(peer.0)
            && state.account.charge(payload.len())
        {
            state.frames_received += 1;
            if self.handler.message(peer, Label { channel, words: [first, second] }, payload)
                == Fate::Consumed
                && state.account.release(payload.len())
            {
                self.chores.push(Chore::Repay(peer));
            }
        } else {
            self.other_frame(
                route,
                &Header { len, kind, channel, words: [first, second] },
                payload,
            );
        }
    }

    fn departed(&mut self, link: LinkId, frames: u64) {
        if let Some(&mut Link { peer, .. }) = self.roster.link(self.route(link))
            && self.roster.peers.get(peer.0).is_some_and(|state| state.route == self.route(link))
        {
            self.chores.push(Chore::Departed(peer, frames));
        }
    }

    fn read_done(&mut self, link: LinkId, id: u64, result: Result<(), transport::Error>) {
        self.chores.push(Chore::ReadDone(self.route(link), id, result));
    }

    fn closed(&mut self, link: LinkId, cause: transport::Error) {
        self.roster.link_closed(self.route(link), cause);
    }
}

impl<H: Handler> Inbound<'_, H> {
    #[inline(always)]
    fn route(&self, link: LinkId) -> Route {
        Route { backend: self.backend, link }
    }

    #[inline(never)]
    fn other_frame(&mut self, route: Route, header: &Header, payload: &[u8]) {
        let Some(&mut Link { peer, stage }) = self.roster.link(route) else { return };
        if let Some(state) = self.roster.peers.get_mut(peer.0) {
            state.frames_received += 1;
            state.others_received += u64::from(stage != Stage::AwaitingHello);
        }
        let outcome = match (stage, header.kind) {
            (Stage::Ended, _) => Ok(()),
            (Stage::Open, wire::EAGER) => Err("it sent more than its credit allows".to_owned()),
            (Stage::Open, wire::FRAGMENT) => self.fragment(peer, header.words, payload),
            _ => match Control::decode(header, payload) {
                None => Err(format!("it sent a malformed frame of kind {}", header.kind)),
                Some(hello) if stage == Stage::AwaitingHello => self.hello(route, peer, hello),
                Some(control) => {
                    self.control(route, peer, control);
                    Ok(())
                }
            },
        };
        if let Err(fault) = outcome {
            if let Some(link) = self.roster.link(route) {
                link.stage = Stage::Ended;
            }
            self.chores.push(Chore::Expel(peer, fault));
        }
    }

    fn hello(&mut self, route: Route, peer: Peer, hello: Control) -> Result<(), String> {
        let called_us = self.roster.peers.get(peer.0).is_some_and(|state| !state.known);
        let greeting = self.roster.greet(route, peer, hello);
        // A refused caller is answered too, so that it can say what is wrong.
        if called_us && !matches!(greeting, Ok(Greeting::Merged(_))) {
            self.chores.push(Chore::Greet(peer));
        }
        match greeting? {
            Greeting::Expected => {}
            Greeting::Newcomer(peer, alias) => self.handler.joined(peer, alias),
            Greeting::Merged(stand_in) => drop(self.roster.peers.remove(stand_in.0)),
        }
        Ok(())
    }

    fn fragment(&mut self, peer: Peer, [id, offset]: [u64; 2], bytes: &[u8]) -> Result<(), String> {
        let unasked = || "it sent bytes that were not asked for".to_owned();
        let key = Key::from_bits(id).ok_or_else(unasked)?;
        // A receive that is gone was abandoned while this was on its way.
        if let Some(incoming) = self.receives.get_mut(key)
            && incoming.fill(peer, offset, bytes).ok_or_else(unasked)?
        {
            self.chores.push(Chore::Filled(key));
        }
        Ok(())
    }

    /// Offers, retractions and recalls reach the handler at once, to stay in order with messages.
    fn control(&mut self, route: Route, peer: Peer, control: Control) {
        match control {
            Control::Offer { label, send, len, opening } => {
                let offer = Offer { peer, route, send, len, opening };
                if let Some((sink, token)) = self.handler.offer(label, &offer) {
                    self.chores.push(Chore::Accept(offer, sink, token));
                }
            }
            Control::Retract { label, send } => {
                if self.handler.retract(label, &|offer| offer.peer == peer && offer.send == send) {
                    self.chores.push(Chore::Obey(peer, control));
                }
            }
            Control::Abandon { label, send } => {
                self.handler.retract(label, &|offer| offer.peer == peer && offer.send == send);
                self.chores.push(Chore::Obey(peer, control));
            }
            Control::Recall { label, name } => {
                let is_aside = self.handler.set_aside(peer, label);
                self.chores.push(Chore::Answer(peer, Control::Recalled { name, is_aside }));
            }
            Control::Verdict { withdrawn } => {
                if let Some(len) = self.handler.verdict(peer, withdrawn)
                    && let Some(state) = self.roster.peers.get_mut(peer.0)
                    && state.account.release(len)
                {
                    self.chores.push(Chore::Repay(peer));
                }
            }
            _ => self.chores.push(Chore::Obey(peer, control)),
        }
    }
}

impl Messenger {
    pub(super) fn do_chore(&mut self, handler: &mut impl Handler, chore: Chore) {
        match chore {
            Chore::Greet(peer) => self.greet_caller(peer),
            Chore::Repay(peer) => self.repay(peer),
            Chore::Accept(offer, sink, token) => self.accept(handler, &offer, sink, token),
            Chore::Obey(peer, control) => self.obey(handler, peer, control),
            Chore::Answer(peer, control) => self.control(peer, control),
            Chore::Filled(receive) => self.finish_if_full(handler, receive),
            Chore::ReadDone(route, id, result) => {
                self.read_done(handler, route, id, result.is_ok())
            }
            Chore::Departed(peer, frames) => self.departed(handler, peer, frames),
            Chore::Expel(peer, fault) => self.expel(handler, peer, fault),
        }
    }

    fn obey(&mut self, handler: &mut impl Handler, peer: Peer, control: Control) {
        let Some(state) = self.roster.peers.get_mut(peer.0) else { return };
        let made_sense = match control {
            // These may cross the frame with which either side gave up.
            Control::Want { send, .. }
            | Control::Taken { send, .. }
            | Control::Retracted { send }
            | Control::Leaving { send }
            | Control::Refuse { send, .. }
            | Control::Progress { send, .. }
                if Outgoing::is_over(&self.sends, send) =>
            {
                Some(())
            }
            Control::Abandon { send, .. } => {
                self.sender_gave_up(handler, peer, send);
                Some(())
            }
            Control::Refuse { send, reason } => {
                let refused = |reason| Error::Refused { peer, reason };
                self.turned_down(
                    handler,
                    peer,
                    send,
                    reason.map_or(Error::AbandonedBy(peer), refused),
                )
            }
            Control::Leaving { send } => self.turned_down(handler, peer, send, Error::Left(peer)),
            Control::Progress { send, bytes } => self.progressed(peer, send, bytes),
            Control::Want { send, receive, start, end, exposed } => {
                self.wanted(peer, send, receive, start..end, exposed)
            }
            Control::Piece { receive, offset, len, key } => {
                self.piece(peer, receive, offset, len, key)
            }
            Control::Taken { send, offset, len } => self.taken(handler, peer, send, offset, len),
            Control::Retracted { send } => self.turned_down(handler, peer, send, Error::Cancelled),
            Control::Retract { send, .. } => {
                self.control(peer, Control::Retracted { send });
                Some(())
            }
            Control::Recalled { name, is_aside } => {
                state.recall_answered(name, is_aside);
                Some(())
            }
            Control::Starved => {
                let bytes = state.account.answer(&mut self.budget);
                self.control(peer, Control::Credit { bytes, answer: true });
                Some(())
            }
            Control::Credit { bytes, answer } => {
                state.wallet.receive(bytes, answer);
                Some(())
            }
            Control::Goodbye => {
                state.said_goodbye = true;
                Some(())
            }
            Control::Hello(_)
            | Control::Offer { .. }
            | Control::Recall { .. }
            | Control::Verdict { .. } => None,
        };
        if made_sense.is_none() {
            self.expel(handler, peer, format!("it sent {control:?}, which fits nothing pending"));
        }
    }

    fn expel(&mut self, handler: &mut impl Handler, peer: Peer, fault: String) {
        self.remove(handler, peer, Error::Lost { peer, cause: transport::Error::Failed(fault) });
    }
}
