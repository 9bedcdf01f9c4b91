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
    /// Puts since the program last flushed, and whether there had been exactly one then.
    puts: u32,
    flushes_each_put: bool,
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

    /// Counts a put, and says whether it is to be its own flush. A program that flushed its last put
    /// at once will probably do so again, and then waits for one message less.
    #[inline]
    pub fn note_put(&mut self, may_flush: bool) -> bool {
        let flushes = may_flush && self.flushes_each_put && self.puts == 0;
        self.puts = self.puts.saturating_add(1);
        self.dirty = !flushes;
        self.flushes_sent += u64::from(flushes);
        flushes
    }

    #[inline]
    pub fn note_flush(&mut self) {
        self.flushes_each_put = std::mem::take(&mut self.puts) == 1;
    }

    /// An unlock is a message anyway, so a put before it has nothing to gain.
    pub fn note_unlock(&mut self) {
        (self.puts, self.flushes_each_put) = (0, false);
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
