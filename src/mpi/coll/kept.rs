//! Collectives that outlive their call, in a request.

use std::marker::PhantomData;
use std::sync::Arc;

use super::call::{Call, Form, Ticket};
use super::collective::Collective;
use super::host::Site;
use crate::mpi::check::{Agreement, Watched};
use crate::mpi::engine::completion::Completion;
use crate::mpi::engine::request::RequestId;
use crate::mpi::op::{Op, UserFunction};
use crate::mpi::{Communicator, Result};

/// A collective with its own copies of its datatypes, counts and displacements.
pub struct Kept {
    /// Really borrows from `_keeper`, and so is only lent out for as long as that is borrowed.
    collective: Collective<'static>,
    _keeper: Keeper<'static>,
}

/// Holds copies, which stay where they are when it moves. It must live for all of `'k`.
pub(super) struct Keeper<'k>(Vec<Box<dyn Send + Sync>>, PhantomData<&'k ()>);

impl<'k> Keeper<'k> {
    pub fn list<T: Clone + Send + Sync + 'static>(&mut self, values: &[T]) -> &'k [T] {
        let copy = values.to_vec();
        let list = std::ptr::from_ref(copy.as_slice());
        self.0.push(Box::new(copy));
        // SAFETY: moving a vector does not move its items, and this one is not touched again until
        // the keeper is dropped.
        unsafe { &*list }
    }

    pub fn one<T: Clone + Send + Sync + 'static>(&mut self, value: &T) -> &'k T {
        &self.list(std::slice::from_ref(value))[0]
    }
}

impl Collective<'_> {
    /// Copies all that it borrows, but for its buffers and a user's function. `owner` is dropped
    /// once the function is no longer needed.
    ///
    /// # Safety
    /// A user's function must stay valid until the last request made of the result has completed.
    pub unsafe fn keep(self, owner: Option<Box<dyn Send + Sync>>) -> Kept {
        use Collective::*;
        let mut keeper = Keeper(Vec::from_iter(owner), PhantomData);
        let k = &mut keeper;
        let lasting = |op: Op<'_>| match op {
            Op::Predefined(operation) => Op::Predefined(operation),
            // SAFETY: only the lifetime changes, and the caller vouches for it.
            Op::User(function) => Op::User(unsafe {
                std::mem::transmute::<&UserFunction<'_>, &'static UserFunction<'static>>(function)
            }),
        };
        let collective = match self {
            Barrier => Barrier,
            Bcast(buffer, root) => Bcast(buffer, root),
            Gather(own, all, root) => Gather(own, all.map(|all| all.kept(k)), root),
            Gatherv(own, all, root) => Gatherv(own, all.map(|all| all.kept(k)), root),
            Scatter(all, own, root) => Scatter(all.map(|all| all.kept(k)), own, root),
            Scatterv(all, own, root) => Scatterv(all.map(|all| all.kept(k)), own, root),
            Allgather(own, all) => Allgather(own, all.kept(k)),
            Alltoall(from, to) => Alltoall(from.map(|from| from.kept(k)), to.kept(k)),
            Reduce(operands, op, root) => Reduce(operands.kept(k), lasting(op), root),
            Allreduce(operands, op) => Allreduce(operands.kept(k), lasting(op)),
            ReduceScatter(operands, op, counts) => {
                ReduceScatter(operands.kept(k), lasting(op), counts.map(|counts| k.list(counts)))
            }
            Scan(operands, op) => Scan(operands.kept(k), lasting(op)),
            Exscan(operands, op) => Exscan(operands.kept(k), lasting(op)),
            NeighborAllgather(own, all) => NeighborAllgather(own, all.kept(k)),
            NeighborAlltoall(from, to) => NeighborAlltoall(from.kept(k), to.kept(k)),
        };
        Kept { collective, _keeper: keeper }
    }
}

impl Kept {
    /// Starts it as a nonblocking collective.
    pub fn start(self, comm: &Communicator) -> Result<RequestId> {
        Arc::new(self).spawn(comm, Ticket::take(comm, Form::Nonblocking), None)
    }

    /// Makes a persistent request of it.
    pub fn persist(self, comm: &Communicator) -> Result<RequestId> {
        let (series, runtime) = (Series::new(comm), comm.runtime());
        self.collective.check(comm)?;
        if runtime.is_checked() {
            Agreement::on(comm, &self.collective.traffic(comm))?;
        }
        let kept = Arc::new(self);
        let start = move || series.start(Arc::clone(&kept));
        runtime.persistent(runtime.label_of(comm), Arc::new(start))
    }

    /// With no `site` of its own, it takes its turn at the communicator's.
    fn spawn(
        self: Arc<Self>,
        comm: &Communicator,
        ticket: Ticket,
        site: Option<Arc<Site>>,
    ) -> Result<RequestId> {
        self.collective.check(comm)?;
        let (own, runtime) = (comm.clone(), comm.runtime());
        let (mut agreement, mut watched) = (None, None);
        if runtime.is_observed() {
            let traffic = self.collective.traffic(comm);
            traffic.record(comm);
            agreement = site.is_none().then(|| Agreement::begin(comm, &traffic)).flatten();
            watched = runtime.is_checked().then(|| Watched::on(comm).sending(traffic.constant));
        }
        let request = runtime.spawn(runtime.label_of(comm), async move {
            let mut call = Call::new(&own, self.collective.name(), ticket);
            // Turns at a site are taken as calls are started, so one that waits first gets none.
            if agreement.is_none() {
                call = call.at(site.as_deref().unwrap_or(own.site(Form::Nonblocking)));
            } else if let Err(error) = Agreement::reach(agreement).await {
                return Completion::failed(error);
            }
            let ended = self.collective.clone().dispatch(&mut call).await;
            call.finish(ended).into()
        })?;
        watched.into_iter().for_each(|watched| runtime.watch(request, watched));
        Ok(request)
    }
}

/// The rounds of a persistent collective. All have the sequence number that it was made with, since
/// ranks may start their persistent requests in different orders.
pub struct Series {
    comm: Communicator,
    ticket: Ticket,
    site: Arc<Site>,
}

impl Series {
    pub fn new(comm: &Communicator) -> Self {
        Self {
            comm: comm.clone(),
            ticket: Ticket::take(comm, Form::Persistent),
            site: Arc::default(),
        }
    }

    /// Starts a round. The last must be over.
    pub fn start(&self, round: Arc<Kept>) -> Result<RequestId> {
        round.spawn(&self.comm, self.ticket, Some(Arc::clone(&self.site)))
    }
}
