//! Collective operations that move data.

use weft::mpi::{Rank, raw};

use crate::args::{Buffer, Layout};
pub use crate::args::{Part, Parts, RECEIVE, SEND};
use crate::fault::Result;
use crate::objects::{Comm, Type};

pub fn barrier(comm: &Comm) -> Result {
    Ok(comm.barrier()?)
}

pub fn bcast(buffer: Buffer, count: u64, datatype: &Type, root: Rank, comm: &Comm) -> Result {
    Ok(raw::bcast(comm, buffer.sink(count, datatype)?, root)?)
}

pub fn gather(send: Part, receive: Part, root: Rank, comm: &Comm) -> Result {
    let receive = comm.is(root).then(|| receive.blocks()).transpose()?;
    Ok(raw::gather(comm, send.unless_in_place(Part::source)?, receive, root)?)
}

pub fn gatherv(send: Part, receive: Parts, root: Rank, comm: &Comm) -> Result {
    let receive = comm.is(root).then(|| receive.read(comm.size())).transpose()?;
    let receive = receive.as_ref().map(Layout::blocks);
    Ok(raw::gatherv(comm, send.unless_in_place(Part::source)?, receive, root)?)
}

pub fn scatter(send: Part, receive: Part, root: Rank, comm: &Comm) -> Result {
    let send = comm.is(root).then(|| send.blocks()).transpose()?;
    Ok(raw::scatter(comm, send, receive.unless_in_place(Part::sink)?, root)?)
}

pub fn scatterv(send: Parts, receive: Part, root: Rank, comm: &Comm) -> Result {
    let send = comm.is(root).then(|| send.read(comm.size())).transpose()?;
    let send = send.as_ref().map(Layout::blocks);
    Ok(raw::scatterv(comm, send, receive.unless_in_place(Part::sink)?, root)?)
}

pub fn allgather(send: Part, receive: Part, comm: &Comm) -> Result {
    Ok(raw::allgather(comm, send.unless_in_place(Part::source)?, receive.blocks()?)?)
}

pub fn allgatherv(send: Part, receive: Parts, comm: &Comm) -> Result {
    let receive = receive.read(comm.size())?;
    Ok(raw::allgather(comm, send.unless_in_place(Part::source)?, receive.blocks())?)
}

pub fn alltoall(send: Part, receive: Part, comm: &Comm) -> Result {
    Ok(raw::alltoall(comm, send.unless_in_place(Part::blocks)?, receive.blocks()?)?)
}

pub fn alltoallv(send: Parts, receive: Parts, comm: &Comm) -> Result {
    let send = (!send.is_in_place()).then(|| send.read(comm.size())).transpose()?;
    let receive = receive.read(comm.size())?;
    Ok(raw::alltoall(comm, send.as_ref().map(Layout::blocks), receive.blocks())?)
}
