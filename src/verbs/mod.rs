//! The verbs backend, for InfiniBand and RoCE.
//!
//! The [`Door`] makes reliable connections, and each becomes a [`Link`]. All links receive into one
//! shared queue and complete into one completion queue. This file has the calls, [`poll`] the
//! progress, and [`bulk`] the reads between users' buffers.

mod address;
mod budget;
#[allow(unsafe_code)]
mod bulk;
#[allow(unsafe_code)]
mod cache;
#[allow(unsafe_code)]
mod datagrams;
#[allow(unsafe_code)]
mod device;
mod door;
mod fabric;
#[allow(unsafe_code)]
mod frames;
#[allow(unsafe_code)]
mod link;
mod poll;
mod port;
mod porter;
#[allow(unsafe_code)]
mod queues;
#[allow(unsafe_code)]
mod sys;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::epoll;
use slab::Slab;

use crate::Settings;
use crate::transport::handshake::Secrets;
use crate::transport::{
    Departure, Dwords, Error, Events, Header, Key, LinkId, Profile, Scan, Setup, Sleep, Transport,
    Urgency,
};
use budget::Budget;
use cache::Cache;
use device::Completions;
use door::{Door, Order};
use fabric::{Connection, Fabric};
use frames::Buffers;
use link::{Link, State};
use port::Chosen;
pub(crate) use port::{adapter_present, ports};
use queues::SharedReceives;

const MAX_PAYLOAD: usize = 8 << 10;
/// A buffer for one frame, in whole cache lines.
const SLOT: usize = (size_of::<Header>() + MAX_PAYLOAD).next_multiple_of(64);
const MAX_WINDOW: usize = 32;
/// Room in the completion queue, for each buffer that the budget allows for receiving.
const COMPLETIONS_PER_SLOT: usize = 63;
/// The part of that room which reads may take.
const READS_PER_SLOT: usize = 16;

pub(crate) struct Verbs {
    profile: Profile,
    key: Option<Key>,
    door: Door,
    links: Slab<Link>,
    /// Links by the number of the queue pair that carries their frames.
    numbers: FxHashMap<u32, usize>,
    buffers: Buffers,
    cache: Arc<Cache>,
    /// Links that failed outside a poll, for the next one to report.
    failures: Vec<(usize, Error)>,
    next_read: u32,
    /// The most reads under way on all links together.
    max_reads: usize,
    warning: Option<String>,
    batch: Option<Box<[sys::Wc]>>,
    /// When quiet links are next probed, and halted ones freed.
    review: Instant,
    /// Whether a wake-up may be waiting in the completion channel.
    armed: bool,
    epoll: OwnedFd,
    fabric: Arc<Fabric>,
}

impl Verbs {
    pub fn start(settings: &Settings, setup: &Setup) -> Result<Self, Error> {
        let chosen = port::choose(settings, setup)?;
        let name = chosen.port.name();
        Self::start_on(chosen, settings, setup).map_err(|error| {
            Error::Unavailable(format!("setting up {name} failed: {}", budget::explain(&error)))
        })
    }

    fn start_on(chosen: Chosen, settings: &Settings, setup: &Setup) -> io::Result<Self> {
        let (budget, device) = (Budget::of_process(), &chosen.port.device);
        let fabric = Arc::new(Fabric {
            completions: Completions::new(device, COMPLETIONS_PER_SLOT * budget.receive_slots)?,
            receives: SharedReceives::new(device, budget.receive_slots)?,
            window: MAX_WINDOW.min(budget.receive_slots / 2) as u8,
            peer_timeout: settings.peer_timeout,
            chosen,
        });
        let buffers = Buffers::new(&fabric, &budget)?;
        let (token, key) = (Key::random()?, setup.key.clone());
        let secrets = Secrets { token: Some(token.clone()), key: key.clone() };
        let door = Door::open(&fabric, secrets, settings.connect_timeout)?;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        for source in [fabric.completions.descriptor(), door.notice_bell.as_fd()] {
            epoll::add(&epoll, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        }

        let Chosen { port, gid_index, mtu, .. } = &fabric.chosen;
        let address = address::to_text(&door.place, &token);
        let mut profile = Profile::new("verbs", address, Dwords::covering(MAX_PAYLOAD as u32));
        profile.max_bulk = budget.piece.min(port.facts.max_msg_sz as usize);
        let (name, mtu) = (port.name(), port::mtu_bytes(*mtu));
        let using = format!("{name}, GID index {gid_index}, {}, MTU {mtu}", door.place);
        profile.details.push(("using", using));
        Ok(Self {
            profile,
            key,
            door,
            links: Slab::new(),
            numbers: FxHashMap::default(),
            buffers,
            cache: Cache::new(&port.device, &budget),
            failures: Vec::new(),
            next_read: 0,
            max_reads: READS_PER_SLOT * budget.receive_slots,
            warning: None,
            batch: None,
            review: Instant::now(),
            armed: false,
            epoll,
            fabric,
        })
    }

    fn add_link(&mut self, connection: Arc<Connection>) -> usize {
        let index = self.links.vacant_key();
        self.numbers.insert(connection.frames.number, index);
        self.links.insert(Link::new(index, connection))
    }
}

fn post_failed(error: &io::Error) -> Error {
    Error::Failed(format!("the RDMA device refused a request: {error}"))
}

impl Transport for Verbs {
    fn profile(&self) -> Profile {
        self.profile.clone()
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        let unreachable = |why: &str| Error::Unreachable(why.to_owned());
        // The text is not shown, since it may hold a token.
        let (to, token) = address::parse(address)
            .ok_or_else(|| unreachable("its address is damaged; pass it on whole"))?;
        if to.is_ethernet() != self.door.place.is_ethernet() {
            return Err(unreachable(
                "one side's port is InfiniBand and the other's Ethernet; set WEFT_VERBS_DEVICE",
            ));
        }
        let connection = self.fabric.prepare().map_err(|error| {
            unreachable(&format!("making a queue pair failed: {}", budget::explain(&error)))
        })?;
        let secrets = Secrets { token: Some(token), key: self.key.clone() };
        let link = self.links.vacant_key();
        if !self.door.call(Order { link, connection: Arc::clone(&connection), to, secrets }) {
            return Err(unreachable("the thread that makes connections has ended"));
        }
        Ok(LinkId(self.add_link(connection) as u32))
    }

    fn disconnect(&mut self, link: LinkId) {
        let Some(link) = self.links.get_mut(link.0 as usize) else { return };
        link.end_transfers();
        // A call under way goes on, so that the peer can be told.
        if link.state == State::Open && (link.calling || link.say_farewell().is_ok()) {
            link.state = State::Leaving;
        } else if matches!(link.state, State::Open | State::Closed) {
            link.halt();
        }
    }

    #[inline]
    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        let link = self.links.get(link.0 as usize).filter(|link| link.has_room())?;
        self.buffers.lend(link, payload)
    }

    #[inline]
    fn commit(&mut self, link: LinkId, header: &Header, _: Urgency) -> Departure {
        let index = link.0 as usize;
        if let Err(error) = self.buffers.send(&mut self.links[index], header) {
            self.failures.push((index, post_failed(&error)));
        }
        Departure::Gone
    }

    #[inline]
    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        match scan {
            Scan::Busy => !self.links.is_empty() && self.poll_completions(events),
            Scan::All => self.poll_all(events),
        }
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        self.armed = true;
        let timeout = if self.fabric.completions.arm().is_err() || !self.failures.is_empty() {
            Some(Duration::from_millis(1))
        } else {
            (!self.links.is_empty()).then(|| self.review.saturating_duration_since(Instant::now()))
        };
        Sleep { descriptor: Some(self.epoll.as_fd()), timeout }
    }

    fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }
}

impl Drop for Verbs {
    fn drop(&mut self) {
        self.door.close();
        self.take_notices(&mut poll::Unheard);
        for index in self.links.iter().map(|(index, _)| index).collect::<Vec<_>>() {
            self.disconnect(LinkId(index as u32));
        }
        self.linger();
    }
}
