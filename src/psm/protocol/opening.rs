//! The handshake, over packets that may be lost. The caller repeats itself, and the callee answers.

use std::net::SocketAddr;

use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::packet::{Head, Kind, MAX_PACKET, MIN_PACKET, Packet};
use super::{MAX_WINDOW, MIN_WINDOW, Micros, NEVER, Terms};
use crate::transport::Error;
use crate::transport::handshake::{Handshake, Refusal, Secrets};

/// The head start of each address over the next.
const STAGGER: Micros = 100_000;
const FIRST_PAUSE: Micros = 5000;
const LONGEST_PAUSE: Micros = 250_000;
/// The most calls that have knocked and not yet replied.
const MAX_CALLERS: usize = 8192;

/// What one side can take.
#[derive(Clone, Copy)]
pub struct Offer {
    pub packet: usize,
    pub window: usize,
}

/// A whole packet of the handshake.
pub type Greeting = Vec<u8>;

/// A finished handshake.
pub struct Opened {
    pub terms: Terms,
    pub address: SocketAddr,
    pub host: String,
    /// The callee's last word, which it says whenever it hears the reply.
    pub welcome: Greeting,
}

/// One side of a handshake with one address.
struct Talk {
    address: SocketAddr,
    /// The token on packets that this side sends.
    token: u64,
    offer: Offer,
    handshake: Handshake,
    said: Greeting,
}

impl Talk {
    fn say(&mut self, kind: Kind) {
        let body = self.handshake.take_output();
        let head = Head {
            token: self.token,
            kind: kind as u16,
            dwords: (body.len() / 4) as u16,
            sequence: self.offer.packet as u32,
            credit: self.offer.window as u32,
            ..Head::default()
        };
        self.said = [head.as_bytes(), &body].concat();
    }

    /// Hears a whole message.
    fn hear(&mut self, packet: &Packet) -> Result<(), Refusal> {
        let is_whole = packet.body.len() == self.handshake.wanted();
        self.handshake.hear(packet.body)?;
        if is_whole { Ok(()) } else { Err(Refusal::Stranger) }
    }

    fn opened(&mut self, last: &Head, welcome: Greeting) -> Opened {
        let packet = (last.sequence as usize & !3).clamp(MIN_PACKET, MAX_PACKET);
        let terms = Terms {
            token: self.token,
            packet: packet.min(self.offer.packet),
            own_window: self.offer.window,
            peer_window: (last.credit as usize).clamp(MIN_WINDOW, MAX_WINDOW),
        };
        let host = self.handshake.peer().map(|peer| peer.host()).unwrap_or_default();
        Opened { terms, address: self.address, host, welcome }
    }
}

/// A call to all of a peer's addresses, until one proves to be right.
pub struct Dial {
    host: String,
    attempts: Vec<Attempt>,
    timeout: Micros,
    /// Why the call cannot succeed at any address.
    mismatch: Option<String>,
}

struct Attempt {
    talk: Talk,
    due: Micros,
    /// The pauses so far. Unlike the clock, it stands still with this process.
    waited: Micros,
    failure: Option<String>,
}

impl Dial {
    pub fn new(host: String, timeout: Micros) -> Self {
        Self { host, attempts: Vec::new(), timeout, mismatch: None }
    }

    /// Adds the next best address. `token` is random and even.
    pub fn add(&mut self, address: SocketAddr, token: u64, offer: Offer, handshake: Handshake) {
        let mut talk = Talk { address, token, offer, handshake, said: Vec::new() };
        talk.say(Kind::Knock);
        let due = if self.attempts.is_empty() { 0 } else { NEVER };
        self.attempts.push(Attempt { talk, due, waited: 0, failure: None });
    }

    pub fn tokens(&self) -> impl Iterator<Item = u64> {
        self.attempts.iter().map(|attempt| attempt.talk.token)
    }

    pub fn deadline(&self) -> Micros {
        self.attempts.iter().map(|attempt| attempt.due).min().unwrap_or(NEVER)
    }

    /// Gives up on the address that `token` was sent to.
    pub fn fail(&mut self, token: u64, why: String) {
        if let Some(attempt) = self.attempts.iter_mut().find(|one| one.talk.token == token) {
            (attempt.due, attempt.failure) = (NEVER, Some(why));
        }
    }

    pub fn hear(&mut self, packet: &Packet) -> Option<Opened> {
        let token = packet.head.token ^ 1;
        let is_meant = |one: &Attempt| one.talk.token == token && one.failure.is_none();
        let index = self.attempts.iter().position(is_meant)?;
        let talk = &mut self.attempts[index].talk;
        let awaited = if talk.handshake.has_seen_proof() { Kind::Welcome } else { Kind::Answer };
        if packet.kind != awaited {
            return None;
        }
        match talk.hear(packet) {
            Ok(()) if awaited == Kind::Welcome => {
                return Some(talk.opened(&packet.head, Greeting::new()));
            }
            Ok(()) => {
                talk.say(Kind::Reply);
                // A second link to the same peer would be a waste.
                let winner = self.attempts.swap_remove(index);
                self.attempts = vec![Attempt { due: 0, waited: 0, ..winner }];
            }
            Err(Refusal::Mismatch(why)) => self.mismatch = Some(why),
            Err(Refusal::Denied) => self.fail(token, "belongs to another endpoint".to_owned()),
            Err(Refusal::Stranger) => self.fail(token, "is not answered by Weft".to_owned()),
        }
        None
    }

    /// Sends what is due. The error says why the call has failed.
    pub fn transmit(
        &mut self,
        now: Micros,
        mut send: impl FnMut(SocketAddr, &[u8]) -> std::io::Result<()>,
    ) -> Result<(), Error> {
        if let Some(why) = &self.mismatch {
            return Err(Error::Failed(format!("cannot talk to {}: {why}", self.host)));
        }
        let mut is_next = true;
        for Attempt { talk, due, waited, failure } in &mut self.attempts {
            if failure.is_none() && (*due <= now || (is_next && *waited == 0)) {
                if *waited >= self.timeout {
                    *failure = Some(format!("timed out after {} ms", self.timeout / 1000));
                } else if let Err(error) = send(talk.address, &talk.said) {
                    *failure = Some(format!("failed: {error}"));
                }
                let pause = (*waited / 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
                (*due, *waited) =
                    (if failure.is_some() { NEVER } else { now + pause }, *waited + pause);
            }
            is_next &= failure.is_some() || *waited > STAGGER;
        }
        let describe =
            |one: &Attempt| Some(format!("{} {}", one.talk.address, one.failure.as_ref()?));
        let Some(each) = self.attempts.iter().map(describe).collect::<Option<Vec<_>>>() else {
            return Ok(());
        };
        Err(Error::Failed(format!(
            "cannot reach {} over UDP: {}. Check that the peer is running and that a firewall \
             lets WEFT_PSM_PORTS through, or choose another interface with WEFT_IFACE",
            self.host,
            each.join("; ")
        )))
    }
}

/// Answers calls. It remembers only those whose knock proved a secret.
pub struct Door {
    secrets: Secrets,
    timeout: Micros,
    /// By the token that they send, with when each is forgotten.
    callers: FxHashMap<u64, (Talk, Micros)>,
}

impl Door {
    pub fn new(secrets: Secrets, timeout: Micros) -> Self {
        Self { secrets, timeout, callers: FxHashMap::default() }
    }

    /// Gives the answer to a knock, if it deserves one. `offer` is asked only for a true one.
    pub fn knock(
        &mut self,
        packet: &Packet,
        address: SocketAddr,
        nonce: [u8; 32],
        offer: impl FnOnce() -> Offer,
        now: Micros,
    ) -> Option<Greeting> {
        let token = packet.head.token;
        if let Some((talk, _)) = self.callers.get(&token) {
            return Some(talk.said.clone());
        }
        let handshake = Handshake::listen(self.secrets.clone(), nonce);
        let (nothing, said) = (Offer { packet: 0, window: 0 }, Greeting::new());
        let mut talk = Talk { address, token: token | 1, offer: nothing, handshake, said };
        if token & 1 == 1 || talk.hear(packet).is_err() {
            talk.say(Kind::Answer);
            // At most a denial, which is shorter than the knock.
            return Some(talk.said).filter(|said| said.len() > size_of::<Head>());
        }
        self.callers.retain(|_, (_, expiry)| *expiry > now);
        if self.callers.len() >= MAX_CALLERS {
            return None;
        }
        talk.offer = offer();
        talk.say(Kind::Answer);
        let answer = talk.said.clone();
        self.callers.insert(token, (talk, now.saturating_add(self.timeout)));
        Some(answer)
    }

    pub fn reply(&mut self, packet: &Packet) -> Option<Opened> {
        let (mut talk, _) = self.callers.remove(&packet.head.token)?;
        talk.hear(packet).ok()?;
        talk.say(Kind::Welcome);
        let welcome = std::mem::take(&mut talk.said);
        Some(talk.opened(&packet.head, welcome))
    }
}
