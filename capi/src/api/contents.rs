//! Asking how a datatype was made: its constructor's arguments, sorted into C's arrays.

use std::cell::Cell;
use std::ffi::c_int;

use weft::datatype::{Block, Constructor, Datatype};

use super::datatypes::{DISTRIBUTIONS, ORDERS};
use crate::abi;
use crate::args::{CountOut, Out, Unmeasured};
use crate::fault::{Result, fault};
use crate::objects::{Kind, Object, Type};

/// An array to fill, and how many items it has room for.
type Room<T> = (Unmeasured<Cell<T>>, u64);

pub fn envelope(
    datatype: &Type,
    [integers, addresses, datatypes]: [CountOut; 3],
    large_counts: Option<CountOut>,
    combiner: Out<c_int>,
) -> Result {
    let arguments = Arguments::visible(datatype, large_counts.is_some())?;
    integers.set(arguments.integers.len() as u64)?;
    addresses.set(arguments.addresses.len() as u64)?;
    datatypes.set(arguments.datatypes.len() as u64)?;
    combiner.set(arguments.combiner);
    large_counts.map_or(Ok(()), |out| out.set(arguments.large_counts.len() as u64))
}

pub fn contents(
    datatype: &Type,
    integers: Room<c_int>,
    addresses: Room<isize>,
    large_counts: Option<Room<i64>>,
    datatypes: Room<abi::Datatype>,
) -> Result {
    if datatype.is_predefined() {
        return Err(fault!(MPI_ERR_TYPE, "a predefined datatype has no contents"));
    }
    let arguments = Arguments::visible(datatype, large_counts.is_some())?;
    fill(&integers, arguments.integers.iter().map(|&value| Ok(value as c_int)))?;
    fill(&addresses, arguments.addresses.iter().map(|&value| Ok(value as isize)))?;
    if let Some(large_counts) = &large_counts {
        fill(large_counts, arguments.large_counts.iter().copied().map(Ok))?;
    }
    fill(&datatypes, arguments.datatypes.iter().map(handle_for))
}

fn fill<T>((array, room): &Room<T>, values: impl ExactSizeIterator<Item = Result<T>>) -> Result {
    let needed = values.len();
    if needed as u64 > *room {
        return Err(fault!(
            MPI_ERR_ARG,
            "an array has room for {room} of {needed} items; ask MPI_Type_get_envelope"
        ));
    }
    for (place, value) in array.take(needed)?.iter().zip(values) {
        place.set(value?);
    }
    Ok(())
}

/// A part's own handle may be gone, so it gets a new one, in the ordinary layout if that fits.
pub fn handle_for(part: &Datatype) -> Result<abi::Datatype> {
    if let Constructor::Primitive(primitive) = part.constructor() {
        return Type::predefined(*primitive);
    }
    if let Some((_, handle)) = Kind::of(part) {
        return Ok(handle);
    }
    let integers = Arguments::of(part, false).integers;
    let large = integers.into_iter().any(|value| c_int::try_from(value).is_err());
    Type::new(part.clone(), large, true).register()
}

#[derive(Default)]
struct Arguments {
    combiner: c_int,
    large: bool,
    integers: Vec<i64>,
    addresses: Vec<i64>,
    large_counts: Vec<i64>,
    datatypes: Vec<Datatype>,
}

/// Which array an argument goes in.
#[derive(Clone, Copy)]
enum Sort {
    Int,
    /// An `int`, or a large count.
    Count,
    /// An address, or a large count.
    Bytes,
}

impl Arguments {
    fn visible(datatype: &Type, large_call: bool) -> Result<Self> {
        if datatype.large && !large_call {
            return Err(fault!(
                MPI_ERR_TYPE,
                "the datatype has large counts; call the function's _c form"
            ));
        }
        Ok(Self::of(datatype, datatype.large))
    }

    fn of(datatype: &Datatype, large: bool) -> Self {
        if let Some((Kind { combiner, arguments }, _)) = Kind::of(datatype) {
            let integers = arguments.into_iter().map(i64::from).collect();
            return Self { combiner, integers, ..Self::default() };
        }
        let datatypes = datatype.constructor().children().cloned().collect();
        let mut arguments = Self { large, datatypes, ..Self::default() };
        arguments.combiner = arguments.record(datatype.constructor());
        arguments
    }

    /// Adds the constructor's arguments and returns its combiner.
    fn record(&mut self, constructor: &Constructor) -> c_int {
        use Sort::{Bytes, Count, Int};
        match constructor {
            Constructor::Primitive(_) => abi::MPI_COMBINER_NAMED,
            Constructor::Dup { .. } => abi::MPI_COMBINER_DUP,
            Constructor::Contiguous { count, .. } => {
                self.add(Count, [*count as i64]);
                abi::MPI_COMBINER_CONTIGUOUS
            }
            Constructor::Vector { count, length, stride, .. } => {
                self.add(Count, [*count as i64, *length as i64, *stride]);
                abi::MPI_COMBINER_VECTOR
            }
            Constructor::Hvector { count, length, stride, .. } => {
                self.add(Count, [*count as i64, *length as i64]);
                self.add(Bytes, [*stride]);
                abi::MPI_COMBINER_HVECTOR
            }
            Constructor::Indexed { blocks, .. } => {
                self.add_blocks(blocks, Count);
                abi::MPI_COMBINER_INDEXED
            }
            Constructor::Hindexed { blocks, .. } => {
                self.add_blocks(blocks, Bytes);
                abi::MPI_COMBINER_HINDEXED
            }
            Constructor::IndexedBlock { length, displacements, .. } => {
                self.add(Count, [displacements.len() as i64, *length as i64]);
                self.add(Count, displacements.iter().copied());
                abi::MPI_COMBINER_INDEXED_BLOCK
            }
            Constructor::HindexedBlock { length, displacements, .. } => {
                self.add(Count, [displacements.len() as i64, *length as i64]);
                self.add(Bytes, displacements.iter().copied());
                abi::MPI_COMBINER_HINDEXED_BLOCK
            }
            Constructor::Structure { fields } => {
                self.add(Count, [fields.len() as i64]);
                self.add(Count, fields.iter().map(|field| field.length as i64));
                self.add(Bytes, fields.iter().map(|field| field.displacement));
                abi::MPI_COMBINER_STRUCT
            }
            Constructor::Subarray { dimensions, order, .. } => {
                self.add(Int, [dimensions.len() as i64]);
                self.add(Count, dimensions.iter().map(|each| each.size as i64));
                self.add(Count, dimensions.iter().map(|each| each.subsize as i64));
                self.add(Count, dimensions.iter().map(|each| each.start as i64));
                self.add(Int, constant(&ORDERS, order));
                abi::MPI_COMBINER_SUBARRAY
            }
            Constructor::Darray { size, rank, dimensions, order, .. } => {
                let default = abi::MPI_DISTRIBUTE_DFLT_DARG as u64;
                self.add(Int, [*size as i64, *rank as i64, dimensions.len() as i64]);
                self.add(Count, dimensions.iter().map(|each| each.size as i64));
                self.add(
                    Int,
                    dimensions
                        .iter()
                        .filter_map(|each| constant(&DISTRIBUTIONS, &each.distribution)),
                );
                self.add(Int, dimensions.iter().map(|each| each.block.unwrap_or(default) as i64));
                self.add(Int, dimensions.iter().map(|each| each.processes as i64));
                self.add(Int, constant(&ORDERS, order));
                abi::MPI_COMBINER_DARRAY
            }
            Constructor::Resized { lower_bound, extent, .. } => {
                self.add(Bytes, [*lower_bound, *extent]);
                abi::MPI_COMBINER_RESIZED
            }
        }
    }

    fn add_blocks(&mut self, blocks: &[Block], displacements: Sort) {
        self.add(Sort::Count, [blocks.len() as i64]);
        self.add(Sort::Count, blocks.iter().map(|block| block.length as i64));
        self.add(displacements, blocks.iter().map(|block| block.displacement));
    }

    fn add(&mut self, sort: Sort, values: impl IntoIterator<Item = i64>) {
        match sort {
            Sort::Count | Sort::Bytes if self.large => self.large_counts.extend(values),
            Sort::Int | Sort::Count => self.integers.extend(values),
            Sort::Bytes => self.addresses.extend(values),
        }
    }
}

fn constant<T: PartialEq>(choices: &[(c_int, T)], value: &T) -> Option<i64> {
    choices.iter().find(|choice| choice.1 == *value).map(|choice| choice.0.into())
}
