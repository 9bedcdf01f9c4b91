//! Accesses to windows.

use weft::datatype::Source;
use weft::mpi::Rank;
use weft::mpi::raw::{Target, Update};

use crate::abi::{self, Request};
use crate::args::{Buffer, Out};
use crate::fault::{Result, fault};
use crate::objects::{Object, Op, Type, Win};

#[inline(always)]
fn target(rank: Rank, displacement: i64, count: u64, datatype: &Type) -> Result<Target<'_>> {
    if !datatype.is_committed() {
        return Err(fault!(
            MPI_ERR_TYPE,
            "the target's datatype is not committed; call MPI_Type_commit first"
        ));
    }
    Ok(Target { rank, displacement, count, datatype })
}

/// An access to `MPI_PROC_NULL` uses no buffer, so any address will do.
#[inline(always)]
fn used(count: u64, rank: Rank) -> u64 {
    if rank == Rank::NULL { 0 } else { count }
}

#[inline(always)]
fn update(op: abi::Op) -> Result<Update> {
    match Op::find(op, "op")? {
        &Op::Predefined(operation) => Ok(Update::Combine(operation)),
        Op::OneSided if op == abi::MPI_REPLACE => Ok(Update::Replace),
        Op::OneSided => Ok(Update::Keep),
        _ => Err(fault!(MPI_ERR_OP, "a one-sided call takes only predefined operations")),
    }
}

#[inline(always)]
fn finish(win: &Win, rank: Rank, request: Option<Out<Request>>) -> Result {
    request.map_or(Ok(()), |request| Request::store(request, win.request(rank)))
}

#[inline(always)]
pub fn put(
    origin: Buffer,
    count: u64,
    datatype: &Type,
    rank: Rank,
    displacement: i64,
    target_count: u64,
    target_type: &Type,
    win: &Win,
    request: Option<Out<Request>>,
) -> Result {
    let target = target(rank, displacement, target_count, target_type)?;
    win.put(&origin.source(used(count, rank), datatype)?, target)?;
    finish(win, rank, request)
}

#[inline(always)]
pub fn get(
    origin: Buffer,
    count: u64,
    datatype: &Type,
    rank: Rank,
    displacement: i64,
    target_count: u64,
    target_type: &Type,
    win: &Win,
    request: Option<Out<Request>>,
) -> Result {
    let target = target(rank, displacement, target_count, target_type)?;
    win.get(&origin.sink(used(count, rank), datatype)?, target)?;
    finish(win, rank, request)
}

pub fn accumulate(
    origin: Buffer,
    count: u64,
    datatype: &Type,
    rank: Rank,
    displacement: i64,
    target_count: u64,
    target_type: &Type,
    op: abi::Op,
    win: &Win,
    request: Option<Out<Request>>,
) -> Result {
    let (target, update) = (target(rank, displacement, target_count, target_type)?, update(op)?);
    win.accumulate(
        (&origin.source(used(count, rank), datatype)?, &**datatype),
        None,
        target,
        update,
    )?;
    finish(win, rank, request)
}

/// With `MPI_NO_OP`, the origin's three arguments may be anything.
pub fn get_accumulate(
    origin: Buffer,
    count: i64,
    datatype: abi::Datatype,
    result: Buffer,
    result_count: u64,
    result_type: &Type,
    rank: Rank,
    displacement: i64,
    target_count: u64,
    target_type: &Type,
    op: abi::Op,
    win: &Win,
    request: Option<Out<Request>>,
) -> Result {
    let (target, update) = (target(rank, displacement, target_count, target_type)?, update(op)?);
    let (source, datatype) = if update == Update::Keep {
        (Source::empty(), target_type)
    } else {
        let datatype = Type::find(datatype, "origin_datatype")?;
        let negative =
            |_| fault!(MPI_ERR_COUNT, "origin_count must not be negative, but is {count}");
        (origin.source(used(count.try_into().map_err(negative)?, rank), datatype)?, datatype)
    };
    let result = result.sink(used(result_count, rank), result_type)?;
    win.accumulate((&source, &**datatype), Some((&result, &**result_type)), target, update)?;
    finish(win, rank, request)
}

#[inline(always)]
pub fn fetch_and_op(
    origin: Buffer,
    result: Buffer,
    datatype: &Type,
    rank: Rank,
    displacement: i64,
    op: abi::Op,
    win: &Win,
) -> Result {
    let (update, count) = (update(op)?, used(1, rank));
    let origin = origin.source(if update == Update::Keep { 0 } else { count }, datatype)?;
    let target = Target { rank, displacement, count, datatype };
    Ok(win.fetch_and_op(&origin, &result.sink(count, datatype)?, target, update)?)
}

pub fn compare_and_swap(
    origin: Buffer,
    compare: Buffer,
    result: Buffer,
    datatype: &Type,
    rank: Rank,
    displacement: i64,
    win: &Win,
) -> Result {
    let count = used(1, rank);
    let (origin, compare) = (origin.source(count, datatype)?, compare.source(count, datatype)?);
    let target = Target { rank, displacement, count, datatype };
    Ok(win.compare_and_swap(&origin, &compare, &result.sink(count, datatype)?, target)?)
}
