//! Files: reading and writing.

pub use weft::mpi::At;
use weft::mpi::raw::{Access, Split, Transfer};

use crate::abi::Request;
use crate::args::{Buffer, Out, StatusOut};
use crate::fault::Result;
use crate::objects::{File, Type};

pub const READ: bool = false;
pub const WRITE: bool = true;
pub const ALONE: bool = false;
pub const TOGETHER: bool = true;

pub fn run(
    writing: bool,
    collective: bool,
    at: At,
    file: &File,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    status: StatusOut,
) -> Result {
    status.finish(file.access(access(writing, collective, at, buffer, count, datatype)?).into())
}

pub fn start(
    writing: bool,
    collective: bool,
    at: At,
    file: &File,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
    request: Out<Request>,
) -> Result {
    Request::store(request, file.start(access(writing, collective, at, buffer, count, datatype)?))
}

pub fn begin(
    writing: bool,
    at: At,
    file: &File,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
) -> Result {
    Ok(file.begin(access(writing, TOGETHER, at, buffer, count, datatype)?)?)
}

pub fn end(writing: bool, at: At, file: &File, status: StatusOut) -> Result {
    status.finish(file.end(Split { at, writing }).into())
}

fn access(
    writing: bool,
    collective: bool,
    at: At,
    buffer: Buffer,
    count: u64,
    datatype: &Type,
) -> Result<Access<'_>> {
    let transfer = if writing {
        Transfer::Write(buffer.source(count, datatype)?)
    } else {
        Transfer::Read(buffer.sink(count, datatype)?)
    };
    Ok(Access { at, transfer, datatype: Some(datatype), collective })
}
