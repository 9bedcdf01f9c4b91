//! Values cached on an object, under keys with copy and delete callbacks.
//!
//! Callbacks run with nothing locked, and may use the very attributes that they were called for.

mod typed;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use typed::AttributeKey;
pub(crate) use typed::Untyped;

use super::calls::call_back;
use crate::support::lock;

/// What a binding's keys do. A key is known by its address, and lives as long as its attributes.
pub trait Callbacks {
    /// The object, as the callbacks know it.
    type Owner;
    /// What is cached.
    type Value: Clone;
    /// A callback's failure.
    type Error;

    /// The value for a duplicate of `owner`, if it gets one.
    fn copy(
        &self,
        owner: &Self::Owner,
        value: &Self::Value,
    ) -> Result<Option<Self::Value>, Self::Error>;

    /// Hears that a value is going. A failure keeps it.
    fn delete(&self, owner: &Self::Owner, value: &Self::Value) -> Result<(), Self::Error>;
}

/// One object's attributes, in the order in which they were set.
pub struct Attributes<K: Callbacks>(Mutex<Vec<Arc<Entry<K>>>>);

struct Entry<K: Callbacks> {
    key: Arc<K>,
    value: K::Value,
    /// While its delete callback runs, it can be read but not deleted again.
    leaving: AtomicBool,
}

impl<K: Callbacks> Default for Attributes<K> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Callbacks> Attributes<K> {
    /// The value under `key`.
    pub fn get(&self, key: &Arc<K>) -> Option<K::Value> {
        self.last(|entry| Arc::ptr_eq(&entry.key, key)).map(|entry| entry.value.clone())
    }

    /// Deletes the value under `key`, if there is one, and stores this one.
    pub fn set(&self, owner: &K::Owner, key: &Arc<K>, value: K::Value) -> Result<(), K::Error> {
        self.delete(owner, key)?;
        self.push(key, value);
        Ok(())
    }

    /// Deletes the value under `key`, if there is one.
    pub fn delete(&self, owner: &K::Owner, key: &Arc<K>) -> Result<(), K::Error> {
        // Threads that set one key at once may have left several.
        let count = lock(&self.0).iter().filter(|entry| Arc::ptr_eq(&entry.key, key)).count();
        (0..count)
            .map_while(|_| self.claim(|entry| Arc::ptr_eq(&entry.key, key)))
            .try_for_each(|entry| self.delete_claimed(owner, &entry))
    }

    /// Gives `duplicate` what the copy callbacks choose, up to the first that fails.
    pub fn copy_to(&self, owner: &K::Owner, duplicate: &Self) -> Result<(), K::Error> {
        let entries = lock(&self.0).clone();
        for entry in entries {
            // An earlier callback may have deleted it.
            if !entry.leaving.load(Relaxed)
                && let Some(value) = call_back(|| entry.key.copy(owner, &entry.value))?
            {
                duplicate.push(&entry.key, value);
            }
        }
        Ok(())
    }

    /// Deletes them all, the newest first, up to the first whose callback fails.
    pub fn clear(&self, owner: &K::Owner) -> Result<(), K::Error> {
        while let Some(entry) = self.claim(|_| true) {
            self.delete_claimed(owner, &entry)?;
        }
        Ok(())
    }

    /// Like [`clear`](Self::clear), but it goes on after a failure, and returns the first.
    pub fn discard(&self, owner: &K::Owner) -> Result<(), K::Error> {
        let mut result = Ok(());
        while let Some(entry) = self.claim(|_| true) {
            result = result.and(call_back(|| entry.key.delete(owner, &entry.value)));
            self.remove(&entry);
        }
        result
    }

    /// Whether a delete callback is running.
    pub fn is_deleting(&self) -> bool {
        self.last(|entry| entry.leaving.load(Relaxed)).is_some()
    }

    fn last(&self, wanted: impl Fn(&Entry<K>) -> bool) -> Option<Arc<Entry<K>>> {
        lock(&self.0).iter().rfind(|entry| wanted(entry)).cloned()
    }

    fn claim(&self, wanted: impl Fn(&Entry<K>) -> bool) -> Option<Arc<Entry<K>>> {
        self.last(|entry| wanted(entry) && !entry.leaving.swap(true, Relaxed))
    }

    fn delete_claimed(&self, owner: &K::Owner, entry: &Arc<Entry<K>>) -> Result<(), K::Error> {
        let result = call_back(|| entry.key.delete(owner, &entry.value));
        match result {
            Ok(()) => self.remove(entry),
            Err(_) => entry.leaving.store(false, Relaxed),
        }
        result
    }

    fn push(&self, key: &Arc<K>, value: K::Value) {
        let entry = Entry { key: Arc::clone(key), value, leaving: AtomicBool::new(false) };
        lock(&self.0).push(Arc::new(entry));
    }

    /// The caller's reference keeps the value from being dropped under the lock.
    fn remove(&self, entry: &Arc<Entry<K>>) {
        lock(&self.0).retain(|other| !Arc::ptr_eq(other, entry));
    }
}
