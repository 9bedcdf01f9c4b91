//! A slab whose keys go stale when their entry is removed.

use std::num::NonZeroU32;

/// Values addressed by [`Key`]. A removed entry's key finds nothing, even once its slot is reused.
#[derive(Debug)]
pub struct Table<T> {
    slots: Vec<Slot<T>>,
    vacant: Vec<u32>,
    first_generation: NonZeroU32,
}

#[derive(Debug)]
struct Slot<T> {
    generation: NonZeroU32,
    value: Option<T>,
}

/// Names an entry of a [`Table`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    index: u32,
    generation: NonZeroU32,
}

impl Key {
    /// Bits of a [short key](Self::short) that hold the index. The other seven hold the generation.
    const SHORT_INDEX_BITS: u32 = 24;
    /// How many entries short keys can tell apart.
    pub const SHORT_CAPACITY: usize = (1 << Self::SHORT_INDEX_BITS) - 1;

    /// The key as a number, which is never zero.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.generation.get()) << 32 | u64::from(self.index)
    }

    #[inline]
    pub fn from_bits(bits: u64) -> Option<Self> {
        Some(Self { index: bits as u32, generation: NonZeroU32::new((bits >> 32) as u32)? })
    }

    /// The key in 31 bits, for tables of at most [`Self::SHORT_CAPACITY`] entries.
    #[inline]
    pub fn short(self) -> u32 {
        (self.generation.get() & 0x7f) << Self::SHORT_INDEX_BITS | self.index
    }
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self::starting_at(NonZeroU32::MIN)
    }
}

impl<T> Table<T> {
    /// Tables whose generations start far apart do not know each other's keys.
    pub fn starting_at(first_generation: NonZeroU32) -> Self {
        Self { slots: Vec::new(), vacant: Vec::new(), first_generation }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    #[inline(always)]
    pub fn insert(&mut self, value: T) -> Key {
        self.insert_with(|| value)
    }

    /// Builds the value once its slot is known, which spares a large one a copy.
    #[inline(always)]
    pub fn insert_with(&mut self, make: impl FnOnce() -> T) -> Key {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        let slot = &mut self.slots[index as usize];
        // The slot is vacant, so there is nothing to drop.
        std::mem::forget(slot.value.replace(make()));
        Key { index, generation: slot.generation }
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        self.slots.push(Slot { generation: self.first_generation, value: None });
        (self.slots.len() - 1) as u32
    }

    #[inline(always)]
    pub fn get(&self, key: Key) -> Option<&T> {
        match self.slots.get(key.index as usize) {
            Some(Slot { generation, value: Some(value) }) if *generation == key.generation => {
                Some(value)
            }
            _ => None,
        }
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: Key) -> Option<&mut T> {
        match self.slots.get_mut(key.index as usize) {
            Some(Slot { generation, value: Some(value) }) if *generation == key.generation => {
                Some(value)
            }
            _ => None,
        }
    }

    /// The entry that [`Key::short`] names.
    pub fn get_short(&self, short: u32) -> Option<&T> {
        let index = short & Key::SHORT_CAPACITY as u32;
        let slot = self.slots.get(index as usize)?;
        slot.value.as_ref().filter(|_| Key { index, generation: slot.generation }.short() == short)
    }

    /// The entry that [`Key::short`] names, with its full key.
    #[inline]
    pub fn find_short(&mut self, short: u32) -> Option<(Key, &mut T)> {
        let index = short & Key::SHORT_CAPACITY as u32;
        let slot = self.slots.get_mut(index as usize)?;
        let key = Key { index, generation: slot.generation };
        Some((key, slot.value.as_mut()?)).filter(|_| key.short() == short)
    }

    #[inline]
    pub fn remove(&mut self, key: Key) -> Option<T> {
        let slot = self.slots.get_mut(key.index as usize)?;
        if slot.generation != key.generation || slot.value.is_none() {
            return None;
        }
        slot.generation = slot.generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        self.vacant.push(key.index);
        slot.value.take()
    }

    /// Removes the entry with a [short key](Key::short), if `extract` gives something from it.
    /// The entry is not dropped, so it must own nothing.
    #[inline(always)]
    pub fn forget_short_if<R>(
        &mut self,
        short: u32,
        extract: impl FnOnce(&T) -> Option<R>,
    ) -> Option<R> {
        let index = short & Key::SHORT_CAPACITY as u32;
        let slot = self.slots.get_mut(index as usize)?;
        if (Key { index, generation: slot.generation }).short() != short {
            return None;
        }
        let extracted = extract(slot.value.as_ref()?)?;
        std::mem::forget(slot.value.take());
        slot.generation = slot.generation.checked_add(1).unwrap_or(NonZeroU32::MIN);
        self.vacant.push(index);
        Some(extracted)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &T)> {
        self.slots.iter().zip(0..).filter_map(|(slot, index)| {
            Some((Key { index, generation: slot.generation }, slot.value.as_ref()?))
        })
    }

    /// The keys of the entries that `select` accepts.
    pub fn keys_where(&self, mut select: impl FnMut(&T) -> bool) -> Vec<Key> {
        self.iter().filter(|(_, value)| select(value)).map(|(key, _)| key).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stale_key_misses_the_slots_next_occupant() {
        let mut table = Table::default();
        let old = table.insert("old");
        assert_eq!(table.remove(old), Some("old"));
        let new = table.insert("new");
        assert_eq!(table.get(old), None);
        assert_eq!(table.remove(old), None);
        assert_eq!(table.find_short(old.short()), None);
        assert_eq!(table.find_short(new.short()), Some((new, &mut "new")));
        assert_eq!(Key::from_bits(new.to_bits()), Some(new));
        assert_eq!(table.len(), 1);
    }
}
