//! Lost packets, stray packets and absent programs.

use std::net::{SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use weft::Settings;
use weft::conformance::built_in;
use weft::transport::{Error, Events, Header, LinkId, Scan, Transport, Urgency};

const TIME_LIMIT: Duration = Duration::from_secs(20);

/// A backend that is polled only when the test says so.
struct Side {
    psm: Box<dyn Transport>,
    log: Log,
}

#[derive(Default)]
struct Log {
    opened: usize,
    frames: usize,
    closed: Vec<String>,
}

impl Events for Log {
    fn opened(&mut self, _: LinkId) {
        self.opened += 1;
    }

    fn frame(&mut self, _: LinkId, _: &Header, _: &[u8]) {
        self.frames += 1;
    }

    fn departed(&mut self, _: LinkId, _: u64) {}

    fn read_done(&mut self, _: LinkId, _: u64, _: Result<(), Error>) {}

    fn closed(&mut self, _: LinkId, cause: Error) {
        self.closed.push(cause.to_string());
    }
}

impl Side {
    fn new(values: &[(&str, &str)]) -> Self {
        let mut settings = Settings::default();
        values.iter().for_each(|(name, value)| settings.set(name, value).unwrap());
        Self { psm: Box::new(built_in("psm", &settings).unwrap()), log: Log::default() }
    }

    fn socket(&self) -> SocketAddr {
        self.psm.profile().address.split('/').next().unwrap().parse().unwrap()
    }

    /// Its address, with other places to look for it.
    fn address_at(&self, sockets: &str) -> String {
        format!("{sockets}/{}", self.psm.profile().address.split_once('/').unwrap().1)
    }

    fn until(&mut self, done: impl Fn(&Log) -> bool) {
        wait(|| {
            self.psm.poll(Scan::All, &mut self.log);
            done(&self.log)
        });
    }

    /// Sends a frame, without ever polling.
    fn send(&mut self, link: LinkId) {
        let header = Header { len: 8, ..Header::default() };
        wait(|| self.psm.lend(link, header.payload()).map(|buffer| buffer.fill(0)).is_some());
        self.psm.commit(link, &header, Urgency::Now);
    }
}

fn wait(mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < TIME_LIMIT, "it is stuck");
        std::thread::sleep(Duration::from_micros(200));
    }
}

fn socket() -> (UdpSocket, String) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_nonblocking(true).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

#[test]
fn every_kind_of_packet_is_sent_again_while_the_sender_is_away() {
    let (mut caller, mut callee, (relay, at)) = (Side::new(&[]), Side::new(&[]), socket());
    let (ends, address) = ([caller.socket(), callee.socket()], callee.address_at(&at));
    std::thread::scope(|threads| {
        threads.spawn(move || {
            let link = caller.psm.connect(&address).unwrap();
            caller.send(link);
        });
        let (mut seen, mut buffer) = (std::collections::HashSet::new(), [0; 2000]);
        wait(|| {
            // The first packet of each kind and length is lost.
            while let Ok((len, from)) = relay.recv_from(&mut buffer) {
                if !seen.insert((from, buffer[8], len)) {
                    relay.send_to(&buffer[..len], ends[usize::from(from == ends[0])]).unwrap();
                }
            }
            callee.psm.poll(Scan::All, &mut callee.log);
            !callee.log.closed.is_empty()
        });
    });
    assert_eq!((callee.log.opened, callee.log.frames), (1, 1));
}

#[test]
fn a_busy_peer_outlasts_the_timeout() {
    let [mut caller, mut callee] = [(); 2].map(|()| Side::new(&[("WEFT_PEER_TIMEOUT", "1s")]));
    let link = caller.psm.connect(&callee.psm.profile().address).unwrap();
    caller.send(link);
    let start = Instant::now();
    caller.until(|_| start.elapsed() > Duration::from_millis(2500));
    callee.until(|log| log.frames == 1);
    assert!(caller.log.closed.is_empty() && callee.log.closed.is_empty());
}

#[test]
fn stray_datagrams_are_dropped_unanswered() {
    let (mut caller, mut callee, (stranger, _)) = (Side::new(&[]), Side::new(&[]), socket());
    let link = caller.psm.connect(&callee.psm.profile().address).unwrap();
    caller.send(link);
    for kind in 0..10 {
        for len in [0, 5, 32, 64, 104] {
            let mut packet = [0; 104];
            (packet[8], packet[10]) = (kind, (len.max(32) as u8 - 32) / 4);
            stranger.send_to(&packet[..len], callee.socket()).unwrap();
        }
    }
    caller.send(link);
    callee.until(|log| log.frames == 2);
    assert_eq!((callee.log.opened, callee.log.closed.len()), (1, 0));
    assert!(stranger.recv(&mut [0; 100]).is_err());
}

#[test]
fn a_call_gets_past_wrong_addresses_or_names_them() {
    let (mut callee, other, (_mute, at)) = (Side::new(&[]), Side::new(&[]), socket());
    let wrong = format!("{at},{}", other.socket());
    let mut caller = Side::new(&[]);
    let link = caller.psm.connect(&callee.address_at(&format!("{wrong},{}", callee.socket())));
    caller.send(link.unwrap());
    callee.until(|log| log.frames == 1);

    let mut caller = Side::new(&[("WEFT_CONNECT_TIMEOUT", "1s")]);
    caller.psm.connect(&callee.address_at(&wrong)).unwrap();
    caller.until(|log| !log.closed.is_empty());
    let message = &caller.log.closed[0];
    assert!(message.contains(&format!("{at} timed out")), "{message}");
    assert!(message.contains("belongs to another endpoint"), "{message}");
}

#[test]
fn a_taken_port_is_explained() {
    let (taken, mut settings) = (socket().0, Settings::default());
    settings.set("WEFT_PSM_PORTS", &taken.local_addr().unwrap().port().to_string()).unwrap();
    let error = built_in("psm", &settings).err().unwrap().to_string();
    assert!(error.contains("WEFT_PSM_PORTS"), "{error}");
}
