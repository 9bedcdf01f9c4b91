//! What an endpoint keeps for each peer, and its control frames.

use std::collections::VecDeque;
use std::fmt;

use smallvec::SmallVec;

use super::Messenger;
use super::credit::{Account, Wallet};
use super::links::{Backends, Route};
use super::recall::{Newest, Recall};
use super::send::Stream;
use super::wire::Control;
use crate::support::table::Key;
use crate::transport::{Departure, Urgency};

/// Another endpoint, as one endpoint knows it. It is never reused for a later peer, and the other
/// endpoints of a process take it for one that has left.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Peer(pub(super) Key);

impl fmt::Display for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = self.0.to_bits();
        write!(formatter, "peer {}.{}", bits as u32, bits >> 32)
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

pub struct PeerState {
    /// The link that every frame to this peer takes, which keeps them in order.
    pub route: Route,
    /// The links that its frames may come on: two, if both sides called at once.
    pub links: SmallVec<[Route; 2]>,
    /// Its id, if both sides know each other by id. Then all their links belong together.
    pub id: Option<u64>,
    /// The handler has heard of it.
    pub known: bool,
    /// Its hello has come. It says one, so another means that it has hung up and called again.
    pub greeted: bool,
    /// The key and the alias that it is called with, if they are not the endpoint's own.
    pub pass: Option<Box<(crate::transport::Key, u64)>>,
    pub said_goodbye: bool,
    pub frames_received: u64,
    /// The frames that [traffic](super::traffic) counts one by one.
    pub others_sent: u64,
    pub others_received: u64,
    pub eager_limit: u64,
    /// A longer eager message is *bulky*: it could fill the link, and hold up those behind it.
    pub bulky_past: u64,
    pub wallet: Wallet,
    pub account: Account,
    pub newest: Newest,
    pub recall: Option<Recall>,
    /// False once a bulk read from it has failed.
    pub readable: bool,

    /// It is in the messenger's backlog. If not, the three queues below are empty.
    pub backlogged: bool,
    pub controls: VecDeque<Control>,
    /// Sends whose envelope has not left, oldest first.
    pub envelopes: VecDeque<Key>,
    /// Parts of messages that it has asked for, served in turn.
    pub streams: VecDeque<Stream>,
    pub held: Held,
}

/// The frames that a backend has taken but not yet let go.
#[derive(Default)]
pub struct Held {
    committed: u64,
    departed: u64,
    /// Frame number, send, and how much of that send the frame settles.
    waiting: VecDeque<(u64, Key, u64)>,
}

impl Held {
    pub fn push(&mut self, settles: Option<(Key, u64)>) {
        self.committed += 1;
        self.waiting.extend(settles.map(|(send, bytes)| (self.committed, send, bytes)));
    }

    /// Settles a send once every frame that is held now has departed.
    pub fn push_after_all(&mut self, send: Key, bytes: u64) {
        self.waiting.push_back((self.committed, send, bytes));
    }

    pub fn depart(&mut self, frames: u64) {
        self.departed += frames;
    }

    pub fn pop_departed(&mut self) -> Option<(Key, u64)> {
        let &(_, send, bytes) = self.waiting.front().filter(|entry| entry.0 <= self.departed)?;
        self.waiting.pop_front();
        Some((send, bytes))
    }

    pub fn is_empty(&self) -> bool {
        self.departed >= self.committed
    }
}

impl PeerState {
    pub fn new(route: Route) -> Self {
        Self {
            route,
            links: SmallVec::from_elem(route, 1),
            id: None,
            known: false,
            greeted: false,
            pass: None,
            said_goodbye: false,
            frames_received: 0,
            others_sent: 0,
            others_received: 0,
            eager_limit: 0,
            bulky_past: 0,
            wallet: Wallet::new(),
            account: Account::new(),
            newest: Newest::NONE,
            recall: None,
            readable: true,
            backlogged: false,
            controls: VecDeque::new(),
            envelopes: VecDeque::new(),
            streams: VecDeque::new(),
            held: Held::default(),
        }
    }

    /// Sends a control frame now, or else queues it ahead of all messages.
    pub fn control(&mut self, backends: &mut Backends, control: Control) {
        if !(self.controls.is_empty() && self.try_control(backends, &control)) {
            self.controls.push_back(control);
        }
    }

    pub fn try_control(&mut self, backends: &mut Backends, control: &Control) -> bool {
        let frame = control.encode();
        let fill = |buffer: &mut [u8]| buffer.copy_from_slice(frame.payload());
        let departure = backends.put(self.route, &frame.header, Urgency::Now, fill);
        if departure == Some(Departure::Held) {
            self.held.push(None);
        }
        self.others_sent += u64::from(departure.is_some() && !matches!(control, Control::Hello(_)));
        departure.is_some()
    }

    /// Whether a message may leave whole, and ahead of nothing, if the link has room.
    #[inline(always)]
    pub fn takes_eager(&self, len: u64) -> bool {
        !self.backlogged && len <= self.bulky_past && self.wallet.covers(len as usize)
    }

    pub fn has_queued(&self) -> bool {
        !(self.controls.is_empty() && self.envelopes.is_empty() && self.streams.is_empty())
    }

    /// Call after adding to a queue.
    pub fn join_backlog(&mut self, me: Peer, backlog: &mut Vec<Peer>) {
        if !self.backlogged && self.has_queued() {
            self.backlogged = true;
            backlog.push(me);
        }
    }
}

impl Messenger {
    pub(super) fn control(&mut self, peer: Peer, control: Control) {
        if let Some(state) = self.roster.peers.get_mut(peer.0) {
            state.control(&mut self.backends, control);
            state.join_backlog(peer, &mut self.backlog);
        }
    }

    /// The handler has let go of a message that it [kept](super::Fate::Kept).
    #[inline(always)]
    pub fn release(&mut self, from: Peer, len: usize) {
        if self.roster.peers.get_mut(from.0).is_some_and(|state| state.account.release(len)) {
            self.repay(from);
        }
    }

    #[cold]
    pub(super) fn repay(&mut self, peer: Peer) {
        if let Some(state) = self.roster.peers.get_mut(peer.0).filter(|s| s.account.is_due()) {
            let bytes = state.account.repay(&mut self.budget);
            self.control(peer, Control::Credit { bytes, answer: false });
        }
    }

    /// The name of the backend that carries messages to `peer`.
    pub fn backend_of(&self, peer: Peer) -> Option<&'static str> {
        Some(self.backends.profile(self.roster.peers.get(peer.0)?.route).name)
    }
}
