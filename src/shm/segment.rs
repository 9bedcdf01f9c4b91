//! The memory that the two sides of a link share.

use std::io;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;

use crossbeam_utils::CachePadded;
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};

use super::attention::Attention;
use super::copier::Board;
use super::ring::Ring;
use super::sync::AtomicU32;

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

/// Memory for a new link. It has no name, so it goes when its last user does.
pub fn create() -> io::Result<OwnedFd> {
    let memory = fs::memfd_create("weft-link", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&memory, SIZE as u64)?;
    fs::fcntl_add_seals(&memory, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(memory)
}

pub fn check_support() -> io::Result<()> {
    create().map(drop)
}

impl Segment {
    pub fn map(memory: &OwnedFd, side: Side) -> io::Result<Self> {
        // Memory that could shrink would turn an access into SIGBUS.
        let sealed = fs::fcntl_get_seals(memory)?.contains(SealFlags::SHRINK);
        if !sealed || fs::fstat(memory)?.st_size != SIZE as i64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mapping = MmapOptions::new().len(SIZE).map_raw(memory)?;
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
