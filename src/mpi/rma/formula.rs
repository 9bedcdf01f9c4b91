//! What an accumulate does to each element.

use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::datatype::{Datatype, Group, Primitive};
use crate::mpi::op::{Kernel, Operation};
use crate::mpi::{Error, ErrorClass, Result};

/// How an accumulate changes its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Combines the origin's value into it.
    Combine(Operation),
    /// `MPI_REPLACE`
    Replace,
    /// `MPI_NO_OP`
    Keep,
}

/// The widest value that can be compared and swapped.
pub const WIDEST: usize = 16;

#[derive(Clone, Copy)]
pub enum Rule {
    Combine(Operation, Kernel),
    Replace,
    Keep,
    /// Replaces one element, if it equals the start of these bytes.
    SwapIf([u8; WIDEST]),
}

/// A rule that applies to its elements.
#[derive(Clone, Copy)]
pub struct Formula {
    pub rule: Rule,
    pub element: Primitive,
}

impl Formula {
    /// A mixture of types can be replaced or read, a byte at a time.
    #[inline]
    pub fn new(update: Update, datatype: &Datatype) -> Result<Self> {
        let rule = match update {
            Update::Combine(operation) => Rule::Combine(operation, operation.kernel(datatype)?.0),
            Update::Replace => Rule::Replace,
            Update::Keep => Rule::Keep,
        };
        Ok(Self { rule, element: datatype.uniform_primitive().unwrap_or(Primitive::Byte) })
    }

    /// The element of a type that can be compared and swapped.
    pub fn swappable(datatype: &Datatype) -> Result<Primitive> {
        let exact = |element: &Primitive| {
            !matches!(element.group(), Group::Floating | Group::Complex | Group::Pair)
                && element.size() == datatype.size()
                && datatype.true_lower_bound() == 0
        };
        datatype.uniform_primitive().filter(exact).ok_or_else(|| {
            let message = "only one integer, logical value or byte can be compared and swapped";
            Error::new(ErrorClass::Type, message)
        })
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.element.size() as usize
    }

    #[inline]
    pub fn has_operand(&self) -> bool {
        !matches!(self.rule, Rule::Keep)
    }

    /// Whether [`apply_atomically`](Self::apply_atomically) takes its elements, when aligned.
    #[inline]
    pub fn fits_atomics(&self) -> bool {
        matches!(self.size(), 1 | 2 | 4 | 8) && self.element.group() != Group::Pair
    }

    /// Updates `len` bytes of packed elements.
    ///
    /// # Safety
    /// `cells`, and `operand` if the rule has one, are valid for that many. It is a whole number of
    /// elements, and just one for a swap.
    #[inline]
    pub unsafe fn apply(&self, cells: *mut u8, operand: *const u8, len: usize) {
        // SAFETY: every access is within `len`.
        unsafe {
            match &self.rule {
                Rule::Combine(_, kernel) => kernel(cells, operand, cells, len / self.size()),
                Rule::SwapIf(expected) if (0..len).any(|at| *cells.add(at) != expected[at]) => {}
                Rule::Replace | Rule::SwapIf(_) => ptr::copy(operand, cells, len),
                Rule::Keep => {}
            }
        }
    }

    /// Updates one element, and gives its earlier value. Values are in the low bytes.
    ///
    /// # Safety
    /// The formula [fits](Self::fits_atomics), and `cell` is valid and aligned for one element.
    #[inline(always)]
    pub unsafe fn apply_atomically(&self, cell: *mut u8, operand: u64) -> u64 {
        macro_rules! with {
            ($atomic:ident, $word:ty) => {{
                // SAFETY: the caller vouches for the cell.
                let (cell, operand) = (unsafe { $atomic::from_ptr(cell.cast()) }, operand as $word);
                let updated = |old: $word| {
                    let (mut new, len) = (old, size_of::<$word>());
                    // SAFETY: each is one element.
                    unsafe { self.apply((&raw mut new).cast(), (&raw const operand).cast(), len) };
                    (new != old).then_some(new)
                };
                match self.rule {
                    Rule::Combine(Operation::Sum, _) if self.is_integer() => {
                        cell.fetch_add(operand, SeqCst)
                    }
                    Rule::Replace => cell.swap(operand, SeqCst),
                    _ => cell.fetch_update(SeqCst, SeqCst, updated).unwrap_or_else(|old| old),
                }
            }};
        }
        match self.size() {
            8 => with!(AtomicU64, u64),
            4 => with!(AtomicU32, u32).into(),
            2 => with!(AtomicU16, u16).into(),
            _ => with!(AtomicU8, u8).into(),
        }
    }

    #[inline(always)]
    fn is_integer(&self) -> bool {
        !matches!(self.element.group(), Group::Floating | Group::Complex)
    }
}
