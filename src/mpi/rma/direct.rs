//! Accumulates on memory that is mapped here.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use smallvec::SmallVec;

use super::access::Spot;
use super::formula::{Formula, Update};
use super::{Segment, Target, Way, Window};
use crate::datatype::{Constructor, Group, Sink, Source};
use crate::mpi::{Operation, Result};

/// The bytes that are updated in one hold of a latch, or of the engine's lock.
const PIECE: u64 = 16 << 10;

impl Window {
    /// A shortcut for counters. It does what the general path would, or else nothing.
    #[inline(always)]
    pub(super) fn fetch_at_once(
        &self,
        origin: &Source,
        result: &Sink,
        Target { rank, displacement, count, datatype }: Target<'_>,
        update: Update,
    ) -> Option<()> {
        let Constructor::Primitive(element) = datatype.constructor() else { return None };
        let (part, len) = (self.parts.get(rank.get()? as usize)?, datatype.size());
        let Segment { address, size, unit } = part.segment;
        let offset = u64::try_from(displacement).ok()?.checked_mul(unit)?;
        let cell = address?.wrapping_add(offset as usize);
        if self.way != Way::Atomics
            || update != Update::Combine(Operation::Sum)
            || element.group() != Group::CInteger
            || !part.access.get().is_open()
            || (count, origin.len(), result.len()) != (1, len, len)
            || offset > size.checked_sub(len)?
            || cell as u64 & (len - 1) != 0
        {
            return None;
        }
        let (from, to) = (origin.contiguous()?, result.contiguous()?);
        macro_rules! add {
            ($atomic:ident, $word:ty) => {
                // SAFETY: each is one word, and the cell is aligned and within a mapped window.
                unsafe {
                    let cell = $atomic::from_ptr(ptr::with_exposed_provenance_mut(cell));
                    let old = cell.fetch_add(from.cast::<$word>().read_unaligned(), SeqCst);
                    to.cast::<$word>().write_unaligned(old);
                }
            };
        }
        match len {
            8 => add!(AtomicU64, u64),
            4 => add!(AtomicU32, u32),
            _ => return None,
        }
        Some(())
    }

    /// Updates a range of whole elements of the target, whose datatype starts at `address`.
    pub(super) fn update_directly(
        &self,
        spot: &Spot<'_>,
        address: *mut u8,
        formula: Formula,
        range: Range<u64>,
        operand: Option<&Source>,
        result: Option<&Sink>,
    ) -> Result<()> {
        let items = spot.items(address)?;
        let plainly =
            |range| self.update_plainly(spot.rank, &items, formula, range, operand, result);
        if self.way != Way::Atomics || !formula.fits_atomics() {
            return plainly(range);
        }
        let (size, mut at) = (formula.size(), range.start);
        let mut update_run = |start: *mut u8, len: u64| {
            let run = at..at + len;
            at += len;
            // Every rank sees the same alignment, so all take the latch for such elements.
            if !start.addr().is_multiple_of(size) {
                return plainly(run);
            }
            for (index, at) in run.step_by(size).enumerate() {
                let mut value = [0; 8];
                operand.inspect(|operand| operand.read(at, &mut value[..size]));
                let cell = start.wrapping_add(index * size);
                // SAFETY: the formula fits, and the cell is an aligned element of the target.
                let old = unsafe { formula.apply_atomically(cell, u64::from_le_bytes(value)) };
                result.inspect(|result| result.write(at, &old.to_le_bytes()[..size]));
            }
            Ok(())
        };
        if let Some(start) = items.contiguous() {
            return update_run(start.wrapping_add(range.start as usize), range.end - range.start);
        }
        let mut runs = spot.datatype.runs(range)?;
        runs.try_for_each(|(place, len)| update_run(address.wrapping_offset(place as isize), len))
    }

    fn update_plainly(
        &self,
        rank: u32,
        items: &Sink,
        formula: Formula,
        range: Range<u64>,
        operand: Option<&Source>,
        result: Option<&Sink>,
    ) -> Result<()> {
        self.note_plain_access();
        let piece = PIECE - PIECE % formula.element.size();
        let (mut operands, mut cells) = (SmallVec::<[u8; 64]>::new(), SmallVec::<[u8; 64]>::new());
        let (mut at, current) = (range.start, items.as_source());
        while at < range.end {
            let len = piece.min(range.end - at) as usize;
            let operand = operand.map(|operand| match operand.contiguous() {
                Some(start) => start.wrapping_add(at as usize),
                None => {
                    operands.resize(len, 0);
                    operand.read(at, &mut operands);
                    operands.as_ptr()
                }
            });
            self.exclusively(rank, || {
                result.inspect(|result| result.copy_part(at, &current, at, len as u64));
                let Some(operand) = operand else { return };
                // SAFETY: both sides have `len` bytes of whole elements.
                let apply = |cells: *mut u8| unsafe { formula.apply(cells, operand, len) };
                if let Some(start) = items.contiguous() {
                    return apply(start.wrapping_add(at as usize));
                }
                cells.resize(len, 0);
                current.read(at, &mut cells);
                apply(cells.as_mut_ptr());
                items.write(at, &cells);
            })?;
            at += len as u64;
        }
        Ok(())
    }

    /// Runs `work` apart from all other accumulates on `rank` that use no atomics.
    #[inline]
    fn exclusively(&self, rank: u32, work: impl FnOnce()) -> Result<()> {
        match self.control.as_ref().filter(|_| self.way != Way::Target) {
            Some(control) => control.latched(rank, work, || self.poll()),
            None => {
                self.runtime().driver.with(|_| work());
                Ok(())
            }
        }
    }
}
