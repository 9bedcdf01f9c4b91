//! Type maps spelt out element by element, as the standard defines them, beside the real types.

use proptest::prelude::Rng;
use proptest::test_runner::TestRng;
use weft::datatype::{
    DarrayDimension, Datatype, Distribution, Order, Primitive, SubarrayDimension,
};

/// The displacement and size of each basic element.
type Elements = &'static [(i64, u64)];

/// The primitives tried, with their elements and their alignment.
const PRIMITIVES: &[(Primitive, Elements, i64)] = &[
    (Primitive::Byte, &[(0, 1)], 1),
    (Primitive::Short, &[(0, 2)], 2),
    (Primitive::Int, &[(0, 4)], 4),
    (Primitive::Double, &[(0, 8)], 8),
    (Primitive::CDoubleComplex, &[(0, 16)], 8),
    (Primitive::ShortInt, &[(0, 2), (4, 4)], 4),
    (Primitive::DoubleInt, &[(0, 8), (8, 4)], 8),
];

#[derive(Clone)]
pub struct Model {
    pub datatype: Datatype,
    /// The calls that made it, for the message of a failure.
    pub recipe: String,
    pub map: Map,
}

#[derive(Clone, Default)]
pub struct Map {
    /// Displacement, size, and the predefined type that it came from.
    pub elements: Vec<(i64, u64, Primitive)>,
    markers: Option<(i64, i64)>,
    natural: Option<(i64, i64)>,
    alignment: i64,
}

fn hull(a: Option<(i64, i64)>, b: Option<(i64, i64)>, shift: i64) -> Option<(i64, i64)> {
    let b = b.map(|b| (b.0 + shift, b.1 + shift));
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

impl Map {
    /// Places copies of maps at the given displacements.
    fn of<'a>(copies: impl IntoIterator<Item = (i64, &'a Map)>) -> Self {
        let mut map = Self::default();
        for (at, inner) in copies {
            map.elements.extend(inner.elements.iter().map(|e| (e.0 + at, e.1, e.2)));
            map.markers = hull(map.markers, inner.markers, at);
            map.natural = hull(map.natural, inner.natural, at);
            map.alignment = map.alignment.max(inner.alignment);
        }
        if let Some((lower, upper)) = &mut map.natural {
            *upper += (*lower - *upper).rem_euclid(map.alignment);
        }
        map
    }

    fn blocks<'a>(blocks: impl IntoIterator<Item = (u64, i64, &'a Map)>) -> Self {
        Self::of(blocks.into_iter().flat_map(|(length, at, inner)| {
            (0..length as i64).map(move |i| (at + i * inner.extent(), inner))
        }))
    }

    /// The items of an array whose indices `chosen` accepts in every dimension.
    fn select(&self, sizes: &[u64], order: Order, chosen: impl Fn(usize, u64) -> bool) -> Self {
        let total = sizes.iter().product::<u64>();
        let items = (0..total).filter(|item| {
            (0..sizes.len()).all(|d| {
                let faster = if order == Order::C { &sizes[d + 1..] } else { &sizes[..d] };
                chosen(d, item / faster.iter().product::<u64>() % sizes[d])
            })
        });
        Self {
            markers: Some((0, total as i64 * self.extent())),
            ..Self::of(items.map(|item| (item as i64 * self.extent(), self)))
        }
    }

    pub fn bounds(&self) -> (i64, i64) {
        self.markers.or(self.natural).unwrap_or((0, 0))
    }

    pub fn extent(&self) -> i64 {
        self.bounds().1 - self.bounds().0
    }

    /// The displacement of each packed byte of `count` items.
    pub fn bytes(&self, count: u64) -> Vec<i64> {
        let items = (0..count as i64).map(|item| item * self.extent());
        let item = |at| self.elements.iter().flat_map(move |e| at + e.0..at + e.0 + e.1 as i64);
        items.flat_map(item).collect()
    }
}

pub struct Random(pub TestRng);

impl Random {
    pub fn below(&mut self, limit: u64) -> u64 {
        self.0.next_u64() % limit
    }

    /// Mostly 1 to 3, sometimes 0, and sometimes large enough to need a loop of its own.
    pub fn count(&mut self, room: usize) -> u64 {
        let count = match self.below(16) {
            0 => 0,
            1..4 => 4 + self.below(70),
            _ => 1 + self.below(3),
        };
        count.min(room.max(1) as u64)
    }

    fn around_zero(&mut self, reach: u64) -> i64 {
        self.below(2 * reach + 1) as i64 - reach as i64
    }

    /// Favours the distances at which pieces touch, or only seem to.
    fn distance(&mut self, length: u64, inner: &Model) -> i64 {
        let items = length as i64;
        match self.below(8) {
            0 => 0,
            1 => items * inner.datatype.size() as i64,
            2 | 3 => items * inner.map.extent(),
            4 => -items * inner.map.extent(),
            5 => self.around_zero(4) * inner.map.extent(),
            _ => self.around_zero(40),
        }
    }

    /// A type of at most `depth` constructors, and of about `room` elements at most.
    pub fn model(&mut self, depth: u32, room: usize) -> Model {
        if depth == 0 {
            return self.primitive();
        }
        let kind = self.below(14);
        if kind < 3 {
            return self.structure(depth, room);
        }
        let inner = self.model(depth - 1, room / 2);
        let room = room / inner.map.elements.len().max(1);
        let (datatype, map, call) = match kind {
            3..7 => self.vector(&inner, room),
            7..10 => self.indexed(&inner, room),
            10 if room >= 8 => self.subarray(&inner),
            11 if room >= 8 => self.darray(&inner),
            12 => (Datatype::dup(&inner.datatype).unwrap(), inner.map, "dup".into()),
            _ => self.resized(&inner),
        };
        Model { datatype, map, recipe: format!("{call} of {}", inner.recipe) }
    }

    fn primitive(&mut self) -> Model {
        let (primitive, elements, alignment) =
            PRIMITIVES[self.below(PRIMITIVES.len() as u64) as usize];
        let last = elements[elements.len() - 1];
        let unpadded = Map {
            elements: elements.iter().map(|e| (e.0, e.1, primitive)).collect(),
            markers: None,
            natural: Some((0, last.0 + last.1 as i64)),
            alignment,
        };
        Model {
            datatype: Datatype::primitive(primitive),
            recipe: primitive.name().into(),
            map: Map::of([(0, &unpadded)]),
        }
    }

    fn structure(&mut self, depth: u32, room: usize) -> Model {
        let (mut lengths, mut starts, mut inners, mut next) = (vec![], vec![], vec![], 0);
        for _ in 0..self.count(5) {
            let depth = depth - 1 - self.below(2).min(u64::from(depth) - 1) as u32;
            let inner = self.model(depth, room / 2);
            let length = self.count(room / 2 / inner.map.elements.len().max(1));
            starts.push(next);
            next += self.distance(length, &inner);
            lengths.push(length);
            inners.push(inner);
        }
        let types: Vec<_> = inners.iter().map(|inner| inner.datatype.clone()).collect();
        let recipes: Vec<_> = inners.iter().map(|inner| inner.recipe.as_str()).collect();
        Model {
            datatype: Datatype::structure(&lengths, &starts, &types).unwrap(),
            recipe: format!("struct {lengths:?} {starts:?} of [{}]", recipes.join(", ")),
            map: Map::blocks((0..types.len()).map(|i| (lengths[i], starts[i], &inners[i].map))),
        }
    }

    fn vector(&mut self, inner: &Model, room: usize) -> (Datatype, Map, String) {
        let count = self.count(room);
        let length = self.count(room / count.max(1) as usize);
        let (old, extent) = (&inner.datatype, inner.map.extent());
        let (items, bytes) = (self.around_zero(length + 2), self.distance(length, inner));
        let (name, datatype, stride) = match self.below(5) {
            0 => ("contiguous", Datatype::contiguous(count * length, old), length as i64 * extent),
            1 | 2 => ("vector", Datatype::vector(count, length, items, old), items * extent),
            _ => ("hvector", Datatype::hvector(count, length, bytes, old), bytes),
        };
        let map = Map::blocks((0..count as i64).map(|i| (length, i * stride, &inner.map)));
        (datatype.unwrap(), map, format!("{name} {count} x {length}, {stride} bytes apart"))
    }

    fn indexed(&mut self, inner: &Model, room: usize) -> (Datatype, Map, String) {
        let (equal, in_bytes) = (self.below(2) == 0, self.below(2) == 0);
        let count = self.count(room);
        let room = room / count.max(1) as usize;
        let length = self.count(room);
        let (mut lengths, mut starts, mut next) = (vec![], vec![], self.around_zero(3));
        for _ in 0..count {
            let length = if equal { length } else { self.count(room) };
            lengths.push(length);
            starts.push(next);
            next += if in_bytes {
                self.distance(length, inner)
            } else {
                length as i64 + self.around_zero(3)
            };
        }
        let old = &inner.datatype;
        let (name, datatype) = match (equal, in_bytes) {
            (false, false) => ("indexed", Datatype::indexed(&lengths, &starts, old)),
            (false, true) => ("hindexed", Datatype::hindexed(&lengths, &starts, old)),
            (true, false) => ("indexed_block", Datatype::indexed_block(length, &starts, old)),
            (true, true) => ("hindexed_block", Datatype::hindexed_block(length, &starts, old)),
        };
        let unit = if in_bytes { 1 } else { inner.map.extent() };
        let map =
            Map::blocks(lengths.iter().zip(&starts).map(|(&n, at)| (n, at * unit, &inner.map)));
        (datatype.unwrap(), map, format!("{name} {lengths:?} {starts:?}"))
    }

    fn array(&mut self) -> (Vec<u64>, Order) {
        let dimensions = 1 + self.below(3);
        let sizes = (0..dimensions).map(|_| 1 + self.below(16 / dimensions)).collect();
        (sizes, [Order::C, Order::Fortran][self.below(2) as usize])
    }

    fn subarray(&mut self, inner: &Model) -> (Datatype, Map, String) {
        let (sizes, order) = self.array();
        let dimension = |&size: &u64| {
            let subsize = self.count(size as usize);
            SubarrayDimension { size, subsize, start: self.below(size - subsize + 1) }
        };
        let parts: Vec<_> = sizes.iter().map(dimension).collect();
        let chosen = |d: usize, i| (parts[d].start..parts[d].start + parts[d].subsize).contains(&i);
        let datatype = Datatype::subarray(&parts, order, &inner.datatype).unwrap();
        (datatype, inner.map.select(&sizes, order, chosen), format!("{parts:?} {order:?}"))
    }

    fn darray(&mut self, inner: &Model) -> (Datatype, Map, String) {
        let (sizes, order) = self.array();
        let dimension = |&size: &u64| {
            let (processes, extra) = (1 + self.below(3), self.below(3));
            let even = size.div_ceil(processes);
            let (distribution, block, length) = match self.below(5) {
                0 => (Distribution::None, None, size),
                1 => (Distribution::Block, None, even),
                2 => (Distribution::Block, Some(even + extra), even + extra),
                3 => (Distribution::Cyclic, None, 1),
                _ => (Distribution::Cyclic, Some(2 + extra), 2 + extra),
            };
            (DarrayDimension { size, distribution, block, processes }, length)
        };
        let (parts, lengths): (Vec<_>, Vec<_>) = sizes.iter().map(dimension).unzip();
        let grid_from = |d: usize| parts[d..].iter().map(|part| part.processes).product::<u64>();
        let rank = self.below(grid_from(0));
        let chosen = |d: usize, i| {
            i / lengths[d] % parts[d].processes == rank % grid_from(d) / grid_from(d + 1)
        };
        let datatype =
            Datatype::darray(grid_from(0), rank, &parts, order, &inner.datatype).unwrap();
        (
            datatype,
            inner.map.select(&sizes, order, chosen),
            format!("rank {rank} in {parts:?} {order:?}"),
        )
    }

    fn resized(&mut self, inner: &Model) -> (Datatype, Map, String) {
        let (lower, extent) = (self.around_zero(9), self.distance(1, inner));
        let map = Map { markers: Some((lower, lower + extent)), ..inner.map.clone() };
        let datatype = Datatype::resized(lower, extent, &inner.datatype).unwrap();
        (datatype, map, format!("resized {lower} {extent}"))
    }
}
