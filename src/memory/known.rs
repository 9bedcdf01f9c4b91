//! The ranges of this process whose end Weft will hear of, by address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};

use super::SharedMemory;
use crate::support::lock;

/// Declared ranges may overlap. One that is hidden behind this many others counts as unknown.
const MAX_OVERLAP: usize = 16;

/// By start and serial number.
static RANGES: Mutex<BTreeMap<(usize, u64), Arc<Known>>> = Mutex::new(BTreeMap::new());
static SERIALS: AtomicU64 = AtomicU64::new(0);

/// A range that stays mapped to the same pages until its keepers are told otherwise.
#[derive(Debug)]
pub(crate) struct Known {
    pub range: Range<usize>,
    /// No other range ever has it.
    pub serial: u64,
    arena: Option<SharedMemory>,
    process: u32,
    /// `None` once it has ended.
    keepers: Mutex<Option<Vec<Weak<dyn Keeper>>>>,
}

/// Keeps something that depends on known ranges.
pub(crate) trait Keeper: Send + Sync {
    /// The range is about to be freed. Any thread may call this.
    fn let_go(&self, serial: u64);
}

/// Makes a range known for as long as it lives.
#[derive(Debug)]
pub struct KnownRange(Option<Arc<Known>>);

/// Where some bytes lie in memory that peers can map.
#[derive(Clone, Debug)]
pub struct Place {
    /// Grant this, and send its key.
    pub memory: SharedMemory,
    /// From the start of `memory`.
    pub offset: usize,
}

impl Known {
    /// A range that holds all these bytes.
    #[inline]
    pub fn around(address: usize, len: usize) -> Option<Arc<Self>> {
        // Most programs never have any, and take no lock.
        if SERIALS.load(Relaxed) == 0 {
            return None;
        }
        let (end, ranges) = (address.checked_add(len)?, lock(&RANGES));
        let mut earlier = ranges.range(..=(address, u64::MAX)).rev().take(MAX_OVERLAP);
        earlier.find(|(_, known)| end <= known.range.end).map(|(_, known)| Arc::clone(known))
    }

    /// Has `keeper` told of the range's end. Returns false if that has begun.
    pub fn add_keeper(&self, keeper: Weak<dyn Keeper>) -> bool {
        let mut keepers = lock(&self.keepers);
        let Some(keepers) = keepers.as_mut() else { return false };
        keepers.retain(|other| other.strong_count() > 0 && !other.ptr_eq(&keeper));
        keepers.push(keeper);
        true
    }
}

impl KnownRange {
    /// Declares some of the application's own memory, as `MPI_Win_create` does.
    ///
    /// # Safety
    ///
    /// The bytes stay mapped to the same pages until the result is dropped, which it must be.
    pub unsafe fn declare(address: usize, len: usize) -> Self {
        if len == 0 || Place::of(address, len).is_some() {
            return Self(None);
        }
        Self::of_arena(address, len, None)
    }

    pub(super) fn of_arena(address: usize, len: usize, arena: Option<&SharedMemory>) -> Self {
        let serial = SERIALS.fetch_add(1, Relaxed);
        let known = Arc::new(Known {
            range: address..address.saturating_add(len),
            serial,
            arena: arena.cloned(),
            process: std::process::id(),
            keepers: Mutex::new(Some(Vec::new())),
        });
        lock(&RANGES).insert((address, serial), Arc::clone(&known));
        Self(Some(known))
    }
}

impl Drop for KnownRange {
    fn drop(&mut self) {
        let Some(known) = &self.0 else { return };
        lock(&RANGES).remove(&(known.range.start, known.serial));
        let keepers = lock(&known.keepers).take().unwrap_or_default();
        // A forked child would undo its parent's registrations.
        if !keepers.is_empty() && known.process == std::process::id() {
            keepers.iter().filter_map(Weak::upgrade).for_each(|one| one.let_go(known.serial));
        }
    }
}

impl Place {
    /// `None` unless the bytes lie within one [`Allocation`](super::Allocation) that is shareable.
    #[inline]
    pub fn of(address: usize, len: usize) -> Option<Self> {
        let memory = Known::around(address, len)?.arena.clone()?;
        Some(Self { offset: address - memory.as_ptr().addr(), memory })
    }
}
