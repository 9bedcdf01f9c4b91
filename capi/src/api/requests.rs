//! Starting, completing and giving up requests.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use weft::mpi::raw::{Completion, Harvest, Quorum, Selected};
use weft::mpi::{self, Rank};

use crate::abi::{self, Request};
use crate::args::{Out, StatusOut, StatusesOut};
use crate::entry;
use crate::fault::Result;
use crate::objects::{GENERALISED, RequestFunctions, Value};
use crate::state::runtime;
pub use List::{Peek, Test, Wait};

#[inline(always)]
pub fn wait(request: Out<Request>, status: StatusOut) -> Result {
    let Some(id) = request.get().id() else {
        runtime()?.serve_once();
        status.set_empty();
        return Ok(());
    };
    let completion = runtime()?.wait(id);
    retire(request, &completion);
    finish(status, completion, Harvest::Take)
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
        runtime()?.serve_once();
        flag.set(1);
        status.set_empty();
        return Ok(());
    };
    let completion = runtime()?.test(id, harvest);
    flag.set(completion.is_some().into());
    let Some(completion) = completion else { return Ok(()) };
    retire(request, &completion);
    finish(status, completion, harvest)
}

#[inline(always)]
fn retire(request: Out<Request>, completion: &Completion) {
    if !completion.persistent {
        request.set(abi::MPI_REQUEST_NULL);
    }
}

#[inline(always)]
fn finish(status: StatusOut, completion: Completion, harvest: Harvest) -> Result {
    // It may have been inactive, and an empty status includes the error field.
    if completion.persistent && completion.status.source == Rank::ANY {
        status.set_error(abi::MPI_SUCCESS);
    }
    status.set(&completion.status);
    completion.error.map_or(Ok(()), |error| conclude(error, harvest, status))
}

/// A request's error, unless it is a generalised one, whose callbacks decide.
#[cold]
#[inline(never)]
fn conclude(error: mpi::Error, harvest: Harvest, status: StatusOut) -> Result {
    status.edit(|status| GENERALISED.conclude(error, harvest, status))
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
    fn harvest(self) -> Harvest {
        if matches!(self, Peek(_)) { Harvest::Peek } else { Harvest::Take }
    }

    #[inline(always)]
    fn select(self, quorum: Quorum, mut report: impl FnMut(usize, Completion)) -> Result<Selected> {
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
            self.harvest(),
            self.len(),
            id_at,
            report,
        )?)
    }
}

#[inline(always)]
pub fn all(list: List, flag: Option<Out<c_int>>, statuses: StatusesOut) -> Result {
    statuses.check(list.len())?;
    let mut failure = Failures(Vec::new());
    let selected = list.select(Quorum::All, |index, done| failure.report(statuses.at(index), done));
    // Also after a bad request, since those before it have been taken.
    let outcome = failure.into_result(list.harvest());
    let selected = selected?;
    flag.inspect(|flag| flag.set((selected != Selected::Pending).into()));
    outcome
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
    found.map_or(Ok(()), |(_, completion)| finish(status, completion, list.harvest()))
}

#[inline(always)]
pub fn some(
    list: List,
    count: Out<c_int>,
    indices: &[Cell<c_int>],
    statuses: StatusesOut,
) -> Result {
    statuses.check(list.len())?;
    let (mut reported, mut failure) = (0, Failures(Vec::new()));
    let selected = list.select(Quorum::Some, |index, done| {
        indices[reported].set(index as c_int);
        failure.report(statuses.at(reported), done);
        reported += 1;
    })?;
    count.set(if selected == Selected::Inactive { abi::MPI_UNDEFINED } else { reported as c_int });
    failure.into_result(list.harvest())
}

/// The errors of several requests, kept until the engine's lock is released.
struct Failures<'a>(Vec<(StatusOut<'a>, mpi::Error)>);

impl<'a> Failures<'a> {
    #[inline(always)]
    fn report(&mut self, status: StatusOut<'a>, completion: Completion) {
        status.set(&completion.status);
        status.set_error(abi::MPI_SUCCESS);
        if let Some(error) = completion.error {
            self.note(status, error);
        }
    }

    #[cold]
    #[inline(never)]
    fn note(&mut self, status: StatusOut<'a>, error: mpi::Error) {
        self.0.push((status, error));
    }

    #[inline(always)]
    fn into_result(self, harvest: Harvest) -> Result {
        if self.0.is_empty() { Ok(()) } else { self.first(harvest) }
    }

    #[cold]
    #[inline(never)]
    fn first(self, harvest: Harvest) -> Result {
        let mut first = Ok(());
        for (status, error) in self.0 {
            let Err(fault) = conclude(error, harvest, status) else { continue };
            status.set_error(fault.class());
            entry::remember(fault.class(), &format!("a request: {}", fault.0.text));
            first = first.and(Err(fault.returning(abi::MPI_ERR_IN_STATUS)));
        }
        first
    }
}

pub fn start(request: Out<Request>) -> Result {
    Ok(runtime()?.start(request.get().required_id()?)?)
}

pub fn startall(requests: &[Cell<Request>]) -> Result {
    requests.iter().try_for_each(start)
}

pub fn cancel(request: Out<Request>) -> Result {
    GENERALISED.cancel(runtime()?, request.get().required_id()?)
}

pub fn request_free(request: Out<Request>) -> Result {
    let outcome = GENERALISED.free(runtime()?, request.get().required_id()?)?;
    request.set(abi::MPI_REQUEST_NULL);
    outcome
}

pub fn grequest_start(
    query: Option<abi::Grequest_query_function>,
    free: Option<abi::Grequest_free_function>,
    cancel: Option<abi::Grequest_cancel_function>,
    extra: *mut c_void,
    request: Out<Request>,
) -> Result {
    let functions = RequestFunctions { query, free, cancel, extra: Value::from_c(extra) };
    Request::store(request, GENERALISED.start(runtime()?, functions))
}

pub fn grequest_complete(request: Request) -> Result {
    GENERALISED.complete(runtime()?, request.required_id()?)
}
