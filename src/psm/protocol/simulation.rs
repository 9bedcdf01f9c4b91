//! Two links, joined by a seeded network that loses, repeats and reorders packets.

use std::collections::BTreeMap;

use zerocopy::IntoBytes;

use super::packet::{HEAD, Kind, MAX_PACKET, MIN_PACKET, Packet};
use super::{End, FRAME_HEADER, Link, MAX_PAYLOAD, MIN_WINDOW, Micros, NEVER, Spares, Terms};
use crate::transport::Header;

const PEER_TIMEOUT: Micros = 30_000_000;

struct Random(blake3::OutputReader, Vec<u32>);

impl Random {
    fn new(seed: u64) -> Self {
        Self(blake3::Hasher::new().update(seed.as_bytes()).finalize_xof(), Vec::new())
    }

    fn below(&mut self, limit: u64) -> u64 {
        if self.1.is_empty() {
            self.1.resize(64, 0);
            self.0.fill(self.1.as_mut_bytes());
        }
        u64::from(self.1.pop().unwrap()) % limit
    }
}

struct Side {
    link: Link,
    /// The length of each frame to send, and how many have been sent and received.
    lengths: Vec<usize>,
    sent: usize,
    received: usize,
    /// Until then, frames are not taken.
    away_until: Micros,
}

struct World<'a> {
    sides: [Side; 2],
    random: Random,
    /// Frame number n holds the bytes from n on.
    source: &'a [u8],
    now: Micros,
    /// Packets by when they arrive and when they left, with the side that they go to.
    air: BTreeMap<(Micros, usize), (usize, Vec<u8>)>,
    /// In percent.
    loss: u64,
    duplication: u64,
    reordering: u64,
    delay: Micros,
    /// Larger packets vanish.
    mtu: usize,
    packets: usize,
    stream_bytes: usize,
    has_wrapped: bool,
}

fn source() -> Vec<u8> {
    let mut bytes = vec![0; 2 * MAX_PAYLOAD];
    Random::new(0).0.fill(&mut bytes);
    bytes
}

fn header(number: usize, len: usize) -> Header {
    Header { len: len as u32, words: [number as u64, 0], ..Header::default() }
}

impl<'a> World<'a> {
    /// A faultless network. All numbers wrap within the first 100 packets or dwords.
    fn new(seed: u64, source: &'a [u8], packet: usize, lengths: [Vec<usize>; 2]) -> Self {
        let mut random = Random::new(seed);
        let token = (u64::from(u32::MAX) - random.below(100)) << 32;
        let terms = Terms { token, packet, own_window: MIN_WINDOW, peer_window: MIN_WINDOW };
        let side = |lengths| {
            let link = Link::new(terms, PEER_TIMEOUT, 0);
            Side { link, lengths, sent: 0, received: 0, away_until: 0 }
        };
        Self {
            sides: lengths.map(side),
            random,
            source,
            now: 0,
            air: BTreeMap::new(),
            loss: 0,
            duplication: 0,
            reordering: 0,
            delay: 50,
            mtu: MAX_PACKET,
            packets: 0,
            stream_bytes: 0,
            has_wrapped: false,
        }
    }

    /// Lets a side hear a packet, take its frames, and send.
    fn turn(&mut self, own: usize, packet: Option<&[u8]>) {
        let [side, peer] = self.sides.get_disjoint_mut([own, 1 - own]).unwrap();
        let (now, spares, mut out) = (self.now, &mut Spares::default(), Vec::new());
        let is_here = now >= side.away_until;
        let mut sink = |got: &Header, payload: &[u8]| {
            let (number, len) = (side.received, peer.lengths[side.received]);
            assert_eq!(*got, header(number, len));
            assert!(payload == &self.source[number..][..len]);
            side.received += 1;
        };
        if let Some(bytes) = packet {
            let packet = Packet::parse(bytes).unwrap();
            side.link.hear(&packet, now, spares, if is_here { Some(&mut sink) } else { None });
        }
        if is_here {
            side.link.report(&mut sink);
        }
        while let Some(&len) = side.lengths.get(side.sent)
            && side.link.has_room(FRAME_HEADER + len.next_multiple_of(4))
        {
            let payload = &self.source[side.sent..][..len.next_multiple_of(4)];
            side.link.push(&mut [header(side.sent, len).as_bytes(), payload].concat(), now, spares);
            side.sent += 1;
        }
        side.link.transmit(now, &mut out);
        for packet in &out {
            let bytes = [packet.head.as_bytes(), side.link.body(packet)].concat();
            if packet.head.kind <= Kind::Ask as u16 && bytes.len() > HEAD {
                self.stream_bytes += bytes.len() - HEAD;
                self.has_wrapped |= packet.head.sequence < 1 << 31;
            }
            for _ in 0..=u64::from(self.random.below(100) < self.duplication) {
                self.packets += 1;
                let is_late = self.random.below(100) < self.reordering;
                let extra = if is_late { self.random.below(20 * self.delay) } else { 0 };
                if self.random.below(100) >= self.loss && bytes.len() <= self.mtu {
                    let when = (now + self.delay + extra, self.packets);
                    self.air.insert(when, (1 - own, bytes.clone()));
                }
            }
        }
    }

    fn run(&mut self, done: impl Fn(&Self) -> bool) {
        (0..2).for_each(|own| self.turn(own, None));
        while !done(self) {
            let due = |own: usize| {
                let Side { link, away_until, .. } = &self.sides[own];
                (link.deadline().min(if *away_until > self.now { *away_until } else { NEVER }), own)
            };
            let (time, own) = due(0).min(due(1));
            match self.air.first_entry().filter(|first| first.key().0 <= time) {
                Some(first) => {
                    let ((time, _), (own, bytes)) = first.remove_entry();
                    self.now = time;
                    self.turn(own, Some(&bytes));
                }
                None => {
                    assert!(time < 10 * PEER_TIMEOUT, "it is stuck");
                    self.now = self.now.max(time);
                    self.turn(own, None);
                }
            }
        }
    }

    fn is_delivered(&self) -> bool {
        let [a, b] = &self.sides;
        a.received == b.lengths.len() && b.received == a.lengths.len()
    }

    fn has_ended(&self) -> bool {
        self.sides.iter().all(|side| side.link.end().is_some())
    }
}

#[test]
fn a_thousand_bad_networks_deliver_every_byte_once_and_in_order() {
    let source = source();
    for seed in 0..1000 {
        let mut random = Random::new(!seed);
        let packet = [MIN_PACKET, 1472, 8972, MAX_PACKET][seed as usize % 4];
        let lengths = [40, 1 + random.below(20)].map(|frames| {
            let limits = [9, 300, 3000, MAX_PAYLOAD as u64 + 1];
            (0..frames).map(|frame| random.below(limits[frame as usize % 4]) as usize).collect()
        });
        let mut world = World::new(seed, &source, packet, lengths);
        [world.loss, world.duplication, world.reordering] = [(); 3].map(|()| random.below(21));
        world.delay = 5 << random.below(10);
        world.sides[1].away_until = random.below(2) * random.below(100_000);
        // One side closes with frames still on their way.
        world.run(|World { sides: [a, b], .. }| a.sent == 40 && a.received == b.lengths.len());
        world.sides[0].link.close(world.now);
        world.run(|world| world.is_delivered() && world.has_ended());
        assert!(world.has_wrapped, "seed {seed}");
        assert_eq!(world.sides[0].link.end(), Some(End::Closed), "seed {seed}");
    }
}

fn one_way(source: &[u8]) -> World<'_> {
    World::new(1, source, 1472, [vec![MAX_PAYLOAD; 50], Vec::new()])
}

#[test]
fn little_more_than_what_was_lost_is_sent_again() {
    let source = source();
    for (loss, most) in [(0, 100), (5, 110)] {
        let mut world = one_way(&source);
        world.loss = loss;
        world.run(World::is_delivered);
        let percent = 100 * world.stream_bytes / (50 * (FRAME_HEADER + MAX_PAYLOAD));
        assert!(percent <= most, "{percent}% was sent at {loss}% loss");
    }
}

#[test]
fn a_peer_that_is_away_is_not_lost_and_holds_only_its_window() {
    let source = source();
    let mut world = one_way(&source);
    world.sides[1].away_until = 3 * PEER_TIMEOUT;
    world.run(|world| world.now > 2 * PEER_TIMEOUT);
    assert!(world.stream_bytes <= MIN_WINDOW);
    world.run(World::is_delivered);
}

#[test]
fn a_silent_peer_is_lost_on_time_after_few_packets() {
    let source = source();
    let mut world = one_way(&source);
    world.loss = 100;
    world.run(World::has_ended);
    assert!(world.sides.iter().all(|side| side.link.end() == Some(End::Silent)));
    assert!((PEER_TIMEOUT..PEER_TIMEOUT + 1_000_000).contains(&world.now), "{}", world.now);
    assert!(world.packets < 300, "{}", world.packets);
}

#[test]
fn packets_shrink_on_a_path_that_swallows_large_ones() {
    let source = source();
    let mut world = one_way(&source);
    world.mtu = 1300;
    world.run(World::is_delivered);
}

#[test]
fn a_frame_that_is_too_long_ends_the_link() {
    let mut world = World::new(1, &[], MIN_PACKET, [Vec::new(), Vec::new()]);
    let mut frame = header(0, MAX_PAYLOAD + 1).as_bytes().to_vec();
    world.sides[0].link.push(&mut frame, 0, &mut Spares::default());
    world.run(|world| world.sides[1].link.end() == Some(End::Garbled));
}
