use std::net::SocketAddr;
use std::time::{Duration, Instant};

use weft::Settings;
use weft::conformance::built_in;
use weft::transport::{Bulk, Error, Events, Header, LinkId, Scan, Urgency};

pub fn settings(values: &[(&str, &str)]) -> Settings {
    let mut settings = Settings::default();
    values.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
    settings
}

/// A backend that is polled only when the test says so.
pub struct Side {
    pub tcp: Box<dyn Bulk>,
    pub log: Log,
}

#[derive(Default)]
pub struct Log {
    pub opened: Vec<LinkId>,
    pub frames: u64,
    pub departed: u64,
    pub reads: Vec<bool>,
    pub closed: Vec<String>,
}

impl Side {
    pub fn new(values: &[(&str, &str)]) -> Self {
        Self { tcp: Box::new(built_in("tcp", &settings(values)).unwrap()), log: Log::default() }
    }

    pub fn socket(&self) -> SocketAddr {
        self.tcp.profile().address.split(['/', ',']).next().unwrap().parse().unwrap()
    }

    /// Its address, with other places to look for it.
    pub fn address_at(&self, sockets: &[SocketAddr]) -> String {
        let sockets: Vec<_> = sockets.iter().map(SocketAddr::to_string).collect();
        format!("{}/{}", sockets.join(","), self.tcp.profile().address.split_once('/').unwrap().1)
    }

    pub fn poll(&mut self) {
        self.tcp.poll(Scan::All, &mut self.log);
    }

    pub fn poll_for(&mut self, millis: u64) {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(millis) {
            self.poll();
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    pub fn send(&mut self, link: LinkId, len: u32) -> Option<weft::transport::Departure> {
        let header = Header { len, ..Header::default() };
        self.tcp.lend(link, header.payload())?.fill(0);
        Some(self.tcp.commit(link, &header, Urgency::Now))
    }

    /// Calls `address`, and checks that a frame then reaches `callee`.
    pub fn call(&mut self, callee: &mut Self, address: &str) -> LinkId {
        let (link, before) = (self.tcp.connect(address).unwrap(), callee.log.frames);
        until(self, callee, |caller, _| caller.send(link, 8).is_some());
        until(self, callee, |_, callee| callee.log.frames > before);
        link
    }
}

pub fn until(a: &mut Side, b: &mut Side, mut done: impl FnMut(&mut Side, &mut Side) -> bool) {
    let start = Instant::now();
    while !done(a, b) {
        assert!(start.elapsed().as_secs() < 20, "stuck: {:?} {:?}", a.log.closed, b.log.closed);
        a.poll();
        b.poll();
        std::thread::sleep(Duration::from_micros(100));
    }
}

impl Events for Log {
    fn opened(&mut self, link: LinkId) {
        self.opened.push(link);
    }

    fn frame(&mut self, _: LinkId, _: &Header, _: &[u8]) {
        self.frames += 1;
    }

    fn departed(&mut self, _: LinkId, frames: u64) {
        self.departed += frames;
    }

    fn read_done(&mut self, _: LinkId, _: u64, result: Result<(), Error>) {
        self.reads.push(result.is_ok());
    }

    fn closed(&mut self, _: LinkId, cause: Error) {
        self.closed.push(cause.to_string());
    }
}
