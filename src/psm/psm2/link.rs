//! One link: how it opens, and its credits.

use std::time::Duration;

use super::bulk::Transfers;
use super::library::{CONNECT_WAIT, Library, Peer};
use super::mail::{Arrival, Mailbox, Route};
use super::wire::{Hello, Own, WINDOW};
use crate::transport::{Dwords, Error, Events, Header, LinkId, Transport, Urgency};

pub struct Link {
    pub id: LinkId,
    pub library: &'static Library,
    pub route: Route,
    /// The peer's latest greeting.
    hello: Option<Hello>,
    /// Whether that came since the last attempt to connect.
    peer_is_polling: bool,
    /// A greeting that is yet to be sent, and whether it wants an answer.
    greeting: Option<bool>,
    /// How long the library has waited for the peer in vain.
    waited: Duration,
    peer: Option<Peer>,
    credits: u64,
    /// Frames taken, for which the peer has had no credit.
    owed: u64,
    pub held: u64,
    pub transfers: Transfers,
    /// Why the next poll closes it.
    pub fault: Option<Error>,
}

pub fn nonsense() -> Error {
    Error::Failed("it broke the psm2 backend's protocol".to_owned())
}

impl Link {
    pub fn new(id: LinkId, library: &'static Library, route: Route, calling: bool) -> Self {
        Self {
            id,
            library,
            route,
            hello: None,
            peer_is_polling: false,
            greeting: calling.then_some(true),
            waited: Duration::ZERO,
            peer: None,
            credits: WINDOW,
            owed: 0,
            held: 0,
            transfers: Transfers::default(),
            fault: None,
        }
    }

    pub fn hear(&mut self, hello: Hello) {
        (self.hello, self.peer_is_polling) = (Some(hello), true);
        if hello.wants_answer {
            self.greeting.get_or_insert(false);
        }
    }

    /// Takes the next step in opening. Returns whether it must be tried again.
    ///
    /// The library's connect blocks until the peer polls, so it is tried only straight after a
    /// greeting. After a timeout the link asks for another.
    pub fn open(&mut self, lifelines: &mut dyn Transport, limit: Duration) -> Result<bool, Error> {
        self.greet(lifelines);
        if let (None, Some(hello)) = (self.peer, self.hello)
            && std::mem::take(&mut self.peer_is_polling)
        {
            self.peer = self.library.connect(hello.epid)?;
            if self.peer.is_none() {
                self.waited += CONNECT_WAIT;
                if self.waited >= limit {
                    return Err(Error::Failed(format!(
                        "it answers over IP, but not over Omni-Path within {limit:?}. Check that \
                         both ports are active and on one fabric, or set WEFT_TRANSPORT=shm,tcp"
                    )));
                }
            }
            self.greeting = Some(self.peer.is_none());
            self.greet(lifelines);
        }
        Ok(self.greeting.is_some())
    }

    fn greet(&mut self, lifelines: &mut dyn Transport) {
        if let Some(wants_answer) = self.greeting
            && lifelines.lend(self.id, Dwords::covering(0)).is_some()
        {
            let (epid, mailbox) = (self.library.epid, self.route.mailbox());
            let hello = Hello { epid, mailbox, connected: self.peer.is_some(), wants_answer };
            lifelines.commit(self.id, &hello.header(), Urgency::Now);
            self.greeting = None;
        }
    }

    /// Where messages go, once this side has connected.
    pub fn target(&self) -> Result<(Peer, Mailbox), Error> {
        self.peer.zip(self.hello.map(|hello| hello.mailbox)).ok_or_else(nonsense)
    }

    /// A sender waits for both sides to connect, or it might stop polling while its peer blocks.
    pub fn has_room(&self) -> bool {
        let is_open = self.peer.is_some() && self.hello.is_some_and(|hello| hello.connected);
        is_open && self.credits > 0 && self.fault.is_none()
    }

    pub fn send_frame(&mut self, header: &Header, payload: &[u8]) -> Result<(), Error> {
        self.credits -= 1;
        self.library.send(self.target()?, header, payload, Some(self.route.mailbox()))
    }

    pub fn say(&self, own: Own) -> Result<(), Error> {
        self.library.send(self.target()?, &own.header(), &[], None)
    }

    pub fn take(&mut self, arrival: Arrival, events: &mut dyn Events) -> Result<(), Error> {
        match arrival {
            Arrival::Message(header, payload) if header.kind < Header::BACKEND_KINDS => {
                let payload = payload.get(..header.len as usize).ok_or_else(nonsense)?;
                events.frame(self.id, &header, payload);
                self.owed += 1;
                if self.owed >= WINDOW / 2 {
                    let frames = std::mem::take(&mut self.owed);
                    self.say(Own::Credit(frames))?;
                }
            }
            Arrival::Message(header, _) => match Own::parse(&header).ok_or_else(nonsense)? {
                Own::Credit(frames) if frames <= WINDOW - self.credits => self.credits += frames,
                Own::Credit(_) => return Err(nonsense()),
                Own::Ask { region, offset, len } => self.serve(region, offset, len)?,
                Own::Sent(tag) => self.answered(Some(tag), events)?,
                Own::Refused => self.answered(None, events)?,
            },
            Arrival::Departed => {
                self.held -= 1;
                events.departed(self.id, 1);
            }
            Arrival::Piece { tag, bytes } => self.arrived(tag, bytes, events)?,
        }
        Ok(())
    }
}
