//! Starting, completing and giving up requests.

use std::cell::Cell;
use std::ffi::c_int;

use weft::mpi::raw::{Completion, Harvest, Quorum, Selected};
use weft::mpi::{self, Rank};

use crate::abi::{self, Request};
use crate::args::{Out, StatusOut, StatusesOut};
use crate::entry;
use crate::fault::{Fault, Result};
use crate::state::runtime;
pub use List::{Peek, Test, Wait};

#[inline(always)]
pub fn wait(request: Out<Request>, status: StatusOut) -> Result {
    let Some(id) = request.get().id() else {
        status.set_empty();
        return Ok(());
    };
    let completion = runtime()?.wait(id);
    retire(request, &completion);
    finish(status, completion)
}

#[inline]
pub fn test(request: Out<Request>, flag: Out<c_int>, status: StatusOut) -> Result {
    poll(request, Harvest::Take, flag, status)
}

pub fn request_get_status(request: Request, flag: Out<c_int>, status: StatusOut) -> Result {
    poll(&Cell::new(request), Harvest::Peek, flag, status)
}

#[inline(always)]
fn poll(request: Out<Request>, harvest: Harvest, flag: Out<c_int>, status: StatusOut) -> Result {
    let Some(id) = request.get().id() else {
        flag.set(1);
        status.set_empty();
        return Ok(());
    };
    let completion = runtime()?.test(id, harvest);
    flag.set(completion.is_some().into());
    let Some(completion) = completion else { return Ok(()) };
    retire(request, &completion);
    finish(status, completion)
}

#[inline(always)]
fn retire(request: Out<Request>, completion: &Completion) {
    if !completion.persistent {
        request.set(abi::MPI_REQUEST_NULL);
    }
}

#[inline(always)]
fn finish(status: StatusOut, completion: Completion) -> Result {
    // It may have been inactive, and an empty status includes the error field.
    if completion.persistent && completion.status.source == Rank::ANY {
        status.set_error(abi::MPI_SUCCESS);
    }
    status.finish(completion)
}

/// Requests, and what a call does with them.
#[derive(Clone, Copy)]
pub enum List<'a> {
    Wait(&'a [Cell<Request>]),
    Test(&'a [Cell<Request>]),
    /// Tests, and leaves them as they are.
    Peek(&'a [Request]),
}

impl List<'_> {
    #[inline(always)]
    fn len(self) -> usize {
        match self {
            Wait(requests) | Test(requests) => requests.len(),
            Peek(requests) => requests.len(),
        }
    }

    #[inline(always)]
    fn select(self, quorum: Quorum, mut report: impl FnMut(usize, Completion)) -> Result<Selected> {
        let harvest = if matches!(self, Peek(_)) { Harvest::Peek } else { Harvest::Take };
        let id_at = |index: usize| match self {
            Wait(requests) | Test(requests) => requests[index].get().id(),
            Peek(requests) => requests[index].id(),
        };
        let report = |index: usize, completion: Completion| {
            if let Wait(requests) | Test(requests) = self {
                retire(&requests[index], &completion);
            }
            report(index, completion);
        };
        Ok(runtime()?.select(
            quorum,
            matches!(self, Wait(_)),
            harvest,
            self.len(),
            id_at,
            report,
        )?)
    }
}

#[inline(always)]
pub fn all(list: List, flag: Option<Out<c_int>>, statuses: StatusesOut) -> Result {
    statuses.check(list.len())?;
    let mut failure = Failure(None);
    let selected =
        list.select(Quorum::All, |index, done| failure.report(statuses.at(index), done))?;
    flag.inspect(|flag| flag.set((selected != Selected::Pending).into()));
    failure.into_result()
}

#[inline(always)]
pub fn any(list: List, flag: Option<Out<c_int>>, index: Out<c_int>, status: StatusOut) -> Result {
    let mut found = None;
    let selected = list.select(Quorum::Any, |at, done| found = Some((at, done)))?;
    flag.inspect(|flag| flag.set((selected != Selected::Pending).into()));
    index.set(found.as_ref().map_or(abi::MPI_UNDEFINED, |(at, _)| *at as c_int));
    if selected == Selected::Inactive {
        status.set_empty();
    }
    found.map_or(Ok(()), |(_, completion)| status.finish(completion))
}

#[inline(always)]
pub fn some(
    list: List,
    count: Out<c_int>,
    indices: &[Cell<c_int>],
    statuses: StatusesOut,
) -> Result {
    statuses.check(list.len())?;
    let (mut reported, mut failure) = (0, Failure(None));
    let selected = list.select(Quorum::Some, |index, done| {
        indices[reported].set(index as c_int);
        failure.report(statuses.at(reported), done);
        reported += 1;
    })?;
    count.set(if selected == Selected::Inactive { abi::MPI_UNDEFINED } else { reported as c_int });
    failure.into_result()
}

/// The first error among several requests.
struct Failure(Option<Fault>);

impl Failure {
    #[inline(always)]
    fn report(&mut self, status: StatusOut, completion: Completion) {
        status.set(&completion.status);
        status.set_error(completion.error.map_or(abi::MPI_SUCCESS, |error| self.note(error)));
    }

    #[cold]
    #[inline(never)]
    fn note(&mut self, error: mpi::Error) -> c_int {
        let fault = Fault::from(error);
        let class = fault.class();
        entry::remember(class, &format!("a request: {}", fault.0.text));
        self.0.get_or_insert(fault);
        class
    }

    #[inline(always)]
    fn into_result(self) -> Result {
        self.0.map_or(Ok(()), |fault| Err(fault.returning(abi::MPI_ERR_IN_STATUS)))
    }
}

pub fn start(request: Out<Request>) -> Result {
    Ok(runtime()?.start(request.get().required_id()?)?)
}

pub fn startall(requests: &[Cell<Request>]) -> Result {
    requests.iter().try_for_each(start)
}

pub fn cancel(request: Out<Request>) -> Result {
    Ok(runtime()?.cancel(request.get().required_id()?)?)
}

pub fn request_free(request: Out<Request>) -> Result {
    runtime()?.free(request.get().required_id()?, None)?;
    request.set(abi::MPI_REQUEST_NULL);
    Ok(())
}
