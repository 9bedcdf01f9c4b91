//! The size and bounds of a type map, with every step checked for overflow.

use super::layout::{self, Layout};
use super::{Constructor, Datatype, Primitive};

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: u64,
    pub elements: u64,
    /// The true bounds. Zero if there is no data.
    pub data: Interval,
    pub bounds: Interval,
    bounds_from: BoundsFrom,
    alignment: u64,
    single_run: bool,
    /// Each byte lies above the one that is packed before it.
    pub ascends: bool,
}

/// When parts are joined, only the bounds of the highest kind among them count.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum BoundsFrom {
    Nothing,
    Data,
    Markers,
}

impl Shape {
    const EMPTY: Self = Self {
        size: 0,
        elements: 0,
        data: Interval::ZERO,
        bounds: Interval::ZERO,
        bounds_from: BoundsFrom::Nothing,
        alignment: 1,
        single_run: true,
        ascends: true,
    };

    pub fn of(constructor: &Constructor) -> Option<Self> {
        let mut shape: Self = layout::evaluate(constructor)?;
        if shape.bounds_from == BoundsFrom::Data {
            let padded = (shape.bounds.width() as u64).next_multiple_of(shape.alignment);
            let lower = shape.bounds.lower;
            shape.bounds = Interval::new(lower, lower.checked_add_unsigned(padded)?)?;
        }
        Some(shape)
    }

    /// The largest count whose data is one run, and does not overflow.
    pub fn single_run_limit(&self) -> u64 {
        if self.size == 0 {
            u64::MAX
        } else if self.single_run && self.bounds.width() == self.size as i64 {
            (i64::MAX - self.data.lower.max(0)) as u64 / self.size
        } else {
            self.single_run.into()
        }
    }

    fn append(mut self, next: Self) -> Option<Self> {
        if next.bounds_from > self.bounds_from {
            (self.bounds, self.bounds_from) = (next.bounds, next.bounds_from);
        } else if next.bounds_from == self.bounds_from {
            self.bounds = self.bounds.hull(next.bounds)?;
        }
        if self.size == 0 {
            (self.data, self.single_run, self.ascends) = (next.data, next.single_run, next.ascends);
        } else if next.size > 0 {
            self.single_run &= next.single_run && self.data.upper == next.data.lower;
            self.ascends &= next.ascends && self.data.upper <= next.data.lower;
            self.data = self.data.hull(next.data)?;
        }
        self.size = scaled(self.size + next.size, 1)?;
        self.elements += next.elements;
        self.alignment = self.alignment.max(next.alignment);
        Some(self)
    }

    /// Changes those intervals that hold something.
    fn moved(mut self, change: impl Fn(Interval) -> Option<Interval>) -> Option<Self> {
        if self.size > 0 {
            self.data = change(self.data)?;
        }
        if self.bounds_from != BoundsFrom::Nothing {
            self.bounds = change(self.bounds)?;
        }
        Some(self)
    }
}

impl Layout for Shape {
    fn element(primitive: Primitive) -> Self {
        let size = primitive.size();
        let data = Interval { lower: 0, upper: size as i64 };
        Self {
            size,
            elements: 1,
            data,
            bounds: data,
            bounds_from: BoundsFrom::Data,
            alignment: primitive.alignment(),
            single_run: true,
            ascends: true,
        }
    }

    fn inner(datatype: &Datatype) -> Self {
        datatype.0.shape
    }

    fn shift(self, bytes: i64) -> Option<Self> {
        self.moved(|old| {
            Interval::new(old.lower.checked_add(bytes)?, old.upper.checked_add(bytes)?)
        })
    }

    fn repeat(mut self, count: u64, stride: i64) -> Option<Self> {
        if count == 0 {
            return Some(Self::EMPTY);
        }
        self.single_run &= count == 1 || self.size == 0 || stride == self.size as i64;
        self.ascends &= count == 1 || self.size == 0 || stride >= self.data.width();
        self.size = scaled(self.size, count)?;
        self.elements *= count;
        self.moved(|old| old.repeated(count, stride))
    }

    fn join(mut parts: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        parts.try_fold(Self::EMPTY, |whole, part| whole.append(part?))
    }

    fn resize(mut self, lower_bound: i64, extent: i64) -> Option<Self> {
        self.bounds = Interval::new(lower_bound, lower_bound.checked_add(extent)?)?;
        self.bounds_from = BoundsFrom::Markers;
        Some(self)
    }
}

/// `size * count`, if MPI's signed counts can hold it.
#[inline]
pub(super) fn scaled(size: u64, count: u64) -> Option<u64> {
    size.checked_mul(count).filter(|&total| total <= i64::MAX as u64)
}

/// Two displacements whose difference does not overflow. Markers may put `upper` below `lower`.
#[derive(Clone, Copy)]
pub(super) struct Interval {
    pub lower: i64,
    pub upper: i64,
}

impl Interval {
    const ZERO: Self = Self { lower: 0, upper: 0 };

    fn new(lower: i64, upper: i64) -> Option<Self> {
        upper.checked_sub(lower).map(|_| Self { lower, upper })
    }

    #[inline]
    pub fn width(self) -> i64 {
        self.upper - self.lower
    }

    fn hull(self, other: Self) -> Option<Self> {
        Self::new(self.lower.min(other.lower), self.upper.max(other.upper))
    }

    /// The hull of `count` copies, of which there is at least one.
    pub fn repeated(self, count: u64, stride: i64) -> Option<Self> {
        let reach = i64::try_from(i128::from(count - 1) * i128::from(stride)).ok()?;
        Self::new(self.lower.checked_add(reach.min(0))?, self.upper.checked_add(reach.max(0))?)
    }
}
