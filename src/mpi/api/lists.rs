//! Waiting for and testing lists of requests.
//!
//! Nothing here takes a request's outcome. Only its own `wait` does, so its id is never stale.

use std::sync::Arc;

use super::abort_on_panic;
use crate::mpi::raw::{Completion, Harvest, Quorum, RequestId, Selected};
use crate::mpi::{Communicator, Error, ErrorClass, Result, Status};
use sealed::Handle;

/// A [`Request`](super::Request), [`Pending`](super::Pending) or [`Persistent`](super::Persistent),
/// or a reference to or `Option` of one. A list of `&dyn Waitable` can mix them.
///
/// `None` and a persistent request that is not started are *inactive*. A complete request stays
/// active, and is found again, until its own `wait` is called, which then returns at once.
pub trait Waitable: Handle {}

impl<T: Handle + ?Sized> Waitable for T {}

pub(super) mod sealed {
    use super::{Communicator, RequestId};

    pub trait Handle {
        /// `None` if it is inactive.
        fn handle(&self) -> Option<(&Communicator, RequestId)>;
    }

    impl<T: Handle + ?Sized> Handle for &T {
        fn handle(&self) -> Option<(&Communicator, RequestId)> {
            T::handle(self)
        }
    }

    impl<T: Handle> Handle for Option<T> {
        fn handle(&self) -> Option<(&Communicator, RequestId)> {
            self.as_ref()?.handle()
        }
    }
}

/// Waits for every request. Gives their statuses, or the error of the first that failed.
pub fn wait_all(requests: &[impl Waitable]) -> Result<Vec<Status>> {
    all(requests, true).map(Option::unwrap_or_default)
}

/// Like [`wait_all`], but gives `None` at once unless all are complete.
pub fn test_all(requests: &[impl Waitable]) -> Result<Option<Vec<Status>>> {
    all(requests, false)
}

/// Waits until a request is complete, and gives its index, or `None` if none is active.
///
/// ```
/// use weft::mpi::{Mpi, wait_any};
///
/// Mpi::threads(3, |world| {
///     if world.rank() != 0 {
///         return world.send(&world.rank(), 0, 0);
///     }
///     let mut requests = vec![world.irecv(0u32, 1, 0)?, world.irecv(0u32, 2, 0)?];
///     while let Some(index) = wait_any(&requests)? {
///         let (value, status) = requests.swap_remove(index).wait()?;
///         assert_eq!(status.source, value);
///     }
///     Ok(())
/// })?;
/// # Ok::<(), weft::mpi::Error>(())
/// ```
pub fn wait_any(requests: &[impl Waitable]) -> Result<Option<usize>> {
    any(requests, true)
}

/// Makes progress, and gives the index of a complete request if there is one.
pub fn test_any(requests: &[impl Waitable]) -> Result<Option<usize>> {
    any(requests, false)
}

/// Waits until a request is complete, and gives the indices of all that are, in ascending order.
/// The list is empty if none is active.
pub fn wait_some(requests: &[impl Waitable]) -> Result<Vec<usize>> {
    some(requests, true)
}

/// Makes progress, and gives the indices of the complete requests, in ascending order.
pub fn test_some(requests: &[impl Waitable]) -> Result<Vec<usize>> {
    some(requests, false)
}

fn all(requests: &[impl Waitable], block: bool) -> Result<Option<Vec<Status>>> {
    let (mut statuses, mut failure) = (Vec::new(), None);
    let selected = select(requests, Quorum::All, block, |index, done| {
        statuses.push(done.status);
        failure = failure.take().or(done.error.map(|error| (index, error)));
    })?;
    if let Some((index, error)) = failure {
        let (comm, _) = requests[index].handle().expect("only an active request fails");
        return comm.report(Err(error));
    }
    statuses.resize(requests.len(), Status::EMPTY);
    Ok((selected != Selected::Pending).then_some(statuses))
}

fn any(requests: &[impl Waitable], block: bool) -> Result<Option<usize>> {
    let mut found = None;
    select(requests, Quorum::Any, block, |index, _| found = Some(index))?;
    Ok(found)
}

fn some(requests: &[impl Waitable], block: bool) -> Result<Vec<usize>> {
    let mut found = Vec::new();
    select(requests, Quorum::Some, block, |index, _| found.push(index))?;
    Ok(found)
}

fn select(
    requests: &[impl Waitable],
    quorum: Quorum,
    block: bool,
    report: impl FnMut(usize, Completion),
) -> Result<Selected> {
    let mut comms = requests.iter().filter_map(|request| Some(request.handle()?.0));
    let Some(comm) = comms.next() else { return Ok(Selected::Inactive) };
    if !comms.all(|other| comm.is_of_same_rank(other)) {
        let message = "the requests belong to different ranks of this process; wait for them apart";
        return comm.report(Err(Error::new(ErrorClass::Request, message)));
    }
    let _call = comm.enter(match (quorum, block) {
        (Quorum::All, true) => &"MPI_Waitall",
        (Quorum::Any, true) => &"MPI_Waitany",
        (Quorum::Some, true) => &"MPI_Waitsome",
        (Quorum::All, false) => &"MPI_Testall",
        (Quorum::Any, false) => &"MPI_Testany",
        (Quorum::Some, false) => &"MPI_Testsome",
    });
    let id_at = |index: usize| Some(requests[index].handle()?.1);
    comm.blocking(|| {
        comm.runtime().select(quorum, block, Harvest::Peek, requests.len(), id_at, report)
    })
}

impl Communicator {
    /// Whether an id means the same to both. It does not when threads are ranks.
    pub(super) fn is_of_same_rank(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.runtime(), other.runtime())
    }

    #[inline]
    pub(super) fn is_complete(&self, id: RequestId) -> bool {
        let _call = self.enter(&"MPI_Test");
        abort_on_panic(|| self.runtime().test(id, Harvest::Peek)).is_some()
    }

    pub(super) fn cancel(&self, id: RequestId) {
        let _call = self.enter(&"MPI_Cancel");
        // It fails only for a stale id.
        let _ = abort_on_panic(|| self.runtime().cancel(id));
    }
}
