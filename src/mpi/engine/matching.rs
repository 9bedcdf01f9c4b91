//! The two queues of MPI matching: receives waiting for messages, and messages waiting for receives.
//!
//! Most matches are near the head of a queue, so each starts as a plain list. Entries that a search
//! had to pass over move to a hash index, once, which makes every search take constant time on
//! average. All indexed entries are older than all listed ones, so order is kept.

use std::cell::Cell;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use slab::Slab;

use crate::support::fifo::Fifo;

/// Passing over more entries than this indexes them.
const SHALLOW: usize = 8;
/// An emptied index with room for more entries than this is freed.
const MAX_SPARE: usize = 8192;

/// A source and a tag, either of which may be a wildcard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pattern(u64);

impl Pattern {
    const ANY_SOURCE: u64 = 0xffff_ffff << 32;
    const ANY_TAG: u64 = 0xffff_ffff;
    /// Clear in every number, and set in a wildcard.
    const WILD_BITS: u64 = 0x8000_0000_8000_0000;

    /// Numbers are below 2^31, and `None` is a wildcard.
    #[inline]
    pub fn new(source: Option<u32>, tag: Option<u32>) -> Self {
        Self(
            source.map_or(Self::ANY_SOURCE, |source| u64::from(source) << 32)
                | tag.map_or(Self::ANY_TAG, u64::from),
        )
    }

    /// A message's source and tag, as they came over a link.
    #[inline]
    pub fn exact(bits: u64) -> Self {
        Self(bits & !Self::WILD_BITS)
    }

    #[inline]
    pub fn to_bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub fn source(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn tag(self) -> u32 {
        self.0 as u32
    }

    /// The patterns that accept this message, in order of [`shape`](Self::shape).
    #[inline]
    fn widenings(self) -> [Self; 4] {
        [0, Self::ANY_TAG, Self::ANY_SOURCE, u64::MAX].map(|wild| Self(self.0 | wild))
    }

    /// Which of the two are wildcards.
    #[inline]
    fn shape(self) -> usize {
        (self.source() >> 31 << 1 | self.tag() >> 31) as usize
    }

    #[inline(always)]
    pub fn accepts(self, message: Self) -> bool {
        // Spreads each wildcard's top bit over its half.
        let wild = ((self.0 & Self::WILD_BITS) >> 31) * Self::ANY_TAG;
        self.0 == message.0 | wild
    }
}

/// Receives, each waiting with a pattern.
pub type Posted<T> = Queue<T, 1>;
/// Messages, each of which four patterns accept.
pub type Unexpected<T> = Queue<T, 4>;

/// Entries in order of arrival. Once indexed, each is on `LISTS` lists.
pub struct Queue<T, const LISTS: usize> {
    listed: Fifo<(Pattern, T)>,
    /// Never empty.
    index: Option<Box<Index<T, LISTS>>>,
    /// An emptied index, kept because a queue that was deep once tends to be deep again.
    spare: Option<Box<Index<T, LISTS>>>,
}

enum Place {
    Listed(usize),
    Indexed(usize),
}

impl<T> Posted<T> {
    /// Removes the oldest receive that accepts `message`.
    #[inline(always)]
    pub fn take(&mut self, message: Pattern) -> Option<T> {
        if self.index.is_none() && self.listed.get(0)?.0.accepts(message) {
            return self.listed.pop().map(|(_, value)| value);
        }
        self.take_deeper(message)
    }

    #[inline(never)]
    fn take_deeper(&mut self, message: Pattern) -> Option<T> {
        if let Some(index) =
            self.index.as_mut().filter(|index| index.wildcards == 0 && index.nodes.len() > 1)
            && let Some(value) = index.take_if_alone(message)
        {
            return Some(value);
        }
        let indexed = self.index.as_ref().and_then(|index| {
            let patterns = &message.widenings()[..if index.wildcards > 0 { 4 } else { 1 }];
            let heads = patterns.iter().filter_map(|pattern| index.heads.get(pattern).copied());
            heads.min_by_key(|&node| index.nodes[node as usize].age)
        });
        let place = self.or_scan(indexed, |pattern| pattern.accepts(message))?;
        self.remove(place)
    }
}

impl<T> Unexpected<T> {
    /// Removes the oldest message that `pattern` accepts.
    #[inline(always)]
    pub fn take(&mut self, pattern: Pattern) -> Option<T> {
        if self.index.is_none() && pattern.accepts(self.listed.get(0)?.0) {
            return self.listed.pop().map(|(_, value)| value);
        }
        let place = self.locate(pattern)?;
        self.remove(place)
    }

    /// Removes the oldest message of all, if `pattern` accepts it and `consume` answers for it.
    #[inline(always)]
    pub fn take_first<R>(
        &mut self,
        pattern: Pattern,
        consume: impl FnOnce(&T) -> Option<R>,
    ) -> Option<R> {
        let (message, value) = self.listed.get(0).filter(|_| self.index.is_none())?;
        let consumed = if pattern.accepts(*message) { consume(value)? } else { return None };
        self.listed.pop();
        Some(consumed)
    }

    /// The oldest message that `pattern` accepts.
    pub fn find(&mut self, pattern: Pattern) -> Option<&T> {
        match self.locate(pattern)? {
            Place::Listed(position) => Some(&self.listed.get(position)?.1),
            Place::Indexed(node) => Some(&self.index.as_ref()?.nodes[node].value),
        }
    }

    #[inline(never)]
    fn locate(&mut self, pattern: Pattern) -> Option<Place> {
        let indexed = self.index.as_ref().and_then(|index| index.heads.get(&pattern).copied());
        self.or_scan(indexed, |message| pattern.accepts(message))
    }
}

impl<T, const LISTS: usize> Default for Queue<T, LISTS> {
    fn default() -> Self {
        Self { listed: Fifo::default(), index: None, spare: None }
    }
}

impl<T, const LISTS: usize> Queue<T, LISTS> {
    #[inline(always)]
    pub fn push(&mut self, pattern: Pattern, value: T) {
        self.push_with(
            pattern,
            #[inline(always)]
            || value,
        );
    }

    /// Builds the entry in place, and lends it.
    #[inline(always)]
    pub fn push_with(&mut self, pattern: Pattern, make: impl FnOnce() -> T) -> &mut T {
        &mut self
            .listed
            .push_with(
                #[inline(always)]
                || (pattern, make()),
            )
            .1
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.listed.len() == 0 && self.index.is_none()
    }

    pub fn len(&self) -> usize {
        self.listed.len() + self.index.as_ref().map_or(0, |index| index.nodes.len())
    }

    /// Every entry, roughly from the oldest.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        let indexed = self.index.iter().flat_map(|index| &index.nodes).map(|(_, node)| &node.value);
        indexed.chain(self.listed.iter().map(|(_, value)| value))
    }

    /// Removes an entry with exactly this pattern that `select` picks.
    pub fn withdraw(&mut self, pattern: Pattern, select: impl Fn(&T) -> bool) -> Option<T> {
        let indexed = self.index.as_ref().and_then(|index| {
            let first = *index.heads.get(&pattern)?;
            let next = |&node: &u32| {
                Some(index.nodes[node as usize].links[0].next).filter(|&next| next != first)
            };
            std::iter::successors(Some(first), next)
                .find(|&node| select(&index.nodes[node as usize].value))
        });
        let listed =
            || self.listed.iter().position(|(own, value)| *own == pattern && select(value));
        let place = indexed
            .map(|node| Place::Indexed(node as usize))
            .or_else(|| listed().map(Place::Listed))?;
        self.remove(place)
    }

    /// Like [`withdraw`](Self::withdraw), which takes the oldest.
    pub fn withdraw_newest(&mut self, pattern: Pattern, select: impl Fn(&T) -> bool) -> Option<T> {
        let newest = Cell::new(std::ptr::null());
        self.withdraw(pattern, |value| {
            if select(value) {
                newest.set(value);
            }
            false
        });
        self.withdraw(pattern, |value| std::ptr::eq(value, newest.get()))
    }

    /// Removes everything, in no particular order.
    pub fn take_all(&mut self) -> impl Iterator<Item = T> + use<T, LISTS> {
        let Self { mut listed, index, .. } = std::mem::take(self);
        let indexed = index.into_iter().flat_map(|index| index.nodes).map(|(_, node)| node.value);
        indexed.chain(std::iter::from_fn(move || listed.pop()).map(|(_, value)| value))
    }

    /// The indexed match if there is one, or else the first listed one.
    fn or_scan(
        &mut self,
        indexed: Option<u32>,
        matches: impl Fn(Pattern) -> bool,
    ) -> Option<Place> {
        if let Some(node) = indexed {
            return Some(Place::Indexed(node as usize));
        }
        let found = self.listed.iter().position(|&(pattern, _)| matches(pattern));
        let passed = found.unwrap_or(self.listed.len());
        if passed <= SHALLOW {
            return found.map(Place::Listed);
        }
        let fresh = || self.spare.take().unwrap_or_else(|| Box::new(Index::with_capacity(passed)));
        let index = self.index.get_or_insert_with(fresh);
        (0..passed)
            .filter_map(|_| self.listed.pop())
            .for_each(|(pattern, value)| index.push(pattern, value));
        found.map(|_| Place::Listed(0))
    }

    fn remove(&mut self, place: Place) -> Option<T> {
        match place {
            Place::Listed(position) => self.listed.remove(position).map(|(_, value)| value),
            Place::Indexed(node) => {
                let value = self.index.as_mut()?.remove(node);
                if let Some(mut index) = self.index.take_if(|index| index.nodes.is_empty()) {
                    index.nodes.clear();
                    index.heads.clear();
                    self.spare = Some(index).filter(|index| index.nodes.capacity() <= MAX_SPARE);
                }
                Some(value)
            }
        }
    }
}

/// Circular lists, oldest first, found by pattern.
struct Index<T, const LISTS: usize> {
    nodes: Slab<Node<T, LISTS>>,
    heads: FxHashMap<Pattern, u32>,
    pushed: u64,
    /// Entries whose own pattern has a wildcard.
    wildcards: usize,
}

struct Node<T, const LISTS: usize> {
    value: T,
    pattern: Pattern,
    age: u64,
    links: [Links; LISTS],
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

impl<T> Index<T, 1> {
    /// Removes the entry with this pattern, in one lookup, if it is the only one.
    #[inline]
    fn take_if_alone(&mut self, pattern: Pattern) -> Option<T> {
        let Entry::Occupied(head) = self.heads.entry(pattern) else { return None };
        let node = *head.get();
        (self.nodes[node as usize].links[0].next == node)
            .then(|| self.nodes.remove(head.remove() as usize).value)
    }
}

impl<T, const LISTS: usize> Index<T, LISTS> {
    fn with_capacity(entries: usize) -> Self {
        let heads = FxHashMap::with_capacity_and_hasher(entries, Default::default());
        Self { nodes: Slab::with_capacity(entries), heads, pushed: 0, wildcards: 0 }
    }

    fn push(&mut self, pattern: Pattern, value: T) {
        let node = self.nodes.vacant_key() as u32;
        let mut links = [Links { previous: node, next: node }; LISTS];
        for (list, key) in pattern.widenings().into_iter().take(LISTS).enumerate() {
            let head = *self.heads.entry(key).or_insert(node);
            if head != node {
                let tail =
                    std::mem::replace(&mut self.nodes[head as usize].links[list].previous, node);
                self.nodes[tail as usize].links[list].next = node;
                links[list] = Links { previous: tail, next: head };
            }
        }
        self.nodes.insert(Node { value, pattern, age: self.pushed, links });
        self.pushed += 1;
        self.wildcards += usize::from(pattern.shape() != 0);
    }

    fn remove(&mut self, node: usize) -> T {
        let Node { value, pattern, links, .. } = self.nodes.remove(node);
        self.wildcards -= usize::from(pattern.shape() != 0);
        for (list, (key, Links { previous, next })) in
            pattern.widenings().into_iter().zip(links).enumerate()
        {
            if next as usize == node {
                self.heads.remove(&key);
                continue;
            }
            self.nodes[previous as usize].links[list].next = next;
            self.nodes[next as usize].links[list].previous = previous;
            if let Entry::Occupied(mut head) = self.heads.entry(key)
                && *head.get() as usize == node
            {
                head.insert(next);
            }
        }
        value
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[derive(Clone, Debug)]
    enum Step {
        Arrive(u32, u32),
        Post(Option<u32>, Option<u32>),
        Probe(Option<u32>, Option<u32>),
        CancelReceive(usize),
        CancelSend(usize),
    }

    fn steps() -> impl Strategy<Value = Vec<Step>> {
        let pattern =
            || (prop::option::weighted(0.85, 0..3u32), prop::option::weighted(0.85, 0..12u32));
        // Runs of one kind make the queues deep.
        let run = prop_oneof![
            prop::collection::vec((0..3u32, 0..12u32).prop_map(|(s, t)| Step::Arrive(s, t)), 1..40),
            prop::collection::vec(pattern().prop_map(|(s, t)| Step::Post(s, t)), 1..40),
            prop::collection::vec(pattern().prop_map(|(s, t)| Step::Probe(s, t)), 1..4),
            (0..50usize).prop_map(|n| vec![Step::CancelReceive(n), Step::CancelSend(n)]),
        ];
        prop::collection::vec(run, 1..16).prop_map(|runs| runs.concat())
    }

    proptest! {
        #![proptest_config(crate::support::seeded::cases(500))]

        #[test]
        fn matches_as_two_plain_lists_do(steps in steps()) {
            let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
            let mut receives: Vec<(Option<u32>, Option<u32>, usize)> = Vec::new();
            let mut messages: Vec<(u32, u32, usize)> = Vec::new();
            let fits = |wanted: Option<u32>, got: u32| wanted.is_none_or(|wanted| wanted == got);
            for (id, step) in steps.into_iter().enumerate() {
                match step {
                    Step::Arrive(source, tag) => {
                        let pattern = Pattern::new(Some(source), Some(tag));
                        let at = receives.iter().position(|r| fits(r.0, source) && fits(r.1, tag));
                        prop_assert_eq!(posted.take(pattern), at.map(|at| receives.remove(at).2));
                        if at.is_none() {
                            messages.push((source, tag, id));
                            unexpected.push(pattern, id);
                        }
                    }
                    Step::Post(source, tag) => {
                        let pattern = Pattern::new(source, tag);
                        let at = messages.iter().position(|m| fits(source, m.0) && fits(tag, m.1));
                        prop_assert_eq!(unexpected.take(pattern), at.map(|at| messages.remove(at).2));
                        if at.is_none() {
                            receives.push((source, tag, id));
                            posted.push(pattern, id);
                        }
                    }
                    Step::Probe(source, tag) => {
                        let first = messages.iter().find(|m| fits(source, m.0) && fits(tag, m.1));
                        prop_assert_eq!(unexpected.find(Pattern::new(source, tag)), first.map(|m| &m.2));
                    }
                    Step::CancelReceive(at) if at < receives.len() => {
                        let (source, tag, id) = receives.remove(at);
                        prop_assert_eq!(posted.withdraw(Pattern::new(source, tag), |&v| v == id), Some(id));
                    }
                    Step::CancelSend(at) if at < messages.len() => {
                        let (source, tag, id) = messages.remove(at);
                        let pattern = Pattern::new(Some(source), Some(tag));
                        prop_assert_eq!(unexpected.withdraw(pattern, |&v| v == id), Some(id));
                    }
                    _ => {}
                }
            }
            prop_assert_eq!(posted.take_all().count(), receives.len());
            prop_assert_eq!(unexpected.take_all().count(), messages.len());
        }
    }
}
