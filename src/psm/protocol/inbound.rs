//! The receiving half of a link: puts packets in order, and finds the frames in them.

use std::collections::BTreeMap;

use zerocopy::FromBytes;

use super::packet::{MAX_RANGES, to_sequence};
use super::{End, MAX_PAYLOAD};
use crate::transport::Header;

/// Takes frames. Without one they are kept, and use up the sender's credit.
pub type Sink<'a, 'b> = Option<&'a mut (dyn FnMut(&Header, &[u8]) + 'b)>;

/// What keeping a packet costs besides its bytes.
const OVERHEAD: usize = 64;

pub struct Inbound {
    /// All before this has arrived.
    pub next: u64,
    pub window: usize,
    /// The bytes just before `next` that have not been reported.
    kept: Vec<u8>,
    /// Packets beyond a gap, by position, and the memory that they take.
    early: BTreeMap<u64, Vec<u8>>,
    early_cost: usize,
}

impl Inbound {
    pub fn new(first: u64, window: usize) -> Self {
        Self { next: first, window, kept: Vec::new(), early: BTreeMap::new(), early_cost: 0 }
    }

    /// The position up to which the peer may send. It never falls.
    pub fn credit(&self) -> u64 {
        self.next - self.kept.len() as u64 + self.window as u64
    }

    pub fn has_kept(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Takes a packet's body. Returns whether it simply came next, with no gap before or after.
    pub fn take(&mut self, start: u64, body: &[u8], mut sink: Sink) -> Result<bool, End> {
        if start + body.len() as u64 > self.credit() {
            return Ok(false);
        }
        if start > self.next {
            let cost = self.early_cost + body.len() + OVERHEAD;
            if cost <= 4 * self.window && !self.early.contains_key(&start) {
                self.early.insert(start, body.to_vec());
                self.early_cost = cost;
            }
            return Ok(false);
        }
        let in_order = start == self.next && self.early.is_empty();
        self.append(start, body, sink.as_deref_mut())?;
        while let Some(first) = self.early.first_entry().filter(|first| *first.key() <= self.next) {
            let (start, body) = first.remove_entry();
            self.early_cost -= body.len() + OVERHEAD;
            self.append(start, &body, sink.as_deref_mut())?;
        }
        Ok(in_order)
    }

    fn append(&mut self, start: u64, body: &[u8], sink: Sink) -> Result<(), End> {
        let new = body.get((self.next - start) as usize..).unwrap_or_default();
        self.next += new.len() as u64;
        match sink {
            Some(sink) if self.kept.is_empty() => self.kept.extend(split(new, sink)?),
            Some(sink) => {
                self.kept.extend(new);
                self.report(sink)?;
            }
            None => self.kept.extend(new),
        }
        Ok(())
    }

    /// Reports the whole frames that were kept.
    pub fn report(&mut self, sink: &mut dyn FnMut(&Header, &[u8])) -> Result<(), End> {
        let rest = split(&self.kept, sink).map(<[u8]>::len);
        self.kept.drain(..self.kept.len() - rest.unwrap_or(0));
        rest.map(drop)
    }

    /// Gives back memory that a burst took.
    pub fn shrink(&mut self) {
        self.kept.shrink_to_fit();
    }

    /// The first ranges that have arrived beyond a gap.
    pub fn ranges(&self) -> Vec<[u32; 2]> {
        let mut ranges: Vec<[u64; 2]> = Vec::new();
        for (&start, body) in &self.early {
            let (end, is_full) = (start + body.len() as u64, ranges.len() == MAX_RANGES);
            match ranges.last_mut() {
                Some([_, last]) if start <= *last => *last = end.max(*last),
                _ if is_full => break,
                _ => ranges.push([start, end]),
            }
        }
        ranges.into_iter().map(|range| range.map(to_sequence)).collect()
    }
}

/// Reports the whole frames in `bytes`, and gives the rest.
fn split<'a>(mut bytes: &'a [u8], sink: &mut dyn FnMut(&Header, &[u8])) -> Result<&'a [u8], End> {
    while let Ok((header, after)) = Header::read_from_prefix(bytes) {
        if header.len as usize > MAX_PAYLOAD {
            return Err(End::Garbled);
        }
        let Some((payload, rest)) = after.split_at_checked(header.payload().bytes()) else { break };
        sink(&header, &payload[..header.len as usize]);
        bytes = rest;
    }
    Ok(bytes)
}
