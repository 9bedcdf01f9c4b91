//! Pages that other processes on the host can map.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};

use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::support::random::random_u64;

static ENDINGS: AtomicU64 = AtomicU64::new(0);

/// Shareable pages, mapped in this process until the last clone is dropped.
#[derive(Clone, Debug)]
pub struct SharedMemory(Arc<Mapped>);

#[derive(Debug)]
struct Mapped {
    key: MemoryKey,
    mapping: MmapRaw,
    /// Only the creator keeps it.
    file: Option<OwnedFd>,
}

/// Names a [`SharedMemory`] in any process. It opens nothing unless the memory was granted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, Immutable, IntoBytes, KnownLayout)]
#[repr(transparent)]
pub struct MemoryKey(pub(crate) u64);

impl MemoryKey {
    /// The key of no memory.
    pub const NONE: Self = Self(0);
}

/// Tells whether a [`SharedMemory`] still exists, without keeping it.
pub(crate) struct Witness(Weak<Mapped>);

impl SharedMemory {
    /// At least one zeroed byte, at the start of a page. A page takes memory once it is touched.
    pub fn create(len: usize) -> io::Result<Self> {
        let file = sealed_file("weft-memory", len.max(1))?;
        let (key, mapping) = (MemoryKey(random_u64()?.clamp(1, u64::MAX - 1)), map_sealed(&file)?);
        Ok(Self(Arc::new(Mapped { key, mapping, file: Some(file) })))
    }

    /// Maps what another process has created.
    pub(crate) fn open(key: MemoryKey, file: &OwnedFd) -> io::Result<Self> {
        Ok(Self(Arc::new(Mapped { key, mapping: map_sealed(file)?, file: None })))
    }

    /// Its name, which is the same in every process.
    pub fn key(&self) -> MemoryKey {
        self.0.key
    }

    /// Its first byte. Other processes may be using any of its bytes.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.0.mapping.as_mut_ptr()
    }

    /// Its length in bytes.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.0.mapping.len()
    }

    /// `None` unless this process created it.
    pub(crate) fn file(&self) -> Option<BorrowedFd<'_>> {
        self.0.file.as_ref().map(AsFd::as_fd)
    }

    pub(crate) fn witness(&self) -> Witness {
        Witness(Arc::downgrade(&self.0))
    }
}

impl Witness {
    pub fn has_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        if self.file.is_some() {
            ENDINGS.fetch_add(1, Release);
        }
    }
}

/// Changes whenever memory that this process created has ended.
pub(crate) fn endings() -> u64 {
    ENDINGS.load(Acquire)
}

/// Zeroed memory of a fixed size. It has no name, so it goes when its last user does.
pub(crate) fn sealed_file(label: &str, len: usize) -> io::Result<OwnedFd> {
    // Growing a file past this limit would raise SIGXFSZ.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| len as u64 > limit) {
        return Err(io::Error::other("it is larger than `ulimit -f` allows"));
    }
    let file = fs::memfd_create(label, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    fs::ftruncate(&file, len as u64)?;
    fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Maps the whole of a file, unless it could shrink, which would turn an access into SIGBUS.
pub(crate) fn map_sealed(file: &OwnedFd) -> io::Result<MmapRaw> {
    if !fs::fcntl_get_seals(file)?.contains(SealFlags::SHRINK) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    MmapOptions::new().map_raw(file)
}
