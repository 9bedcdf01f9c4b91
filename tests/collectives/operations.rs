//! Every predefined operation on every predefined type.

use weft::datatype::{Datatype, Group, Primitive, Representation as R};
use weft::mpi::raw::Operation::{self, *};
use weft::mpi::raw::{self, Operands};
use weft::mpi::{ErrorClass, Result};

const OPERATIONS: [Operation; 12] = [
    Max, Min, Sum, Product, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, MaxLoc,
    MinLoc,
];

/// The standard's table, and Weft's additions to it.
fn allowed(primitive: Primitive) -> &'static [Operation] {
    match primitive.group() {
        _ if matches!(primitive, Primitive::Char | Primitive::Character) => &OPERATIONS[..10],
        Group::CInteger | Group::MultiLanguage => &OPERATIONS[..10],
        Group::FortranInteger => &[Max, Min, Sum, Product, BitAnd, BitOr, BitXor],
        Group::Floating => &[Max, Min, Sum, Product],
        Group::Logical => &[LogicalAnd, LogicalOr, LogicalXor],
        Group::Complex => &[Sum, Product],
        Group::Byte => &[BitAnd, BitOr, BitXor],
        Group::Pair => &[MaxLoc, MinLoc],
        Group::Character | Group::Packed => &[],
    }
}

/// A small integer in a binary floating format. `stored_one` is for x87's explicit leading bit.
fn float(value: i128, exponent_bits: u32, fraction_bits: u32, stored_one: bool) -> u128 {
    let Some(power) = value.unsigned_abs().checked_ilog2() else { return 0 };
    let width = fraction_bits + u32::from(stored_one);
    let significand = (value.unsigned_abs() << (fraction_bits - power)) & ((1 << width) - 1);
    let exponent = u128::from(power + (1 << (exponent_bits - 1)) - 1);
    (u128::from(value < 0) << exponent_bits | exponent) << width | significand
}

/// The packed form of a value. The second number is its imaginary part or its index.
fn encode(primitive: Primitive, (value, second): (i128, i128)) -> Vec<u8> {
    let both = |a, b| [encode(a, (value, 0)), encode(b, (second, 0))].concat();
    let bits = match primitive.representation() {
        R::Pair(value, index) => return both(value, index),
        R::ComplexF16 => return both(Primitive::Real2, Primitive::Real2),
        R::ComplexF32 => return both(Primitive::Float, Primitive::Float),
        R::ComplexF64 => return both(Primitive::Double, Primitive::Double),
        R::ComplexF128 => return both(Primitive::Real16, Primitive::Real16),
        R::ComplexLongDouble => return both(Primitive::LongDouble, Primitive::LongDouble),
        R::F16 => float(value, 5, 10, false),
        R::F32 => float(value, 8, 23, false),
        R::F64 => float(value, 11, 52, false),
        R::LongDouble if cfg!(target_arch = "x86_64") => float(value, 15, 63, true),
        R::F128 | R::LongDouble => float(value, 15, 112, false),
        _ => value as u128,
    };
    bits.to_le_bytes()[..primitive.size() as usize].to_vec()
}

/// Operands whose results are exact. Those of integers use every bit, so that they overflow.
fn operand(primitive: Primitive, index: i128, side: i128) -> (i128, i128) {
    let mixed = (index * 2 + side + 1).wrapping_mul(0x2545_f491_4f6c_dd1d_9e37_79b9_7f4a_7c15);
    let unused = 128_u32.saturating_sub(8 * primitive.size() as u32);
    let value = match (primitive.group(), primitive.representation()) {
        (Group::Pair, _) => return ((index >> side) % 3 - 1, (index + 3 * side) % 5),
        // Odd and even parts of different sizes, so that no result is a zero with a sign.
        (Group::Floating | Group::Complex, _) => {
            [-7, 5, 11, -13][(mixed >> 60) as usize % 4] + 2 * side
        }
        _ if index >> side & 3 == 0 => 0,
        (_, R::U8 | R::U16 | R::U32 | R::U64) => (mixed as u128 >> unused) as i128,
        _ => mixed >> unused,
    };
    (value, if primitive.group() == Group::Complex { 1 + side } else { 0 })
}

fn reference(operation: Operation, (a, i): (i128, i128), (b, j): (i128, i128)) -> (i128, i128) {
    let value = match operation {
        Sum => return (a.wrapping_add(b), i + j),
        Product => return (a.wrapping_mul(b) - i * j, a * j + i * b),
        MaxLoc => return [(a, i), (b, j)].into_iter().min_by_key(|&(v, at)| (-v, at)).unwrap(),
        MinLoc => return (a, i).min((b, j)),
        Max => a.max(b),
        Min => a.min(b),
        LogicalAnd => (a != 0 && b != 0).into(),
        LogicalOr => (a != 0 || b != 0).into(),
        LogicalXor => ((a != 0) != (b != 0)).into(),
        BitAnd => a & b,
        BitOr => a | b,
        BitXor => a ^ b,
        other => panic!("{other:?} has no reference"),
    };
    (value, 0)
}

/// Reduces packed operands, from buffers that are laid out at an odd address.
fn reduce_unaligned(
    operation: Operation,
    datatype: &Datatype,
    packed: [Vec<u8>; 2],
) -> Result<Vec<u8>> {
    let count = packed[0].len() as u64 / datatype.size();
    let [left, mut right] = packed.each_ref().map(|packed| {
        let mut memory = vec![0; 1 + count as usize * datatype.extent() as usize];
        datatype.unpack(count, &mut memory, 1, packed).unwrap();
        memory
    });
    // SAFETY: both hold `count` items after their first byte.
    let operands = unsafe {
        Operands::new(Some(left[1..].as_ptr()), right[1..].as_mut_ptr(), count, datatype)
    };
    raw::reduce_local(operands, operation.into())?;
    let [mut result, _] = packed;
    datatype.pack(count, &right, 1, &mut result).unwrap();
    Ok(result)
}

#[test]
fn each_operation_is_right_on_the_types_it_applies_to_and_refuses_the_rest() {
    for (&primitive, operation) in Primitive::ALL.iter().flat_map(|p| OPERATIONS.map(|op| (p, op)))
    {
        let vector = |value: &dyn Fn(i128) -> (i128, i128)| -> Vec<u8> {
            (0..42).flat_map(|index| encode(primitive, value(index))).collect()
        };
        let pairs = Datatype::vector(2, 1, 2, primitive.datatype()).unwrap();
        for datatype in [primitive.datatype(), &pairs] {
            let packed = [0, 1].map(|side| vector(&|index| operand(primitive, index, side)));
            let result = reduce_unaligned(operation, datatype, packed);
            if !allowed(primitive).contains(&operation) {
                let error = result.unwrap_err();
                assert_eq!(error.class(), ErrorClass::Op);
                assert!(error.to_string().contains(primitive.name()), "{error}");
                continue;
            }
            if result.as_ref().is_err_and(|error| error.to_string().contains("compiler")) {
                assert!(matches!(
                    primitive,
                    Primitive::Real2 | Primitive::Complex4 | Primitive::Float16
                ));
                eprintln!("not checked: the C compiler lacks {}", primitive.name());
                continue;
            }
            let expected = vector(&|at| {
                reference(operation, operand(primitive, at, 0), operand(primitive, at, 1))
            });
            assert_eq!(result.unwrap(), expected, "{operation:?} on {primitive:?}");
        }
    }
}

#[test]
fn a_predefined_operation_refuses_a_mixed_type() {
    let parts = [Primitive::Int, Primitive::Float].map(|part| part.datatype().clone());
    let mixed = Datatype::structure(&[1, 1], &[0, 4], &parts).unwrap();
    let error = reduce_unaligned(Sum, &mixed, [vec![0; 8], vec![0; 8]]).unwrap_err();
    assert_eq!(error.class(), ErrorClass::Op);
}
