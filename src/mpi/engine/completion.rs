//! Waiting for requests, testing them, and giving them up.

use super::Core;
use super::observer::Subject;
use super::request::{Owned, RequestId, Requests, Work};
use super::runtime::Runtime;
use crate::mpi::{Error, ErrorClass, Result, Status};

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

/// How many of a list of requests must be done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quorum {
    /// All, and each is reported, an inactive one with an empty status.
    All,
    /// One, and only the first is reported.
    Any,
    /// One, and all that are done are reported.
    Some,
}

/// What reporting a request does to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harvest {
    /// Frees it, or makes it inactive if it is persistent.
    Take,
    /// Nothing.
    Peek,
}

/// The outcome of a test or wait on a list of requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selected {
    /// The quorum was not met, and nothing was reported.
    Pending,
    /// No request is active. Never for [`Quorum::All`].
    Inactive,
    /// This many were reported.
    Reported(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Inactive,
    Pending,
    Done,
}

impl Requests {
    #[inline(always)]
    fn phase(&mut self, id: RequestId) -> Result<Phase> {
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
    fn harvest(&mut self, id: RequestId, harvest: Harvest) -> Completion {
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

/// A test or wait on a list, which may be asked many times.
struct Selection<I, R> {
    quorum: Quorum,
    harvest: Harvest,
    count: usize,
    id_at: I,
    report: R,
    /// For `All`: no request before this one is pending.
    next: usize,
    /// The count of completions when the list was last looked at.
    seen: Option<u64>,
}

impl<I: Fn(usize) -> Option<RequestId>, R: FnMut(usize, Completion)> Selection<I, R> {
    /// `None` while the quorum is not met.
    #[inline(always)]
    fn attempt(&mut self, requests: &mut Requests) -> Result<Option<Selected>> {
        if self.seen.replace(requests.completions) == Some(requests.completions) {
            return Ok(None);
        }
        let phase_at = |requests: &mut Requests, index| {
            (self.id_at)(index).map_or(Ok(Phase::Inactive), |id| requests.phase(id))
        };
        let (mut first_done, mut pending) = (None, false);
        if self.quorum == Quorum::All {
            while self.next < self.count {
                if phase_at(requests, self.next)? == Phase::Pending {
                    return Ok(None);
                }
                self.next += 1;
            }
            first_done = Some(0);
        } else {
            // A bad id is found before anything is reported, so that no outcome is lost.
            for index in 0..self.count {
                match phase_at(requests, index)? {
                    Phase::Done if self.quorum == Quorum::Any => {
                        first_done = Some(index);
                        break;
                    }
                    Phase::Done => first_done = first_done.or(Some(index)),
                    Phase::Pending => pending = true,
                    Phase::Inactive => {}
                }
            }
        }
        let Some(first) = first_done else { return Ok((!pending).then_some(Selected::Inactive)) };

        let mut reported = 0;
        for index in first..if self.quorum == Quorum::Any { first + 1 } else { self.count } {
            let id = (self.id_at)(index).unwrap_or(RequestId::SENT);
            if self.quorum != Quorum::Some || matches!(phase_at(requests, index), Ok(Phase::Done)) {
                (self.report)(index, requests.harvest(id, self.harvest));
                reported += 1;
            }
        }
        Ok(Some(Selected::Reported(reported)))
    }
}

impl Runtime {
    /// Waits for a request and takes its outcome. An id that is stale gives an error in it.
    #[inline(always)]
    pub fn wait(&self, id: RequestId) -> Completion {
        self.driver.wait_for(one(id), |core| core.handler.requests.poll(id, Harvest::Take))
    }

    /// Like [`wait`](Self::wait), but makes progress only once.
    #[inline]
    pub fn test(&self, id: RequestId, harvest: Harvest) -> Option<Completion> {
        self.driver.test_for(one(id), |core| core.handler.requests.poll(id, harvest))
    }

    /// Waits for, or with `block` false tests, a quorum of the requests `id_at(0..count)`, where
    /// `None` is a null request. `report` gets the index and outcome of each. Both closures run
    /// under the engine's lock, so they must not call MPI.
    #[inline(always)]
    pub fn select(
        &self,
        quorum: Quorum,
        block: bool,
        harvest: Harvest,
        count: usize,
        id_at: impl Fn(usize) -> Option<RequestId>,
        report: impl FnMut(usize, Completion),
    ) -> Result<Selected> {
        if block && quorum == Quorum::All && harvest == Harvest::Take {
            return self.wait_all(count, id_at, report).map(|()| Selected::Reported(count));
        }
        let (id_at, explain) = (&id_at, several(count, &id_at));
        let mut selection =
            Selection { quorum, harvest, count, id_at, report, next: 0, seen: None };
        let attempt = |core: &mut Core| selection.attempt(&mut core.handler.requests).transpose();
        if block {
            self.driver.wait_for(explain, attempt)
        } else {
            self.driver.test_for(explain, attempt).unwrap_or(Ok(Selected::Pending))
        }
    }

    /// Takes each request as soon as all before it are done, which overlaps that work with waiting.
    /// At a bad id it stops, and leaves the rest as they are.
    #[inline(always)]
    fn wait_all(
        &self,
        count: usize,
        id_at: impl Fn(usize) -> Option<RequestId>,
        mut report: impl FnMut(usize, Completion),
    ) -> Result<()> {
        let mut next = 0;
        self.driver.wait_for(several(count, &id_at), |core| {
            let requests = &mut core.handler.requests;
            let first = next;
            for index in first..count {
                let id = id_at(index).unwrap_or(RequestId::SENT);
                if let Some(status) = requests.take_success(id) {
                    report(index, Completion::of(status, None));
                    continue;
                }
                match requests.phase(id) {
                    Ok(Phase::Pending) => {
                        next = index;
                        return None;
                    }
                    Ok(_) => report(index, requests.harvest(id, Harvest::Take)),
                    Err(error) => return Some(Err(error)),
                }
            }
            Some(Ok(()))
        })
    }

    /// Withdraws a request if it has not been matched. It must still be waited for, and its
    /// status then says whether it was cancelled.
    pub fn cancel(&self, id: RequestId) -> Result<()> {
        if self.recall(id) {
            return Ok(());
        }
        self.driver.with(|core| {
            cancel(core, id)?;
            // Programs ask at once whether it worked, and a send to self depends on nobody else.
            while is_sending_to_self(core, id) && core.progress() {}
            Ok(())
        })
    }

    /// Gives up a request, which goes on until it completes. `memory` is dropped then, under the
    /// engine's lock, so its destructor must do nothing but free it. An active collective can be
    /// given up only together with its memory, which is for a destructor that cannot fail.
    pub fn free(&self, id: RequestId, memory: Option<Box<dyn Send>>) -> Result<()> {
        let owned = memory.map(|memory| Box::new(Owned { _memory: memory }));
        let starter = self.driver.with(|core| {
            if owned.is_none() {
                check_not_collective(&mut core.handler.requests, id, "freed")?;
            }
            core.handler.requests.abandon(id, owned)
        });
        starter.map(drop)
    }
}

/// Explains a wait for one request.
#[inline(always)]
fn one(id: RequestId) -> impl Fn(&mut Core) {
    move |core| core.handler.awaits(Subject::Requests(vec![id]))
}

#[inline(always)]
fn several(count: usize, id_at: impl Fn(usize) -> Option<RequestId>) -> impl Fn(&mut Core) {
    move |core| core.handler.awaits(Subject::Requests((0..count).filter_map(&id_at).collect()))
}

/// Refuses to cancel or free a collective, or the round of a persistent one.
fn check_not_collective(requests: &mut Requests, id: RequestId, verb: &str) -> Result<()> {
    let Some((_, request)) = requests.table.find_short(id.0) else { return Ok(()) };
    match request.work {
        Work::Collective { .. } => {
            let message = format_args!(
                "an active collective or partitioned request cannot be {verb}; wait for it"
            );
            Err(Error::new(ErrorClass::Request, message).labelled(request.label))
        }
        Work::Persistent { active: Some(round), .. } => check_not_collective(requests, round, verb),
        _ => Ok(()),
    }
}

fn is_sending_to_self(core: &mut Core, id: RequestId) -> bool {
    let Some((_, request)) = core.handler.requests.table.find_short(id.0) else { return false };
    match request.work {
        Work::Sending(send, _) => core.messenger.is_to_self(send),
        Work::Persistent { active: Some(round), .. } => is_sending_to_self(core, round),
        _ => false,
    }
}

pub(super) fn cancel(core: &mut Core, id: RequestId) -> Result<()> {
    if id.is_sent() {
        return Ok(());
    }
    check_not_collective(&mut core.handler.requests, id, "cancelled")?;
    let (key, request) = core.handler.requests.find(id)?;
    match request.work {
        Work::Sending(send, _) => core.messenger.cancel(&mut core.handler, send),
        Work::Buffered(copy) => {
            if let Some(send) = core.handler.requests.reopen(key, copy) {
                core.messenger.cancel(&mut core.handler, send);
            }
        }
        Work::Posted { context, channel, pattern, .. } => {
            if let Some(queues) = core.handler.contexts.get_mut(context) {
                queues.matchers[channel as usize].posted.withdraw(pattern, |&other| other == key);
            }
            core.handler.requests.cancelled(key);
        }
        Work::Exchange { send, receive } => cancel(core, send).and(cancel(core, receive))?,
        Work::Persistent { active: Some(round), .. } => cancel(core, round)?,
        Work::Done | Work::Receiving | Work::Persistent { active: None, .. } => {}
        Work::Promised | Work::Collective { .. } => {}
    }
    Ok(())
}
