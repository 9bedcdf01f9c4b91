//! Turns a link's incoming bytes into frames and finished reads. It holds no socket.

use std::collections::VecDeque;
use std::mem::MaybeUninit;

use zerocopy::FromBytes;

use super::wire::{HEADER, MAX_PAYLOAD, MAX_READS, Own};
use crate::transport::{Header, Region};

/// What is wrong with a stream.
pub type Violation = &'static str;

pub enum Arrival<'a> {
    Frame(&'a Header, &'a [u8]),
    /// The peer asks for the start of a region.
    Request {
        region: u64,
        len: u64,
    },
    ReadDone {
        id: u64,
        whole: bool,
    },
}

#[derive(Default)]
pub struct Inbox {
    /// The start of a frame whose rest has not come.
    partial: Vec<u8>,
    reads: VecDeque<Reading>,
    /// Bytes to come of the present piece. Never more than the oldest read has room for.
    piece: usize,
}

struct Reading {
    id: u64,
    /// The part of the destination that is still to be filled.
    rest: Region,
    /// Its bytes are thrown away.
    released: bool,
}

impl Inbox {
    /// Queues a read, unless there are too many.
    ///
    /// # Safety
    ///
    /// `destination` stays writable, and otherwise unused, until the read is reported or this is
    /// dropped.
    pub unsafe fn expect(&mut self, id: u64, destination: Region) -> bool {
        let has_room = self.reads.len() < MAX_READS;
        if has_room {
            self.reads.push_back(Reading { id, rest: destination, released: false });
        }
        has_room
    }

    /// Stops touching a read's destination. The read is still reported, as failed.
    pub fn release(&mut self, id: u64) -> bool {
        self.reads.iter_mut().find(|read| read.id == id).map(|read| read.released = true).is_some()
    }

    pub fn is_reading(&self) -> bool {
        self.reads.front().is_some_and(|read| !read.released)
    }

    /// The user's memory where the next bytes of the stream belong. Empty between pieces.
    pub fn place(&mut self) -> &mut [MaybeUninit<u8>] {
        let Some(Reading { rest, released: false, .. }) = self.reads.front() else {
            return &mut [];
        };
        let start = std::ptr::with_exposed_provenance_mut(rest.address);
        // SAFETY: `expect` was promised the destination, and the piece lies within it.
        unsafe { std::slice::from_raw_parts_mut(start, self.piece) }
    }

    /// Notes that the first `len` bytes of [`place`](Self::place) were filled.
    pub fn placed(&mut self, len: usize) {
        assert!(len <= self.piece);
        if let Some(Reading { rest, .. }) = self.reads.front_mut() {
            *rest = Region { address: rest.address + len, len: rest.len - len };
            self.piece -= len;
        }
    }

    /// Takes the next bytes of the stream, cut anywhere.
    pub fn feed(
        &mut self,
        mut bytes: &[u8],
        deliver: &mut impl FnMut(Arrival<'_>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        while !bytes.is_empty() {
            let used;
            if self.piece > 0 {
                used = self.piece.min(bytes.len());
                let place = self.place();
                let (place, kept) = (place.as_mut_ptr().cast(), used.min(place.len()));
                // SAFETY: the place has room for that much, and nothing else refers to it.
                unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), place, kept) };
                self.placed(used);
            } else if self.partial.is_empty() && extent(bytes)? <= bytes.len() {
                used = extent(bytes)?;
                self.dispatch(&bytes[..used], deliver)?;
            } else {
                let missing = extent(&self.partial)? - self.partial.len();
                used = missing.min(bytes.len());
                self.partial.reserve_exact(missing);
                self.partial.extend_from_slice(&bytes[..used]);
                if extent(&self.partial)? == self.partial.len() {
                    let frame = std::mem::take(&mut self.partial);
                    self.dispatch(&frame, deliver)?;
                }
            }
            bytes = &bytes[used..];
        }
        Ok(())
    }

    fn dispatch(
        &mut self,
        frame: &[u8],
        deliver: &mut impl FnMut(Arrival<'_>) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        let (header, payload) = Header::read_from_prefix(frame).map_err(|_| "a short frame")?;
        if header.kind < Header::BACKEND_KINDS {
            return deliver(Arrival::Frame(&header, &payload[..header.len as usize]));
        }
        match Own::parse(&header).ok_or("a frame of an unknown kind")? {
            Own::Read { region, len } => deliver(Arrival::Request { region, len }),
            Own::Piece { len } => {
                let fits = self.reads.front().is_some_and(|read| len <= read.rest.len as u64);
                self.piece = fits.then_some(len as usize).ok_or("more than was asked for")?;
                Ok(())
            }
            Own::End { whole } => {
                let Reading { id, rest, released } =
                    self.reads.pop_front().ok_or("the end of a read never begun")?;
                deliver(Arrival::ReadDone { id, whole: whole && rest.len == 0 && !released })
            }
        }
    }
}

/// The length of the frame that `bytes` begin, as far as they tell.
#[inline]
fn extent(bytes: &[u8]) -> Result<usize, Violation> {
    match Header::read_from_prefix(bytes) {
        Err(_) => Ok(HEADER),
        Ok((header, _)) if header.len as usize > MAX_PAYLOAD => Err("an oversized frame"),
        Ok((header, _)) => Ok(HEADER + header.payload().bytes()),
    }
}
