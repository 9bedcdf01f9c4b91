//! The loops of the predefined reductions.

use super::Operation;
use crate::datatype::Representation;

/// Sets `out[i]` to `left[i] ∘ right[i]` for `count` packed values, which may be unaligned.
/// `out` is either one of the operands or apart from both.
pub type Kernel =
    unsafe extern "C" fn(left: *const u8, right: *const u8, out: *mut u8, count: usize);

/// A whole batch is read before any of it is written, so the compiler can use vector instructions
/// although `out` may be an operand.
const BATCH: usize = 16;

/// # Safety
/// Each pointer must be valid for `count` values, as [`Kernel`] describes.
#[inline(always)]
unsafe fn combine<T: Copy>(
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
        }
        for at in batched..count {
            let value = formula(left.add(at).read_unaligned(), right.add(at).read_unaligned());
            out.add(at).write_unaligned(value);
        }
    }
}

macro_rules! kernel {
    ($type:ty, $formula:expr) => {{
        unsafe extern "C" fn kernel(left: *const u8, right: *const u8, out: *mut u8, count: usize) {
            // SAFETY: the caller keeps the terms of `Kernel`.
            unsafe { combine::<$type>(left.cast(), right.cast(), out.cast(), count, $formula) }
        }
        Some(kernel as Kernel)
    }};
}

/// Only the order depends on the sign, so the other loops are those of the unsigned type.
macro_rules! integer {
    ($operation:expr, $signed:expr, $int:ty, $uint:ty) => {
        match $operation {
            Operation::Max if $signed => kernel!($int, Ord::max),
            Operation::Min if $signed => kernel!($int, Ord::min),
            Operation::Max => kernel!($uint, Ord::max),
            Operation::Min => kernel!($uint, Ord::min),
            Operation::Sum => kernel!($uint, <$uint>::wrapping_add),
            Operation::Product => kernel!($uint, <$uint>::wrapping_mul),
            Operation::LogicalAnd => kernel!($uint, |a, b| ((a != 0) & (b != 0)).into()),
            Operation::LogicalOr => kernel!($uint, |a, b| ((a | b) != 0).into()),
            Operation::LogicalXor => kernel!($uint, |a, b| ((a != 0) ^ (b != 0)).into()),
            Operation::BitAnd => kernel!($uint, |a, b| a & b),
            Operation::BitOr => kernel!($uint, |a, b| a | b),
            Operation::BitXor => kernel!($uint, |a, b| a ^ b),
            Operation::MaxLoc | Operation::MinLoc => None,
        }
    };
}

macro_rules! real {
    ($operation:expr, $type:ty) => {
        match $operation {
            Operation::Max => kernel!($type, |a, b| if b > a { b } else { a }),
            Operation::Min => kernel!($type, |a, b| if b < a { b } else { a }),
            Operation::Sum => kernel!($type, |a, b| a + b),
            Operation::Product => kernel!($type, |a, b| a * b),
            _ => None,
        }
    };
}

macro_rules! complex {
    ($operation:expr, $type:ty) => {
        match $operation {
            Operation::Sum => kernel!([$type; 2], |[a, ai], [b, bi]| [a + b, ai + bi]),
            Operation::Product => {
                kernel!([$type; 2], |[a, ai], [b, bi]| [a * b - ai * bi, a * bi + ai * b])
            }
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
    ($operation:expr, $value:ty, $index:ty) => {
        match $operation {
            Operation::MaxLoc => kernel!(Pair<$value, $index>, |a, b| a.better(b, PartialOrd::gt)),
            Operation::MinLoc => kernel!(Pair<$value, $index>, |a, b| a.better(b, PartialOrd::lt)),
            _ => None,
        }
    };
}

pub fn find(operation: Operation, representation: Representation) -> Option<Kernel> {
    use Representation as R;
    match representation {
        R::I8 | R::U8 => integer!(operation, representation == R::I8, i8, u8),
        R::I16 | R::U16 => integer!(operation, representation == R::I16, i16, u16),
        R::I32 | R::U32 => integer!(operation, representation == R::I32, i32, u32),
        R::I64 | R::U64 => integer!(operation, representation == R::I64, i64, u64),
        R::I128 => integer!(operation, representation == R::I128, i128, u128),
        R::F32 => real!(operation, f32),
        R::F64 => real!(operation, f64),
        R::ComplexF32 => complex!(operation, f32),
        R::ComplexF64 => complex!(operation, f64),
        R::F16 => foreign(operation, Format::Half, false),
        R::F128 => foreign(operation, Format::Quad, false),
        R::LongDouble => foreign(operation, Format::LongDouble, false),
        R::ComplexF16 => foreign(operation, Format::Half, true),
        R::ComplexF128 => foreign(operation, Format::Quad, true),
        R::ComplexLongDouble => foreign(operation, Format::LongDouble, true),
        R::Pair(value, index) => match (value.representation(), index.representation()) {
            (R::I16, R::I32) => pair!(operation, i16, i32),
            (R::I32, R::I32) => pair!(operation, i32, i32),
            (R::I64, R::I32) => pair!(operation, i64, i32),
            (R::F32, R::I32) => pair!(operation, f32, i32),
            (R::F64, R::I32) => pair!(operation, f64, i32),
            (R::F32, R::F32) => pair!(operation, f32, f32),
            (R::F64, R::F64) => pair!(operation, f64, f64),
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
