//! Random nested types, cut at random bytes, behave as their type maps say.

use std::ops::Range;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use weft::datatype::{Sink, Source};

use crate::model::{Model, Random};

const CASES: u64 = 2500;

/// Checks some number of items of each of many types. Case `n` is the same in every run.
fn for_random_types(check: impl Fn(&mut Random, &Model, u64)) {
    for case in 0..CASES {
        let seed = case.to_le_bytes().repeat(4);
        let mut random = Random(TestRng::from_seed(RngAlgorithm::ChaCha, &seed));
        let model = random.model(1 + case as u32 % 5, 600);
        let count = random.count(1000 / model.map.elements.len().max(1));
        println!("case {case}: {count} of {}", model.recipe);
        check(&mut random, &model, count);
    }
}

/// Ranges that cover `0..len`, in no order.
fn cuts(random: &mut Random, len: usize) -> Vec<Range<usize>> {
    let mut ends = vec![0, len];
    ends.extend((0..random.below(8)).map(|_| random.below(len as u64 + 1) as usize));
    ends.sort();
    let mut ranges: Vec<_> = ends.windows(2).map(|pair| pair[0]..pair[1]).collect();
    ranges.sort_by_cached_key(|_| random.below(100));
    ranges
}

fn span(bytes: &[i64]) -> Range<i64> {
    *bytes.iter().min().unwrap_or(&0)..bytes.iter().max().map_or(0, |last| last + 1)
}

fn noise(random: &mut Random, len: usize) -> Vec<u8> {
    let mut block = vec![0; 1021];
    random.0.fill_bytes(&mut block);
    let mut bytes = block.repeat(len / block.len() + 1);
    bytes.truncate(len);
    bytes
}

/// Memory around some items, and where in it each of their packed bytes lies.
struct Memory {
    bytes: Vec<u8>,
    origin: isize,
    places: Vec<usize>,
}

impl Memory {
    /// `None` for the few types that are spread over too much memory.
    fn new(random: &mut Random, model: &Model, count: u64) -> Option<Self> {
        const MARGIN: i64 = 64;
        let displacements = model.map.bytes(count);
        let span = span(&displacements);
        let (origin, len) = (MARGIN - span.start, span.end - span.start + 2 * MARGIN);
        (len < 4 << 20).then(|| Self {
            bytes: noise(random, len as usize),
            origin: origin as isize,
            places: displacements.iter().map(|at| (at + origin) as usize).collect(),
        })
    }

    fn sink(&mut self, model: &Model, count: u64) -> Sink {
        let base = self.bytes.as_mut_ptr().wrapping_offset(self.origin);
        // SAFETY: the items lie within `bytes`, which the tests leave alone while they use the sink.
        unsafe { Sink::typed(base, count, &model.datatype) }.unwrap()
    }

    fn gather(&self) -> Vec<u8> {
        self.places.iter().map(|&place| self.bytes[place]).collect()
    }

    /// The memory as it would be after unpacking `packed` from offset `start`.
    fn scatter(&self, start: usize, packed: &[u8]) -> Vec<u8> {
        let mut bytes = self.bytes.clone();
        for (&place, &byte) in self.places[start..].iter().zip(packed) {
            bytes[place] = byte;
        }
        bytes
    }

    /// A message that changes every byte, and agrees with itself where the items overlap.
    fn message(&self) -> Vec<u8> {
        self.gather().iter().map(|byte| !byte).collect()
    }
}

#[test]
fn sizes_and_bounds() {
    for_random_types(|_, Model { datatype, map, .. }, count| {
        let (item, all) = (map.bytes(1), map.bytes(count));
        assert_eq!(datatype.size(), item.len() as u64);
        assert_eq!((datatype.lower_bound(), datatype.extent()), (map.bounds().0, map.extent()));
        let start = datatype.true_lower_bound();
        assert_eq!(start..start + datatype.true_extent(), span(&item));
        assert_eq!(datatype.span(count), Ok(span(&all)));
        assert_eq!(
            datatype.is_contiguous(count),
            all.windows(2).all(|pair| pair[0] + 1 == pair[1])
        );
        if let Some(&(_, _, first)) = map.elements.first() {
            let uniform = map.elements.iter().all(|element| element.2 == first);
            assert_eq!(datatype.uniform_primitive(), uniform.then_some(first));
        }
    });
}

#[test]
fn elements_of_partial_messages() {
    for_random_types(|random, Model { datatype, map, .. }, _| {
        assert_eq!(datatype.elements(), map.elements.len() as u64);
        let mut bytes = 0;
        for (elements, &(_, size, _)) in (0..).zip(map.elements.iter().chain(&map.elements)) {
            assert_eq!(datatype.elements_in(bytes), Some(elements));
            assert_eq!(datatype.bytes_of_elements(elements), Some(bytes));
            let whole = elements % datatype.elements() == 0;
            assert_eq!(datatype.count_in(bytes), whole.then(|| elements / datatype.elements()));
            if size > 1 {
                assert_eq!(datatype.elements_in(bytes + 1 + random.below(size - 1)), None);
            }
            bytes += size;
        }
    });
}

#[test]
fn runs_of_any_range() {
    for_random_types(|random, model, count| {
        let bytes = model.map.bytes(count);
        for cut in cuts(random, bytes.len()) {
            let runs = model.datatype.runs(cut.start as u64..cut.end as u64).unwrap();
            let expected =
                bytes[cut].chunk_by(|a, b| a + 1 == *b).map(|run| (run[0], run.len() as u64));
            assert_eq!(runs.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
        }
    });
}

#[test]
fn reading_and_writing_any_range() {
    for_random_types(|random, model, count| {
        let Some(mut memory) = Memory::new(random, model, count) else {
            return;
        };
        for cut in cuts(random, memory.places.len()) {
            let mut guarded = vec![0xA5; cut.len() + 128];
            let mut expected = guarded.clone();
            expected[64..][..cut.len()].copy_from_slice(&memory.gather()[cut.clone()]);
            let source = memory.sink(model, count).as_source();
            source.read(cut.start as u64, &mut guarded[64..][..cut.len()]);
            assert!(guarded == expected, "reading {cut:?}");

            let message = &memory.message()[cut.clone()];
            let expected = memory.scatter(cut.start, message);
            memory.sink(model, count).write(cut.start as u64, message);
            assert!(memory.bytes == expected, "writing {cut:?}");
        }
    });
}

#[test]
fn copying_between_types() {
    for_random_types(|random, model, count| {
        let other = random.model(2, 600);
        let other_count = random.count(1000 / other.map.elements.len().max(1));
        let from = Memory::new(random, model, count);
        let Some((mut from, mut to)) = from.zip(Memory::new(random, &other, other_count)) else {
            return;
        };
        let mut places = to.places.clone();
        places.sort();
        if places.windows(2).any(|pair| pair[0] == pair[1]) {
            return;
        }
        let expected = to.scatter(0, &from.gather());
        let source: Source = from.sink(model, count).as_source();
        to.sink(&other, other_count).copy_from(&source);
        assert!(to.bytes == expected, "into {other_count} of {}", other.recipe);
    });
}
