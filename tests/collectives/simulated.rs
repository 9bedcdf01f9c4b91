//! A backend for thousands of ranks in one process, which counts the frames of each.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Mutex};

use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use weft::Endpoint;
use weft::mpi::{Communicator, Mpi, Result};
use weft::transport::{
    Departure, Dwords, Error, Events, Header, LinkId, Profile, Scan, Sleep, Transport, Urgency,
};

pub struct Network {
    nodes: Vec<Node>,
}

struct Node {
    inbox: Mutex<Inbox>,
    bell: OwnedFd,
    /// The frames that this node sends count, at both ends.
    counting: AtomicBool,
    sent: AtomicU32,
    received: AtomicU32,
}

#[derive(Default)]
struct Inbox {
    events: Vec<(LinkId, Event)>,
    /// The far end of each link, as a node and its link. Ids are not reused.
    links: Vec<Option<(usize, LinkId)>>,
    asleep: bool,
    rung: bool,
}

enum Event {
    Opened,
    Frame(Header, Vec<u8>),
    Closed,
}

impl Network {
    pub fn new(ranks: u32) -> Arc<Self> {
        // Each rank has a bell here, and two descriptors to sleep on.
        let most = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
        let node = |_| Node {
            inbox: Mutex::default(),
            bell: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).unwrap(),
            counting: AtomicBool::new(false),
            sent: AtomicU32::new(0),
            received: AtomicU32::new(0),
        };
        Arc::new(Self { nodes: (0..ranks).map(node).collect() })
    }

    /// Runs a job with a thread for each rank.
    pub fn run(self: &Arc<Self>, body: impl Fn(&Communicator) -> Result<()> + Sync) {
        let builder = |rank| {
            let port = Port { network: Arc::clone(self), own: rank as usize, lent: Vec::new() };
            let endpoint = Endpoint::builder().transport(port).set("WEFT_TRANSPORT", "simulated");
            Mpi::builder().endpoint(endpoint.set("WEFT_SPIN", "0ms"))
        };
        Mpi::threads_with(self.nodes.len() as u32, builder, body).unwrap();
    }

    /// Counts the frames that `rank` sends during `work`.
    pub fn count<T>(&self, rank: u32, work: impl FnOnce() -> T) -> T {
        let counting = &self.nodes[rank as usize].counting;
        counting.store(true, Relaxed);
        let result = work();
        counting.store(false, Relaxed);
        result
    }

    /// The most counted frames that one rank has sent or received since this was last asked.
    pub fn take_busiest(&self) -> u32 {
        let counts = self.nodes.iter().flat_map(|node| [&node.sent, &node.received]);
        counts.map(|count| count.swap(0, Relaxed)).max().unwrap_or(0)
    }

    fn post(&self, (node, link): (usize, LinkId), event: Event) {
        let Node { inbox, bell, .. } = &self.nodes[node];
        let mut inbox = inbox.lock().unwrap();
        inbox.events.push((link, event));
        if std::mem::take(&mut inbox.asleep) {
            inbox.rung = true;
            rustix::io::write(bell, &1u64.to_ne_bytes()).unwrap();
        }
    }

    fn add_link(&self, node: usize, far_end: Option<(usize, LinkId)>) -> LinkId {
        let links = &mut self.nodes[node].inbox.lock().unwrap().links;
        links.push(far_end);
        LinkId(links.len() as u32 - 1)
    }
}

struct Port {
    network: Arc<Network>,
    own: usize,
    lent: Vec<u8>,
}

impl Port {
    fn node(&self) -> &Node {
        &self.network.nodes[self.own]
    }

    fn with_far_end<T>(
        &self,
        link: LinkId,
        act: impl FnOnce(&mut Option<(usize, LinkId)>) -> T,
    ) -> T {
        act(&mut self.node().inbox.lock().unwrap().links[link.0 as usize])
    }
}

impl Transport for Port {
    fn profile(&self) -> Profile {
        Profile::new("simulated", self.own.to_string(), Dwords::covering(64 << 10))
    }

    fn connect(&mut self, address: &str) -> Result<LinkId, Error> {
        let (peer, own_link) = (address.parse().unwrap(), self.network.add_link(self.own, None));
        let far_end = (peer, self.network.add_link(peer, Some((self.own, own_link))));
        self.with_far_end(own_link, |end| *end = Some(far_end));
        self.network.post(far_end, Event::Opened);
        Ok(own_link)
    }

    fn disconnect(&mut self, link: LinkId) {
        if let Some(far_end) = self.with_far_end(link, Option::take) {
            self.network.post(far_end, Event::Closed);
        }
    }

    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        self.with_far_end(link, |end| *end)?;
        self.lent = vec![0; payload.bytes()];
        Some(&mut self.lent)
    }

    fn commit(&mut self, link: LinkId, header: &Header, _: Urgency) -> Departure {
        let far_end = self.with_far_end(link, |end| end.expect("a buffer was lent"));
        if self.node().counting.load(Relaxed) {
            self.node().sent.fetch_add(1, Relaxed);
            self.network.nodes[far_end.0].received.fetch_add(1, Relaxed);
        }
        self.network.post(far_end, Event::Frame(*header, std::mem::take(&mut self.lent)));
        Departure::Gone
    }

    fn poll(&mut self, _: Scan, events: &mut dyn Events) -> bool {
        let mut inbox = self.node().inbox.lock().unwrap();
        if std::mem::take(&mut inbox.rung) {
            rustix::io::read(&self.node().bell, &mut [0; 8]).unwrap();
        }
        let arrived = std::mem::take(&mut inbox.events);
        drop(inbox);
        for (link, event) in &arrived {
            match event {
                _ if self.with_far_end(*link, |end| end.is_none()) => {}
                Event::Opened => events.opened(*link),
                Event::Frame(header, bytes) => {
                    events.frame(*link, header, &bytes[..header.len as usize]);
                }
                Event::Closed => {
                    self.with_far_end(*link, Option::take);
                    events.closed(*link, Error::Closed);
                }
            }
        }
        !arrived.is_empty()
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        self.node().inbox.lock().unwrap().asleep = true;
        Sleep { descriptor: Some(self.node().bell.as_fd()), timeout: None }
    }
}
