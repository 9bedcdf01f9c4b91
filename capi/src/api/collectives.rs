//! Collective operations that move data. Each function serves all three forms.

use weft::datatype::Sink;
use weft::mpi::Rank;
use weft::mpi::raw::{Collective, Root};

pub use crate::args::Parts::{Equal, Listed};
pub use crate::args::Types::{Each, One};
pub use crate::args::{BOTH, Form, Part, RECEIVE, SEND};
use crate::args::{Layout, Parts, aliased};
use crate::fault::Result;
use crate::objects::Comm;

pub fn barrier(form: Form, comm: &Comm) -> Result {
    form.submit(comm, Collective::Barrier)
}

pub fn bcast(form: Form, buffer: Part, root: Rank, comm: &Comm) -> Result {
    let used = Root::serves_self(comm, root) || Root::is_self(comm, root);
    form.submit(comm, Collective::Bcast(if used { buffer.sink()? } else { Sink::empty() }, root))
}

#[inline(always)]
pub fn gather(form: Form, send: Part, receive: Parts, root: Rank, comm: &Comm) -> Result {
    let (own, all) = rooted(send, Part::source, &receive, root, comm)?;
    let gather = if receive.is_equal() { Collective::Gather } else { Collective::Gatherv };
    form.submit(comm, gather(own, all.as_ref().map(Layout::blocks), root))
}

#[inline(always)]
pub fn scatter(form: Form, send: Parts, receive: Part, root: Rank, comm: &Comm) -> Result {
    let (own, all) = rooted(receive, Part::sink, &send, root, comm)?;
    let scatter = if send.is_equal() { Collective::Scatter } else { Collective::Scatterv };
    form.submit(comm, scatter(all.as_ref().map(Layout::blocks), own, root))
}

#[inline(always)]
pub fn allgather(form: Form, send: Part, receive: Parts, comm: &Comm) -> Result {
    let (own, all) = (send.unless_in_place(Part::source)?, receive.read(comm.remote_size())?);
    check_apart(send, &all, comm)?;
    form.submit(comm, Collective::Allgather(own, all.blocks()))
}

#[inline(always)]
pub fn alltoall(form: Form, send: Parts, receive: Parts, comm: &Comm) -> Result {
    let send = if send.is_in_place() { None } else { Some(send.read(comm.remote_size())?) };
    let receive = receive.read(comm.remote_size())?;
    // A rank's own block may stay where it is, but another's could arrive before it had left.
    let others = (0..comm.remote_size()).filter(|&rank| comm.is_inter() || rank != comm.rank());
    if send.as_ref().is_some_and(|send| send.coincides(&receive, others)) {
        return Err(aliased());
    }
    form.submit(comm, Collective::Alltoall(send.as_ref().map(Layout::blocks), receive.blocks()))
}

pub fn neighbor_allgather(form: Form, mut send: Part, receive: Parts, comm: &Comm) -> Result {
    let neighbors = comm.neighbors()?;
    if neighbors.destinations().is_empty() {
        send.2 = 0;
    }
    let receive = receive.read(neighbors.sources().len() as u32)?;
    form.submit(comm, Collective::NeighborAllgather(send.source()?, receive.blocks()))
}

pub fn neighbor_alltoall(form: Form, send: Parts, receive: Parts, comm: &Comm) -> Result {
    let neighbors = comm.neighbors()?;
    let send = send.read(neighbors.destinations().len() as u32)?;
    let receive = receive.read(neighbors.sources().len() as u32)?;
    form.submit(comm, Collective::NeighborAlltoall(send.blocks(), receive.blocks()))
}

/// Converts as much of a gather's or scatter's buffers as this rank uses.
#[inline(always)]
fn rooted<'call, B>(
    own: Part,
    convert: impl FnOnce(Part) -> Result<B>,
    all: &Parts,
    root: Rank,
    comm: &Comm,
) -> Result<(Option<B>, Option<Layout<'call>>)> {
    let all = if Root::is_self(comm, root) { Some(all.read(comm.remote_size())?) } else { None };
    all.as_ref().map_or(Ok(()), |all| check_apart(own, all, comm))?;
    Ok((if Root::serves_self(comm, root) { own.unless_in_place(convert)? } else { None }, all))
}

/// Refuses a rank's own buffer if it is also that rank's block of the whole.
#[inline(always)]
fn check_apart(own: Part, all: &Layout, comm: &Comm) -> Result {
    if !comm.is_inter() && all.has_as_block(comm.rank(), own) { Err(aliased()) } else { Ok(()) }
}
