//! Packing data by hand.

use weft::datatype::Sink;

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
