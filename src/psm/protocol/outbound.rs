//! The sending half of a link: keeps frames until they are acknowledged, and says what to send.

use std::collections::VecDeque;
use std::ops::Range;

use super::pace::{Congestion, RoundTrip};
use super::packet::{HEAD, Kind, MAX_RANGES, Packet, to_position, widen};
use super::{MAX_FRAME, MAX_WINDOW, Micros};

/// A frame of this size is kept in the buffer that it was written in. Smaller ones are merged.
const LARGE: usize = 16 << 10;
/// A packet is lost once one that left this many later has arrived.
const OVERTAKEN: u64 = 3;

/// Buffers for large frames, which all links share.
#[derive(Default)]
pub struct Spares(Vec<Vec<u8>>);

impl Spares {
    fn take(&mut self) -> Vec<u8> {
        self.0.pop().unwrap_or_else(|| Vec::with_capacity(MAX_FRAME))
    }

    fn give(&mut self, buffer: Vec<u8>) {
        if buffer.capacity() >= MAX_FRAME && self.0.len() < 2 * MAX_WINDOW / MAX_FRAME {
            self.0.push(buffer);
        }
    }
}

pub struct Outbound {
    /// The stream from `acked` or a little before, in pieces with their positions.
    chunks: VecDeque<(u64, Vec<u8>)>,
    /// The packets between `acked` and `sent`.
    flight: VecDeque<Sent>,
    /// Positions in the stream, each no less than the one before.
    acked: u64,
    sent: u64,
    end: u64,
    credit: u64,
    /// The bytes of the packets that are flying, and the number that are lost.
    flying: usize,
    lost: usize,
    /// The latest serial.
    pub serial: u64,
    /// The largest body of a packet.
    pub body: usize,
    pub round_trip: RoundTrip,
    pub congestion: Congestion,
}

struct Sent {
    range: Range<u64>,
    serial: u64,
    at: Micros,
    fate: Fate,
    is_repeat: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Flying,
    Lost,
    Arrived,
}

impl Sent {
    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }
}

/// Is given each packet to send: its kind, serial and place in the stream.
pub type Emit<'a> = &'a mut dyn FnMut(Kind, u64, Range<u64>);

impl Outbound {
    pub fn new(first: u64, serial: u64, window: usize, packet: usize) -> Self {
        Self {
            chunks: VecDeque::new(),
            flight: VecDeque::new(),
            acked: first,
            sent: first,
            end: first,
            credit: first + window as u64,
            flying: 0,
            lost: 0,
            serial,
            body: packet - HEAD,
            round_trip: RoundTrip::default(),
            congestion: Congestion::new(packet),
        }
    }

    /// Whether the peer has promised to take this much more, even if its program is away.
    pub fn has_room(&self, bytes: usize) -> bool {
        self.end + bytes as u64 <= self.credit.min(self.acked + MAX_WINDOW as u64)
    }

    pub fn unsent(&self) -> usize {
        (self.end - self.sent) as usize
    }

    pub fn is_settled(&self) -> bool {
        self.flight.is_empty() && self.sent == self.end
    }

    /// Adds a frame to the stream, and leaves some buffer in its place.
    pub fn push(&mut self, frame: &mut Vec<u8>, spares: &mut Spares) {
        let (start, len) = (self.end, frame.len());
        self.end += len as u64;
        match self.chunks.back_mut() {
            _ if len >= LARGE => {
                self.chunks.push_back((start, std::mem::replace(frame, spares.take())));
            }
            Some((_, last)) if last.len() + len <= 2 * LARGE => last.extend_from_slice(frame),
            _ => self.chunks.push_back((start, frame.clone())),
        }
    }

    /// The stream from a position to the end of its chunk.
    pub fn bytes_from(&self, position: u64) -> &[u8] {
        let index = self.chunks.partition_point(|(start, _)| *start <= position) - 1;
        let (start, bytes) = &self.chunks[index];
        &bytes[(position - start) as usize..]
    }

    /// Learns from a packet's acknowledgements. Returns whether more has arrived or may be sent.
    pub fn hear(&mut self, packet: &Packet, now: Micros, spares: &mut Spares) -> bool {
        let ack = to_position(packet.head.ack, self.acked);
        let credit = to_position(packet.head.credit, self.acked);
        let echo = widen(packet.head.echo, self.serial);
        if ack > self.sent || echo > self.serial {
            return false;
        }
        let before = (self.acked, self.credit, self.flying);
        (self.acked, self.credit) = (self.acked.max(ack), self.credit.max(credit));
        while self.flight.front().is_some_and(|sent| sent.range.end <= ack) {
            self.arrived(0, echo, now);
            self.flight.pop_front();
        }
        while let Some((start, bytes)) = self.chunks.front_mut()
            && *start + bytes.len() as u64 <= self.acked
        {
            spares.give(std::mem::take(bytes));
            self.chunks.pop_front();
        }
        if packet.kind != Kind::Ack {
            return before != (self.acked, self.credit, self.flying);
        }
        // A full list says nothing of what lies beyond it.
        let mut horizon = self.sent;
        for (number, range) in packet.ranges().enumerate() {
            let [start, end] = range.map(|sequence| to_position(sequence, ack));
            let mut index = self.flight.partition_point(|sent| sent.range.start < start);
            while self.flight.get(index).is_some_and(|sent| sent.range.end <= end) {
                self.arrived(index, echo, now);
                index += 1;
            }
            if number + 1 == MAX_RANGES {
                horizon = end;
            }
        }
        let advanced = before != (self.acked, self.credit, self.flying);
        self.find_losses(echo, horizon, now);
        advanced
    }

    fn arrived(&mut self, index: usize, echo: u64, now: Micros) {
        let sent = &mut self.flight[index];
        match std::mem::replace(&mut sent.fate, Fate::Arrived) {
            Fate::Flying => self.flying -= sent.len(),
            Fate::Lost => self.lost -= 1,
            Fate::Arrived => return,
        }
        self.congestion.arrived(sent.len(), self.body);
        if sent.serial == echo {
            self.round_trip.measure(now - sent.at);
        }
    }

    fn find_losses(&mut self, echo: u64, horizon: u64, now: Micros) {
        let overdue = self.round_trip.overdue();
        for sent in &mut self.flight {
            if sent.range.start >= horizon || (sent.serial >= echo && !sent.is_repeat) {
                break;
            }
            let margin = if now - sent.at > overdue { 1 } else { OVERTAKEN };
            if sent.fate == Fate::Flying && sent.serial + margin <= echo {
                sent.fate = Fate::Lost;
                (self.flying, self.lost) = (self.flying - sent.len(), self.lost + 1);
                self.congestion.lost(sent.serial, self.serial, self.body);
            }
        }
    }

    /// Sends the oldest packet again, whatever the window says. Its answer shows what else is lost.
    pub fn repeat_oldest(&mut self, now: Micros, emit: Emit) -> bool {
        let oldest = self.flight.iter().position(|sent| sent.fate != Fate::Arrived);
        oldest.map(|index| self.repeat(index, now, emit)).is_some()
    }

    fn repeat(&mut self, index: usize, now: Micros, emit: Emit) {
        let sent = &mut self.flight[index];
        if sent.fate == Fate::Lost {
            (self.flying, self.lost) = (self.flying + sent.len(), self.lost - 1);
        }
        // The path may have narrowed since it was cut.
        for start in sent.range.clone().step_by(self.body) {
            self.serial += 1;
            emit(Kind::Ask, self.serial, start..sent.range.end.min(start + self.body as u64));
        }
        (sent.serial, sent.at, sent.fate, sent.is_repeat) = (self.serial, now, Fate::Flying, true);
    }

    /// Sends what is lost and then what is new, as far as the window allows.
    pub fn transmit(&mut self, now: Micros, emit: Emit) {
        let (window, mut index) = (self.congestion.window, 0);
        while self.lost > 0 && self.flying < window {
            if self.flight[index].fate == Fate::Lost {
                self.repeat(index, now, emit);
            }
            index += 1;
        }
        while self.sent < self.end && self.flying < window {
            let len = self.bytes_from(self.sent).len().min(self.body);
            let range = self.sent..self.sent + len as u64;
            (self.sent, self.flying, self.serial) = (range.end, self.flying + len, self.serial + 1);
            // With the whole window, the peer's grants of credit come often enough.
            let is_tight = window < MAX_WINDOW && 2 * self.flying >= window;
            emit(if is_tight { Kind::Ask } else { Kind::Data }, self.serial, range.clone());
            let (serial, fate) = (self.serial, Fate::Flying);
            self.flight.push_back(Sent { range, serial, at: now, fate, is_repeat: false });
        }
    }
}
