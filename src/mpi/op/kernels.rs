//! The loops of the predefined reductions.

use std::ops::{Add, Mul};
use std::sync::atomic::{Ordering, compiler_fence};

use super::Operation;
use crate::datatype::Representation;
use crate::support::vectors::{Vectors, vectorised};

/// Sets `out[i]` to `left[i] ∘ right[i]` for `count` packed values, which may be unaligned.
/// `out` is either one of the operands or apart from both.
pub type Kernel =
    unsafe extern "C" fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

/// How many values make a batch. A whole one is read before any of it is written, so the compiler
/// can use vector instructions although `out` may be an operand.
const fn batch<T>() -> usize {
    64_usize.div_ceil(size_of::<T>())
}

/// # Safety
/// Each pointer must be valid for `count` values, as [`Kernel`] describes.
#[inline(always)]
unsafe fn combine<T: Copy, const BATCH: usize>(
    left: *const T,
    right: *const T,
    out: *mut T,
    count: usize,
    formula: impl Fn(T, T) -> T,
) {
    let batched = count - count % BATCH;
    // SAFETY: every access is unaligned, and below `count`.
    unsafe {
        for at in (0..batched).step_by(BATCH) {
            let mut batch = left.add(at).cast::<[T; BATCH]>().read_unaligned();
            for (lane, value) in batch.iter_mut().enumerate() {
                *value = formula(*value, right.add(at + lane).read_unaligned());
            }
            out.add(at).cast::<[T; BATCH]>().write_unaligned(batch);
            // Or the compiler vectorises across batches, with gathers that are several times slower.
            compiler_fence(Ordering::SeqCst);
        }
        for at in batched..count {
            let value = formula(left.add(at).read_unaligned(), right.add(at).read_unaligned());
            out.add(at).write_unaligned(value);
        }
    }
}

macro_rules! kernel {
    ($vectors:expr, $type:ty, $formula:expr) => {
        Some(vectorised!($vectors, fn(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
            let (left, right, out) = (left.cast(), right.cast(), out.cast());
            // SAFETY: the caller keeps the terms of `Kernel`.
            unsafe { combine::<$type, { batch::<$type>() }>(left, right, out, count, $formula) }
        }))
    };
}

/// Of two NaNs, a processor passes on the first, and the compiler may swap them in one loop but not
/// in another. Here the left one wins, so the bits depend on neither the loop nor the processor.
trait Real: Copy + PartialOrd + Add<Output = Self> + Mul<Output = Self> {
    #[inline(always)]
    fn unless_nan(self, result: Self) -> Self {
        if PartialEq::eq(&self, &self) { result } else { self }
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        self.unless_nan(self + other)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        self.unless_nan(self * other)
    }
}

impl Real for f32 {}
impl Real for f64 {}

/// Only the order depends on the sign, so the other loops are those of the unsigned type.
macro_rules! integer {
    ($vectors:expr, $operation:expr, $signed:expr, $int:ty, $uint:ty) => {
        match $operation {
            Operation::Max if $signed => kernel!($vectors, $int, Ord::max),
            Operation::Min if $signed => kernel!($vectors, $int, Ord::min),
            Operation::Max => kernel!($vectors, $uint, Ord::max),
            Operation::Min => kernel!($vectors, $uint, Ord::min),
            Operation::Sum => kernel!($vectors, $uint, <$uint>::wrapping_add),
            Operation::Product => kernel!($vectors, $uint, <$uint>::wrapping_mul),
            Operation::LogicalAnd => kernel!($vectors, $uint, |a, b| ((a != 0) & (b != 0)).into()),
            Operation::LogicalOr => kernel!($vectors, $uint, |a, b| ((a | b) != 0).into()),
            Operation::LogicalXor => kernel!($vectors, $uint, |a, b| ((a != 0) ^ (b != 0)).into()),
            Operation::BitAnd => kernel!($vectors, $uint, |a, b| a & b),
            Operation::BitOr => kernel!($vectors, $uint, |a, b| a | b),
            Operation::BitXor => kernel!($vectors, $uint, |a, b| a ^ b),
            Operation::MaxLoc | Operation::MinLoc => None,
        }
    };
}

macro_rules! real {
    ($vectors:expr, $operation:expr, $type:ty) => {
        match $operation {
            Operation::Max => kernel!($vectors, $type, |a, b| if b > a { b } else { a }),
            Operation::Min => kernel!($vectors, $type, |a, b| if b < a { b } else { a }),
            Operation::Sum => kernel!($vectors, $type, Real::plus),
            Operation::Product => kernel!($vectors, $type, Real::times),
            _ => None,
        }
    };
}

macro_rules! complex {
    ($vectors:expr, $operation:expr, $type:ty) => {
        match $operation {
            Operation::Sum => {
                kernel!($vectors, [$type; 2], |[a, ai], [b, bi]| [a.plus(b), ai.plus(bi)])
            }
            Operation::Product => kernel!($vectors, [$type; 2], |[a, ai], [b, bi]| {
                let real = a.times(b);
                [real.unless_nan(real - ai.times(bi)), a.times(bi).plus(ai.times(b))]
            }),
            _ => None,
        }
    };
}

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Pair<V, I>(V, I);

impl<V: Copy + PartialOrd, I: Copy + PartialOrd> Pair<V, I> {
    #[inline(always)]
    fn better(self, other: Self, beats: impl Fn(&V, &V) -> bool) -> Self {
        let (Self(a, i), Self(b, j)) = (self, other);
        if beats(&b, &a) || (b == a && j < i) { other } else { self }
    }
}

macro_rules! pair {
    ($vectors:expr, $operation:expr, $value:ty, $index:ty) => {
        match $operation {
            Operation::MaxLoc => {
                kernel!($vectors, Pair<$value, $index>, |a, b| a.better(b, PartialOrd::gt))
            }
            Operation::MinLoc => {
                kernel!($vectors, Pair<$value, $index>, |a, b| a.better(b, PartialOrd::lt))
            }
            _ => None,
        }
    };
}

pub fn find(
    vectors: Vectors,
    operation: Operation,
    representation: Representation,
) -> Option<Kernel> {
    use Representation as R;
    match representation {
        R::I8 | R::U8 => integer!(vectors, operation, representation == R::I8, i8, u8),
        R::I16 | R::U16 => integer!(vectors, operation, representation == R::I16, i16, u16),
        R::I32 | R::U32 => integer!(vectors, operation, representation == R::I32, i32, u32),
        R::I64 | R::U64 => integer!(vectors, operation, representation == R::I64, i64, u64),
        R::I128 => integer!(vectors, operation, representation == R::I128, i128, u128),
        R::F32 => real!(vectors, operation, f32),
        R::F64 => real!(vectors, operation, f64),
        R::ComplexF32 => complex!(vectors, operation, f32),
        R::ComplexF64 => complex!(vectors, operation, f64),
        R::F16 => foreign(operation, Format::Half, false),
        R::F128 => foreign(operation, Format::Quad, false),
        R::LongDouble => foreign(operation, Format::LongDouble, false),
        R::ComplexF16 => foreign(operation, Format::Half, true),
        R::ComplexF128 => foreign(operation, Format::Quad, true),
        R::ComplexLongDouble => foreign(operation, Format::LongDouble, true),
        R::Pair(value, index) => match (value.representation(), index.representation()) {
            (R::I16, R::I32) => pair!(vectors, operation, i16, i32),
            (R::I32, R::I32) => pair!(vectors, operation, i32, i32),
            (R::I64, R::I32) => pair!(vectors, operation, i64, i32),
            (R::F32, R::I32) => pair!(vectors, operation, f32, i32),
            (R::F64, R::I32) => pair!(vectors, operation, f64, i32),
            (R::F32, R::F32) => pair!(vectors, operation, f32, f32),
            (R::F64, R::F64) => pair!(vectors, operation, f64, f64),
            (R::LongDouble, R::I32) => foreign(operation, Format::LongDouble, false),
            _ => None,
        },
    }
}

#[repr(C)]
enum Format {
    Half,
    Quad,
    LongDouble,
}

#[repr(C)]
enum Formula {
    Max,
    Min,
    Sum,
    Product,
    ComplexSum,
    ComplexProduct,
    MaxLoc,
    MinLoc,
}

// SAFETY: foreign.c defines it so, with the same enums, and it only reads a table.
unsafe extern "C" {
    safe fn weft_foreign_kernel(format: Format, formula: Formula) -> Option<Kernel>;
}

fn foreign(operation: Operation, format: Format, complex: bool) -> Option<Kernel> {
    let formula = match (operation, complex) {
        (Operation::Max, false) => Formula::Max,
        (Operation::Min, false) => Formula::Min,
        (Operation::Sum, false) => Formula::Sum,
        (Operation::Product, false) => Formula::Product,
        (Operation::Sum, true) => Formula::ComplexSum,
        (Operation::Product, true) => Formula::ComplexProduct,
        (Operation::MaxLoc, false) => Formula::MaxLoc,
        (Operation::MinLoc, false) => Formula::MinLoc,
        _ => return None,
    };
    weft_foreign_kernel(format, formula)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::datatype::Primitive;
    use Operation::*;

    /// Arbitrary bits, with enough NaNs, zeros and equal values to meet each other.
    fn operand(seed: u8, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        for word in bytes.chunks_exact_mut(4) {
            match word[0] % 4 {
                0 => word.fill(0),
                1 => {}
                _ => word[2..].fill(0xff),
            }
        }
        bytes
    }

    #[test]
    fn every_width_and_every_form_gives_the_bits_of_one_value_at_a_time() {
        const COUNT: usize = 3 * 64 + 7;
        let operations = [
            Max, Min, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor,
            MaxLoc, MinLoc,
        ];
        for primitive in Primitive::ALL {
            let size = primitive.size() as usize;
            let [left, right] = [1, 2].map(|seed| operand(seed, COUNT * size));
            for operation in operations.into_iter().filter(|op| op.applies_to(*primitive)) {
                let kernels: Option<Vec<_>> = Vectors::available()
                    .map(|vectors| find(vectors, operation, primitive.representation()))
                    .collect();
                let Some(kernels) = kernels else { continue };
                let mut expected = vec![0; COUNT * size];
                for at in (0..COUNT * size).step_by(size) {
                    let out = expected[at..].as_mut_ptr();
                    // SAFETY: each has a value there.
                    unsafe { kernels[0](left[at..].as_ptr(), right[at..].as_ptr(), out, 1) };
                }
                for (kernel, out) in kernels.iter().flat_map(|k| (0..3).map(move |out| (k, out))) {
                    let mut vectors = [left.clone(), right.clone(), vec![0; COUNT * size]];
                    let at = vectors.each_mut().map(|vector| vector.as_mut_ptr());
                    // SAFETY: each holds `COUNT` values.
                    unsafe { kernel(at[0], at[1], at[out], COUNT) };
                    assert!(vectors[out] == expected, "{operation:?} on {primitive:?}");
                }
            }
        }
    }
}
