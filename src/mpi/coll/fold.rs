//! Combining a packed operand from every rank in one place, with the brackets of a butterfly. So an
//! allreduce's bits do not depend on its algorithm.

use std::ops::Range;

use super::operands::Reducer;
use super::scratch::Scratch;
use crate::datatype::Sink;
use crate::mpi::Result;

/// For operands that are all at hand. The first ranks pair up, which leaves a power of two
/// of seats, and those form a balanced tree.
pub struct Fold<'a> {
    reducer: &'a Reducer<'a>,
    seats: u32,
    pairs: u32,
    /// Room for a partial result at each level of the tree that needs one.
    partials: Option<Scratch>,
}

impl<'a> Fold<'a> {
    /// For at least two ranks, and operands of up to `len` bytes.
    #[inline]
    pub fn new(reducer: &'a Reducer<'a>, size: u32, len: u64) -> Result<Self> {
        let (levels, seats) = (size.next_power_of_two().ilog2() - 1, 1 << size.ilog2());
        let partials = (levels > 0).then(|| Scratch::new(u64::from(levels) * len)).transpose()?;
        Ok(Self { reducer, seats, pairs: size - seats, partials })
    }

    /// `out` is one run, apart from every operand.
    #[inline]
    pub fn all(&self, operand: &impl Fn(u32) -> Sink, units: u64, out: &Sink) -> Result<()> {
        if units == 0 { Ok(()) } else { self.tree(operand, units, 0..self.seats, out, 0) }
    }

    /// Of seats that hold at least two ranks. Partial results from `level` on are free.
    fn tree(
        &self,
        operand: &impl Fn(u32) -> Sink,
        units: u64,
        seats: Range<u32>,
        out: &Sink,
        level: u64,
    ) -> Result<()> {
        let combine = |left, right| self.reducer.combine_packed(left, right, out, units);
        let Range { start, end } = seats;
        if end - start == 1 {
            return combine(operand(2 * start), operand(2 * start + 1));
        }
        let middle = start.midpoint(end);
        let lone =
            |seat| (end - start == 2 && seat >= self.pairs).then(|| operand(seat + self.pairs));
        let left = match lone(start) {
            Some(left) => left,
            None => self.tree(operand, units, start..middle, out, level).map(|()| out.clone())?,
        };
        let right = match (lone(middle), &self.partials) {
            (Some(right), _) => right,
            (None, partials) => {
                let partials = partials.as_ref().expect("more than two ranks have partials");
                let right = partials.part(level * out.len()..(level + 1) * out.len());
                self.tree(operand, units, middle..end, &right, level + 1).map(|()| right)?
            }
        };
        combine(left, right)
    }
}

/// For operands that come one by one. If they come in the order of a ring, it holds at most two for
/// each level of the tree.
pub struct Partials<'a> {
    reducer: &'a Reducer<'a>,
    size: u32,
    units: u64,
    /// The root is node 1, and the children of node `n` are `2n` and `2n + 1`.
    nodes: Vec<(u64, Scratch)>,
}

impl<'a> Partials<'a> {
    pub fn new(reducer: &'a Reducer<'a>, size: u32, units: u64) -> Self {
        Self { reducer, size, units, nodes: Vec::new() }
    }

    pub fn add(&mut self, rank: u32, operand: Scratch) -> Result<()> {
        let (rank, seats) = (u64::from(rank), 1 << self.size.ilog2());
        let pairs = u64::from(self.size) - seats;
        let mut node = if rank < 2 * pairs { 2 * seats + rank } else { seats + rank - pairs };
        while let Some(at) = self.nodes.iter().position(|&(other, _)| other == node ^ 1) {
            let (_, sibling) = self.nodes.swap_remove(at);
            let (left, right) =
                if node % 2 == 0 { (&operand, &sibling) } else { (&sibling, &operand) };
            self.reducer.combine_packed(
                left.whole(),
                right.whole(),
                &operand.whole(),
                self.units,
            )?;
            node /= 2;
        }
        self.nodes.push((node, operand));
        Ok(())
    }

    /// The result, once every operand has come.
    pub fn whole(&self) -> Option<Sink> {
        self.nodes.first().filter(|(node, _)| *node == 1).map(|(_, result)| result.whole())
    }
}
