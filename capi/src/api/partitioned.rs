//! Partitioned communication.

use std::ffi::c_int;

use weft::mpi::{Info, Rank, Tag, raw};

use crate::abi::Request;
use crate::args::{Buffer, Out};
use crate::fault::{Result, fault};
use crate::objects::{Comm, Type};
use crate::state::runtime;

pub fn psend_init(
    buffer: Buffer,
    partitions: u64,
    count: u64,
    datatype: &Type,
    to: Rank,
    tag: Tag,
    comm: &Comm,
    _: Info,
    request: Out<Request>,
) -> Result {
    let source = buffer.source(total(partitions, count)?, datatype)?;
    Request::store(request, raw::psend_init(comm, source, partitions, to, tag))
}

pub fn precv_init(
    buffer: Buffer,
    partitions: u64,
    count: u64,
    datatype: &Type,
    from: Rank,
    tag: Tag,
    comm: &Comm,
    _: Info,
    request: Out<Request>,
) -> Result {
    let sink = buffer.sink(total(partitions, count)?, datatype)?;
    Request::store(request, raw::precv_init(comm, sink, partitions, from, tag))
}

fn total(partitions: u64, count: u64) -> Result<u64> {
    partitions.checked_mul(count).ok_or_else(|| {
        fault!(MPI_ERR_COUNT, "no buffer holds {partitions} partitions of {count} items")
    })
}

pub fn pready_range(low: c_int, high: c_int, request: Request) -> Result {
    if low > high {
        return Err(fault!(MPI_ERR_ARG, "the first partition, {low}, is after the last, {high}"));
    }
    Ok(runtime()?.mark_ready(request.required_id()?, low..=high)?)
}

pub fn pready_list(partitions: &[c_int], request: Request) -> Result {
    Ok(runtime()?.mark_ready(request.required_id()?, partitions.iter().copied())?)
}

pub fn parrived(request: Request, partition: c_int, flag: Out<c_int>) -> Result {
    let runtime = runtime()?;
    flag.set(request.id().map_or(Ok(true), |id| runtime.has_arrived(id, partition))?.into());
    Ok(())
}
