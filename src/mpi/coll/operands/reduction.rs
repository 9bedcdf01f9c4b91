//! The vectors that an algorithm computes on, and the arithmetic on them.

use std::ops::Range;

use super::{Arithmetic, Reducer, Vector, allocate, footprint};
use crate::datatype::{Sink, Source};
use crate::mpi::Result;
use crate::mpi::calls::call_back;
use crate::mpi::coll::scratch::Scratch;

/// The work on one window of a [`Reducer`]'s units, which bounds its memory. It takes only vectors
/// that it gave out, and parts within [`all`](Self::all).
pub(in crate::mpi::coll) struct Reduction<'a> {
    reducer: &'a Reducer<'a>,
    first: u64,
    units: u64,
    vectors: [Option<Vector>; 3],
    memory: [Option<Scratch>; 3],
    /// The output is in the receive buffer.
    direct: bool,
}

const OUTPUT: usize = 0;
const SPARE: usize = 1;
const EXTRA: usize = 2;

impl Reducer<'_> {
    /// The work on these units.
    #[inline]
    pub fn window(&self, units: Range<u64>) -> Reduction<'_> {
        assert!(units.start <= units.end && units.end <= self.units);
        let (first, units) = (units.start, units.end - units.start);
        let memory = [None, None, None];
        let mut window =
            Reduction { reducer: self, first, units, vectors: [None; 3], memory, direct: false };
        // In place, a result that moves would overwrite operands that are still needed.
        let wanted = self.wanted_units();
        let stays = wanted.start == 0 || !self.operands.is_in_place();
        if !self.staged && stays && wanted.start <= first && first + units <= wanted.end {
            let output = self.within(self.operands.receive, first - wanted.start);
            (window.vectors[OUTPUT], window.direct) = (Some(output), true);
        }
        window
    }
}

impl Reduction<'_> {
    #[inline]
    pub fn all(&self) -> Range<u64> {
        0..self.units
    }

    /// This rank's contribution, which is not written unless it is also the output. Ask only once,
    /// and first.
    #[inline]
    pub fn input(&mut self) -> Result<Vector> {
        let &Reducer { ref operands, unit, staged, .. } = self.reducer;
        let buffer = operands.send.unwrap_or(operands.receive);
        if !staged {
            return Ok(self.reducer.within(buffer, self.first));
        }
        let (input, items) = (self.output()?, operands.items(buffer, operands.count)?.as_source());
        self.sink(input, &self.all())?.copy_part(0, &items, self.first * unit, self.units * unit);
        Ok(input)
    }

    /// Where the result is built: in the receive buffer, if that has the right form.
    #[inline]
    pub fn output(&mut self) -> Result<Vector> {
        self.vector(OUTPUT)
    }

    /// A vector that is neither the input nor the output.
    #[inline]
    pub fn spare(&mut self) -> Result<Vector> {
        self.vector(SPARE)
    }

    /// A second spare, which [`landing`](Self::landing) leaves alone.
    pub fn extra(&mut self) -> Result<Vector> {
        self.vector(EXTRA)
    }

    /// Where to receive an operand that is to be combined with `own` into the output. A user's
    /// function overwrites its right operand, so the left one cannot be in the output.
    #[inline]
    pub fn landing(&mut self, own: Vector, is_left: bool) -> Result<Vector> {
        let output = self.output()?;
        let overwritten = is_left && matches!(self.reducer.arithmetic, Arithmetic::User(_));
        if own == output || overwritten { self.spare() } else { Ok(output) }
    }

    #[inline]
    fn vector(&mut self, slot: usize) -> Result<Vector> {
        if let Some(vector) = self.vectors[slot] {
            return Ok(vector);
        }
        let (scratch, vector) = allocate(match self.reducer.arithmetic {
            Arithmetic::Packed(_) => 0..(self.units * self.reducer.unit).into(),
            Arithmetic::User(_) => footprint(self.reducer.operands.datatype, self.units)?,
        })?;
        (self.memory[slot], self.vectors[slot]) = (Some(scratch), Some(vector));
        Ok(vector)
    }

    #[inline]
    pub fn sink(&self, vector: Vector, part: &Range<u64>) -> Result<Sink> {
        let reducer = self.reducer;
        let (start, count) = (reducer.address(vector, part.start), part.end - part.start);
        // SAFETY: the part lies in a buffer that the caller vouched for, or in `self.memory`, which
        // outlives the algorithm's rounds.
        Ok(unsafe {
            match reducer.arithmetic {
                Arithmetic::Packed(_) => Sink::bytes(start, (count * reducer.unit) as usize),
                Arithmetic::User(_) => Sink::typed(start, count, reducer.operands.datatype)?,
            }
        })
    }

    #[inline]
    pub fn source(&self, vector: Vector, part: &Range<u64>) -> Result<Source> {
        Ok(self.sink(vector, part)?.as_source())
    }

    #[inline]
    pub fn copy(&self, from: Vector, to: Vector, part: &Range<u64>) -> Result<()> {
        if from != to {
            self.sink(to, part)?.copy_from(&self.source(from, part)?);
        }
        Ok(())
    }

    /// Sets a part of `out` to `left ∘ right`. If `out` is `left`, `right` may be overwritten.
    #[inline]
    pub fn combine(
        &self,
        left: Vector,
        right: Vector,
        out: Vector,
        part: &Range<u64>,
    ) -> Result<()> {
        let at = |vector| self.reducer.address(vector, part.start);
        let count = part.end - part.start;
        match self.reducer.arithmetic {
            _ if count == 0 || self.reducer.unit == 0 => {}
            // SAFETY: all three hold this part, and two vectors are either the same or apart.
            Arithmetic::Packed(kernel) => unsafe {
                kernel(at(left), at(right), at(out), count as usize);
            },
            Arithmetic::User(function) if out == left => {
                call_back(|| function(at(left), at(right), count));
                self.copy(right, out, part)?;
            }
            Arithmetic::User(function) => {
                self.copy(right, out, part)?;
                call_back(|| function(at(left), at(out), count));
            }
        }
        Ok(())
    }

    /// Puts what this rank wants of the result in the receive buffer, unless it is there.
    #[inline]
    pub fn deliver(&self, result: Vector) -> Result<()> {
        if self.direct && self.vectors[OUTPUT] == Some(result) {
            return Ok(());
        }
        let (wanted, unit) = (self.reducer.wanted_units(), self.reducer.unit);
        let (start, end) = (wanted.start.max(self.first), wanted.end.min(self.first + self.units));
        if start < end {
            let part = self.source(result, &(start - self.first..end - self.first))?;
            self.reducer.result()?.copy_part((start - wanted.start) * unit, &part, 0, part.len());
        }
        Ok(())
    }
}
