//! What is under way between this rank and one other, in one window.

use std::collections::VecDeque;

use super::arrivals::Letter;
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Error, Result};

#[derive(Default)]
pub struct Contact {
    /// It is among the window's busy ranks.
    pub listed: bool,
    /// The rank has been sent updates since the last flush.
    pub dirty: bool,
    pub flushes_sent: u64,
    pub flushes_answered: u64,
    /// How many transfers have begun.
    pub begun: u64,
    /// Whether each has ended, from the oldest that has not.
    ended: VecDeque<bool>,
    /// Each completes once that many transfers have ended.
    pub requests: VecDeque<(u64, RequestId)>,
    /// The first failure that no call has reported yet.
    pub fault: Option<Error>,
    /// Exposure epochs that the rank has opened, and that this one has not used yet.
    pub posts: u32,
    /// The answer to a claim of its lock.
    pub verdict: Option<bool>,
    pub(super) inbox: VecDeque<Letter>,
}

impl Contact {
    /// How many transfers have ended, along with all before them.
    #[inline]
    pub fn settled(&self) -> u64 {
        self.begun - self.ended.len() as u64
    }

    pub fn is_idle(&self) -> bool {
        !self.dirty
            && self.ended.is_empty()
            && self.flushes_answered >= self.flushes_sent
            && self.fault.is_none()
    }

    #[inline]
    pub fn outcome(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    /// Numbers a transfer.
    pub(super) fn begin(&mut self) -> u64 {
        self.ended.push_back(false);
        self.begun += 1;
        self.begun - 1
    }

    pub(super) fn end(
        &mut self,
        number: u64,
        result: Result<()>,
        finished: &mut Vec<(RequestId, Result<()>)>,
    ) {
        self.fault = self.fault.take().or(result.err());
        let index = (number - self.settled()) as usize;
        self.ended[index] = true;
        while self.ended.front() == Some(&true) {
            self.ended.pop_front();
        }
        while let Some(&(needed, request)) = self.requests.front()
            && needed <= self.settled()
        {
            self.requests.pop_front();
            finished.push((request, self.outcome()));
        }
    }
}
