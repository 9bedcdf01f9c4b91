//! The backend for Omni-Path adapters, through libpsm2.
//!
//! Frames are active messages, and [`bulk`] reads use the matched queue. The library cannot tell
//! a dead peer from a busy one, so each link also has a lifeline: an idle TCP link with the same
//! id. That proves the address's token, carries the preamble, and closes when the peer goes.

#[allow(unsafe_code)]
mod abi;
#[allow(unsafe_code)]
mod bulk;
#[allow(unsafe_code)]
mod library;
mod link;
mod mail;
mod wire;

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::support::random::random_u64;
use crate::tcp::Tcp;
use crate::transport::{
    Departure, Dwords, Error, Events, Header, LinkId, Profile, Scan, Setup, Sleep, Transport,
    Urgency,
};
use crate::{Settings, TcpDriver};
use library::Library;
pub(crate) use library::adapter_present;
use link::Link;
use mail::{Letter, Queue, Route};
use wire::Hello;

pub(crate) struct Psm2 {
    library: &'static Library,
    /// Those that have not been reported as closed.
    links: FxHashMap<LinkId, Link>,
    lifelines: Tcp,
    /// Links with a step to take in opening.
    opening: Vec<LinkId>,
    /// Links with a fault to report.
    failing: Vec<LinkId>,
    queue: Queue,
    /// Empty between polls, and kept for its capacity.
    letters: Vec<Letter>,
    /// Lent for each frame's payload.
    outgoing: Vec<u8>,
    connect_timeout: Duration,
}

impl Psm2 {
    pub fn start(settings: &Settings, setup: &Setup) -> Result<Self, Error> {
        let library = Library::get()?;
        let mut for_lifelines = settings.clone();
        for_lifelines.tcp_driver = TcpDriver::Sockets;
        // Naming this backend asks for a port, as naming TCP does.
        if !settings.transport.is_empty() {
            for_lifelines.transport = vec!["tcp".to_owned()];
        }
        Ok(Self {
            library,
            links: FxHashMap::default(),
            lifelines: Tcp::start(&for_lifelines, &Setup { listen: None, ..setup.clone() })?,
            opening: Vec::new(),
            failing: Vec::new(),
            queue: Queue::default(),
            letters: Vec::new(),
            outgoing: vec![0; library.max_payload as usize],
            connect_timeout: settings.connect_timeout,
        })
    }

    fn link(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.get_mut(&id)
    }

    /// Gives a new lifeline its link, or else ends it.
    fn add(&mut self, id: LinkId, calling: bool) -> Result<(), Error> {
        let mailbox = random_u64().map_err(|error| {
            self.lifelines.disconnect(id);
            Error::Failed(format!("no random number was to be had: {error}"))
        })?;
        let route = Route::new(mailbox, &self.queue, id.0 as usize);
        self.links.insert(id, Link::new(id, self.library, route, calling));
        self.opening.push(id);
        Ok(())
    }

    /// Has a link closed after the frames that have arrived on it.
    fn fail(&mut self, id: LinkId, cause: Error) {
        if let Some(link) = self.link(id) {
            link.fault.get_or_insert(cause);
            self.failing.push(id);
        }
    }

    fn poll_lifelines(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        let mut news = News::default();
        let active = self.lifelines.poll(scan, &mut news);
        for (id, item) in news.0 {
            match item {
                Item::Opened => {
                    if self.add(id, false).is_ok() {
                        events.opened(id);
                    }
                }
                Item::Hello(hello) => {
                    if let Some(link) = self.link(id) {
                        link.hear(hello);
                        self.opening.push(id);
                    }
                }
                Item::Closed(cause) => self.fail(id, cause),
            }
        }
        for id in std::mem::take(&mut self.opening) {
            let link = self.links.get_mut(&id).filter(|link| link.fault.is_none());
            match link.map(|link| link.open(&mut self.lifelines, self.connect_timeout)) {
                Some(Ok(true)) => self.opening.push(id),
                Some(Err(cause)) => self.fail(id, cause),
                Some(Ok(false)) | None => {}
            }
        }
        active
    }

    fn poll_library(&mut self, events: &mut dyn Events) -> bool {
        let active = self.library.poll();
        let mut letters = std::mem::take(&mut self.letters);
        self.queue.take(&mut letters);
        let active = active || !letters.is_empty();
        for Letter { link, mailbox, arrival } in letters.drain(..) {
            let id = LinkId(link as u32);
            let link = self.link(id).filter(|link| link.route.mailbox() == mailbox);
            if let Some(Err(cause)) = link.map(|link| link.take(arrival, events)) {
                self.fail(id, cause);
            }
        }
        self.letters = letters;
        active
    }
}

impl Transport for Psm2 {
    fn profile(&self) -> Profile {
        let max_payload = Dwords::covering(self.library.max_payload);
        let mut profile = Profile::new("psm2", self.lifelines.profile().address, max_payload);
        profile.max_bulk = bulk::MAX_BULK;
        let device = if adapter_present() { "hfi1" } else { "none: libpsm2's shared memory only" };
        profile.details.push(("adapter", device.to_owned()));
        profile
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        let id = self.lifelines.connect(address)?;
        self.add(id, true).map(|()| id)
    }

    fn disconnect(&mut self, link: LinkId) {
        self.links.remove(&link);
        self.failing.retain(|&other| other != link);
        self.lifelines.disconnect(link);
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.link(link)?.has_room().then(|| &mut self.outgoing[..payload.bytes()])
    }

    fn commit(&mut self, id: LinkId, header: &Header, _: Urgency) -> Departure {
        let link = self.links.get_mut(&id).expect("a commit follows a loan");
        let sent = link.send_frame(header, &self.outgoing[..header.payload().bytes()]);
        if link.held == 0 && self.queue.take_departure(link.route.mailbox()) {
            return Departure::Gone;
        }
        link.held += 1;
        if let Err(cause) = sent {
            self.fail(id, cause);
        }
        Departure::Held
    }

    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool {
        // In this order, a frame that departed before its lifeline closed is reported first.
        let active = self.poll_lifelines(scan, events) | self.poll_library(events);
        let active = active || !self.failing.is_empty();
        for id in self.failing.drain(..) {
            if let Some(cause) = self.links.remove(&id).and_then(|link| link.fault) {
                events.closed(id, cause);
            }
        }
        active
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        self.lifelines.prepare_to_sleep();
        Sleep { descriptor: None, timeout: None }
    }
}

/// What one poll of the lifelines found.
#[derive(Default)]
struct News(Vec<(LinkId, Item)>);

enum Item {
    Opened,
    Hello(Hello),
    Closed(Error),
}

impl Events for News {
    fn opened(&mut self, link: LinkId) {
        self.0.push((link, Item::Opened));
    }

    fn frame(&mut self, link: LinkId, header: &Header, _: &[u8]) {
        self.0.push((link, Item::Hello(Hello::parse(header))));
    }

    fn departed(&mut self, _: LinkId, _: u64) {}

    fn read_done(&mut self, _: LinkId, _: u64, _: Result<(), Error>) {}

    fn closed(&mut self, link: LinkId, cause: Error) {
        self.0.push((link, Item::Closed(cause)));
    }
}
