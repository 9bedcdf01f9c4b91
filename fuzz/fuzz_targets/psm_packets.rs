//! The psm protocol: a handshake and then a link, over a network that the input steers.
//!
//! Each four bytes are one step. Nothing may panic, and unless a packet was forged, every frame
//! must arrive once and in order when the network recovers.
#![no_main]

mod private;
#[allow(dead_code, unused_imports)]
#[path = "../../src/psm/protocol/mod.rs"]
mod protocol;

use private::{support, transport};
use protocol::packet::{Kind, MAX_PACKET, MIN_PACKET, Packet};
use protocol::{Dial, Door, Link, MAX_PAYLOAD, MIN_WINDOW, Micros, Offer, Opened, Spares};
use transport::handshake::{Handshake, Secrets};
use transport::{Header, Key};
use zerocopy::IntoBytes;

/// Out of reach of the steps' own delays.
const TIMEOUT: Micros = 600_000_000;
const MAX_STEPS: usize = 200;
/// All numbers wrap early.
const TOKEN: u64 = 0xffff_fff0 << 32;

type Step = [u8; 4];

/// Adds to one of a packet's first dwords, which are its head, ranges or first frame.
fn forge(packet: &mut [u8], [_, place, amount, shift]: Step) {
    let dwords = packet.as_chunks_mut::<4>().0;
    let dword = &mut dwords[usize::from(place % 32) % dwords.len()];
    let change = (amount as i8 as u32) << (shift % 32);
    *dword = u32::from_le_bytes(*dword).wrapping_add(change).to_le_bytes();
}

/// The callee's side and the caller's, and whether a packet was forged. Each message takes a step.
fn shake_hands(steps: &mut impl Iterator<Item = Step>) -> Option<([Opened; 2], bool)> {
    let packet = [MIN_PACKET, 8972, MAX_PACKET][usize::from(steps.next()?[0] % 3)];
    let offer = Offer { packet, window: MIN_WINDOW };
    let secrets = Secrets { token: Some(Key::from_secret(b"token")), key: None };
    let address = ([127, 0, 0, 1], 1).into();
    let (mut door, mut dial) = (Door::new(secrets.clone(), TIMEOUT), Dial::new("".into(), TIMEOUT));
    dial.add(address, TOKEN, offer, Handshake::call(secrets, [1; 32]));
    let (mut callee, mut is_forged, mut now) = (None::<Opened>, false, 0);
    let mut carry = |mut bytes: Vec<u8>| {
        match steps.next()? {
            [255, ..] => bytes.clear(),
            step @ [254, ..] if !bytes.is_empty() => {
                forge(&mut bytes, step);
                is_forged = true;
            }
            _ => {}
        }
        Some(bytes)
    };
    loop {
        let mut said = Vec::new();
        now = now.max(dial.deadline().min(TIMEOUT));
        dial.transmit(now, |_, bytes| Ok(said = bytes.to_vec())).ok()?;
        let answer = Packet::parse(&carry(said)?).and_then(|packet| match packet.kind {
            Kind::Knock => door.knock(&packet, address, [2; 32], || offer, now),
            Kind::Reply => {
                callee = callee.take().or_else(|| door.reply(&packet));
                Some(callee.as_ref()?.welcome.clone())
            }
            _ => None,
        });
        let answer = carry(answer.unwrap_or_default())?;
        if let Some(caller) = Packet::parse(&answer).and_then(|packet| dial.hear(&packet)) {
            return Some(([callee.expect("only a callee can welcome"), caller], is_forged));
        }
    }
}

struct Side {
    link: Link,
    /// The lengths of the frames that it has sent, and how many it has received.
    sent: Vec<usize>,
    received: usize,
    is_away: bool,
    has_closed: bool,
    /// The packets on their way to it.
    air: Vec<Vec<u8>>,
}

struct World {
    sides: [Side; 2],
    spares: Spares,
    now: Micros,
    is_forged: bool,
}

fn frame(number: usize, len: usize) -> (Header, Vec<u8>) {
    let header = Header { len: len as u32, words: [number as u64, 0], ..Header::default() };
    (header, vec![number as u8; len.next_multiple_of(4)])
}

impl World {
    /// Lets a side hear a packet, take its frames, and send.
    fn turn(&mut self, own: usize, packet: &[u8]) {
        let [side, peer] = self.sides.get_disjoint_mut([own, 1 - own]).unwrap();
        let mut sink = |got: &Header, payload: &[u8]| {
            if !self.is_forged {
                let (header, padded) = frame(side.received, peer.sent[side.received]);
                assert!(*got == header && payload == &padded[..header.len as usize]);
            }
            side.received += 1;
        };
        if let Some(packet) = Packet::parse(packet) {
            let sink: Option<&mut dyn FnMut(&Header, &[u8])> =
                if side.is_away { None } else { Some(&mut sink) };
            side.link.hear(&packet, self.now, &mut self.spares, sink);
        }
        if !side.is_away {
            side.link.report(&mut sink);
        }
        let mut out = Vec::new();
        side.link.transmit(self.now, &mut out);
        peer.air.extend(out.iter().map(|one| [one.head.as_bytes(), side.link.body(one)].concat()));
    }

    fn take(&mut self, step: Step) {
        let [action, first, second, third] = step;
        let own = usize::from(action & 1);
        let (side, number) = (&mut self.sides[own], u16::from_le_bytes([second, third]));
        let chosen = usize::from(first).checked_rem(side.air.len());
        let mut heard = Vec::new();
        match (action / 2 % 12, chosen) {
            (0..=2, _) => {
                let len = MAX_PAYLOAD.min((usize::from(number) + 1) >> (first % 17));
                let (header, payload) = frame(side.sent.len(), len);
                let mut bytes = [header.as_bytes(), &payload].concat();
                if !side.has_closed && side.link.has_room(bytes.len()) {
                    side.link.push(&mut bytes, self.now, &mut self.spares);
                    side.sent.push(len);
                }
            }
            (3, Some(index)) => heard = side.air.remove(index),
            (4, Some(index)) => heard = side.air[index].clone(),
            (5, Some(index)) => drop(side.air.remove(index)),
            (6, Some(_)) => {
                heard = side.air.pop().unwrap();
                forge(&mut heard, step);
                self.is_forged = true;
            }
            (7, _) => self.deliver(own, usize::from(first)),
            (8, _) => self.now += u64::from(number) << (first % 5),
            (9, _) => side.is_away ^= true,
            (10, _) => side.link.narrow(MIN_PACKET + 4 * usize::from(number)),
            (11, _) if first == 0 && !side.has_closed => {
                side.has_closed = true;
                side.link.close(self.now);
            }
            _ => {}
        }
        self.turn(own, &heard);
    }

    /// Hands over all that is on its way to a side, but for the packets that `losses` has a bit for.
    fn deliver(&mut self, own: usize, losses: usize) {
        for (index, packet) in std::mem::take(&mut self.sides[own].air).iter().enumerate() {
            if losses >> (index % 8) & 1 == 0 {
                self.turn(own, packet);
            }
        }
    }

    /// A side that has closed wants no more frames.
    fn is_delivered(&self) -> bool {
        let [a, b] = &self.sides;
        [(a, b), (b, a)].iter().all(|(to, from)| to.has_closed || to.received == from.sent.len())
    }

    fn recover(&mut self) {
        let limit = self.now + TIMEOUT / 10;
        self.sides.iter_mut().for_each(|side| side.is_away = false);
        loop {
            for own in 0..2 {
                self.deliver(own, 0);
                self.turn(own, &[]);
            }
            if self.is_delivered() {
                return;
            }
            if self.sides.iter().all(|side| side.air.is_empty()) {
                let [a, b] = self.sides.each_ref().map(|side| side.link.deadline());
                self.now = self.now.max(a.min(b));
                assert!(self.now < limit, "it is stuck");
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut steps = bytes.as_chunks::<4>().0.iter().copied().take(MAX_STEPS);
    let Some((opened, is_forged)) = shake_hands(&mut steps) else { return };
    let sides = opened.map(|opened| Side {
        link: Link::new(opened.terms, TIMEOUT, 0),
        sent: Vec::new(),
        received: 0,
        is_away: false,
        has_closed: false,
        air: Vec::new(),
    });
    let mut world = World { sides, spares: Spares::default(), now: 0, is_forged };
    steps.for_each(|step| world.take(step));
    if !world.is_forged {
        world.recover();
    }
});
