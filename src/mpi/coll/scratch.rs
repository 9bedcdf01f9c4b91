//! Temporary memory for the data that passes through a rank.

use std::mem::MaybeUninit;
use std::ops::Range;

use crate::datatype::Sink;
use crate::mpi::{Error, ErrorClass, Result};

/// Uninitialised bytes, which stay where they are when it moves. It must outlive every use of
/// the sinks and addresses that it gives out.
pub struct Scratch {
    _memory: Vec<MaybeUninit<u8>>,
    start: *mut u8,
    len: u64,
}

// SAFETY: `start` points into the vector, and nothing is accessed through a shared reference.
unsafe impl Send for Scratch {}
// SAFETY: as for `Send`.
unsafe impl Sync for Scratch {}

impl Scratch {
    /// Enough for any type that a user's operation may expect, vectors included.
    pub const ALIGNMENT: usize = 64;

    pub fn new(len: u64) -> Result<Self> {
        let mut memory = Vec::<MaybeUninit<u8>>::new();
        memory.try_reserve_exact((len as usize).saturating_add(Self::ALIGNMENT)).map_err(|_| {
            let message = format_args!("no memory for a collective's {len} bytes of working space");
            Error::new(ErrorClass::NoMem, message)
        })?;
        let start = memory.as_mut_ptr().cast::<u8>();
        let start = start.map_addr(|address| address.next_multiple_of(Self::ALIGNMENT));
        Ok(Self { _memory: memory, start, len })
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
