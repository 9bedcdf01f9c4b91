//! Bulk reads: the reader asks for pieces, and the owner sends each through the matched queue.
//!
//! A piece is copied at both ends. That pads an odd tail without passing the end of a user's
//! buffer, and frees the buffer at once when a peer dies or a transfer is abandoned.

use std::collections::VecDeque;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use rustc_hash::FxHashMap;

use super::Psm2;
use super::link::{Link, nonsense};
use super::wire::{Own, PIECE, PIECES};
use crate::transport::{Bulk, BulkKey, Error, Events, LinkId, Read, Region};

pub const MAX_BULK: usize = 2 << 20;

#[derive(Default)]
pub struct Transfers {
    exposed: FxHashMap<u64, Region>,
    exposures: u64,
    pieces_sent: u64,
    /// Oldest first, as are the pieces.
    reads: VecDeque<Reading>,
    pieces: VecDeque<Piece>,
}

struct Reading {
    read: Read,
    asked: usize,
    /// The bytes whose pieces have come or failed.
    settled: usize,
    failed: bool,
}

struct Piece {
    len: usize,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Asked,
    Coming { tag: u64 },
    Over(Option<Vec<u8>>),
}

impl Link {
    /// Answers the peer's question for a piece.
    pub fn serve(&mut self, region: u64, offset: u32, len: u32) -> Result<(), Error> {
        let (offset, len) = (offset as usize, len as usize);
        let region = self.transfers.exposed.get(&region);
        let Some(region) = region.filter(|region| len <= PIECE && offset + len <= region.len)
        else {
            return self.say(Own::Refused);
        };
        let start = with_exposed_provenance(region.address + offset);
        // SAFETY: the bytes lie within a region that is still exposed.
        let bytes = unsafe { std::slice::from_raw_parts(start, len) };
        let (peer, mailbox) = self.target()?;
        self.transfers.pieces_sent += 1;
        let tag = mailbox.wrapping_add(self.transfers.pieces_sent);
        self.library.send_piece(peer, tag, bytes)?;
        self.say(Own::Sent(tag))
    }

    /// Takes the answer to the oldest question: a tag, or a refusal.
    pub fn answered(&mut self, tag: Option<u64>, events: &mut dyn Events) -> Result<(), Error> {
        let piece = self.transfers.piece_at(&Stage::Asked)?;
        piece.stage = tag.map_or(Stage::Over(None), |tag| Stage::Coming { tag });
        match tag {
            Some(tag) => self.library.receive_piece(self.route.mailbox(), tag, piece.len),
            None => self.settle(events),
        }
    }

    pub fn arrived(
        &mut self,
        tag: u64,
        bytes: Option<Vec<u8>>,
        events: &mut dyn Events,
    ) -> Result<(), Error> {
        self.transfers.piece_at(&Stage::Coming { tag })?.stage = Stage::Over(bytes);
        self.settle(events)
    }

    /// Puts the oldest pieces in place, reports the reads that they end, and asks for more.
    fn settle(&mut self, events: &mut dyn Events) -> Result<(), Error> {
        let Transfers { reads, pieces, .. } = &mut self.transfers;
        while let Some(Piece { len, stage: Stage::Over(bytes) }) = pieces.front()
            && let Some(reading) = reads.front_mut()
        {
            let Read { id, destination, .. } = reading.read;
            match bytes {
                Some(bytes) if !reading.failed => {
                    let place = with_exposed_provenance_mut(destination.address + reading.settled);
                    // SAFETY: pieces are cut from the destination in this order, and it has been
                    // neither reported nor released.
                    unsafe { std::ptr::copy_nonoverlapping(bytes[..*len].as_ptr(), place, *len) };
                }
                _ => reading.failed = true,
            }
            reading.settled += len;
            if reading.settled == destination.len {
                let failure = || Error::Failed("the region was withdrawn".to_owned());
                events.read_done(self.id, id, if reading.failed { Err(failure()) } else { Ok(()) });
                reads.pop_front();
            }
            pieces.pop_front();
        }
        self.ask()
    }

    fn ask(&mut self) -> Result<(), Error> {
        let has_more = |reading: &&mut Reading| reading.asked < reading.read.destination.len;
        while self.transfers.pieces.len() < PIECES
            && let Some(reading) = self.transfers.reads.iter_mut().find(has_more)
        {
            let (region, offset) = (reading.read.key.0[0], reading.asked as u32);
            let len = PIECE.min(reading.read.destination.len - reading.asked);
            reading.asked += len;
            self.transfers.pieces.push_back(Piece { len, stage: Stage::Asked });
            self.say(Own::Ask { region, offset, len: len as u32 })?;
        }
        Ok(())
    }
}

impl Transfers {
    fn piece_at(&mut self, stage: &Stage) -> Result<&mut Piece, Error> {
        self.pieces.iter_mut().find(|piece| piece.stage == *stage).ok_or_else(nonsense)
    }
}

// SAFETY: the library never sees a user's buffer. Only `serve` and `settle` touch one, within a
// poll, and only while the link still lists it.
unsafe impl Bulk for Psm2 {
    unsafe fn expose(&mut self, link: LinkId, region: Region) -> Option<BulkKey> {
        let transfers = &mut self.link(link)?.transfers;
        transfers.exposures += 1;
        transfers.exposed.insert(transfers.exposures, region);
        Some(BulkKey([transfers.exposures, 0, 0, 0]))
    }

    fn revoke(&mut self, link: LinkId, key: &BulkKey) {
        if let Some(link) = self.link(link) {
            link.transfers.exposed.remove(&key.0[0]);
        }
    }

    unsafe fn read(&mut self, id: LinkId, read: Read) -> Result<(), Error> {
        let link = self.link(id).ok_or(Error::Closed)?;
        if !(1..=MAX_BULK).contains(&read.destination.len) {
            return Err(Error::Failed(format!("a read takes from 1 to {MAX_BULK} bytes")));
        }
        link.transfers.reads.push_back(Reading { read, asked: 0, settled: 0, failed: false });
        if let Err(cause) = link.ask() {
            self.fail(id, cause);
        }
        Ok(())
    }

    fn release_destination(&mut self, link: LinkId, id: u64) -> bool {
        if let Some(link) = self.link(link) {
            let reads = link.transfers.reads.iter_mut();
            reads.filter(|reading| reading.read.id == id).for_each(|reading| reading.failed = true);
        }
        true
    }

    fn revokes_at_once(&self) -> bool {
        true
    }
}
