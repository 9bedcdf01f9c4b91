//! Peers coming and going, and which link belongs to whom.
//!
//! Each side sends on the first link that it has to a peer and receives on any, so two endpoints
//! that call each other at once need no tie-break.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::links::{Backends, Route};
use super::peer::{Peer, PeerState};
use super::wire::{self, Control, Hello};
use super::{Handler, Messenger};
use crate::endpoint::backend::Backend;
use crate::endpoint::detour::PassedOver;
use crate::endpoint::{Address, Error};
use crate::support::table::Table;
use crate::transport::preamble::WIRE_VERSION;
use crate::transport::{self, Key, Proof};

/// How long a peer's other link may stay open and silent after one has closed.
const SECOND_LINK_GRACE: Duration = Duration::from_secs(1);

const WRONG_KEY: &str = "its key differs; give both endpoints the same one";

pub struct Roster {
    pub own_id: u64,
    key: Option<Key>,
    alias: u64,
    /// The most bytes that move between two reports of progress, or two chances to abandon.
    pub grain: u64,
    pub peers: Table<PeerState>,
    by_id: FxHashMap<u64, Peer>,
    /// By backend, then by link id.
    links: Vec<Vec<Option<Link>>>,
    dying: Vec<Dying>,
}

#[derive(Clone, Copy)]
pub struct Link {
    pub peer: Peer,
    pub stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    AwaitingHello,
    Open,
    /// Closed, or no longer listened to.
    Ended,
}

/// A peer with a closed link, whose last frames may still be on another.
struct Dying {
    peer: Peer,
    cause: transport::Error,
    since: Instant,
    /// Its count of frames at the last full scan.
    frames_received: Option<u64>,
}

/// What a hello made of its link.
pub enum Greeting {
    Expected,
    /// With its alias.
    Newcomer(Peer, u64),
    /// The link belongs to a known peer. This is the stand-in that it had until now.
    Merged(Peer),
}

impl Roster {
    pub fn new(own_id: u64) -> Self {
        // Steps of the golden ratio keep the generations of any few rosters far apart.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let generation =
            NonZeroU32::MIN.saturating_add(NEXT.fetch_add(0x9e37_79b9, Ordering::Relaxed));
        let (peers, by_id) = (Table::starting_at(generation), FxHashMap::default());
        Self {
            own_id,
            key: None,
            alias: u64::MAX,
            grain: u64::MAX,
            peers,
            by_id,
            links: Vec::new(),
            dying: Vec::new(),
        }
    }

    #[inline]
    pub fn link(&mut self, route: Route) -> Option<&mut Link> {
        self.links.get_mut(route.backend as usize)?.get_mut(route.link.0 as usize)?.as_mut()
    }

    #[inline]
    pub fn has_dying(&self) -> bool {
        !self.dying.is_empty()
    }

    pub fn is_self(&self, peer: Peer) -> bool {
        self.peers.get(peer.0).is_some_and(|state| state.id == Some(self.own_id))
    }

    /// Makes a peer for a new link.
    pub fn add(&mut self, route: Route) -> Peer {
        let peer = Peer(self.peers.insert(PeerState::new(route)));
        *self.place(route) = Some(Link { peer, stage: Stage::AwaitingHello });
        peer
    }

    fn place(&mut self, route: Route) -> &mut Option<Link> {
        let (backend, link) = (route.backend as usize, route.link.0 as usize);
        if self.links.len() <= backend {
            self.links.resize(backend + 1, Vec::new());
        }
        let links = &mut self.links[backend];
        if links.len() <= link {
            links.resize(link + 1, None);
        }
        &mut links[link]
    }

    /// Checks the first frame of `peer`'s link. On failure, says what is wrong with it.
    pub fn greet(&mut self, route: Route, peer: Peer, hello: Control) -> Result<Greeting, String> {
        let Control::Hello(hello @ Hello { from, to, wire, alias, proof }) = hello else {
            return Err("it did not open with a greeting".to_owned());
        };
        if wire != u64::from(WIRE_VERSION) {
            return Err(format!(
                "it speaks wire version {wire} and this build speaks {WIRE_VERSION}; \
                 use the same release of Weft on both sides"
            ));
        }
        // A backend may make one link of two calls that cross, each with the other side's key.
        let proof = Proof::from_bytes(zerocopy::transmute!(proof));
        if [self.pass(peer).0, self.key.as_ref()].iter().all(|&key| prove(key, &hello) != proof) {
            return Err(WRONG_KEY.to_owned());
        }
        let called = self.by_id.get(&from).copied().filter(|known| {
            to != 0 && from != self.own_id && self.peers.get(known.0).is_some_and(|s| !s.greeted)
        });
        let state = self.peers.get_mut(peer.0).ok_or("it has left")?;
        state.greeted = true;
        if (to != 0 && to != self.own_id) || state.id.is_some_and(|id| id != from) {
            return Err("the address now belongs to another endpoint".to_owned());
        }
        let mut link = Link { peer, stage: Stage::Open };
        let greeting = if state.known {
            Greeting::Expected
        } else if let Some(known) = called {
            state.links.clear();
            link.peer = known;
            let state = self.peers.get_mut(known.0).ok_or("it has left")?;
            state.links.push(route);
            state.greeted = true;
            Greeting::Merged(peer)
        } else {
            state.known = true;
            if to != 0 && from != self.own_id {
                state.id = Some(from);
                self.by_id.insert(from, peer);
            }
            Greeting::Newcomer(peer, alias)
        };
        *self.place(route) = Some(link);
        Ok(greeting)
    }

    /// The key and the alias for the link that a peer was made for.
    fn pass(&self, peer: Peer) -> (Option<&Key>, u64) {
        let own = self.peers.get(peer.0).and_then(|state| state.pass.as_deref());
        own.map_or((self.key.as_ref(), self.alias), |(key, alias)| (Some(key), *alias))
    }

    pub fn link_closed(&mut self, route: Route, cause: transport::Error) {
        let Some(link) = self.link(route) else { return };
        link.stage = Stage::Ended;
        let peer = link.peer;
        if !self.dying.iter().any(|dying| dying.peer == peer) {
            self.dying.push(Dying { peer, cause, since: Instant::now(), frames_received: None });
        }
    }

    /// After a full scan: whether nothing more can come from a dying peer.
    fn is_dead(&mut self, dying: &mut Dying) -> bool {
        let Some(state) = self.peers.get(dying.peer.0) else { return true };
        let (frames, links) = (state.frames_received, state.links.clone());
        let silent = dying.frames_received.replace(frames) == Some(frames);
        // After an orderly close, a slow link may take as long as it needs to drain.
        if !silent && dying.cause == transport::Error::Closed {
            dying.since = Instant::now();
        }
        let ended = |route| self.link(route).is_none_or(|link| link.stage == Stage::Ended);
        silent && (links.into_iter().all(ended) || dying.since.elapsed() > SECOND_LINK_GRACE)
    }
}

fn prove(key: Option<&Key>, &Hello { wire, from, to, alias, .. }: &Hello) -> Proof {
    let prove = |key: &Key| key.prove("hello", &[[wire, from, to, alias].as_bytes()]);
    key.map_or(Proof::from_bytes([0; 32]), prove)
}

impl Messenger {
    /// The peer at `address`, which may be this endpoint's own. It can be sent to at once.
    pub fn connect(&mut self, address: &Address) -> Result<Peer, Error> {
        self.connect_as(address, None)
    }

    /// Like [`connect`](Self::connect), with that endpoint's key and an alias that it will know.
    pub fn connect_as(
        &mut self,
        address: &Address,
        pass: Option<(Key, u64)>,
    ) -> Result<Peer, Error> {
        if let Some(&peer) = address.id.and_then(|id| self.roster.by_id.get(&id)) {
            return Ok(peer);
        }
        let route = if address.id == Some(self.roster.own_id) {
            self.backends.loopback()
        } else {
            self.dial(address)?
        };
        let peer = self.roster.add(route);
        if let Some(state) = self.roster.peers.get_mut(peer.0) {
            (state.id, state.known, state.pass) = (address.id, true, pass.map(Box::new));
        }
        self.roster.by_id.extend(address.id.map(|id| (id, peer)));
        self.say_hello(peer, address.id);
        Ok(peer)
    }

    fn dial(&mut self, address: &Address) -> Result<Route, Error> {
        let mut reasons = Vec::new();
        for (backend, slot) in (0..).zip(self.backends.remote_mut()) {
            let name = slot.profile.name;
            let why = match address.route(name).map(|route| slot.backend.transport().connect(route))
            {
                Some(Ok(link)) => {
                    self.detour.after_dial(name, &reasons);
                    return Ok(Route { backend, link });
                }
                Some(Err(transport::Error::Unreachable(why))) => why,
                Some(Err(error)) => return Err(Error::Unreachable(format!("{name}: {error}"))),
                None => "the peer does not use it".to_owned(),
            };
            reasons.push(PassedOver { backend: name, why });
        }
        Err(Error::Unreachable(PassedOver::list(&reasons)))
    }

    /// Answers a peer that has called.
    pub(super) fn greet_caller(&mut self, peer: Peer) {
        if let Some(state) = self.roster.peers.get(peer.0).filter(|state| state.known) {
            self.detour.after_answer(self.backends.profile(state.route).name);
        }
        self.say_hello(peer, None);
    }

    /// Sets the key that peers must hold, and the name that [`Handler::joined`] tells them. Call it
    /// before the first connection or poll.
    pub fn admit(&mut self, key: Option<Key>, alias: Option<u64>) {
        (self.roster.key, self.roster.alias) = (key, alias.unwrap_or(u64::MAX));
    }

    /// Cuts bulk transfers into parts of `bytes`, so that they can be watched and abandoned.
    pub fn set_grain(&mut self, bytes: u64) {
        self.roster.grain = bytes;
    }

    /// A caller that is refused learns the wire version, and nothing that it could use elsewhere.
    pub(super) fn say_hello(&mut self, peer: Peer, to: Option<u64>) {
        let Some(state) = self.roster.peers.get_mut(peer.0) else { return };
        state.eager_limit = self.backends.profile(state.route).eager_limit as u64;
        state.bulky_past = self.backends.bulky_past(state.route);
        let mut hello =
            Hello { wire: WIRE_VERSION.into(), from: 0, to: 0, alias: 0, proof: [1; 4] };
        if state.known {
            (hello.from, hello.to, hello.alias) =
                (self.roster.own_id, to.unwrap_or(0), self.roster.pass(peer).1);
            hello.proof = zerocopy::transmute!(*prove(self.roster.pass(peer).0, &hello).as_bytes());
        }
        self.control(peer, Control::Hello(hello));
    }

    /// The peers that the handler has heard of and that have not left.
    pub fn peers(&self) -> Vec<Peer> {
        self.roster.peers.keys_where(|state| state.known).into_iter().map(Peer).collect()
    }

    /// Tells a peer that the coming close is on purpose.
    pub fn say_goodbye(&mut self, peer: Peer) {
        let Some(&PeerState { route, .. }) = self.roster.peers.get(peer.0) else { return };
        match &mut self.backends.slots[route.backend as usize].backend {
            // This needs no room in the ring.
            Backend::Shm(shm) => shm.leave_last_frame(route.link, wire::GOODBYE),
            _ => self.control(peer, Control::Goodbye),
        }
    }

    /// Whether every frame for `peer` has left. Offers that it has not matched do not count.
    pub fn is_flushed(&self, peer: Peer) -> bool {
        self.roster.peers.get(peer.0).is_none_or(|s| !s.has_queued() && s.held.is_empty())
    }

    /// How many peers have frames that have left, and that wait on this host for room.
    pub fn backed_up(&mut self) -> usize {
        let is_backed_up = |(_, state): &(_, &PeerState)| {
            let Route { backend, link } = state.route;
            self.backends.slots[backend as usize].backend.transport().is_backed_up(link)
        };
        self.roster.peers.iter().filter(is_backed_up).count()
    }

    /// Closes the links to a peer at once, and fails what is pending with it.
    pub fn disconnect(&mut self, handler: &mut impl Handler, peer: Peer) {
        self.remove(handler, peer, Error::Left(peer));
    }

    /// Disconnects everyone and ends the backends. That waits for what they have not yet delivered,
    /// which would be lost if the process exited.
    pub fn stop(&mut self, handler: &mut impl Handler) {
        for key in self.roster.peers.keys_where(|_| true) {
            self.disconnect(handler, Peer(key));
        }
        self.backends = Backends::new(Vec::new());
    }

    pub(super) fn bury_dead(&mut self, handler: &mut impl Handler) -> bool {
        let mut buried = false;
        for mut dying in std::mem::take(&mut self.roster.dying) {
            if !self.roster.is_dead(&mut dying) {
                self.roster.dying.push(dying);
                continue;
            }
            let Dying { peer, cause, .. } = dying;
            let polite = self.roster.peers.get(peer.0).is_some_and(|state| state.said_goodbye);
            self.remove(
                handler,
                peer,
                if polite { Error::Left(peer) } else { Error::Lost { peer, cause } },
            );
            buried = true;
        }
        buried
    }

    pub(super) fn remove(&mut self, handler: &mut impl Handler, peer: Peer, cause: Error) {
        let Some(state) = self.roster.peers.remove(peer.0) else { return };
        // The links go first: only then is nobody using the buffers that are given back below.
        for &route in &state.links {
            self.backends.disconnect(route);
            *self.roster.place(route) = None;
        }
        if let Some(id) = state.id.filter(|id| self.roster.by_id.get(id) == Some(&peer)) {
            self.roster.by_id.remove(&id);
        }
        state.account.close(&mut self.budget);
        if state.known {
            self.fail_sends(handler, peer, &cause);
            self.fail_receives(handler, peer, &cause);
            handler.left(peer, cause);
        }
    }
}
