//! The shared-memory backend, for peers on one host.
//!
//! A link is a memfd with a [ring] for each direction, handed over a Unix socket. The socket stays
//! open as the link's doorbell, and closes when the peer dies. Large payloads are copied on
//! both sides' cores: through a mapping, by the kernel, or in chunks through the ring.

mod attention;
mod board;
#[allow(unsafe_code)]
mod bulk;
mod contest;
#[allow(unsafe_code)]
mod copier;
mod grants;
#[allow(unsafe_code)]
mod helper;
#[allow(unsafe_code)]
mod link;
mod pace;
#[allow(unsafe_code)]
mod reach;
#[allow(unsafe_code)]
mod ring;
#[allow(unsafe_code)]
mod segment;
mod socket;
mod sync;

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::epoll;
use slab::Slab;

use crate::Settings;
use crate::support::membarrier::Scope;
use crate::support::readiness::ready_now;
use crate::support::vectors::strings_beat_vectors;
use crate::transport::{
    Departure, Dwords, Error, Events, Header, LinkId, Profile, Scan, Sleep, Transport, Urgency,
};
use contest::Way;
use link::{Copying, Link};
use socket::{Doorbell, Listener, Socket};

/// Polling this many rings costs less than one doorbell, so they are never called quiet.
const ALWAYS_WATCHED: usize = 16;
/// A ring with no traffic for this many full scans is left to its doorbell.
const SCANS_PER_SWEEP: u32 = 256;
/// Small enough to keep both sides of a typed transfer busy. Found with `strided-256k`.
const FRAGMENT: usize = 16 << 10;

/// A real caller speaks at once, so only strangers and stopped processes count against this.
const MAX_SILENT_CALLERS: usize = 256;

/// Epoll data: the listener, or one of these plus an index.
const LISTENER: u64 = u64::MAX;
const CALLER: u64 = 1 << 32;
const LINK: u64 = 0;

pub(crate) struct Shm {
    listener: Listener,
    epoll: OwnedFd,
    links: Slab<Link>,
    /// Accepted sockets whose memory has not arrived yet, each with the time of its call.
    callers: Slab<(Socket, Instant)>,
    connect_timeout: Duration,
    /// The links that every poll looks at. All others have been asked to ring.
    watched: Vec<usize>,
    /// Links whose memory the kernel has not yet agreed to pass on.
    unannounced: Vec<usize>,
    scans: u32,
    /// The count of ended memory that peers have been told of.
    endings: u64,
    /// Bulk reads pending and regions exposed, over all links.
    reads: usize,
    exposures: usize,
    eager_limit: usize,
    copying: Copying,
    /// The last wait for a frame found none.
    spun_out: bool,
}

impl Shm {
    pub fn start(settings: &Settings) -> Result<Self, Error> {
        let unavailable = |what, error| Error::Unavailable(format!("{what} failed: {error}"));
        segment::check_support().map_err(|error| unavailable("memfd_create", error))?;
        let listener =
            Listener::open().map_err(|error| unavailable("opening a Unix socket", error))?;
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)
            .and_then(|epoll| register(&epoll, &listener, LISTENER).map(|()| epoll))
            .map_err(|error| unavailable("epoll", error.into()))?;
        let usual_limit = if strings_beat_vectors() { 64 << 10 } else { 32 << 10 };
        Ok(Self {
            listener,
            epoll,
            links: Slab::new(),
            callers: Slab::new(),
            connect_timeout: settings.connect_timeout,
            watched: Vec::new(),
            unannounced: Vec::new(),
            scans: 0,
            endings: 0,
            reads: 0,
            exposures: 0,
            eager_limit: settings.shm_eager.map_or(usual_limit, |limit| limit as usize),
            spun_out: false,
            copying: Copying {
                by_kernel: settings.shm_single_copy,
                forced: settings.shm_relay.map(|on| if on { Way::Ring } else { Way::Kernel }),
            },
        })
    }

    /// [`Transport::poll`], with the events inlined.
    #[inline(always)]
    pub fn poll_inline<E: Events + ?Sized>(&mut self, scan: Scan, events: &mut E) -> bool {
        // First, so that nothing is copied to or from the pid of a peer that died long ago.
        let mut active = scan == Scan::All && self.scan(events);
        for &index in &self.watched {
            active |= self.links[index].receive(LinkId(index as u32), events);
        }
        if self.reads + self.exposures > 0 {
            active |= self.copy(events);
        }
        active
    }

    /// [`Transport::lend`] and [`Transport::commit`] in one, for a frame that `fill` writes.
    #[inline(always)]
    pub fn put(
        &mut self,
        link: LinkId,
        header: &Header,
        fill: impl FnOnce(&mut [u8]),
    ) -> Option<()> {
        let link = self.links.get_mut(link.0 as usize)?;
        header.fill_padded(link.lend(header.payload().bytes())?, fill);
        link.commit(header);
        Some(())
    }

    /// Whether a long frame can be sent, soon, without blocking the short ones behind it.
    pub fn await_ease(&mut self, link: LinkId, len: usize, spins: u32) -> bool {
        self.links.get_mut(link.0 as usize).is_some_and(|link| link.await_ease(len, spins))
    }

    /// Has the peer get an empty frame of this `kind`, which is not zero, when the link closes.
    pub fn leave_last_frame(&mut self, link: LinkId, kind: u16) {
        if let Some(link) = self.links.get(link.0 as usize) {
            link.leave_last_frame(kind);
        }
    }

    /// Polls the rings up to `spins` more times for one frame, and shows it to `take`. It stays in
    /// its ring if the answer is `None`. With copying to do, this gives up at once.
    #[inline(always)]
    pub fn await_frame<R>(
        &mut self,
        spins: impl Fn() -> u32,
        take: impl FnOnce(LinkId, &Header, &[u8]) -> Option<R>,
    ) -> Option<R> {
        if self.reads + self.exposures > 0 {
            return None;
        }
        let mut left = None;
        let index = loop {
            if let Some(index) = self.ready_link() {
                break index;
            }
            left = left.unwrap_or_else(&spins).checked_sub(1);
            if left.is_none() {
                self.spun_out = true;
                return None;
            }
            std::hint::spin_loop();
        };
        self.links[index].receive_one(
            #[inline(always)]
            |header, payload| take(LinkId(index as u32), header, payload),
        )
    }

    /// Whether [`await_frame`](Self::await_frame) has run out of spins since this was last asked.
    pub fn take_spun_out(&mut self) -> bool {
        std::mem::take(&mut self.spun_out)
    }

    /// A watched link that has a frame. Each has its turn to be first.
    #[inline(always)]
    fn ready_link(&mut self) -> Option<usize> {
        for (position, &index) in self.watched.iter().enumerate() {
            if self.links[index].check() {
                if position + 1 < self.watched.len() {
                    self.watched[position..].rotate_left(1);
                }
                return Some(index);
            }
        }
        None
    }

    /// Works on this side's reads. With none to do, helps peers with theirs.
    #[inline(never)]
    fn copy<E: Events + ?Sized>(&mut self, events: &mut E) -> bool {
        let mut active = false;
        if self.reads > 0 {
            for &index in &self.watched {
                let link = &mut self.links[index];
                self.reads -= link.reads();
                active |= link.advance_reads(LinkId(index as u32), events);
                self.reads += link.reads();
            }
        }
        active || self.watched.iter().any(|&index| self.links[index].help())
    }

    /// Looks at the sockets: for callers, doorbells and deaths.
    #[inline(never)]
    fn scan<E: Events + ?Sized>(&mut self, events: &mut E) -> bool {
        const BATCH: usize = 64;
        let mut active = self.announce();
        self.retire_grants();
        loop {
            let mut buffer = [MaybeUninit::uninit(); BATCH];
            let ready = ready_now(&self.epoll, &mut buffer);
            for data in ready.iter().map(|event| event.data.u64()) {
                active = true;
                match data {
                    LISTENER => self.accept(events),
                    CALLER.. => self.admit((data - CALLER) as usize, events),
                    _ => self.answer((data - LINK) as usize, events),
                }
            }
            if ready.len() < BATCH {
                break;
            }
        }
        if !self.callers.is_empty() {
            self.drop_silent_callers(events);
        }
        self.scans = self.scans.wrapping_add(1);
        if self.scans.is_multiple_of(SCANS_PER_SWEEP) && self.watched.len() > ALWAYS_WATCHED {
            self.sweep();
        }
        active
    }

    fn accept(&mut self, events: &mut (impl Events + ?Sized)) {
        while let Some(socket) = self.listener.accept() {
            let entry = self.callers.vacant_entry();
            let index = entry.key();
            if register(&self.epoll, &socket, CALLER + index as u64).is_ok() {
                entry.insert((socket, Instant::now()));
                self.admit(index, events);
            }
            if self.callers.len() > MAX_SILENT_CALLERS {
                self.drop_silent_callers(events);
            }
        }
    }

    /// Hangs up on the callers that have been silent for too long, and on the oldest of too many.
    /// One that has sent its preamble may take its time over its memory.
    #[cold]
    fn drop_silent_callers(&mut self, events: &mut (impl Events + ?Sized)) {
        let silent = self.callers.iter().filter(|(_, (socket, _))| !socket.has_spoken());
        let mut silent: Vec<_> = silent.map(|(index, &(_, since))| (since, index)).collect();
        silent.sort_unstable();
        let excess = silent.len().saturating_sub(MAX_SILENT_CALLERS);
        for (place, (since, index)) in silent.into_iter().enumerate() {
            if place >= excess && since.elapsed() < self.connect_timeout {
                break;
            }
            self.admit(index, events);
            if self.callers.get(index).is_some_and(|(socket, _)| !socket.has_spoken()) {
                self.remove_caller(index).hang_up();
            }
        }
    }

    fn remove_caller(&mut self, caller: usize) -> Socket {
        let (socket, _) = self.callers.remove(caller);
        let _ = epoll::delete(&self.epoll, &socket);
        socket
    }

    /// Makes a link of a caller, once its memory has come.
    fn admit(&mut self, caller: usize, events: &mut (impl Events + ?Sized)) {
        let Some(arrival) =
            self.callers.get(caller).and_then(|(s, _)| s.receive_memory().transpose())
        else {
            return;
        };
        let socket = self.remove_caller(caller);
        // A caller that is refused finds its socket closed, and reports it.
        if let Ok(link) = arrival.and_then(|memory| Link::accepted(socket, &memory, self.copying))
            && let Ok(id) = self.add(link)
        {
            events.opened(id);
        }
    }

    fn add(&mut self, link: Link) -> std::io::Result<LinkId> {
        let index = self.links.vacant_key();
        register(&self.epoll, link.socket(), LINK + index as u64)?;
        self.links.insert(link);
        self.watch(index);
        Ok(LinkId(index as u32))
    }

    /// Hands over the memory of new links. Returns whether any became usable.
    fn announce(&mut self) -> bool {
        let before = self.unannounced.len();
        self.unannounced.retain(|&index| !self.links[index].announce());
        self.unannounced.len() < before
    }

    fn answer(&mut self, index: usize, events: &mut (impl Events + ?Sized)) {
        let Some(link) = self.links.get_mut(index) else { return };
        match link.listen() {
            Doorbell::Silent => {}
            Doorbell::Rung => self.watch(index),
            Doorbell::Closed(cause) => {
                link.receive_the_rest(LinkId(index as u32), events);
                self.close(index);
                events.closed(LinkId(index as u32), cause);
            }
        }
    }

    fn watch(&mut self, index: usize) {
        let link = &mut self.links[index];
        link.recently_used = true;
        if !link.watched && link.is_open() {
            link.watched = true;
            self.watched.push(index);
        }
    }

    /// Stops polling the links that have had no traffic since the last sweep.
    fn sweep(&mut self) {
        let links = &mut self.links;
        let quiet: Vec<usize> =
            self.watched.iter().copied().filter(|&i| links[i].went_quiet()).collect();
        ask_to_ring(quiet.iter().map(|&index| &links[index]));
        for index in quiet {
            links[index].watched = links[index].has_frame();
        }
        self.watched.retain(|&index| links[index].watched);
    }

    fn close(&mut self, index: usize) {
        if let Some(link) = self.links.get_mut(index).filter(|link| link.is_open()) {
            self.reads -= link.reads();
            self.exposures -= link.exposures();
            let _ = epoll::delete(&self.epoll, link.socket());
            link.close();
            self.watched.retain(|&other| other != index);
            self.unannounced.retain(|&other| other != index);
        }
    }
}

impl Transport for Shm {
    fn profile(&self) -> Profile {
        let max_payload = Dwords::covering(sync::MAX_PAYLOAD as u32);
        let mut profile = Profile::new("shm", self.listener.name().to_owned(), max_payload);
        profile.eager_limit = self.eager_limit;
        profile.fragment = FRAGMENT;
        profile.max_bulk = copier::MAX_READ;
        profile
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        let socket = Socket::connect(address)?;
        let id = Link::dialled(socket, self.copying)
            .and_then(|link| self.add(link))
            .map_err(socket::explain)?;
        self.unannounced.push(id.0 as usize);
        self.announce();
        Ok(id)
    }

    fn disconnect(&mut self, link: LinkId) {
        self.close(link.0 as usize);
        self.links.try_remove(link.0 as usize);
    }

    #[inline(always)]
    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.links.get_mut(link.0 as usize)?.lend(payload.bytes())
    }

    #[inline(always)]
    fn commit(&mut self, link: LinkId, header: &Header, _: Urgency) -> Departure {
        self.links[link.0 as usize].commit(header);
        Departure::Gone
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        self.poll_inline(scan, events)
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        let links = || self.watched.iter().map(|&index| &self.links[index]);
        ask_to_ring(links());
        let timeout =
            (self.reads > 0 && links().any(Link::must_stay_awake)).then_some(Duration::ZERO);
        let timeout =
            timeout.or((!self.unannounced.is_empty()).then_some(Duration::from_millis(1)));
        let timeout = timeout.or((!self.callers.is_empty()).then_some(self.connect_timeout));
        Sleep { descriptor: Some(self.epoll.as_fd()), timeout }
    }
}

/// Afterwards, whatever a peer has stored is visible, or else the peer rings.
fn ask_to_ring<'a>(links: impl Iterator<Item = &'a Link>) {
    let asked = links.filter(|link| link.ask_to_ring()).count();
    if asked > 0 && Scope::Host.available() {
        Scope::Host.barrier();
    }
}

fn register(epoll: &OwnedFd, socket: impl AsFd, data: u64) -> rustix::io::Result<()> {
    epoll::add(epoll, socket, epoll::EventData::new_u64(data), epoll::EventFlags::IN)
}
