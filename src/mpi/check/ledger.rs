//! What one rank knows of its program's requests, and of the messages that have come for it.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHashSet, FxHasher};

use super::content::{Content, Types};
use super::findings::{Finding, Findings};
use super::overlap::{Claim, Claims};
use super::{Note, call_name, name_of};
use crate::datatype::{Sink, Source};
use crate::endpoint::Peer;
use crate::endpoint::messenger::{Label, Offer};
use crate::mpi::calls::{self, Typing};
use crate::mpi::{Communicator, Result};
use crate::support::table::Key;

/// It lives in the engine, under its lock.
#[derive(Default)]
pub(crate) struct Ledger {
    rank: u32,
    pub stage: Stage,
    /// The requests that the program has neither seen complete nor freed.
    open: FxHashMap<Key, Watched>,
    claims: Claims,
    /// The sends of the library's copies of the program's data, which are held too.
    copies: FxHashSet<Key>,
    /// Notes whose messages come next, with their senders, by the words of the label that both have.
    announced: FxHashMap<[u64; 2], (Note, Option<u32>)>,
    /// By the name of their offers.
    unreceived: FxHashMap<(Peer, u64), Message>,
    /// By the request that receives them.
    matched: FxHashMap<Key, Message>,
    findings: Findings,
}

/// How far finalizing has come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Stage {
    #[default]
    Running,
    /// This rank will post no more receives.
    Finalizing,
    /// Nor will any other, so a message that is withdrawn now was not cancelled by its program.
    Withdrawing,
}

/// A request, and what its buffers must be like until it is over.
pub(crate) struct Watched {
    /// The call that made it, in words.
    call: String,
    /// What it sends, with a hash of that.
    sends: Option<(Vec<Source>, u64)>,
    /// What it receives into.
    receives: Option<(Sink, Typing)>,
    claim: Claim,
    /// It is a standard send, which waits for its receive only because it is checked.
    is_held: bool,
}

struct Message {
    note: Note,
    /// `None` for a process of another job.
    sender: Option<u32>,
    label: Label,
    offer: Offer,
}

impl Watched {
    pub fn new(call: String) -> Self {
        Self { call, sends: None, receives: None, claim: Claim::default(), is_held: false }
    }

    /// For this thread's call on `comm`.
    pub fn on(comm: &Communicator) -> Self {
        Self::new(format!("{} on {}", call_name(), name_of(comm)))
    }

    pub fn sending(self, sources: Vec<Source>) -> Self {
        let hash = hash_of(&sources);
        Self { sends: Some((sources, hash)), ..self }
    }

    pub fn held_if(self, is_held: bool) -> Self {
        Self { is_held, ..self }
    }

    /// For this thread's call.
    pub fn receiving(self, sink: Sink) -> Self {
        Self { receives: Some((sink, calls::typings().receive)), ..self }
    }
}

fn hash_of(sources: &[Source]) -> u64 {
    let (mut hasher, mut scratch) = (FxHasher::default(), [0; 4096]);
    for source in sources {
        for at in (0..source.len()).step_by(scratch.len()) {
            let len = scratch.len().min((source.len() - at) as usize);
            source.read(at, &mut scratch[..len]);
            hasher.write(&scratch[..len]);
        }
    }
    hasher.finish()
}

impl Message {
    /// Its sender's part in a finding.
    fn line(&self) -> String {
        let who = self.sender.map_or("another job".into(), |rank| format!("rank {rank}"));
        let (tag, content) =
            (self.label.words[1] as u32, Content::new(self.note.types, self.offer.len()));
        format!("{who}: {}(tag {tag}) sends {content}", self.note.name())
    }
}

impl Ledger {
    pub fn new(rank: u32) -> Self {
        Self { rank, ..Self::default() }
    }

    /// Fails if this rank has found any mistake.
    pub fn verdict(&self) -> Result<()> {
        self.findings.verdict(self.rank)
    }

    fn line(&self, text: impl std::fmt::Display) -> String {
        format!("rank {}: {text}", self.rank)
    }

    /// The program has started a request.
    pub fn watch(&mut self, request: Key, mut watched: Watched) {
        if let Some((sink, _)) = &watched.receives {
            let rival;
            (watched.claim, rival) = self.claims.take(sink, request);
            if let Some(rival) = rival.and_then(|rival| self.open.get(&rival)) {
                let earlier = self.line(format_args!("{} is pending", rival.call));
                self.findings.add(Finding {
                    what: "two pending receives write to the same memory",
                    lines: vec![earlier, self.line(format_args!("{} overlaps it", watched.call))],
                    advice: "Wait for the first, or give each its own buffer.",
                });
            }
        }
        self.open.insert(request, watched);
    }

    /// The open sends that buffering might have let complete.
    pub fn held(&self) -> impl Iterator<Item = Key> {
        let own = self.open.iter().filter(|(_, watched)| watched.is_held);
        own.map(|(request, _)| request).chain(&self.copies).copied()
    }

    pub fn hold_copy(&mut self, request: Key) {
        self.copies.insert(request);
    }

    /// A request that nobody waits for has gone.
    pub fn discard(&mut self, request: Key) {
        self.copies.remove(&request);
        self.forget(request);
    }

    /// The program has freed a request, and may learn in other ways that its buffer is free.
    pub fn forget(&mut self, request: Key) {
        self.matched.remove(&request);
        self.open.remove(&request).inspect(|watched| self.claims.release(&watched.claim));
    }

    /// The program is learning that a request is complete.
    pub fn conclude(&mut self, request: Key) {
        self.copies.remove(&request);
        let message = self.matched.remove(&request);
        let Some(Watched { call, sends, receives, claim, .. }) = self.open.remove(&request) else {
            return;
        };
        self.claims.release(&claim);
        if sends.is_some_and(|(sources, hash)| hash_of(&sources) != hash) {
            self.findings.add(Finding {
                what: "a send buffer changed while its message was in flight",
                lines: vec![
                    self.line(&call),
                    self.line(format_args!("{} finds other data there", call_name())),
                ],
                advice: "Leave the buffer alone until a wait or a test has completed the request.",
            });
        }
        let Some((message, (sink, typing))) = message.zip(receives) else { return };
        let (sent, len) = (&message.note.types, message.offer.len());
        let expected = Types::of(&typing, None, len.min(sink.len()));
        if !(if len <= sink.len() { sent.matches(&expected) } else { sent.resembles(&expected) }) {
            let room = Content::new(Types::of(&typing, None, sink.len()), sink.len());
            self.findings.add(Finding {
                what: "a message's types differ from those of its receive",
                lines: vec![message.line(), self.line(format_args!("{call} expects {room}"))],
                advice: "Both must name the same basic types, in the same order.",
            });
        }
    }

    pub fn announce(&mut self, label: Label, note: Note, sender: Option<u32>) {
        self.announced.insert(label.words, (note, sender));
    }

    /// A message has come on the program's channel.
    pub fn arrive(&mut self, label: Label, offer: &Offer) {
        if let Some((note, sender)) = self.announced.remove(&label.words) {
            self.unreceived
                .insert(offer.name(), Message { note, sender, label, offer: offer.clone() });
        }
    }

    pub fn match_with(&mut self, offer: &Offer, request: Key) {
        self.matched
            .extend(self.unreceived.remove(&offer.name()).map(|message| (request, message)));
    }

    /// Its sender has taken a message back.
    pub fn retract(&mut self, offer: &Offer) {
        if self.stage != Stage::Withdrawing {
            self.unreceived.remove(&offer.name());
        }
    }

    /// Whether only dropping a message that no receive has matched lets its sender go on.
    pub fn is_hopeless(&self, offer: &Offer) -> bool {
        let message = self.unreceived.get(&offer.name()).filter(|_| self.stage != Stage::Running);
        message.is_some_and(|message| !message.note.may_be_cancelled())
    }

    /// The labels and names of the messages that are [hopeless](Self::is_hopeless).
    pub fn hopeless(&self) -> Vec<(Label, (Peer, u64))> {
        let hopeless = self.unreceived.values().filter(|message| self.is_hopeless(&message.offer));
        hopeless.map(|message| (message.label, message.offer.name())).collect()
    }

    pub fn report_open_requests(&mut self) {
        let mut open: Vec<_> = self.open.drain().map(|(_, watched)| watched.call).collect();
        open.sort();
        self.claims = Claims::default();
        for call in open {
            self.findings.add(Finding {
                what: "a request was never completed",
                lines: vec![
                    self.line(call),
                    self.line(format_args!("{} finds it open", call_name())),
                ],
                advice: "Wait for every request, or free it.",
            });
        }
    }

    pub fn report_unreceived(&mut self) {
        let mut lines: Vec<_> =
            self.unreceived.drain().map(|(_, message)| message.line()).collect();
        lines.sort();
        for line in lines {
            self.findings.add(Finding {
                what: "a message was never received",
                lines: vec![line, self.line(format_args!("{} finds it unreceived", call_name()))],
                advice: "Receive every message; check its tag, destination and communicator.",
            });
        }
    }
}
