//! Temporary memory for the data that passes through a rank.

use std::cell::RefCell;
use std::mem::{self, MaybeUninit};
use std::ops::Range;

use crate::datatype::{Sink, Source};
use crate::mpi::{Error, ErrorClass, Result};

type Memory = Vec<MaybeUninit<u8>>;

/// A thread keeps as many blocks as an algorithm uses at once, so that neither small collectives
/// nor the segments of large ones allocate.
const KEPT: usize = 6;
const LARGEST_KEPT: usize = 1 << 20;

thread_local! {
    /// The oldest comes first.
    static IDLE: RefCell<Vec<Memory>> = const { RefCell::new(Vec::new()) };
}

/// Uninitialised bytes, which stay where they are when it moves. It must outlive every use of
/// the sinks and addresses that it gives out.
pub struct Scratch {
    memory: Memory,
    start: *mut u8,
    len: u64,
}

// SAFETY: `start` points into the vector. It makes no reference to the bytes, and each algorithm
// orders its own uses of the sinks.
unsafe impl Send for Scratch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Scratch {}

impl Scratch {
    /// Enough for any type that a user's operation may expect, vectors included.
    pub const ALIGNMENT: usize = 64;

    pub fn new(len: u64) -> Result<Self> {
        let capacity = (len as usize).max(1024).saturating_add(Self::ALIGNMENT);
        let reuse = |idle: &RefCell<Vec<Memory>>| {
            let mut idle = idle.borrow_mut();
            let index = idle.iter().rposition(|memory| memory.capacity() >= capacity)?;
            Some(idle.remove(index))
        };
        let mut memory = IDLE.try_with(reuse).ok().flatten().unwrap_or_default();
        memory.try_reserve_exact(capacity).map_err(|_| {
            let message = format_args!("no memory for a collective's {len} bytes of working space");
            Error::new(ErrorClass::NoMem, message)
        })?;
        let start = memory.as_mut_ptr().cast::<u8>();
        let start = start.map_addr(|address| address.next_multiple_of(Self::ALIGNMENT));
        Ok(Self { memory, start, len })
    }

    /// A packed copy of some bytes of `source`.
    pub fn copy_of(source: &Source, bytes: Range<u64>) -> Result<Self> {
        let copy = Self::new(bytes.end - bytes.start)?;
        copy.whole().copy_part(0, source, bytes.start, copy.len);
        Ok(copy)
    }

    pub fn start(&self) -> *mut u8 {
        self.start
    }

    pub fn whole(&self) -> Sink {
        self.part(0..self.len)
    }

    pub fn part(&self, bytes: Range<u64>) -> Sink {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        // SAFETY: the range is in the allocation, to which there is no reference. An algorithm
        // reads only what it has filled, and its rounds end before its scratch space does.
        unsafe {
            Sink::bytes(self.start.add(bytes.start as usize), (bytes.end - bytes.start) as usize)
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.memory.capacity() <= LARGEST_KEPT + Self::ALIGNMENT {
            // A thread that is ending keeps nothing.
            let _ = IDLE.try_with(|idle| {
                let mut idle = idle.borrow_mut();
                if idle.len() == KEPT {
                    idle.remove(0);
                }
                idle.push(mem::take(&mut self.memory));
            });
        }
    }
}

/// Some packed bytes of a buffer as a message of their own: in place if the buffer is one run, and
/// otherwise by a copy.
pub struct Piece<'a> {
    buffer: &'a Sink,
    at: u64,
    sink: Sink,
    staging: Option<Scratch>,
}

impl<'a> Piece<'a> {
    pub fn new(buffer: &'a Sink, bytes: Range<u64>) -> Result<Self> {
        let (at, len) = (bytes.start, bytes.end - bytes.start);
        if let Some(sink) = buffer.run_at(at, len) {
            return Ok(Self { buffer, at, sink, staging: None });
        }
        let staging = Scratch::new(len)?;
        Ok(Self { buffer, at, sink: staging.whole(), staging: Some(staging) })
    }

    /// Where its bytes are after [`pack`](Self::pack), and must be before [`unpack`](Self::unpack).
    pub fn sink(&self) -> Sink {
        self.sink.clone()
    }

    pub fn pack(&self) {
        if self.staging.is_some() {
            self.sink.copy_part(0, &self.buffer.as_source(), self.at, self.sink.len());
        }
    }

    pub fn unpack(&self) {
        if self.staging.is_some() {
            self.buffer.copy_part(self.at, &self.sink.as_source(), 0, self.sink.len());
        }
    }
}

/// Cuts `0..len` into ranges of at most `step`, which is not 0. There is always one.
#[inline]
pub fn segments(len: u64, step: u64) -> impl Iterator<Item = Range<u64>> {
    let from = move |start: u64| start..len.min(start.saturating_add(step));
    std::iter::successors(Some(from(0)), move |last| (last.end < len).then(|| from(last.end)))
}
