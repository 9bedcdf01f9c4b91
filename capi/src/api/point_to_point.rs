//! Sending, receiving and probing.

use std::ffi::c_int;

pub use weft::mpi::raw::SendMode::{Buffered, Standard, Synchronous};
use weft::mpi::raw::{self, Entered, RequestId, SendMode};
use weft::mpi::{Communicator, Rank, Tag};

use crate::abi::{self, Message, Request};
use crate::args::{Buffer, Out, StatusOut};
use crate::fault::Result;
use crate::objects::{Comm, Type};
use crate::state::runtime;

#[inline(always)]
pub fn send(
    enter: impl FnOnce(&Communicator) -> Entered,
    mode: SendMode,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    to: Rank,
    tag: Tag,
    comm: &Comm,
) -> Result {
    Ok(raw::send_as(enter, comm, &buffer.source(count, datatype)?, to, tag, mode)?)
}

#[inline(always)]
pub fn isend(
    enter: impl FnOnce(&Communicator) -> Entered,
    mode: SendMode,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    to: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Request>,
) -> Result {
    Request::store(
        request,
        raw::isend_as::<true, _>(enter, comm, &buffer.source(count, datatype)?, to, tag, mode),
    )
}

pub fn send_init(
    mode: SendMode,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    to: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Request>,
) -> Result {
    Request::store(request, raw::send_init(comm, buffer.source(count, datatype)?, to, tag, mode))
}

#[inline(always)]
pub fn recv(
    enter: impl FnOnce(&Communicator) -> Entered,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    from: Rank,
    tag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result {
    status.finish(raw::recv_as(enter, comm, buffer.sink(count, datatype)?, from, tag))
}

#[inline(always)]
pub fn irecv(
    enter: impl FnOnce(&Communicator) -> Entered,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    from: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Request>,
) -> Result {
    Request::store(request, raw::irecv_as(enter, comm, buffer.sink(count, datatype)?, from, tag))
}

pub fn recv_init(
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    from: Rank,
    tag: Tag,
    comm: &Comm,
    request: Out<Request>,
) -> Result {
    Request::store(request, raw::recv_init(comm, buffer.sink(count, datatype)?, from, tag))
}

#[inline]
pub fn sendrecv(
    send: Buffer,
    send_count: u64,
    send_type: &Type,
    to: Rank,
    send_tag: Tag,
    receive: Buffer,
    receive_count: u64,
    receive_type: &Type,
    from: Rank,
    receive_tag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result {
    let (source, sink) =
        (send.source(send_count, send_type)?, receive.sink(receive_count, receive_type)?);
    status.finish(raw::sendrecv(comm, &source, (to, send_tag), sink, (from, receive_tag)))
}

pub fn isendrecv(
    send: Buffer,
    send_count: u64,
    send_type: &Type,
    to: Rank,
    send_tag: Tag,
    receive: Buffer,
    receive_count: u64,
    receive_type: &Type,
    from: Rank,
    receive_tag: Tag,
    comm: &Comm,
    request: Out<Request>,
) -> Result {
    let (source, sink) =
        (send.source(send_count, send_type)?, receive.sink(receive_count, receive_type)?);
    Request::store(
        request,
        raw::isendrecv(comm, &source, (to, send_tag), sink, (from, receive_tag)),
    )
}

pub fn sendrecv_replace(
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    to: Rank,
    send_tag: Tag,
    from: Rank,
    receive_tag: Tag,
    comm: &Comm,
    status: StatusOut,
) -> Result {
    let buffer = buffer.sink(count, datatype)?;
    status.finish(raw::sendrecv_replace(comm, buffer, (to, send_tag), (from, receive_tag)))
}

pub fn isendrecv_replace(
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    to: Rank,
    send_tag: Tag,
    from: Rank,
    receive_tag: Tag,
    comm: &Comm,
    request: Out<Request>,
) -> Result {
    let buffer = buffer.sink(count, datatype)?;
    Request::store(
        request,
        raw::isendrecv_replace(comm, buffer, (to, send_tag), (from, receive_tag)),
    )
}

pub fn probe(from: Rank, tag: Tag, comm: &Comm, status: StatusOut) -> Result {
    status.set(&raw::probe(comm, from, tag)?);
    Ok(())
}

pub fn iprobe(from: Rank, tag: Tag, comm: &Comm, flag: Out<c_int>, status: StatusOut) -> Result {
    let found = raw::iprobe(comm, from, tag)?;
    flag.set(found.inspect(|found| status.set(found)).is_some().into());
    Ok(())
}

pub fn mprobe(
    from: Rank,
    tag: Tag,
    comm: &Comm,
    message: Out<Message>,
    status: StatusOut,
) -> Result {
    let (id, found) = raw::mprobe(comm, from, tag)?;
    message.set(Message::new(id));
    status.set(&found);
    Ok(())
}

pub fn improbe(
    from: Rank,
    tag: Tag,
    comm: &Comm,
    flag: Out<c_int>,
    message: Out<Message>,
    status: StatusOut,
) -> Result {
    let found = raw::improbe(comm, from, tag)?;
    message.set(found.map_or(abi::MPI_MESSAGE_NULL, |(id, _)| Message::new(id)));
    flag.set(found.inspect(|(_, found)| status.set(found)).is_some().into());
    Ok(())
}

pub fn mrecv(
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    message: Out<Message>,
    status: StatusOut,
) -> Result {
    status.finish(runtime()?.wait(receive_matched(buffer, count, datatype, message)?))
}

pub fn imrecv(
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    message: Out<Message>,
    request: Out<Request>,
) -> Result {
    Request::store(request, Ok(receive_matched(buffer, count, datatype, message)?))
}

fn receive_matched(
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    message: Out<Message>,
) -> Result<RequestId> {
    let request = runtime()?.receive_matched(message.get().id()?, buffer.sink(count, datatype)?)?;
    message.set(abi::MPI_MESSAGE_NULL);
    Ok(request)
}
