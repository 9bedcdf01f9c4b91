//! Reductions and their operations.

use std::ffi::c_int;

use smallvec::SmallVec;
use weft::mpi::Rank;
use weft::mpi::raw::{self, Reduction, Root};

use crate::abi::{self, Datatype};
pub use crate::args::Form;
use crate::args::{self, Buffer, Integers, Out};
use crate::fault::Result;
pub use crate::objects::Function;
use crate::objects::{Comm, Object, Op, Type};

/// The send and receive buffers, the datatype and the operation.
pub struct Inputs<'a>(pub Buffer, pub Buffer, pub Datatype, pub &'a Op);

pub fn reduce(form: Form, mut inputs: Inputs, mut count: u64, root: Rank, comm: &Comm) -> Result {
    let receives = Root::is_self(comm, root);
    if !Root::serves_self(comm, root) {
        inputs.0 = Buffer::IN_PLACE;
        if !receives {
            (inputs.2, count) = (abi::MPI_BYTE, 0);
        }
    }
    inputs.submit(form, comm, count, receives.then_some(count), Reduction::To(root))
}

pub fn allreduce(form: Form, inputs: Inputs, count: u64, comm: &Comm) -> Result {
    inputs.submit(form, comm, count, Some(count), Reduction::All)
}

pub fn reduce_scatter(form: Form, inputs: Inputs, counts: Integers, comm: &Comm) -> Result {
    let counts: SmallVec<[u64; 16]> = counts.unsigned(comm.size() as usize)?;
    let total = counts.iter().fold(0, |total: u64, &count| total.saturating_add(count));
    inputs.submit(
        form,
        comm,
        total,
        Some(counts[comm.rank() as usize]),
        Reduction::Scattered(Some(&counts)),
    )
}

pub fn reduce_scatter_block(form: Form, inputs: Inputs, count: u64, comm: &Comm) -> Result {
    let total = count.saturating_mul(comm.size().into());
    inputs.submit(form, comm, total, Some(count), Reduction::Scattered(None))
}

pub fn scan(form: Form, inputs: Inputs, count: u64, comm: &Comm) -> Result {
    inputs.submit(form, comm, count, Some(count), Reduction::Scan)
}

pub fn exscan(form: Form, inputs: Inputs, count: u64, comm: &Comm) -> Result {
    let results = (comm.rank() > 0 || inputs.0.is_in_place()).then_some(count);
    inputs.submit(form, comm, count, results, Reduction::Exscan)
}

pub fn reduce_local(Inputs(left, right, handle, op): Inputs, count: u64) -> Result {
    let datatype = Type::find(handle, "datatype")?;
    let operands = left.operands(Some((right, count)), count, datatype)?;
    op.apply(handle, datatype, |op| Ok(raw::reduce_local(operands, op)?))
}

impl Inputs<'_> {
    /// `results` is how many items this rank receives, or `None` if it has no receive buffer.
    #[inline(always)]
    fn submit(
        self,
        form: Form,
        comm: &Comm,
        count: u64,
        results: Option<u64>,
        kind: Reduction<'_>,
    ) -> Result {
        let Self(send, receive, handle, op) = self;
        let datatype = Type::find(handle, "datatype")?;
        let operands = send.operands(results.map(|results| (receive, results)), count, datatype)?;
        if !matches!(form, Form::Blocking)
            && let Some(function) = op.lasting(handle, datatype)
        {
            let collective = kind.of(operands, raw::Op::User(&*function));
            return form.submit_owning(comm, collective, Some(Box::new(function.clone())));
        }
        op.apply(handle, datatype, |op| form.submit(comm, kind.of(operands, op)))
    }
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
