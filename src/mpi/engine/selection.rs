//! Waiting for all, any or some of a list of requests.

use super::Core;
use super::completion::{Completion, Harvest, Phase};
use super::observer::Subject;
use super::request::{RequestId, Requests};
use super::runtime::Runtime;
use crate::mpi::Result;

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
}

#[inline(always)]
fn several(count: usize, id_at: impl Fn(usize) -> Option<RequestId>) -> impl Fn(&mut Core) {
    move |core| core.handler.awaits(Subject::Requests((0..count).filter_map(&id_at).collect()))
}
