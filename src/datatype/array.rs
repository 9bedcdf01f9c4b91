//! Parts of multidimensional arrays: subarrays and distributed arrays.

use super::layout::Layout;
use super::{Constructor, Datatype, Error};

/// How a multidimensional array is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

/// One dimension of a subarray.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SubarrayDimension {
    /// The length of the whole array.
    pub size: u64,
    /// The length of the part, which may be 0.
    pub subsize: u64,
    /// The first index of the part.
    pub start: u64,
}

/// One dimension of a distributed array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DarrayDimension {
    /// The length of the whole array.
    pub size: u64,
    /// How its indices are dealt out.
    pub distribution: Distribution,
    /// The length of a block, or `None` for the distribution's default.
    pub block: Option<u64>,
    /// The length of the process grid.
    pub processes: u64,
}

/// How the indices of one dimension are dealt out to processes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// One block each, by default of the smallest length that covers the dimension.
    Block,
    /// Blocks in turn, by default of length 1.
    Cyclic,
    /// The whole dimension is one block, whatever length is given.
    None,
}

impl Datatype {
    /// A box within an array of `inner`. Its bounds are those of the whole array.
    pub fn subarray(
        dimensions: &[SubarrayDimension],
        order: Order,
        inner: &Self,
    ) -> Result<Self, Error> {
        check("subarray", dimensions, SubarrayDimension::fault)?;
        Self::new(Constructor::Subarray {
            dimensions: dimensions.into(),
            order,
            inner: inner.clone(),
        })
    }

    /// The share of process `rank`, among `size`, of an array of `inner`. The process grid is
    /// row-major in either `order`. The bounds are those of the whole array.
    pub fn darray(
        size: u64,
        rank: u64,
        dimensions: &[DarrayDimension],
        order: Order,
        inner: &Self,
    ) -> Result<Self, Error> {
        check("darray", dimensions, DarrayDimension::fault)?;
        let grid = || dimensions.iter().map(|dimension| dimension.processes);
        if grid().try_fold(1, u64::checked_mul) != Some(size) {
            let grid: Vec<u64> = grid().collect();
            return Err(Error::Argument(format!(
                "the darray's process grid is {grid:?}, whose product must be the number of processes, {size}"
            )));
        }
        if rank >= size {
            return Err(Error::Argument(format!(
                "the darray's rank is {rank}, but must be below the number of processes, {size}"
            )));
        }
        Self::new(Constructor::Darray {
            size,
            rank,
            dimensions: dimensions.into(),
            order,
            inner: inner.clone(),
        })
    }
}

fn check<D>(what: &str, dimensions: &[D], fault: fn(&D) -> Option<String>) -> Result<(), Error> {
    if dimensions.is_empty() {
        return Err(Error::Argument(format!("a {what} needs at least one dimension")));
    }
    for (index, dimension) in dimensions.iter().enumerate() {
        if let Some(fault) = fault(dimension) {
            return Err(Error::Argument(format!("dimension {index} of the {what} {fault}")));
        }
    }
    Ok(())
}

impl SubarrayDimension {
    fn fault(&self) -> Option<String> {
        let Self { size, subsize, start } = *self;
        (subsize > size || start > size - subsize).then(|| {
            format!("takes {subsize} items from index {start}, but the array has only {size}")
        })
    }
}

impl DarrayDimension {
    fn fault(&self) -> Option<String> {
        let Self { size, processes, .. } = *self;
        if processes == 0 {
            return Some("has no processes; it needs at least one".into());
        }
        let block = self.block_length();
        if block == 0 {
            return Some("has blocks of length 0; give a positive length or the default".into());
        }
        (self.distribution == Distribution::Block && block.saturating_mul(processes) < size).then(|| {
            format!("has {size} items, more than {processes} blocks of {block} hold; use longer blocks")
        })
    }

    fn block_length(&self) -> u64 {
        match self.distribution {
            Distribution::Block => self.block.unwrap_or(self.size.div_ceil(self.processes).max(1)),
            Distribution::Cyclic => self.block.unwrap_or(1),
            Distribution::None => self.size.max(1),
        }
    }

    fn share(&self, coordinate: u64) -> Selection {
        let length = self.block_length();
        let start = length.saturating_mul(coordinate).min(self.size);
        let period = length.saturating_mul(self.processes);
        let (cycles, rest) = ((self.size - start) / period, (self.size - start) % period);
        Selection {
            size: self.size,
            start,
            length: length.min(self.size),
            period: period.min(self.size),
            blocks: cycles + u64::from(rest >= length),
            tail: if rest < length { rest } else { 0 },
        }
    }
}

/// The indices chosen among `size`: from `start`, once in each `period`, come `blocks` blocks of
/// `length`, and then a shorter one of `tail`.
struct Selection {
    size: u64,
    start: u64,
    length: u64,
    period: u64,
    blocks: u64,
    tail: u64,
}

pub(super) fn subarray<L: Layout>(
    dimensions: &[SubarrayDimension],
    order: Order,
    inner: &Datatype,
) -> Option<L> {
    let selections = dimensions.iter().rev().map(|dimension| Selection {
        size: dimension.size,
        start: dimension.start,
        length: dimension.subsize,
        period: 0,
        blocks: 1,
        tail: 0,
    });
    select(selections.collect(), order, inner)
}

pub(super) fn darray<L: Layout>(
    mut rank: u64,
    dimensions: &[DarrayDimension],
    order: Order,
    inner: &Datatype,
) -> Option<L> {
    let selections = dimensions.iter().rev().map(|dimension| {
        let coordinate = rank % dimension.processes;
        rank /= dimension.processes;
        dimension.share(coordinate)
    });
    select(selections.collect(), order, inner)
}

/// Takes the selections with the last dimension first.
fn select<L: Layout>(mut selections: Vec<Selection>, order: Order, inner: &Datatype) -> Option<L> {
    if order == Order::Fortran {
        selections.reverse();
    }
    let (mut layout, mut stride) = (L::inner(inner), inner.extent());
    for Selection { size, start, length, period, blocks, tail } in selections {
        let bytes = move |index: u64| i64::try_from(index).ok()?.checked_mul(stride);
        let whole = layout.clone().repeat(length, stride)?.repeat(blocks, bytes(period)?)?;
        layout = match tail {
            0 => whole,
            _ => {
                let last = layout.repeat(tail, stride)?.shift(bytes(blocks * period)?);
                L::join([Some(whole), last].into_iter())?
            }
        }
        .shift(bytes(start)?)?;
        stride = bytes(size)?;
    }
    layout.resize(0, stride)
}
