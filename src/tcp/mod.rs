//! The TCP backend, for peers on other hosts.
//!
//! A link is one connection. It starts as a [`Dial`] or at the [`Door`], carries frames as a
//! [`Link`], and ends among the [`Lingering`]. This file has the calls, and [`poll`] the progress.

#[allow(unsafe_code)]
mod bulk;
mod connection;
mod dial;
mod door;
#[allow(unsafe_code)]
mod inbox;
mod linger;
#[allow(unsafe_code)]
mod link;
mod listen;
#[allow(unsafe_code)]
mod outbox;
mod poll;
#[cfg(test)]
#[allow(unsafe_code)]
mod properties;
mod ringed;
#[allow(unsafe_code)]
mod sys;
#[allow(unsafe_code)]
mod uring;
mod wire;

use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll;
use slab::Slab;

use crate::Settings;
use crate::ip::{self, Address, Network};
use crate::transport::handshake::{Name, Secrets};
use crate::transport::{
    Company, Departure, Dwords, Error, Events, Header, Key, LinkId, Profile, Scan, Setup, Sleep,
    Transport, Urgency,
};
use connection::{Context, Owner};
use dial::Dial;
use door::Door;
use linger::Lingering;
use link::Link;
use outbox::Spares;
use uring::Ring;

/// The endpoint exposes a few regions of a message at a time. So this bounds what a small frame
/// can find ahead of it in the receiver's socket, however large the kernel lets that grow.
const MAX_BULK: usize = 2 << 20;
const SCRATCH: usize = 256 << 10;

pub(crate) struct Tcp {
    context: Arc<Context>,
    network: Network,
    address: String,
    /// The interfaces that a job on several hosts would use, in words.
    offered: Vec<String>,
    key: Option<Key>,
    door: Door,
    links: Slab<Slot>,
    lingering: Lingering,
    /// Links with something to write or to report.
    listed: Vec<usize>,
    /// The link that bytes last came on.
    busiest: Option<usize>,
    /// How many more idle polls look at sockets, before that is left to full scans.
    warmth: u32,
    polls: u64,
    /// When calls, callers and silent hosts are next looked after.
    review: Option<Instant>,
    scratch: Box<[MaybeUninit<u8>]>,
    spares: Spares,
    /// With the io_uring driver, and how many receives it has begun.
    ring: Option<Ring>,
    receives: u64,
}

enum Slot {
    Dialling(Box<Dial>),
    Open(Box<Link>),
    Closed,
}

impl Slot {
    #[inline]
    fn open(&mut self) -> Option<&mut Link> {
        match self {
            Self::Open(link) => Some(link),
            _ => None,
        }
    }
}

impl Tcp {
    /// Whether to start when `WEFT_TRANSPORT` names no backend.
    pub fn is_wanted(settings: &Settings, setup: &Setup) -> bool {
        setup.company != Company::OneHost || setup.listen.is_some() || !settings.iface.is_empty()
    }

    /// Whether the endpoint is of no use if this backend cannot start.
    pub fn is_needed(settings: &Settings, setup: &Setup) -> bool {
        setup.company == Company::ManyHosts || setup.listen.is_some() || !settings.iface.is_empty()
    }

    pub fn start(settings: &Settings, setup: &Setup) -> Result<Self, Error> {
        let unavailable = |error| Error::Unavailable(format!("setting up failed: {error}"));
        let token = Key::random().map_err(unavailable)?;
        let context = Arc::new(Context {
            name: Name::of(&token),
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC).map_err(|e| unavailable(e.into()))?,
            connect_timeout: settings.connect_timeout,
            peer_timeout: settings.peer_timeout,
        });
        let network = Network::survey();
        let (listeners, candidates) = listen::listen(&network, settings, setup)?;
        let (token, key) = (Some(token), setup.key.clone());
        let address = if candidates.is_empty() {
            ip::NOT_LISTENING.to_owned()
        } else {
            let (host, place, token) = (ip::host_name(), network.place, token.clone());
            Address { candidates, host, place, token }.to_text()
        };
        let secrets = Secrets { token, key: key.clone() };
        Ok(Self {
            door: Door::new(listeners, secrets, &context).map_err(unavailable)?,
            ring: ringed::start(settings.tcp_driver, &context)?,
            receives: 0,
            context,
            offered: network.describe(&settings.iface)?,
            network,
            address,
            key,
            links: Slab::new(),
            lingering: Lingering::default(),
            listed: Vec::new(),
            busiest: None,
            warmth: 0,
            polls: 0,
            review: None,
            scratch: Box::new_uninit_slice(SCRATCH),
            spares: Spares::default(),
        })
    }

    #[inline]
    fn open(&mut self, index: usize) -> Option<&mut Link> {
        self.links.get_mut(index)?.open()
    }

    /// Has the next poll write what a link has queued, and report what has left.
    fn attend(&mut self, index: usize) {
        self.warmth = poll::WARMTH;
        if self.open(index).is_some_and(|link| !std::mem::replace(&mut link.listed, true)) {
            self.listed.push(index);
        }
    }

    /// What has become of the frame that a link was given last.
    fn departure(&mut self, index: usize) -> Departure {
        self.warmth = poll::WARMTH;
        let Some(link) = self.open(index).filter(|link| link.outbox.queued() > 0) else {
            return Departure::Gone;
        };
        link.outbox.hold();
        self.attend(index);
        Departure::Held
    }

    /// Takes a link out of every list, and leaves its id taken.
    fn retire(&mut self, index: usize) -> Option<Box<Link>> {
        self.leave_ring(index);
        self.listed.retain(|&other| other != index);
        self.busiest = self.busiest.filter(|&other| other != index);
        match std::mem::replace(self.links.get_mut(index)?, Slot::Closed) {
            Slot::Open(link) => Some(link),
            _ => None,
        }
    }
}

impl Transport for Tcp {
    fn profile(&self) -> Profile {
        let max_payload = Dwords::covering(wire::MAX_PAYLOAD as u32);
        let mut profile = Profile::new("tcp", self.address.clone(), max_payload);
        profile.max_bulk = MAX_BULK;
        let driver = if self.ring.is_some() { "uring" } else { "sockets" };
        profile.details.push(("driver", driver.to_owned()));
        profile.details.extend(self.offered.iter().map(|one| ("interface", one.clone())));
        profile
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        let peer = Address::resolve(address)?;
        if peer.token.is_none() && self.key.is_none() {
            return Err(Error::Unreachable(format!(
                "{address} can be called only with a key. Give both endpoints the same one, \
                 or use the whole address that the peer reports"
            )));
        }
        let (candidates, index) = (self.network.rank(&peer)?, self.links.vacant_key());
        let secrets = Secrets { token: peer.token, key: self.key.clone() };
        let mut dial = Dial::new(peer.host, candidates, secrets, Owner::Link(index), &self.context);
        // The call starts now, in case the program computes next.
        let now = Instant::now();
        dial.begin(now);
        self.links.insert(Slot::Dialling(Box::new(dial)));
        (self.review, self.warmth) = (Some(now), poll::WARMTH);
        Ok(LinkId(index as u32))
    }

    fn disconnect(&mut self, link: LinkId) {
        if let Some(link) = self.retire(link.0 as usize) {
            self.lingering.add(link.connection);
            self.review_soon();
        }
        self.links.try_remove(link.0 as usize);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        let link = self.links.get_mut(link.0 as usize)?.open()?;
        link.has_room().then(|| link.outbox.lend(payload.bytes(), &mut self.spares))
    }

    fn commit(&mut self, id: LinkId, header: &Header, urgency: Urgency) -> Departure {
        let index = id.0 as usize;
        let link = self.links[index].open().expect("a commit follows a loan");
        link.outbox.commit(header);
        if link.is_due(urgency, self.polls, 0) {
            link.write(&mut self.spares);
        }
        self.departure(index)
    }

    fn send(
        &mut self,
        id: LinkId,
        header: &Header,
        payload: &[u8],
        urgency: Urgency,
    ) -> Option<Departure> {
        let index = id.0 as usize;
        let link = self.links.get_mut(index)?.open().filter(|link| link.has_room())?;
        if link.is_due(urgency, self.polls, payload.len()) {
            link.write_with(header, payload, &mut self.spares);
        } else {
            link.outbox.push(header, payload, 0, &mut self.spares);
        }
        Some(self.departure(index))
    }

    #[inline]
    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        self.polls += 1;
        match scan {
            Scan::Busy => self.warmth > 0 && self.poll_busy(events),
            Scan::All => self.poll_all(events),
        }
    }

    fn is_backed_up(&mut self, link: LinkId) -> bool {
        let slot = self.links.get(link.0 as usize);
        matches!(slot, Some(Slot::Open(link)) if sys::unsent(&link.connection.socket) > 0)
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        let timeout = if self.listed.is_empty()
            && !self.ring.as_ref().is_some_and(Ring::has_early_receipts)
        {
            self.review_soon_if_needed();
            self.review.map(|time| time.saturating_duration_since(Instant::now()))
        } else {
            Some(Duration::ZERO)
        };
        Sleep { descriptor: Some(self.context.epoll.as_fd()), timeout }
    }
}

impl Drop for Tcp {
    fn drop(&mut self) {
        self.door.close();
        for index in self.links.iter().map(|(index, _)| index).collect::<Vec<_>>() {
            self.disconnect(LinkId(index as u32));
        }
        self.lingering.finish();
    }
}
