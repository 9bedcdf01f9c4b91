//! Finding the predefined datatype that fits a description.

use std::ffi::c_int;

use weft::datatype::{Constructor, Datatype, Primitive, Representation};

use crate::abi;
use crate::args::Out;
use crate::fault::{Result, fault};
use crate::objects::{Kind, Type};

/// gfortran's integer kinds, each after its decimal range.
const INTEGERS: [(c_int, Primitive); 5] = [
    (2, Primitive::Integer1),
    (4, Primitive::Integer2),
    (9, Primitive::Integer4),
    (18, Primitive::Integer8),
    (38, Primitive::Integer16),
];

const LONG_DOUBLE_DIGITS: c_int = if cfg!(target_arch = "x86_64") { 18 } else { 33 };

/// gfortran's floating kinds: decimal precision, exponent range, and the real and complex types.
const FLOATS: [(c_int, c_int, [Primitive; 2]); 4] = [
    (6, 37, [Primitive::Real4, Primitive::Complex8]),
    (15, 307, [Primitive::Real8, Primitive::Complex16]),
    (LONG_DOUBLE_DIGITS, 4931, [Primitive::LongDouble, Primitive::CLongDoubleComplex]),
    (33, 4931, [Primitive::Real16, Primitive::Complex32]),
];

pub fn type_match_size(class: c_int, size: u64, datatype: Out<abi::Datatype>) -> Result {
    use Primitive::*;
    let candidates: &[Primitive] = match class {
        abi::MPI_TYPECLASS_INTEGER => &[Integer1, Integer2, Integer4, Integer8, Integer16],
        abi::MPI_TYPECLASS_REAL => &[Real2, Real4, Real8, Real16],
        abi::MPI_TYPECLASS_COMPLEX => &[Complex4, Complex8, Complex16, Complex32],
        _ => return Err(fault!(MPI_ERR_ARG, "{class} is none of the MPI_TYPECLASS_ constants")),
    };
    let found = candidates.iter().find(|candidate| candidate.size() == size);
    let found =
        found.ok_or_else(|| fault!(MPI_ERR_ARG, "no type of this class has {size} bytes"))?;
    datatype.set(Type::predefined(*found)?);
    Ok(())
}

/// The standard asks for a null handle where there is no such pair.
pub fn type_get_value_index(
    value: &Datatype,
    index: &Datatype,
    pair: Out<abi::Datatype>,
) -> Result {
    let found = match (value.constructor(), index.constructor()) {
        (&Constructor::Primitive(value), &Constructor::Primitive(index)) => {
            let wanted = Representation::Pair(value, index);
            Primitive::ALL.iter().find(|candidate| candidate.representation() == wanted)
        }
        _ => None,
    };
    pair.set(found.map_or(Ok(abi::MPI_DATATYPE_NULL), |&found| Type::predefined(found))?);
    Ok(())
}

pub fn type_create_f90_integer(range: c_int, newtype: Out<abi::Datatype>) -> Result {
    let found = INTEGERS.iter().find(|kind| range <= kind.0);
    let &(_, primitive) = found
        .ok_or_else(|| fault!(MPI_ERR_ARG, "no integer has {range} digits; the most is 38"))?;
    let kind = Kind { combiner: abi::MPI_COMBINER_F90_INTEGER, arguments: vec![range] };
    newtype.set(kind.handle(primitive)?);
    Ok(())
}

pub fn type_create_f90_real(precision: c_int, range: c_int, newtype: Out<abi::Datatype>) -> Result {
    let [real, _] = floating(precision, range)?;
    let kind = Kind { combiner: abi::MPI_COMBINER_F90_REAL, arguments: vec![precision, range] };
    newtype.set(kind.handle(real)?);
    Ok(())
}

pub fn type_create_f90_complex(
    precision: c_int,
    range: c_int,
    newtype: Out<abi::Datatype>,
) -> Result {
    let [_, complex] = floating(precision, range)?;
    let kind = Kind { combiner: abi::MPI_COMBINER_F90_COMPLEX, arguments: vec![precision, range] };
    newtype.set(kind.handle(complex)?);
    Ok(())
}

/// `MPI_UNDEFINED` is negative, so every kind satisfies it.
fn floating(precision: c_int, range: c_int) -> Result<[Primitive; 2]> {
    if [precision, range] == [abi::MPI_UNDEFINED; 2] {
        return Err(fault!(MPI_ERR_ARG, "p and r are both MPI_UNDEFINED; give at least one"));
    }
    let found = FLOATS.iter().find(|kind| precision <= kind.0 && range <= kind.1);
    found.map(|kind| kind.2).ok_or_else(|| {
        fault!(
            MPI_ERR_ARG,
            "no floating type has precision {precision} and range {range}; the most is 33 and 4931"
        )
    })
}
