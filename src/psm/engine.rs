//! All links, joined to the socket and the clock. The program and the timer thread take turns at it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use slab::Slab;
use socket2::SockAddr;

use super::port::Port;
use super::protocol::packet::{Kind, Packet};
use super::protocol::{Dial, Door, End, Greeting, Link, Micros, NEVER, Opened, Outgoing, Spares};
use super::sys::{BATCH, Tray};
use crate::Settings;
use crate::support::random::random_u64;
use crate::transport::handshake::{self, Handshake, Secrets};
use crate::transport::{Error, Events, Header, LinkId, Urgency};

/// Frames to one peer since the last poll that leave at once, so that sending overlaps computing.
const UNMERGED: u32 = 4;
/// Merged frames leave once they come to this much.
const MERGED_BYTES: usize = 16 << 10;
/// The most batches read in one step to get to the end of what a dead peer sent.
const MAX_ROUNDS: usize = 64;

/// The program's side of a step. The timer thread has none, and keeps what it finds.
pub type Listener<'a, 'b> = Option<&'a mut (dyn Events + 'b)>;

pub struct Engine {
    port: Port,
    /// Away while its packets are being heard.
    tray: Option<Box<Tray>>,
    /// How many datagrams to ask for. After a lull it is one, which returns sooner.
    batch: usize,
    /// Gone once the backend is closing.
    door: Option<Door>,
    slots: Slab<Slot>,
    /// Slots by the tokens that they send.
    tokens: FxHashMap<u64, usize>,
    timers: BinaryHeap<Reverse<(Micros, usize)>>,
    /// Slots that may have something to send, and that may have something to report.
    touched: Vec<usize>,
    news: Vec<usize>,
    /// Tokens that found no socket. They count once all that came before has been read.
    refusals: Vec<u64>,
    outgoing: Vec<Outgoing>,
    spares: Spares,
    steps: u64,
    epoch: Instant,
    connect_timeout: Micros,
    peer_timeout: Duration,
}

struct Slot {
    stage: Stage,
    owner: Owner,
    /// The time of its entry in `timers`. Any other entry is stale.
    armed: Micros,
    is_touched: bool,
    has_news: bool,
}

enum Stage {
    Dialling(Dial),
    Open(Box<Open>),
    Failed(Error),
    /// Its end has been reported.
    Over,
}

struct Open {
    link: Link,
    to: SockAddr,
    host: String,
    welcome: Greeting,
    /// A step, and how many frames were committed since.
    burst: (u64, u32),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// A peer opened it, and the program has not been told.
    Unaware,
    Program,
    /// The program has let go, and it lingers until its frames have arrived.
    Nobody,
}

fn micros(duration: Duration) -> Micros {
    duration.as_micros().min(u128::from(NEVER / 4)) as Micros
}

impl Engine {
    pub fn new(port: Port, secrets: Secrets, settings: &Settings) -> Self {
        let connect_timeout = micros(settings.connect_timeout);
        Self {
            port,
            tray: Some(Box::new(Tray::new())),
            batch: 1,
            door: Some(Door::new(secrets, connect_timeout)),
            slots: Slab::new(),
            tokens: FxHashMap::default(),
            timers: BinaryHeap::new(),
            touched: Vec::new(),
            news: Vec::new(),
            refusals: Vec::new(),
            outgoing: Vec::new(),
            spares: Spares::default(),
            steps: 0,
            epoch: Instant::now(),
            connect_timeout,
            peer_timeout: settings.peer_timeout,
        }
    }

    pub fn port(&self) -> &Port {
        &self.port
    }

    pub fn now(&self) -> Micros {
        micros(self.epoch.elapsed())
    }

    /// When a step is due even if no packet comes.
    pub fn deadline(&self) -> Micros {
        if self.touched.is_empty() && self.refusals.is_empty() && !self.port.has_reports {
            self.timers.peek().map_or(NEVER, |&Reverse((time, _))| time)
        } else {
            0
        }
    }

    pub fn has_news(&self) -> bool {
        !self.news.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn connect(
        &mut self,
        host: String,
        candidates: &[SocketAddr],
        secrets: &Secrets,
    ) -> io::Result<usize> {
        let mut dial = Dial::new(host, self.connect_timeout);
        for &address in candidates {
            let handshake = Handshake::call(secrets.clone(), handshake::nonce()?);
            dial.add(address, random_u64()? & !1, self.port.offer(address), handshake);
        }
        self.tokens.extend(dial.tokens().map(|token| (token, self.slots.vacant_key())));
        let index = self.insert(Stage::Dialling(dial), Owner::Program);
        self.serve(index, self.now());
        Ok(index)
    }

    fn insert(&mut self, stage: Stage, owner: Owner) -> usize {
        self.slots.insert(Slot { stage, owner, armed: NEVER, is_touched: false, has_news: false })
    }

    pub fn disconnect(&mut self, index: usize) {
        let now = self.now();
        let Some(slot) = self.slots.get_mut(index) else { return };
        if std::mem::replace(&mut slot.owner, Owner::Nobody) == Owner::Nobody {
            return;
        }
        match &mut slot.stage {
            Stage::Open(open) => {
                open.link.close(now);
                self.serve(index, now);
            }
            _ => self.remove(index),
        }
    }

    /// Takes no more calls, and disconnects every link.
    pub fn close(&mut self) {
        self.door = None;
        for index in self.slots.iter().map(|(index, _)| index).collect::<Vec<_>>() {
            self.disconnect(index);
        }
    }

    fn remove(&mut self, index: usize) {
        self.slots.remove(index);
        self.tokens.retain(|_, other| *other != index);
        self.news.retain(|&other| other != index);
    }

    pub fn has_room(&mut self, index: usize, bytes: usize) -> bool {
        let Some(Slot { stage: Stage::Open(open), .. }) = self.slots.get_mut(index) else {
            return false;
        };
        let was_starved = open.link.is_starved();
        let has_room = open.link.has_room(bytes);
        if !has_room && !was_starved {
            self.touch(index);
        }
        has_room
    }

    pub fn commit(&mut self, index: usize, frame: &mut Vec<u8>, urgency: Urgency) {
        let now = self.now();
        let Stage::Open(open) = &mut self.slots[index].stage else { return };
        open.link.push(frame, now, &mut self.spares);
        let earlier = if open.burst.0 == self.steps { open.burst.1 } else { 0 };
        open.burst = (self.steps, earlier.saturating_add(1));
        if urgency == Urgency::Now || earlier < UNMERGED || open.link.unsent() >= MERGED_BYTES {
            self.serve(index, now);
        } else {
            self.touch(index);
        }
    }

    fn touch(&mut self, index: usize) {
        if !std::mem::replace(&mut self.slots[index].is_touched, true) {
            self.touched.push(index);
        }
    }

    fn note(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        if slot.owner != Owner::Nobody && !std::mem::replace(&mut slot.has_news, true) {
            self.news.push(index);
        }
    }

    /// Receives a batch, acts on timers, and sends. Returns whether anything came or was reported.
    pub fn step(&mut self, mut listener: Listener) -> bool {
        self.steps += 1;
        let mut active = self.report(listener.as_deref_mut());
        let now = self.now();
        self.serve_touched(now);
        for _ in 0..MAX_ROUNDS {
            active |= self.receive(now, listener.as_deref_mut());
            if self.refusals.is_empty() && !self.port.has_reports {
                break;
            }
        }
        while let Some(&Reverse((time, index))) = self.timers.peek()
            && time <= now
        {
            self.timers.pop();
            if let Some(slot) = self.slots.get_mut(index).filter(|slot| slot.armed == time) {
                slot.armed = NEVER;
                self.touch(index);
            }
        }
        self.serve_touched(now);
        self.report(listener) || active
    }

    fn receive(&mut self, now: Micros, mut listener: Listener) -> bool {
        let Some(mut tray) = self.tray.take() else { return false };
        if self.port.has_reports {
            self.refusals.extend(self.port.refusals(&mut tray));
        }
        let count = tray.receive(&self.port.socket, self.batch, 0).unwrap_or_else(|error| {
            if error.kind() == ErrorKind::WouldBlock {
                std::mem::take(&mut self.refusals).into_iter().for_each(|one| self.refused(one));
            } else {
                self.port.has_reports = true;
            }
            0
        });
        for place in 0..count {
            for packet in tray.packets(place).filter_map(Packet::parse) {
                match self.tokens.get(&(packet.head.token ^ 1)) {
                    Some(&index) => self.hear(index, &packet, now, listener.as_deref_mut()),
                    None => drop(self.answer(&packet, tray.sender(place), now)),
                }
            }
        }
        (self.tray, self.batch) = (Some(tray), if count == 0 { 1 } else { BATCH });
        count > 0
    }

    fn refused(&mut self, token: u64) {
        let Some(&index) = self.tokens.get(&token) else { return };
        match &mut self.slots[index].stage {
            Stage::Dialling(dial) => dial.fail(token, "has nothing at that port".to_owned()),
            Stage::Open(open) if open.link.token == token => open.link.abort(End::Closed),
            _ => {}
        }
        self.touch(index);
    }

    fn hear(&mut self, index: usize, packet: &Packet, now: Micros, listener: Listener) {
        let slot = &mut self.slots[index];
        let is_news = match &mut slot.stage {
            Stage::Dialling(dial) => {
                let opened = dial.hear(packet);
                opened.map(|opened| self.slots[index].stage = self.open(opened, now)).is_some()
            }
            Stage::Open(open) if open.link.token != packet.head.token ^ 1 => false,
            Stage::Open(open) if packet.kind == Kind::Reply => {
                let _ = self.port.send_one(&open.to, &open.welcome);
                false
            }
            Stage::Open(open) => {
                let (link, spares) = (&mut open.link, &mut self.spares);
                let was_starved = link.is_starved();
                match (slot.owner, listener) {
                    (Owner::Program, Some(events)) => {
                        let id = LinkId(index as u32);
                        let mut sink =
                            |header: &Header, bytes: &[u8]| events.frame(id, header, bytes);
                        link.hear(packet, now, spares, Some(&mut sink));
                        false
                    }
                    _ => {
                        link.hear(packet, now, spares, None);
                        let has_frames = link.has_kept() && !packet.body.is_empty();
                        has_frames || (was_starved && !link.is_starved())
                    }
                }
            }
            Stage::Failed(_) | Stage::Over => false,
        };
        if is_news {
            self.note(index);
        }
        self.touch(index);
    }

    /// Deals with a packet of no known link. All but a handshake's are dropped.
    fn answer(&mut self, packet: &Packet, from: Option<SocketAddr>, now: Micros) -> Option<()> {
        let (door, from) = (self.door.as_mut()?, from?);
        if packet.kind == Kind::Knock {
            let nonce = handshake::nonce().ok()?;
            let answer = door.knock(packet, from, nonce, || self.port.offer(from), now)?;
            let _ = self.port.send_one(&from.into(), &answer);
        } else if packet.kind == Kind::Reply {
            let opened = door.reply(packet)?;
            let _ = self.port.send_one(&opened.address.into(), &opened.welcome);
            self.tokens.insert(opened.terms.token, self.slots.vacant_key());
            let index = self.insert(self.open(opened, now), Owner::Unaware);
            self.touch(index);
            self.note(index);
        }
        Some(())
    }

    fn open(&self, Opened { terms, address, host, welcome }: Opened, now: Micros) -> Stage {
        let link = Link::new(terms, micros(self.peer_timeout), now);
        let to = self.port.name(address);
        Stage::Open(Box::new(Open { link, to, host, welcome, burst: (0, 0) }))
    }

    fn serve_touched(&mut self, now: Micros) {
        while let Some(index) = self.touched.pop() {
            if let Some(slot) = self.slots.get_mut(index) {
                slot.is_touched = false;
                self.serve(index, now);
            }
        }
    }

    /// Sends what a slot has to send, and sets its timer.
    fn serve(&mut self, index: usize, now: Micros) {
        let (slot, port) = (&mut self.slots[index], &mut self.port);
        let deadline = match &mut slot.stage {
            Stage::Dialling(dial) => {
                match dial.transmit(now, |to, packet| port.send_one(&port.name(to), packet)) {
                    Ok(()) => dial.deadline(),
                    Err(error) => {
                        slot.stage = Stage::Failed(error);
                        return self.note(index);
                    }
                }
            }
            Stage::Open(open) => {
                open.link.transmit(now, &mut self.outgoing);
                if !self.outgoing.is_empty() {
                    port.send(&open.to, &mut open.link, &self.outgoing);
                    self.outgoing.clear();
                }
                match open.link.end() {
                    Some(_) if slot.owner == Owner::Nobody => return self.remove(index),
                    Some(_) => return self.note(index),
                    None => open.link.deadline(),
                }
            }
            Stage::Failed(_) | Stage::Over => return,
        };
        if deadline < slot.armed {
            slot.armed = deadline;
            self.timers.push(Reverse((deadline, index)));
            // Stale entries for distant times would pile up under steady traffic.
            if self.timers.len() > 4 * self.slots.len() + 64 {
                let armed = self.slots.iter().filter(|(_, slot)| slot.armed != NEVER);
                self.timers = armed.map(|(index, slot)| Reverse((slot.armed, index))).collect();
            }
        }
    }

    /// Tells the program what it has missed. Returns whether there was anything.
    fn report(&mut self, listener: Listener) -> bool {
        let Some(events) = listener.filter(|_| self.has_news()) else { return false };
        for index in std::mem::take(&mut self.news) {
            let (slot, id) = (&mut self.slots[index], LinkId(index as u32));
            slot.has_news = false;
            if slot.owner == Owner::Unaware {
                slot.owner = Owner::Program;
                events.opened(id);
            }
            let cause = match &mut slot.stage {
                _ if slot.owner == Owner::Nobody => None,
                Stage::Open(open) => {
                    open.link.report(&mut |header, payload| events.frame(id, header, payload));
                    open.link.end().map(|end| explain(end, &open.host, self.peer_timeout))
                }
                Stage::Failed(error) => Some(error.clone()),
                Stage::Dialling(_) | Stage::Over => None,
            };
            if let Some(cause) = cause {
                slot.stage = Stage::Over;
                events.closed(id, cause);
            } else {
                // Its peer may be owed credit.
                self.touch(index);
            }
        }
        true
    }
}

fn explain(end: End, host: &str, timeout: Duration) -> Error {
    match end {
        End::Closed => Error::Closed,
        End::Garbled => Error::Failed(format!("{host} sent a frame that is too long")),
        End::Silent => Error::Failed(format!(
            "{host} has not answered for {timeout:?}. Check the host and the network, \
             or raise WEFT_PEER_TIMEOUT if the process was stopped"
        )),
    }
}
