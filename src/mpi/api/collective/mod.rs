//! A collective as a value, which can be run, started, or started many times.

mod constructors;
mod cuts;
mod plan;

use std::fmt;
use std::sync::Arc;

use super::{Failed, Pending, Persistent, Request, Scope, abort_on_panic};
use crate::mpi::coll::{Form, Series};
use crate::mpi::{Communicator, Result};
use plan::Plan;

/// A collective operation with its buffers `B`, which it borrows or owns. Every rank makes the same
/// kind, and uses it in the same one of MPI's three forms:
///
/// | Method | Form | Buffers |
/// |---|---|---|
/// | [`run`](Self::run) | Blocking | Borrowed |
/// | [`start`](Self::start) | Nonblocking | Owned, and given back by the request |
/// | [`start_in`](Self::start_in) | Nonblocking | Borrowed for a scope |
/// | [`init`](Self::init) | Persistent | Owned, and lent out between rounds |
///
/// ```
/// use weft::mpi::{Collective, Mpi, ops};
///
/// Mpi::threads(3, |world| {
///     let sum = Collective::allreduce(vec![1, world.rank()], ops::Sum).start(&world)?;
///     let (own, mut all) = ([world.rank()], [0; 3]);
///     Collective::allgather(&own, &mut all).run(&world)?;
///     assert_eq!(all, [0, 1, 2]);
///     assert_eq!(sum.wait()?.0, [3, 3]);
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
///
/// A buffer with a block for each rank is a slice, array or vector. It is cut into equal blocks, or
/// in the `v` forms into blocks of `counts` values, one after another. In the `w` forms a block is
/// one item of a datatype, at an offset in bytes. A rank whose buffers do not fit still takes part,
/// so that the others fail too instead of waiting.
///
/// A collective cannot be cancelled. If its request is dropped, it goes on unobserved. A closure
/// that reduces may run on any thread that calls MPI, and its panic aborts the process.
#[must_use = "a collective does nothing until it is run or started"]
pub struct Collective<B> {
    buffers: B,
    plan: Plan<B>,
}

impl<B> Collective<B> {
    /// Runs it to its end.
    #[inline]
    pub fn run(self, comm: &Communicator) -> Result<()> {
        comm.report(self.run_unreported(comm))
    }

    #[inline]
    pub(super) fn run_unreported(mut self, comm: &Communicator) -> Result<()> {
        let _call = comm.enter(self.plan.name(Form::Blocking));
        // SAFETY: the buffers are left alone until it is over.
        abort_on_panic(|| unsafe { self.plan.describe(comm, &mut self.buffers, |it| it.run(comm)) })
    }

    /// Starts it on borrowed buffers, on the scope's communicator.
    ///
    /// ```
    /// use weft::mpi::{Collective, Mpi};
    ///
    /// Mpi::threads(2, |world| {
    ///     let mut value = world.rank() + 7;
    ///     world.scope(|scope| Collective::broadcast(&mut value, 1).start_in(scope)?.wait())?;
    ///     assert_eq!(value, 8);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    ///
    /// ```compile_fail,E0277
    /// # fn f(world: &weft::mpi::Communicator) {
    /// world.scope(|scope| weft::mpi::Collective::broadcast(0, 1).start_in(scope)?.wait());
    /// # }
    /// ```
    pub fn start_in<'scope>(mut self, scope: &Scope<'scope, '_>) -> Result<Pending<'scope>>
    where
        B: Borrowed + 'scope,
    {
        scope.start_with(|comm| {
            let _call = comm.enter(self.plan.name(Form::Nonblocking));
            // SAFETY: only references are dropped here. Their targets are borrowed for the whole scope,
            // which completes the request.
            unsafe { self.plan.keep(comm, &mut self.buffers) }.start(comm)
        })
    }
}

impl<B: Send + 'static> Collective<B> {
    /// Starts it. The request is also a [`Future`].
    #[doc(alias("ibarrier", "ibcast", "igather", "iscatter", "iallgather", "ialltoall"))]
    #[doc(alias("ireduce", "iallreduce", "iscan"))]
    pub fn start(self, comm: &Communicator) -> Result<Request<B>, Failed<B>> {
        let _call = comm.enter(self.plan.name(Form::Nonblocking));
        let Self { buffers, plan } = self;
        // SAFETY: an active request leaves its buffers alone.
        let start = |buffers: &mut B| unsafe { plan.keep(comm, buffers) }.start(comm);
        Request::collective(comm, buffers, plan.has_destructor, start)
    }

    /// Prepares it to be started many times. Ranks must prepare their collectives in the same
    /// order, but may start them in any.
    ///
    /// ```
    /// use weft::mpi::{Collective, Mpi, ops};
    ///
    /// Mpi::threads(3, |world| {
    ///     let mut largest = Collective::allreduce([0], ops::Max).init(&world);
    ///     for round in 0..3 {
    ///         *largest.buffer_mut()? = [round * world.rank()];
    ///         largest.start()?;
    ///         largest.wait()?;
    ///         assert_eq!(*largest.buffer()?, [round * 2]);
    ///     }
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn init(self, comm: &Communicator) -> Persistent<B> {
        let _call = comm.enter(self.plan.name(Form::Persistent));
        let (Self { mut buffers, plan }, series) = (self, Series::new(comm));
        if comm.runtime().is_checked() {
            // SAFETY: the collective is only looked at. A rank's loss shows again when it is started.
            let _ = unsafe { plan.describe(comm, &mut buffers, |it| it.agree_but_for_data(comm)) };
        }
        let has_destructor = plan.has_destructor;
        let start = move |comm: &Communicator, buffers: &mut B| {
            // SAFETY: an active request leaves its buffers alone.
            series.start(Arc::new(unsafe { plan.keep(comm, buffers) }))
        };
        Persistent::collective(comm, buffers, has_destructor, Box::new(start))
    }
}

impl<B> fmt::Debug for Collective<B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Collective").finish_non_exhaustive()
    }
}

/// Buffers that are only references. Nothing outside can name it.
#[diagnostic::on_unimplemented(message = "a scope needs borrowed buffers, and `{Self}` is owned")]
pub trait Borrowed {}

impl Borrowed for () {}
impl<T: ?Sized> Borrowed for &T {}
impl<T: ?Sized> Borrowed for &mut T {}
impl<S: Borrowed, R: Borrowed> Borrowed for (S, R) {}
