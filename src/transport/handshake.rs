//! How a connection opens on a network that strangers can reach. It holds no socket and no clock.
//!
//! | From | Message | Bytes |
//! |---|---|---|
//! | Caller | Knock | `WEFTCALL`, nonce, proof |
//! | Callee | Answer | `WEFTHERE`, nonce, preamble, proof, proof of the key; or just `WEFTDENY` |
//! | Caller | Reply | `WEFTTRUE`, preamble, proof, proof of the key |
//! | Callee | Welcome | `WEFTOPEN`, proof |
//!
//! Nonces and proofs take 32 bytes. A proof is a hash of all that came before it, keyed by the
//! listener's token, or by the key if the caller has no token. Neither side shows its preamble
//! before it has seen a proof. Until the welcome the caller has sent no frame, so it can redial.
//!
//! This layout never changes, so any two releases can tell each other why they cannot talk.

use zerocopy::IntoBytes;

use super::preamble::{Likeness, Preamble};
use super::{Key, Proof};

const MARK: usize = 8;
const NONCE: usize = 32;
const PROOF: usize = 32;
const DENIAL: &[u8; MARK] = b"WEFTDENY";

/// What a side can prove.
#[derive(Clone, Debug)]
pub(crate) struct Secrets {
    /// The listener's, which is part of its address.
    pub token: Option<Key>,
    /// The job's or the user's.
    pub key: Option<Key>,
}

/// One side of one attempt.
pub(crate) struct Handshake {
    awaited: Option<Message>,
    secrets: Secrets,
    /// The secret that the knock proved.
    shared: Option<Key>,
    nonce: [u8; NONCE],
    /// Both sides' bytes so far.
    transcript: Vec<u8>,
    /// Where the awaited message starts in the transcript.
    start: usize,
    output: Vec<u8>,
    peer: Option<Box<Preamble>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Message {
    Knock,
    Answer,
    Reply,
    Welcome,
}

/// Why a handshake failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The other side does not speak this protocol, or cannot prove what it must.
    Stranger,
    /// The callee has another token or key.
    Denied,
    /// It is the right peer, but the two cannot talk, for the reason given.
    Mismatch(String),
}

impl Message {
    fn mark(self) -> &'static [u8; MARK] {
        match self {
            Self::Knock => b"WEFTCALL",
            Self::Answer => b"WEFTHERE",
            Self::Reply => b"WEFTTRUE",
            Self::Welcome => b"WEFTOPEN",
        }
    }

    fn has_nonce(self) -> bool {
        matches!(self, Self::Knock | Self::Answer)
    }

    /// Whether it carries a preamble, and a second proof for the key.
    fn introduces(self) -> bool {
        matches!(self, Self::Answer | Self::Reply)
    }

    /// Where its first proof starts.
    fn body(self) -> usize {
        MARK + NONCE * usize::from(self.has_nonce())
            + Preamble::LEN * usize::from(self.introduces())
    }

    fn len(self) -> usize {
        self.body() + PROOF * (1 + usize::from(self.introduces()))
    }
}

impl Handshake {
    /// The longest message.
    pub const MAX_WANTED: usize = MARK + NONCE + Preamble::LEN + 2 * PROOF;

    /// The caller's side, with its knock ready. `nonce` is random and used once.
    pub fn call(secrets: Secrets, nonce: [u8; NONCE]) -> Self {
        let shared = secrets.token.clone().or_else(|| secrets.key.clone());
        let mut caller = Self { shared, ..Self::listen(secrets, nonce) };
        caller.say(Message::Knock, Some(Message::Answer));
        caller
    }

    /// The callee's side. `nonce` is random and used once.
    pub fn listen(secrets: Secrets, nonce: [u8; NONCE]) -> Self {
        let (awaited, transcript, output) = (Some(Message::Knock), Vec::new(), Vec::new());
        Self { awaited, secrets, shared: None, nonce, transcript, start: 0, output, peer: None }
    }

    /// The most bytes that [`hear`](Self::hear) takes next. Zero once the link is open.
    pub fn wanted(&self) -> usize {
        self.awaited.map_or(0, |message| self.start + message.len() - self.transcript.len())
    }

    /// Whether the other side has shown any proof. A knock's may be a replay.
    pub fn has_seen_proof(&self) -> bool {
        !matches!(self.awaited, Some(Message::Knock | Message::Answer))
    }

    /// Callee: the [`Name`] in a knock that has been proven.
    pub fn caller(&self) -> Option<Name> {
        self.transcript
            .get(MARK..)?
            .first_chunk()
            .copied()
            .filter(|_| self.has_seen_proof())
            .map(Name)
    }

    /// The other side's preamble, once it is proven.
    pub fn peer(&self) -> Option<&Preamble> {
        self.peer.as_deref()
    }

    /// Takes what is to be sent. After a refusal there may be a last word.
    pub fn take_output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.output)
    }

    /// Takes up to [`wanted`](Self::wanted) bytes from the other side. A refusal is final.
    pub fn hear(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let message = self.awaited.filter(|_| bytes.len() <= self.wanted());
        let message = message.ok_or(Refusal::Stranger)?;
        self.transcript.extend_from_slice(bytes);
        let heard = &self.transcript[self.start..];
        let mark = &heard[..heard.len().min(MARK)];
        if message == Message::Answer && DENIAL.starts_with(mark) {
            return if mark == DENIAL { Err(Refusal::Denied) } else { Ok(()) };
        }
        if !message.mark().starts_with(mark) {
            return Err(Refusal::Stranger);
        }
        if heard.len() < message.len() {
            return Ok(());
        }
        self.verify(message)?;
        match message {
            Message::Knock => self.say(Message::Answer, Some(Message::Reply)),
            Message::Answer => self.say(Message::Reply, Some(Message::Welcome)),
            Message::Reply => self.say(Message::Welcome, None),
            Message::Welcome => self.awaited = None,
        }
        Ok(())
    }

    fn verify(&mut self, message: Message) -> Result<(), Refusal> {
        let (proven, proofs) = self.transcript.split_at(self.start + message.body());
        let holds = |secret: Option<&Key>, purpose, proof: &[u8]| {
            Proof::from_slice(proof).is_ok_and(|proof| proof == prove(secret, purpose, proven))
        };
        let (proof, key_proof) = proofs.split_at(PROOF);
        if message == Message::Knock {
            let mut own = [&self.secrets.token, &self.secrets.key].into_iter().flatten();
            self.shared = own.find(|secret| holds(Some(secret), "link", proof)).cloned();
            if self.shared.is_none() {
                self.output.extend(DENIAL);
            }
        }
        if self.shared.is_none() || !holds(self.shared.as_ref(), "link", proof) {
            return Err(Refusal::Stranger);
        }
        if message.introduces() {
            let peer = Preamble::parse(&proven[proven.len() - Preamble::LEN..]);
            let peer = self.peer.insert(Box::new(peer.ok_or(Refusal::Stranger)?));
            peer.check(Likeness::Wire).map_err(Refusal::Mismatch)?;
            if !holds(self.secrets.key.as_ref(), "link key", key_proof) {
                let why = "its key differs; give both endpoints the same one";
                return Err(Refusal::Mismatch(why.to_owned()));
            }
        }
        Ok(())
    }

    fn say(&mut self, message: Message, awaited: Option<Message>) {
        let start = self.transcript.len();
        self.transcript.extend(message.mark());
        if message.has_nonce() {
            self.transcript.extend(self.nonce);
        }
        if message.introduces() {
            self.transcript.extend(Preamble::own().as_bytes());
        }
        let proof = prove(self.shared.as_ref(), "link", &self.transcript);
        let key_proof = prove(self.secrets.key.as_ref(), "link key", &self.transcript);
        self.transcript.extend(proof.as_bytes());
        if message.introduces() {
            self.transcript.extend(key_proof.as_bytes());
        }
        self.output.extend(&self.transcript[start..]);
        (self.awaited, self.start) = (awaited, self.transcript.len());
    }
}

/// Zeros stand for "I have no such secret".
fn prove(secret: Option<&Key>, purpose: &str, transcript: &[u8]) -> Proof {
    secret.map_or(Proof::from_bytes([0; PROOF]), |secret| secret.prove(purpose, &[transcript]))
}

/// A fresh nonce.
pub(crate) fn nonce() -> std::io::Result<[u8; NONCE]> {
    Key::random().map(|random| *random.prove("nonce", &[]).as_bytes())
}

/// Tells listeners apart, without giving their token away. A caller may begin its nonce with its
/// own, so that two endpoints can see that they are calling each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name([u8; 8]);

impl Name {
    pub fn of(token: &Key) -> Self {
        let hash = token.prove("name", &[]);
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    pub fn sign(self, nonce: &mut [u8; NONCE]) {
        nonce[..self.0.len()].copy_from_slice(&self.0);
    }
}
