//! Waiting for a request, testing it, and taking its outcome.

use super::Core;
use super::observer::Subject;
use super::request::{Request, RequestId, Requests, Work};
use super::runtime::Runtime;
use crate::mpi::{Error, Result, Status};

/// How a request ended. A truncated receive has both a status and an error.
#[derive(Debug)]
pub struct Completion {
    /// What was received, or an empty status.
    pub status: Status,
    /// Why it failed, if it did.
    pub error: Option<Error>,
    /// The request is persistent, so its id stays valid.
    pub persistent: bool,
}

impl Completion {
    /// The outcome of a request that is not persistent.
    #[inline]
    pub fn of(status: Status, error: Option<Error>) -> Self {
        Self { status, error, persistent: false }
    }

    /// A call that failed before there was anything to report.
    #[cold]
    pub fn failed(error: Error) -> Self {
        Self::of(Status::EMPTY, Some(error))
    }

    /// The error if there is one, and otherwise the status.
    #[inline]
    pub fn into_result(self) -> Result<Status> {
        self.error.map_or(Ok(self.status), Err)
    }
}

impl From<Result<Status>> for Completion {
    #[inline]
    fn from(result: Result<Status>) -> Self {
        result.map_or_else(Self::failed, |status| Self::of(status, None))
    }
}

impl From<Result<()>> for Completion {
    #[inline]
    fn from(result: Result<()>) -> Self {
        Self::of(Status::EMPTY, result.err())
    }
}

/// What reporting a request does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harvest {
    /// Frees it, or makes it inactive if it is persistent.
    Take,
    /// Nothing.
    Peek,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Inactive,
    Pending,
    Done,
}

impl Requests {
    #[inline(always)]
    pub(super) fn phase(&mut self, id: RequestId) -> Result<Phase> {
        if id.is_sent() {
            return Ok(Phase::Done);
        }
        match self.find(id)?.1.work {
            Work::Done | Work::Buffered(_) | Work::Collective { done: true } => Ok(Phase::Done),
            Work::Exchange { .. } | Work::Persistent { .. } => self.phase_of_parts(id),
            _ => Ok(Phase::Pending),
        }
    }

    #[inline(never)]
    fn phase_of_parts(&mut self, id: RequestId) -> Result<Phase> {
        match self.find(id)?.1.work {
            Work::Exchange { send, receive } => match self.phase(send)? {
                Phase::Done => self.phase(receive),
                other => Ok(other),
            },
            Work::Persistent { active, .. } => {
                active.map_or(Ok(Phase::Inactive), |id| self.phase(id))
            }
            _ => Ok(Phase::Pending),
        }
    }

    /// The outcome of a request that is not pending.
    #[inline(never)]
    pub(super) fn harvest(&mut self, id: RequestId, harvest: Harvest) -> Completion {
        if id.is_sent() {
            let cancelled = self.receipts.is_cancelled(id);
            if harvest == Harvest::Take {
                self.receipts.forget(id);
            }
            return Completion::of(Status { cancelled, ..Status::EMPTY }, None);
        }
        let (key, request) = match self.find(id) {
            Ok(found) => found,
            Err(error) => return Completion::failed(error),
        };
        match &mut request.work {
            &mut Work::Exchange { send, receive } => {
                let (sent, received) =
                    (self.harvest(send, harvest), self.harvest(receive, harvest));
                if harvest == Harvest::Take {
                    self.table.remove(key);
                }
                Completion::of(received.status, received.error.or(sent.error))
            }
            Work::Persistent { active, .. } => {
                let round = active.take_if(|_| harvest == Harvest::Take).or(*active);
                Completion {
                    persistent: true,
                    ..self.harvest(round.unwrap_or(RequestId::SENT), harvest)
                }
            }
            _ => {
                let error = request.error.clone().map(|error| error.labelled(request.label));
                let completion = Completion::of(request.status, error);
                if let Some(ledger) = &mut self.ledger {
                    ledger.conclude(key);
                }
                if let Some(receives) = &mut self.uncounted {
                    receives.end(key, completion.status.bytes);
                }
                if harvest == Harvest::Take {
                    self.table.remove(key);
                }
                completion
            }
        }
    }

    /// The outcome of a request, or `None` while it is pending.
    #[inline(always)]
    pub(super) fn poll(&mut self, id: RequestId, harvest: Harvest) -> Option<Completion> {
        if harvest == Harvest::Take
            && let Some(status) = self.take_success(id)
        {
            return Some(Completion::of(status, None));
        }
        if !id.is_sent()
            && let Some((_, Request { work: Work::Posted { .. }, .. })) =
                self.table.find_short(id.0)
        {
            return None;
        }
        self.poll_any(id, harvest)
    }

    #[inline(never)]
    fn poll_any(&mut self, id: RequestId, harvest: Harvest) -> Option<Completion> {
        match self.phase(id) {
            Ok(Phase::Pending) => None,
            Ok(_) => Some(self.harvest(id, harvest)),
            Err(error) => Some(Completion::failed(error)),
        }
    }
}

impl Runtime {
    /// Waits for a request and takes its outcome. An id that is stale gives an error in it.
    #[inline(always)]
    pub fn wait(&self, id: RequestId) -> Completion {
        self.driver.wait_for(
            one(id),
            #[inline(always)]
            |core| core.handler.requests.poll(id, Harvest::Take),
        )
    }

    /// Like [`wait`](Self::wait), but makes progress only once.
    #[inline]
    pub fn test(&self, id: RequestId, harvest: Harvest) -> Option<Completion> {
        self.driver.test_for(
            one(id),
            #[inline(always)]
            |core| core.handler.requests.poll(id, harvest),
        )
    }
}

/// Explains a wait for one request.
#[inline(always)]
fn one(id: RequestId) -> impl Fn(&mut Core) {
    move |core| core.handler.awaits(Subject::Requests(vec![id]))
}
