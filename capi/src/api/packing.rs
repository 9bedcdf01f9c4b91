//! Packing data by hand.

use weft::datatype::{External32, Sink};
use weft::mpi::Encoding;

use crate::args::{Buffer, CountOut};
use crate::fault::{Result, fault};
use crate::objects::{Comm, Type};

pub fn pack(
    items: Buffer,
    count: u64,
    datatype: &Type,
    packed: Buffer,
    size: u64,
    position: CountOut,
    _: &Comm,
) -> Result {
    let items = items.source(count, datatype)?;
    advance(packed, size, &position, items.len())?.copy_from(&items);
    Ok(())
}

pub fn unpack(
    packed: Buffer,
    size: u64,
    position: CountOut,
    items: Buffer,
    count: u64,
    datatype: &Type,
    _: &Comm,
) -> Result {
    let items = items.sink(count, datatype)?;
    items.copy_from(&advance(packed, size, &position, items.len())?.as_source());
    Ok(())
}

pub fn pack_size(count: u64, datatype: &Type, _: &Comm, size: CountOut) -> Result {
    size.set(datatype.packed_size(count)?)
}

pub fn pack_external(
    datarep: &[u8],
    items: Buffer,
    count: u64,
    datatype: &Type,
    packed: Buffer,
    size: u64,
    position: CountOut,
) -> Result {
    let (len, items) = (external_size(datarep, count, datatype)?, items.source(count, datatype)?);
    External32::new(datatype, count).encode(&items, &advance(packed, size, &position, len)?);
    Ok(())
}

pub fn unpack_external(
    datarep: &[u8],
    packed: Buffer,
    size: u64,
    position: CountOut,
    items: Buffer,
    count: u64,
    datatype: &Type,
) -> Result {
    let (len, items) = (external_size(datarep, count, datatype)?, items.sink(count, datatype)?);
    let packed = advance(packed, size, &position, len)?.as_source();
    External32::new(datatype, count).decode(&packed, &items);
    Ok(())
}

pub fn pack_external_size(datarep: &[u8], count: u64, datatype: &Type, size: CountOut) -> Result {
    size.set(external_size(datarep, count, datatype)?)
}

fn external_size(datarep: &[u8], count: u64, datatype: &Type) -> Result<u64> {
    if Encoding::named(datarep)? != Encoding::External32 {
        return Err(fault!(MPI_ERR_UNSUPPORTED_DATAREP, "datarep must be \"external32\""));
    }
    Ok(External32::size(datatype, count)?)
}

/// Moves `position` over the next `len` bytes of a packed buffer, and returns them.
fn advance(packed: Buffer, size: u64, position: &CountOut, len: u64) -> Result<Sink> {
    let start = position.get();
    let Some(left) = u64::try_from(start).ok().and_then(|start| size.checked_sub(start)) else {
        return Err(fault!(
            MPI_ERR_ARG,
            "position {start} is outside the packed buffer of {size} bytes"
        ));
    };
    if len > left {
        return Err(fault!(
            MPI_ERR_TRUNCATE,
            "the items take {len} bytes, but the packed buffer has {left} after position {start}"
        ));
    }
    let bytes = packed.bytes(start as u64, len)?;
    position.set(start as u64 + len)?;
    Ok(bytes)
}
