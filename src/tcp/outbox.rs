//! Turns a link's frames, and the regions that its peer reads, into one stream. It holds no socket.

use std::collections::VecDeque;
use std::io::IoSlice;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use zerocopy::IntoBytes;

use super::inbox::Violation;
use super::wire::{HEADER, MAX_READS, Own};
use crate::transport::{Header, Region};

/// A frame waits for at most this much of a bulk read.
const PIECE: usize = 512 << 10;
/// Idle buffers that are kept for the next link with something to send.
const SPARE_BUFFERS: usize = 8;
/// Stands in for the rest of a piece whose region was revoked.
static FILLER: [u8; 4096] = [0; 4096];

pub type Slices<'a> = SmallVec<[IoSlice<'a>; 4]>;

/// Buffers that links borrow only while they have frames queued.
#[derive(Default)]
pub struct Spares(Vec<Vec<u8>>);

#[derive(Default)]
pub struct Outbox {
    /// The queued frames are `buffer[start..end]`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Bytes of frames written since the link opened.
    written: u64,
    /// The value of `written` at which each held frame has left.
    held: VecDeque<u64>,
    exposed: FxHashMap<u64, Region>,
    exposures: u64,
    requests: VecDeque<Request>,
    piece: Option<Piece>,
}

struct Request {
    region: u64,
    offset: usize,
    len: usize,
}

/// A header, part of a region, and after a read's last piece its end.
struct Piece {
    header: Header,
    region: u64,
    offset: usize,
    len: usize,
    end: Option<Header>,
    /// Of all three together. Once any is written, frames wait for the rest.
    written: usize,
}

impl Outbox {
    /// Bytes of frames that wait.
    pub fn queued(&self) -> usize {
        self.end - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.queued() == 0 && self.piece.is_none()
    }

    /// Room for the payload of the next frame.
    pub fn lend(&mut self, len: usize, spares: &mut Spares) -> &mut [u8] {
        if self.buffer.is_empty() {
            self.buffer = spares.0.pop().unwrap_or_default();
        }
        if self.end + HEADER + len > self.buffer.len() {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.queued());
            self.buffer.resize(self.buffer.len().max(self.end + HEADER + len), 0);
        }
        &mut self.buffer[self.end + HEADER..][..len]
    }

    pub fn commit(&mut self, header: &Header) {
        self.buffer[self.end..][..HEADER].copy_from_slice(header.as_bytes());
        self.end += HEADER + header.payload().bytes();
    }

    /// Queues a frame, after so much of [`slices_with`](Self::slices_with) it was `written`. That
    /// part gets its room but is not copied, and [`advance`](Self::advance) is about to hear of it.
    pub fn push(&mut self, header: &Header, payload: &[u8], written: usize, spares: &mut Spares) {
        let gone = written.saturating_sub(self.queued() + HEADER).min(payload.len());
        let room = self.lend(header.payload().bytes(), spares);
        header.fill_padded(room, |to| to[gone..].copy_from_slice(&payload[gone..]));
        self.commit(header);
    }

    /// The queued frames and then this one, unless a piece is to be written too.
    pub fn slices_with<'a>(
        &'a self,
        header: &'a Header,
        payload: &'a [u8],
    ) -> Option<[IoSlice<'a>; 4]> {
        let padding = &[0; 3][..header.payload().bytes() - payload.len()];
        let parts = [&self.buffer[self.start..self.end], header.as_bytes(), payload, padding];
        self.piece.is_none().then(|| parts.map(IoSlice::new))
    }

    /// Has [`take_departed`](Self::take_departed) count the frame last committed.
    pub fn hold(&mut self) {
        self.held.push_back(self.written + self.queued() as u64);
    }

    /// How many held frames have been written since the last call.
    pub fn take_departed(&mut self) -> u64 {
        let departed = self.held.partition_point(|&end| end <= self.written);
        self.held.drain(..departed);
        departed as u64
    }

    /// Gives the number by which the peer may ask for `region`.
    ///
    /// # Safety
    ///
    /// The region stays readable and unchanged until it is revoked or this is dropped.
    pub unsafe fn expose(&mut self, region: Region) -> u64 {
        self.exposures += 1;
        self.exposed.insert(self.exposures, region);
        self.exposures
    }

    pub fn revoke(&mut self, region: u64) {
        self.exposed.remove(&region);
        if let Some(piece) = &mut self.piece
            && piece.region == region
            && piece.written < HEADER + piece.len
            && let Some(end) = &mut piece.end
        {
            *end = Own::End { whole: false }.header();
        }
    }

    /// Queues the answer to the peer's read.
    pub fn serve(&mut self, region: u64, len: u64) -> Result<(), Violation> {
        if self.requests.len() >= MAX_READS {
            return Err("too many reads at once");
        }
        self.requests.push_back(Request { region, offset: 0, len: len as usize });
        if self.piece.is_none() {
            self.piece = self.next_piece();
        }
        Ok(())
    }

    fn next_piece(&mut self) -> Option<Piece> {
        let request = self.requests.front_mut()?;
        let &mut Request { region, offset, len: total } = request;
        let whole = self.exposed.get(&region).is_some_and(|exposed| total <= exposed.len);
        // A short remainder is not worth a system call of its own.
        let rest = if whole { total - offset } else { 0 };
        let len = if rest < PIECE + PIECE / 4 { rest } else { PIECE };
        request.offset += len;
        let end = (len == rest).then(|| Own::End { whole }.header());
        if end.is_some() {
            self.requests.pop_front();
        }
        let header = Own::Piece { len: len as u64 }.header();
        Some(Piece { header, region, offset, len, end, written: 0 })
    }

    /// The next bytes of the stream.
    pub fn slices(&self) -> Slices<'_> {
        let frames = &self.buffer[self.start..self.end];
        let parts = match &self.piece {
            None => [frames, &[], &[], &[]],
            Some(piece) => {
                let header = piece.header.as_bytes().get(piece.written..).unwrap_or_default();
                let done = piece.written.saturating_sub(HEADER).min(piece.len);
                let body = self.body(piece, done);
                let end = piece.end.as_ref().map_or(&[][..], Header::as_bytes);
                let end = &end[piece.written.saturating_sub(HEADER + piece.len)..];
                match (piece.written, done + body.len() == piece.len) {
                    (0, true) => [frames, header, body, end],
                    (0, false) => [frames, header, body, &[]],
                    (_, true) => [header, body, end, frames],
                    (_, false) => [header, body, &[], &[]],
                }
            }
        };
        parts.into_iter().filter(|part| !part.is_empty()).map(IoSlice::new).collect()
    }

    /// What follows the first `done` bytes of a piece, or as much filler as there is.
    fn body(&self, piece: &Piece, done: usize) -> &[u8] {
        let len = piece.len - done;
        let Some(region) = self.exposed.get(&piece.region).filter(|_| len > 0) else {
            return &FILLER[..len.min(FILLER.len())];
        };
        let start = std::ptr::with_exposed_provenance(region.address + piece.offset + done);
        // SAFETY: the region is still exposed, numbers are never reused, and `next_piece` checked
        // that the piece lies within it.
        unsafe { std::slice::from_raw_parts(start, len) }
    }

    /// Notes that the first `len` bytes of [`slices`](Self::slices) were written.
    pub fn advance(&mut self, len: usize, spares: &mut Spares) {
        let mut of_frames = len;
        let queued = self.queued();
        if let Some(piece) = &mut self.piece {
            let total = HEADER + piece.len + piece.end.map_or(0, |_| HEADER);
            let ahead = if piece.written == 0 { queued } else { 0 };
            let of_piece = len.saturating_sub(ahead).min(total - piece.written);
            piece.written += of_piece;
            of_frames -= of_piece;
            if piece.written == total {
                self.piece = self.next_piece();
            }
        }
        self.start += of_frames;
        self.written += of_frames as u64;
        if self.start == self.end && !self.buffer.is_empty() {
            (self.start, self.end) = (0, 0);
            spares.0.push(std::mem::take(&mut self.buffer));
            spares.0.truncate(SPARE_BUFFERS);
        }
    }
}
