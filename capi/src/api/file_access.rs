//! Files: reading and writing.

use weft::datatype::{Datatype, Sink, Source};
pub use weft::mpi::At;
use weft::mpi::raw::{Access, Split, Transfer};

use super::files::for_all_ranks;
use crate::abi::{self, Request};
use crate::args::{Buffer, Out, StatusOut};
use crate::fault::{Result, fault};
use crate::objects::{File, Object, Type};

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
    count: i64,
    datatype: abi::Datatype,
    status: StatusOut,
) -> Result {
    status.finish(file.access(access(writing, collective, at, buffer, count, datatype)).into())
}

pub fn start(
    writing: bool,
    collective: bool,
    at: At,
    file: &File,
    buffer: Buffer,
    count: i64,
    datatype: abi::Datatype,
    request: Out<Request>,
) -> Result {
    Request::store(request, file.start(access(writing, collective, at, buffer, count, datatype)))
}

pub fn begin(
    writing: bool,
    at: At,
    file: &File,
    buffer: Buffer,
    count: i64,
    datatype: abi::Datatype,
) -> Result {
    Ok(file.begin(access(writing, TOGETHER, at, buffer, count, datatype))?)
}

pub fn end(writing: bool, at: At, file: &File, status: StatusOut) -> Result {
    status.finish(file.end(Split { at, writing }).into())
}

/// The arguments are checked here, so that a rank whose own are bad still takes part.
fn access<'call>(
    writing: bool,
    collective: bool,
    at: At,
    buffer: Buffer,
    count: i64,
    datatype: abi::Datatype,
) -> Access<'call> {
    let check = || -> Result<(Transfer, &'call Datatype)> {
        let count = u64::try_from(count)
            .map_err(|_| fault!(MPI_ERR_COUNT, "count must not be negative, but is {count}"))?;
        let datatype: &'call Type = Type::find(datatype, "datatype")?;
        let transfer = if writing {
            Transfer::Write(buffer.source(count, datatype)?)
        } else {
            Transfer::Read(buffer.sink(count, datatype)?)
        };
        Ok((transfer, &**datatype))
    };
    let (transfer, datatype, refusal) = match check().map_err(for_all_ranks) {
        Ok((transfer, datatype)) => (transfer, Some(datatype), None),
        Err(error) if writing => (Transfer::Write(Source::empty()), None, Some(error)),
        Err(error) => (Transfer::Read(Sink::empty()), None, Some(error)),
    };
    Access { at, transfer, datatype, collective, refusal }
}
