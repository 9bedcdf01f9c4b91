//! What C needs to work with Fortran. The sizes and values are gfortran's.

use std::ffi::c_int;

use weft::datatype::Primitive;
use weft::mpi::Info;

pub use super::handles::{from_int, to_int};
use crate::abi::{self, Status};
use crate::args::{Buffer, Out, StatusOut};
use crate::fault::{Result, fault};
use crate::objects::InfoObject;

const SIZED: [&str; 4] = ["logical", "integer", "real", "double_precision"];
const OPTIONAL: [&str; 19] = [
    "logical1",
    "logical2",
    "logical4",
    "logical8",
    "logical16",
    "integer1",
    "integer2",
    "integer4",
    "integer8",
    "integer16",
    "real2",
    "real4",
    "real8",
    "real16",
    "complex4",
    "complex8",
    "complex16",
    "complex32",
    "double_complex",
];

pub fn copy_status(from: Status, to: StatusOut) -> Result {
    to.required()?.set(from);
    Ok(())
}

pub fn abi_get_fortran_info(place: Out<abi::Info>) -> Result {
    // MPICH's ABI does not fix the optional types: each release's header, and Intel's, makes
    // different ones null. So the library cannot know which of them its caller has.
    if cfg!(mpich_abi) {
        place.set(abi::MPI_INFO_NULL);
        return Ok(());
    }
    let size = |name: &str| {
        let named =
            |primitive: &&Primitive| primitive.name()["MPI_".len()..].eq_ignore_ascii_case(name);
        Primitive::ALL.iter().find(named).map(|primitive| primitive.datatype().size())
    };
    let mut info = Info::new();
    for name in SIZED {
        info.set(&format!("mpi_{name}_size"), size(name).unwrap_or(0));
    }
    for name in OPTIONAL {
        info.set(&format!("mpi_{name}_supported"), size(name).is_some());
    }
    InfoObject::store(place, info)
}

pub fn abi_get_fortran_booleans(
    size: u64,
    truth: Buffer,
    falsehood: Buffer,
    is_set: Out<c_int>,
) -> Result {
    if !size.is_power_of_two() || size > size_of::<u128>() as u64 {
        return Err(fault!(MPI_ERR_ARG, "logical_size is {size}, and not 1, 2, 4, 8 or 16"));
    }
    for (place, value) in [(truth, 1u128), (falsehood, 0)] {
        place.bytes(0, size)?.write(0, &value.to_le_bytes()[..size as usize]);
    }
    is_set.set(1);
    Ok(())
}

pub fn known_already() -> Result {
    Err(fault!(MPI_ERR_ABI, "Fortran's sizes and logical values are gfortran's, and cannot be set"))
}
