//! An open link: both halves, their timers, and how it ends.

use std::ops::Range;

use zerocopy::IntoBytes;

use super::inbound::{Inbound, Sink};
use super::outbound::{Emit, Outbound, Spares};
use super::packet::{HEAD, Head, Kind, MIN_PACKET, Packet, to_position, to_sequence, widen};
use super::{Micros, NEVER};
use crate::transport::Header;

/// How long an acknowledgement waits for a packet to ride on.
const ACK_DELAY: Micros = 200;
/// The longest time between probes, which is how soon a killed peer is noticed.
const MAX_PAUSE: Micros = 500_000;
/// After this many timeouts in a row, the congestion window starts again.
const RESTART_AFTER: u32 = 4;
/// After this many in which only probes got through, packets are taken to be too large.
const NARROW_AFTER: u32 = 7;
/// A farewell is repeated only briefly, since the peer forgets the link once it has heard it.
const FAREWELLS: u32 = 8;
const FAREWELL_PAUSE: Micros = 20_000;

/// What the handshake settled.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// The token on packets that this side sends. Its high half is where all numbers start.
    pub token: u64,
    pub packet: usize,
    pub own_window: usize,
    pub peer_window: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// One side closed the link.
    Closed,
    /// The peer did not answer in time.
    Silent,
    /// The peer sent something that is no frame.
    Garbled,
}

/// A packet to send. [`Link::body`] has the rest.
pub struct Outgoing {
    pub head: Head,
    range: Range<u64>,
}

pub struct Link {
    pub token: u64,
    inbound: Inbound,
    outbound: Outbound,
    /// The highest serial heard, and the credit last granted.
    echo: u64,
    granted: u64,
    /// Whether the peer needs a whole acknowledgement now, and when it is owed any.
    is_asked: bool,
    ack_due: Micros,
    /// The body of the latest acknowledgement.
    ranges: Vec<[u32; 2]>,
    /// When the wait for the peer began, and how many waits in a row brought no progress.
    since: Micros,
    timeouts: u32,
    /// Timeouts in a row during which the peer was heard.
    stalls: u32,
    /// The waits since the peer was heard. Unlike the clock, it stands still with this process.
    silence: Micros,
    peer_timeout: Micros,
    /// Whether a frame was refused for lack of credit.
    is_starved: bool,
    /// Once this side has closed, how many times it has said so.
    farewells: Option<u32>,
    owes_closed: bool,
    end: Option<End>,
}

impl Link {
    pub fn new(terms: Terms, peer_timeout: Micros, now: Micros) -> Self {
        // One lap in, so that a number from before the start can be told.
        let serial = (1 << 32) + (terms.token >> 32);
        let inbound = Inbound::new(4 * serial, terms.own_window);
        Self {
            token: terms.token,
            outbound: Outbound::new(4 * serial, serial, terms.peer_window, terms.packet),
            echo: serial,
            granted: inbound.credit(),
            inbound,
            is_asked: false,
            ack_due: NEVER,
            ranges: Vec::new(),
            since: now,
            timeouts: 0,
            stalls: 0,
            silence: 0,
            peer_timeout,
            is_starved: false,
            farewells: None,
            owes_closed: false,
            end: None,
        }
    }

    pub fn end(&self) -> Option<End> {
        self.end
    }

    /// Ends the link at once. What has arrived can still be reported.
    pub fn abort(&mut self, end: End) {
        self.end.get_or_insert(end);
    }

    /// Ends the link once all that was pushed has arrived.
    pub fn close(&mut self, now: Micros) {
        self.begin_wait(now);
        self.farewells = Some(0);
    }

    /// Lowers the size of packets.
    pub fn narrow(&mut self, packet: usize) {
        self.outbound.body = self.outbound.body.min(packet - HEAD);
    }

    /// Whether a frame of this size may be pushed. If not, the link starts to ask for credit.
    pub fn has_room(&mut self, bytes: usize) -> bool {
        self.is_starved = !self.outbound.has_room(bytes);
        !self.is_starved && self.end.is_none()
    }

    pub fn is_starved(&self) -> bool {
        self.is_starved
    }

    pub fn has_kept(&self) -> bool {
        self.inbound.has_kept()
    }

    pub fn unsent(&self) -> usize {
        self.outbound.unsent()
    }

    /// Queues a frame, header and padding included, and leaves some buffer in its place.
    pub fn push(&mut self, frame: &mut Vec<u8>, now: Micros, spares: &mut Spares) {
        self.begin_wait(now);
        self.outbound.push(frame, spares);
    }

    fn begin_wait(&mut self, now: Micros) {
        if self.outbound.is_settled() {
            (self.since, self.timeouts) = (now, 0);
        }
    }

    /// Takes a packet that bore this link's token.
    pub fn hear(&mut self, packet: &Packet, now: Micros, spares: &mut Spares, sink: Sink) {
        if matches!(packet.kind, Kind::Close | Kind::Closed) {
            self.owes_closed = packet.kind == Kind::Close;
            self.abort(End::Closed);
        }
        if self.end.is_some() || !matches!(packet.kind, Kind::Data | Kind::Ask | Kind::Ack) {
            return;
        }
        self.silence = 0;
        self.echo = self.echo.max(widen(packet.head.serial, self.echo));
        if self.outbound.hear(packet, now, spares) {
            (self.since, self.timeouts, self.stalls, self.is_starved) = (now, 0, 0, false);
        } else if self.is_idle() {
            self.since = now;
        }
        self.is_asked |= packet.kind == Kind::Ask;
        if packet.kind != Kind::Ack && !packet.body.is_empty() {
            let start = to_position(packet.head.sequence, self.inbound.next);
            match self.inbound.take(start, packet.body, sink) {
                Ok(in_order) => self.is_asked |= !in_order,
                Err(end) => self.abort(end),
            }
            self.ack_due = self.ack_due.min(now + ACK_DELAY);
        }
    }

    /// Reports the frames that were heard without a sink.
    pub fn report(&mut self, sink: &mut dyn FnMut(&Header, &[u8])) {
        if let Err(end) = self.inbound.report(sink) {
            self.end = Some(end);
        }
    }

    fn is_idle(&self) -> bool {
        self.outbound.is_settled() && !self.is_starved && self.farewells.is_none()
    }

    /// How long the current wait for the peer lasts.
    fn pause(&self) -> Micros {
        let longest = (self.peer_timeout / 10).clamp(1000, MAX_PAUSE);
        let timeout = self.outbound.round_trip.timeout() << self.timeouts.min(16);
        match self.farewells {
            Some(1..) => timeout.min(FAREWELL_PAUSE),
            _ if self.is_idle() => longest,
            _ => timeout.min(longest),
        }
    }

    /// When [`transmit`](Self::transmit) has something to do even if nothing else happens.
    pub fn deadline(&self) -> Micros {
        if self.end.is_some() { NEVER } else { self.ack_due.min(self.since + self.pause()) }
    }

    /// Adds the packets that should leave now to `out`.
    pub fn transmit(&mut self, now: Micros, out: &mut Vec<Outgoing>) {
        let (token, credit, before) = (self.token, self.inbound.credit(), out.len());
        let (ack, echo) = (to_sequence(self.inbound.next), self.echo as u32);
        let packet = |kind: Kind, serial: u64, range: Range<u64>| {
            let (kind, dwords) = (kind as u16, ((range.end - range.start) / 4) as u16);
            let (sequence, credit) = (to_sequence(range.start), to_sequence(credit));
            let serial = serial as u32;
            let head = Head { token, kind, dwords, sequence, ack, credit, serial, echo };
            Outgoing { head, range }
        };
        if std::mem::take(&mut self.owes_closed) {
            out.push(packet(Kind::Closed, 0, 0..0));
        }
        let mut emit = |kind, serial, range| out.push(packet(kind, serial, range));
        let is_late = now >= self.since + self.pause();
        if self.end.is_none() && self.outbound.is_settled() && self.farewells.is_some() {
            if is_late || self.farewells == Some(0) {
                self.say_farewell(now, &mut emit);
            }
        } else if self.end.is_none() && is_late {
            self.time_out(now, &mut emit);
        }
        if self.end.is_some() {
            return;
        }
        self.outbound.transmit(now, &mut emit);

        let is_due = now >= self.ack_due || credit - self.granted >= self.inbound.window as u64 / 4;
        if std::mem::take(&mut self.is_asked) || (is_due && out.len() == before) {
            self.ranges = self.inbound.ranges();
            out.push(packet(Kind::Ack, self.outbound.serial, 0..8 * self.ranges.len() as u64));
        }
        if out.len() > before {
            (self.ack_due, self.granted) = (NEVER, credit);
        }
    }

    fn say_farewell(&mut self, now: Micros, emit: Emit) {
        let said = self.farewells.unwrap_or(0);
        if said == FAREWELLS {
            return self.abort(End::Closed);
        }
        (self.farewells, self.since, self.timeouts) = (Some(said + 1), now, said);
        emit(Kind::Close, 0, 0..0);
    }

    fn time_out(&mut self, now: Micros, emit: Emit) {
        if self.silence >= self.peer_timeout {
            return self.abort(End::Silent);
        }
        if self.is_idle() {
            self.inbound.shrink();
        } else if !self.outbound.is_settled() {
            self.stalls += u32::from(self.silence == 0);
            if self.timeouts == RESTART_AFTER {
                self.outbound.congestion.restart(self.outbound.body);
            }
            if self.stalls == NARROW_AFTER {
                self.narrow(MIN_PACKET);
            }
        }
        self.silence += self.pause();
        (self.since, self.timeouts) = (now, self.timeouts.saturating_add(1));
        if !self.outbound.repeat_oldest(now, emit) || self.timeouts > 1 {
            self.outbound.serial += 1;
            emit(Kind::Ask, self.outbound.serial, 0..0);
        }
    }

    /// The body of a packet from the latest [`transmit`](Self::transmit).
    pub fn body(&self, packet: &Outgoing) -> &[u8] {
        match 4 * usize::from(packet.head.dwords) {
            0 => &[],
            _ if packet.head.kind == Kind::Ack as u16 => self.ranges.as_bytes(),
            len => &self.outbound.bytes_from(packet.range.start)[..len],
        }
    }
}
