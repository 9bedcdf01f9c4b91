//! One function for each collective, on a whole communicator. Each checks its arguments, takes an
//! intercommunicator aside, and ends in the way that its data travels.
//!
//! An argument that is the same on every rank, such as the root, is refused at once. A rank whose
//! own buffers are wrong has a fault, and takes part with no data. A send buffer of `None` is
//! `MPI_IN_PLACE`.

use super::blocks::Blocks;
use super::call::Call;
use super::operands::{Operands, Reducer};
use super::shares::Shares;
use super::{everyone, host, inter, messages};
use crate::datatype::{Sink, Source};
use crate::mpi::op::Op;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

/// Where the root of a collective is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Root {
    /// At this rank of an intracommunicator.
    Within(u32),
    /// At this rank of an intercommunicator's other group.
    Across(u32),
    /// It is this process, on an intercommunicator.
    Here,
    /// In this process's group of an intercommunicator, which leaves it nothing to do.
    Beside,
}

impl Root {
    /// Whether this process is the root.
    #[inline]
    pub fn is_self(comm: &Communicator, root: Rank) -> bool {
        if comm.is_inter() { root == Rank::ROOT } else { root == comm.rank() }
    }

    /// Whether this process is one of those that the root sends to or receives from.
    #[inline]
    pub fn serves_self(comm: &Communicator, root: Rank) -> bool {
        !comm.is_inter() || root.get().is_some()
    }

    #[inline]
    pub(super) fn of(comm: &Communicator, root: Rank) -> Result<Self> {
        match (root.get().filter(|&root| root < comm.remote_size()), comm.is_inter()) {
            (Some(root), false) => Ok(Self::Within(root)),
            (Some(root), true) => Ok(Self::Across(root)),
            (None, true) if root == Rank::ROOT => Ok(Self::Here),
            (None, true) if root == Rank::NULL => Ok(Self::Beside),
            (None, inter) => {
                let last = comm.remote_size() - 1;
                let whose = if inter { "other group" } else { "communicator" };
                let message =
                    format_args!("the root is {root}, but the {whose} has ranks 0 to {last}");
                Err(Error::new(ErrorClass::Root, message))
            }
        }
    }
}

pub async fn barrier(call: &mut Call<'_>) -> Result<()> {
    if call.comm().is_inter() {
        return Box::pin(inter::barrier(call)).await;
    }
    host::barrier(call).await
}

pub async fn bcast(call: &mut Call<'_>, buffer: Sink, root: Rank) -> Result<()> {
    let root = match Root::of(call.comm(), root)? {
        Root::Within(root) => root,
        Root::Across(root) => return Box::pin(inter::receive_bcast(call, buffer, root)).await,
        Root::Here => return inter::send_bcast(call, buffer).await,
        Root::Beside => return Ok(()),
    };
    host::bcast(call, buffer, root).await
}

/// Unless `equal`, only the root knows the sizes of the blocks.
pub async fn gather(
    call: &mut Call<'_>,
    send: Option<Source>,
    receive: Option<Blocks<'_>>,
    root: Rank,
    equal: bool,
) -> Result<()> {
    let root = Root::of(call.comm(), root)?;
    let (send, blocks) = rooted_buffers(call, root, send, Source::empty(), receive);
    let root = match root {
        Root::Within(root) => root,
        Root::Across(root) => return call.send(root, &send.unwrap_or(Source::empty())).await,
        Root::Here => return inter::collect(call, blocks).await,
        Root::Beside => return Ok(()),
    };
    if !equal {
        return messages::gatherv(call, send, blocks, root).await;
    }
    messages::gather(call, send, blocks, root).await
}

/// Unless `equal`, only the root knows the sizes of the blocks.
pub async fn scatter(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Option<Sink>,
    root: Rank,
    equal: bool,
) -> Result<()> {
    let root = Root::of(call.comm(), root)?;
    let (receive, blocks) = rooted_buffers(call, root, receive, Sink::empty(), send);
    let root = match root {
        Root::Within(root) => root,
        Root::Across(root) => return call.receive(root, receive.unwrap_or(Sink::empty())).await,
        Root::Here => return inter::deal(call, blocks).await,
        Root::Beside => return Ok(()),
    };
    if !equal {
        return messages::scatterv(call, blocks, receive, root).await;
    }
    messages::scatter(call, blocks, receive, root).await
}

/// For blocks of any sizes.
pub async fn allgather(
    call: &mut Call<'_>,
    send: Option<Source>,
    receive: Blocks<'_>,
) -> Result<()> {
    let blocks = receive.checked(call);
    if call.comm().is_inter() {
        let send = not_in_place(call, send, Source::empty());
        return Box::pin(inter::allgather(call, send, blocks)).await;
    }
    host::allgather(call, send, blocks).await
}

/// If `receive` is uniform, every block of every rank must have its size.
pub async fn alltoall(
    call: &mut Call<'_>,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<()> {
    let equal = receive.is_uniform();
    let (send, receive) = (send.map(|send| send.checked(call)), receive.checked(call));
    if call.comm().is_inter() {
        let send = not_in_place(call, send, Blocks::empty());
        return everyone::pairwise(call, |to| send.source(to), receive).await;
    }
    if !equal {
        return messages::alltoallv(call, send, receive).await;
    }
    host::alltoall(call, send, receive).await
}

pub async fn reduce(
    call: &mut Call<'_>,
    mut operands: Operands<'_>,
    op: Op<'_>,
    root: Rank,
) -> Result<()> {
    let root = match Root::of(call.comm(), root)? {
        Root::Within(root) => root,
        Root::Across(root) => {
            let reducer = Reducer::new(operands, op)?;
            return Box::pin(inter::send_reduced(call, reducer, root)).await;
        }
        Root::Here => return inter::receive_reduced(call, Reducer::new(operands, op)?).await,
        Root::Beside => return Ok(()),
    };
    if operands.is_in_place() && call.rank() != root {
        call.misplaced_in_place();
        operands = operands.emptied();
    }
    let reducer = Reducer::new(operands, op)?;
    host::reduce(call, reducer, root).await
}

pub async fn allreduce(call: &mut Call<'_>, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    let reducer = Reducer::new(operands, op)?;
    if call.comm().is_inter() {
        return Box::pin(inter::allreduce(call, reducer)).await;
    }
    host::allreduce(call, reducer).await
}

/// With no `counts`, the ranks get equal shares.
pub async fn reduce_scatter(
    call: &mut Call<'_>,
    operands: Operands<'_>,
    counts: Option<&[u64]>,
    op: Op<'_>,
) -> Result<()> {
    let shares = Shares::new(counts, operands.count(), call.size());
    let shares = shares.inspect_err(|error| call.fault(error.class(), error));
    let reducer = Reducer::new(if shares.is_ok() { operands } else { operands.emptied() }, op)?;
    let shares = shares.unwrap_or(Shares::none(call.size()));
    if call.comm().is_inter() {
        return Box::pin(inter::reduce_scatter(call, reducer, shares)).await;
    }
    messages::reduce_scatter(call, reducer, shares).await
}

pub async fn scan(
    call: &mut Call<'_>,
    operands: Operands<'_>,
    op: Op<'_>,
    exclusive: bool,
) -> Result<()> {
    check_scan(call.comm())?;
    let reducer = Reducer::new(operands, op)?;
    messages::scan(call, reducer, exclusive).await
}

pub(super) fn check_scan(comm: &Communicator) -> Result<()> {
    if !comm.is_inter() {
        return Ok(());
    }
    Err(Error::new(ErrorClass::Comm, "an intercommunicator has no scans; merge its groups first"))
}

/// A rank's own buffer and its blocks in a gather or scatter, as far as it uses them.
#[inline]
fn rooted_buffers<'a, B>(
    call: &mut Call<'_>,
    root: Root,
    own: Option<B>,
    empty: B,
    blocks: Option<Blocks<'a>>,
) -> (Option<B>, Blocks<'a>) {
    if root == Root::Beside {
        return (None, Blocks::empty());
    }
    if root != Root::Here && root != Root::Within(call.rank()) {
        return (Some(not_in_place(call, own, empty)), Blocks::empty());
    }
    if blocks.is_none() {
        call.fault(ErrorClass::Buffer, "the root needs a buffer with a block for each rank");
    }
    (own, blocks.unwrap_or(Blocks::empty()).checked(call))
}

fn not_in_place<B>(call: &mut Call<'_>, buffer: Option<B>, empty: B) -> B {
    if buffer.is_none() {
        call.misplaced_in_place();
    }
    buffer.unwrap_or(empty)
}
