//! Making and measuring datatypes.

use std::ffi::c_int;

pub use weft::datatype::Datatype;
use weft::datatype::{DarrayDimension, Distribution, Error, Order, SubarrayDimension};

use crate::abi;
use crate::args::{Buffer, CountOut, Out, TextOut};
use crate::fault::{Result, fault};
use crate::objects::{Cached, Kind, Name, Object, Type};

type Made = std::result::Result<Datatype, Error>;

pub const ORDERS: [(c_int, Order); 2] =
    [(abi::MPI_ORDER_C, Order::C), (abi::MPI_ORDER_FORTRAN, Order::Fortran)];

pub const DISTRIBUTIONS: [(c_int, Distribution); 3] = [
    (abi::MPI_DISTRIBUTE_BLOCK, Distribution::Block),
    (abi::MPI_DISTRIBUTE_CYCLIC, Distribution::Cyclic),
    (abi::MPI_DISTRIBUTE_NONE, Distribution::None),
];

pub fn create(large: bool, newtype: Out<abi::Datatype>, made: Made) -> Result {
    newtype.set(Type::new(made?, large, false).register()?);
    Ok(())
}

pub fn indexed(lengths: Vec<u64>, displacements: Vec<i64>, old: &Datatype) -> Made {
    Datatype::indexed(&lengths, &displacements, old)
}

pub fn hindexed(lengths: Vec<u64>, displacements: Vec<i64>, old: &Datatype) -> Made {
    Datatype::hindexed(&lengths, &displacements, old)
}

pub fn indexed_block(length: u64, displacements: Vec<i64>, old: &Datatype) -> Made {
    Datatype::indexed_block(length, &displacements, old)
}

pub fn hindexed_block(length: u64, displacements: Vec<i64>, old: &Datatype) -> Made {
    Datatype::hindexed_block(length, &displacements, old)
}

pub fn structure(lengths: Vec<u64>, displacements: Vec<i64>, types: Vec<Datatype>) -> Made {
    Datatype::structure(&lengths, &displacements, &types)
}

pub fn subarray(
    sizes: Vec<u64>,
    subsizes: Vec<u64>,
    starts: Vec<u64>,
    order: c_int,
    old: &Datatype,
) -> Made {
    let dimension =
        |i| SubarrayDimension { size: sizes[i], subsize: subsizes[i], start: starts[i] };
    let dimensions: Vec<_> = (0..sizes.len()).map(dimension).collect();
    Datatype::subarray(&dimensions, choose(&ORDERS, order, "MPI_ORDER")?, old)
}

pub fn darray(
    size: u64,
    rank: u64,
    sizes: Vec<u64>,
    distributions: &[c_int],
    blocks: &[c_int],
    processes: Vec<u64>,
    order: c_int,
    old: &Datatype,
) -> Made {
    let mut dimensions = Vec::new();
    for i in 0..sizes.len() {
        let distribution = choose(&DISTRIBUTIONS, distributions[i], "MPI_DISTRIBUTE")?;
        // A negative length is refused like one of 0, or ignored where the distribution takes none.
        let block = (blocks[i] != abi::MPI_DISTRIBUTE_DFLT_DARG).then(|| blocks[i].max(0) as u64);
        dimensions.push(DarrayDimension {
            size: sizes[i],
            distribution,
            block,
            processes: processes[i],
        });
    }
    Datatype::darray(size, rank, &dimensions, choose(&ORDERS, order, "MPI_ORDER")?, old)
}

fn choose<T: Copy>(
    choices: &[(c_int, T)],
    value: c_int,
    family: &str,
) -> std::result::Result<T, Error> {
    let choice = choices.iter().find(|choice| choice.0 == value).map(|choice| choice.1);
    choice.ok_or_else(|| Error::Argument(format!("{value} is none of the {family}_ constants")))
}

pub fn type_dup(handle: abi::Datatype, newtype: Out<abi::Datatype>) -> Result {
    let old = Type::find(handle, "oldtype")?;
    newtype.set(Type::new(Datatype::dup(old)?, false, old.is_committed()).register()?);
    Type::copy_attributes(handle, newtype)
}

pub fn type_commit(datatype: Out<abi::Datatype>) -> Result {
    Type::find(datatype.get(), "datatype").map(Type::commit)
}

pub fn type_free(datatype: Out<abi::Datatype>) -> Result {
    if Type::try_find(datatype.get()).is_some_and(|found| Kind::of(found).is_some()) {
        return Err(fault!(
            MPI_ERR_TYPE,
            "a Fortran kind's type is predefined, and cannot be freed"
        ));
    }
    Type::retire(datatype).map(drop)
}

pub fn type_size(datatype: &Datatype, size: CountOut) -> Result {
    size.set_or_undefined(Some(datatype.size()));
    Ok(())
}

pub fn type_get_extent(datatype: &Datatype, lower_bound: CountOut, extent: CountOut) -> Result {
    lower_bound.set(datatype.lower_bound())?;
    extent.set(datatype.extent())
}

pub fn type_get_true_extent(
    datatype: &Datatype,
    lower_bound: CountOut,
    extent: CountOut,
) -> Result {
    lower_bound.set(datatype.true_lower_bound())?;
    extent.set(datatype.true_extent())
}

pub fn type_set_name(datatype: &Type, name: &[u8]) -> Result {
    datatype.name.set(name)
}

pub fn type_get_name(datatype: abi::Datatype, name: TextOut, length: Out<c_int>) -> Result {
    Name::get(datatype, |datatype: &Type| &datatype.name, name, length)
}

pub fn get_address(location: Buffer, address: Out<isize>) -> Result {
    address.set(location.address().expose_provenance() as isize);
    Ok(())
}
