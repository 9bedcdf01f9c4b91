//! The table from handles to objects. Looking up takes no lock and counts no reference.
//!
//! A user's handle is 32 bits: `1`, the kind (4), the slot's generation (5) and its index (22).
//! A predefined handle is found by an index that its ABI derives from it.

use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard};

use crate::abi::predefined_index;
use crate::state::lock;

/// Set in every handle that is not predefined.
pub const USER: u32 = 1 << 31;
const KIND_SHIFT: u32 = 27;
const INDEX_BITS: u32 = 22;
const GENERATION: u32 = (1 << KIND_SHIFT) - (1 << INDEX_BITS);
/// How many objects of one kind can exist at once.
pub const CAPACITY: usize = 1 << INDEX_BITS;
const CHUNK: usize = 2048;
/// A slot rests until this many others are free, so a freed handle stays invalid for at least
/// 32 generations times this many frees.
const RESTING: usize = 1024;

/// Owns the objects of one kind. A zeroed table is empty, and so takes no room in the library.
pub struct Table<T: 'static> {
    predefined: [Slot<T>; 256],
    chunks: [AtomicPtr<[Slot<T>; CHUNK]>; CAPACITY / CHUNK],
    spare: Mutex<Option<Spare>>,
}

struct Slot<T> {
    /// The one handle that names `object`.
    handle: AtomicUsize,
    object: AtomicPtr<T>,
}

#[derive(Default)]
struct Spare {
    /// Slots from this index on have never been used.
    fresh: u32,
    /// Freed handles, oldest first.
    freed: VecDeque<u32>,
}

/// The kind of object that `handle` claims to name, if it has the form of a user's handle.
pub fn kind_of(handle: usize) -> Option<u32> {
    let handle = u32::try_from(handle).ok()?;
    (handle & USER != 0).then_some((handle & !USER) >> KIND_SHIFT)
}

impl<T> Slot<T> {
    const fn empty() -> Self {
        Self { handle: AtomicUsize::new(0), object: AtomicPtr::new(null_mut()) }
    }

    fn fill(&self, handle: usize, object: T) {
        self.object.store(Box::into_raw(Box::new(object)), Ordering::Relaxed);
        // Pairs with the acquire in `Table::slot`.
        self.handle.store(handle, Ordering::Release);
    }

    fn take(&self) -> Option<Box<T>> {
        self.handle.store(0, Ordering::Relaxed);
        let object = self.object.swap(null_mut(), Ordering::Acquire);
        // SAFETY: it came from `Box::into_raw` in `fill`, and only one swap gets it.
        (!object.is_null()).then(|| unsafe { Box::from_raw(object) })
    }
}

impl<T: Send + Sync> Table<T> {
    pub const fn new() -> Self {
        Self {
            predefined: [const { Slot::empty() }; 256],
            chunks: [const { AtomicPtr::new(null_mut()) }; CAPACITY / CHUNK],
            spare: Mutex::new(None),
        }
    }

    /// The object that `handle` names.
    ///
    /// # Safety
    /// The reference must not be used after `handle` is removed.
    #[inline(always)]
    pub unsafe fn get(&self, handle: usize) -> Option<&T> {
        let object = self.slot(handle)?.object.load(Ordering::Relaxed);
        // SAFETY: a slot holds null or a live box, which the caller does not outlast.
        unsafe { object.as_ref() }
    }

    #[inline(always)]
    fn slot(&self, handle: usize) -> Option<&Slot<T>> {
        let holds = |slot: &&Slot<T>| slot.handle.load(Ordering::Acquire) == handle;
        let predefined = Some(&self.predefined[predefined_index(handle)]).filter(holds);
        predefined.or_else(|| self.user_slot(handle).filter(holds))
    }

    #[inline(always)]
    fn user_slot(&self, handle: usize) -> Option<&Slot<T>> {
        let index = handle % CAPACITY;
        // SAFETY: chunks are never freed.
        let chunk = unsafe { self.chunks[index / CHUNK].load(Ordering::Acquire).as_ref() }?;
        Some(&chunk[index % CHUNK])
    }

    /// Makes the predefined `handle` name `object`, for good or until it is withdrawn.
    pub fn define(&self, handle: usize, object: T) {
        let slot = &self.predefined[predefined_index(handle)];
        assert!(slot.handle.load(Ordering::Relaxed) == 0, "{handle:#x} is defined twice");
        slot.fill(handle, object);
    }

    /// Makes a predefined handle invalid. Its object stays, in case another thread is using it.
    pub fn withdraw(&self, handle: usize) {
        self.predefined[predefined_index(handle)].handle.store(0, Ordering::Relaxed);
    }

    /// Stores the object that `make` builds for a new handle, unless the table is full.
    pub fn insert(&self, kind: u32, make: impl FnOnce(u32) -> T) -> Option<u32> {
        let handle = self.allocate(kind)?;
        self.user_slot(handle as usize)?.fill(handle as usize, make(handle));
        Some(handle)
    }

    fn allocate(&self, kind: u32) -> Option<u32> {
        let mut spare = self.lock();
        let spare = spare.get_or_insert_default();
        let index = spare.fresh as usize;
        if spare.freed.len() > RESTING || index == CAPACITY {
            let old = spare.freed.pop_front()?;
            return Some(old & !GENERATION | old.wrapping_add(1 << INDEX_BITS) & GENERATION);
        }
        if index.is_multiple_of(CHUNK) {
            let chunk = Box::into_raw(Box::new([const { Slot::empty() }; CHUNK]));
            // Pairs with the acquire in `user_slot`.
            self.chunks[index / CHUNK].store(chunk, Ordering::Release);
        }
        spare.fresh += 1;
        Some(USER | kind << KIND_SHIFT | index as u32)
    }

    /// Takes out the object of a user's handle.
    pub fn remove(&self, handle: usize) -> Option<Box<T>> {
        let mut spare = self.lock();
        let slot = self.user_slot(handle)?;
        let object = (slot.handle.load(Ordering::Relaxed) == handle).then(|| slot.take())??;
        spare.as_mut()?.freed.push_back(handle as u32);
        Some(object)
    }

    fn lock(&self) -> MutexGuard<'_, Option<Spare>> {
        lock(&self.spare)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(table: &Table<u32>, handle: usize) -> Option<u32> {
        // SAFETY: the value is copied at once.
        unsafe { table.get(handle) }.copied()
    }

    #[test]
    fn only_the_exact_handle_finds_an_object() {
        static TABLE: Table<u32> = Table::new();
        TABLE.define(0x101, 7);
        let user = TABLE.insert(2, |_| 8).unwrap() as usize;
        assert_eq!((read(&TABLE, 0x101), read(&TABLE, user)), (Some(7), Some(8)));
        for bit in 0..usize::BITS {
            assert_eq!(read(&TABLE, 0x101 ^ 1 << bit), None);
            assert_eq!(read(&TABLE, user ^ 1 << bit), None);
        }
        assert_eq!(read(&TABLE, 0), None);
        assert!(TABLE.remove(0x101).is_none() && TABLE.remove(0).is_none());
        assert_eq!(read(&TABLE, user), Some(8));
    }

    #[test]
    fn a_freed_handle_stays_invalid_while_slots_are_reused() {
        static TABLE: Table<u32> = Table::new();
        let freed = TABLE.insert(15, |_| 0).unwrap() as usize;
        assert!(TABLE.remove(freed).is_some());
        for round in 0..32 * RESTING as u32 {
            let handle = TABLE.insert(15, |_| round).unwrap() as usize;
            assert_eq!(kind_of(handle), Some(15));
            assert!(handle % CAPACITY <= RESTING);
            assert!(read(&TABLE, freed).is_none() && TABLE.remove(freed).is_none());
            assert_eq!(TABLE.remove(handle).as_deref(), Some(&round));
        }
    }
}
