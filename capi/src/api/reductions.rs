//! Reductions and their operations.

use std::ffi::c_int;

use weft::mpi::raw::{self, Operands};
use weft::mpi::{self, Rank};

use crate::abi::{self, Datatype};
use crate::args::{self, Buffer, Out};
use crate::fault::Result;
pub use crate::objects::Function;
use crate::objects::{Comm, Object, Op, Type};

pub fn reduce(
    send: Buffer,
    receive: Buffer,
    count: u64,
    datatype: Datatype,
    op: &Op,
    root: Rank,
    comm: &Comm,
) -> Result {
    let receive = comm.is(root).then_some(receive);
    run(send, receive, count, datatype, op, |operands, op| raw::reduce(comm, operands, op, root))
}

pub fn allreduce(
    send: Buffer,
    receive: Buffer,
    count: u64,
    datatype: Datatype,
    op: &Op,
    comm: &Comm,
) -> Result {
    run(send, Some(receive), count, datatype, op, |operands, op| raw::allreduce(comm, operands, op))
}

pub fn scan(
    send: Buffer,
    receive: Buffer,
    count: u64,
    datatype: Datatype,
    op: &Op,
    comm: &Comm,
) -> Result {
    run(send, Some(receive), count, datatype, op, |operands, op| raw::scan(comm, operands, op))
}

pub fn exscan(
    send: Buffer,
    receive: Buffer,
    count: u64,
    datatype: Datatype,
    op: &Op,
    comm: &Comm,
) -> Result {
    let receive = (comm.rank() > 0 || send.is_in_place()).then_some(receive);
    run(send, receive, count, datatype, op, |operands, op| raw::exscan(comm, operands, op))
}

pub fn reduce_local(
    left: Buffer,
    right: Buffer,
    count: u64,
    datatype: Datatype,
    op: &Op,
) -> Result {
    run(left, Some(right), count, datatype, op, raw::reduce_local)
}

/// `receive` is `None` on a rank that gets no result.
#[inline(always)]
fn run(
    send: Buffer,
    receive: Option<Buffer>,
    count: u64,
    handle: Datatype,
    op: &Op,
    reduction: impl FnOnce(Operands, raw::Op) -> mpi::Result<()>,
) -> Result {
    let datatype = Type::find(handle, "datatype")?;
    let operands = send.operands(receive, count, datatype)?;
    op.apply(handle, datatype, |op| reduction(operands, op))
}

pub fn op_create<F>(
    form: fn(F) -> Function,
    function: Option<F>,
    commutes: bool,
    op: Out<abi::Op>,
) -> Result {
    let function = form(function.ok_or_else(|| args::null("user_fn"))?);
    op.set(Op::User { function, commutes }.register()?);
    Ok(())
}

pub fn op_commutative(op: &Op, commute: Out<c_int>) -> Result {
    commute.set(op.commutes().into());
    Ok(())
}

pub fn op_free(op: Out<abi::Op>) -> Result {
    Op::unregister(op, "op").map(drop)
}
