//! The memory that the two sides of a link share.

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;
use memmap2::MmapRaw;

use super::attention::Attention;
use super::copier::Board;
use super::ring::Ring;
use super::sync::AtomicU32;
use crate::memory;

/// One direction of a link. All zeros is its starting state, and any bytes are a valid value.
#[repr(C, align(4096))]
pub struct Lane {
    /// The receiver's.
    pub attention: CachePadded<Attention>,
    /// Nonzero once the sender has hung up, after which what it exposed may change.
    pub abandoned: CachePadded<AtomicU32>,
    /// The kind of an empty frame that follows all others when the link closes, unless it is zero.
    pub last_frame: AtomicU32,
    /// The receiver's reads of the sender's memory.
    pub board: Board,
    pub ring: Ring,
}

const SIZE: usize = size_of::<[Lane; 2]>();

/// Which end of a link a process is.
#[derive(Clone, Copy)]
pub enum Side {
    Caller = 0,
    Callee = 1,
}

/// Both lanes of a link, mapped.
pub struct Segment {
    outbound: NonNull<Lane>,
    inbound: NonNull<Lane>,
    _mapping: MmapRaw,
}

// SAFETY: the pointers are into the mapping, which any thread may use.
unsafe impl Send for Segment {}

/// Memory for a new link.
pub fn create() -> io::Result<OwnedFd> {
    memory::sealed_file("weft-link", SIZE)
}

pub fn check_support() -> io::Result<()> {
    create().map(drop)
}

impl Segment {
    pub fn map(file: &OwnedFd, side: Side) -> io::Result<Self> {
        let mapping = memory::map_sealed(file)?;
        if mapping.len() != SIZE {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let lane = |index| {
            let lanes = mapping.as_mut_ptr().cast::<Lane>();
            NonNull::new(lanes.wrapping_add(index)).ok_or(io::ErrorKind::InvalidData)
        };
        Ok(Self {
            outbound: lane(side as usize)?,
            inbound: lane(1 - side as usize)?,
            _mapping: mapping,
        })
    }

    #[inline(always)]
    pub fn outbound(&self) -> &Lane {
        // SAFETY: it is mapped and page-aligned, and all that the peer may change is in cells.
        unsafe { self.outbound.as_ref() }
    }

    #[inline(always)]
    pub fn inbound(&self) -> &Lane {
        // SAFETY: as for `outbound`.
        unsafe { self.inbound.as_ref() }
    }
}
