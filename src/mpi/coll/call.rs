//! One rank's part in one collective, and the messages that it is made of.

use std::fmt::Display;

use smallvec::SmallVec;

use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::Channel;
use crate::mpi::engine::point_to_point::{Receive, Send};
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

/// A collective that has been started.
///
/// A rank that finds sizes that do not match has a *fault*. It still goes through the algorithm, so
/// that nobody waits for ever, but sends empty messages, so that whoever depends on it fails too.
pub struct Call<'a> {
    comm: &'a Communicator,
    name: &'static str,
    tag: u32,
    fault: Option<Error>,
}

impl<'a> Call<'a> {
    /// Takes the communicator's next sequence number. A call with bad arguments takes one too, so
    /// that the ranks stay in step.
    #[inline]
    pub fn start(comm: &'a Communicator, name: &'static str) -> Self {
        Self { comm, name, tag: comm.next_collective(), fault: None }
    }

    /// The outcome, given that of the algorithm.
    #[inline]
    pub fn finish(self, ended: Result<()>) -> Result<()> {
        self.fault.map_or(ended, Err)
    }

    #[inline]
    pub fn rank(&self) -> u32 {
        self.comm.rank()
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.comm.size()
    }

    /// Whether all that was received so far can be trusted.
    #[inline]
    pub fn is_sound(&self) -> bool {
        self.fault.is_none()
    }

    #[cold]
    pub fn fault(&mut self, class: ErrorClass, why: impl Display) {
        let (name, rank) = (self.name, self.rank());
        let error = || Error::new(class, format_args!("the {name} failed on rank {rank}: {why}"));
        self.fault.get_or_insert_with(error);
    }

    /// Like [`fault`](Self::fault), but replaces an earlier one that would mislead.
    #[cold]
    pub fn restate_fault(&mut self, class: ErrorClass, why: impl Display) {
        self.fault = None;
        self.fault(class, why);
    }

    #[cold]
    pub fn misplaced_in_place(&mut self) {
        self.fault(ErrorClass::Buffer, "only the root may use MPI_IN_PLACE");
    }

    #[inline]
    pub fn root(&self, root: Rank) -> Result<u32> {
        root.get().filter(|&root| root < self.size()).ok_or_else(|| {
            let last = self.size() - 1;
            let message =
                format_args!("the root is {root}, but the communicator has ranks 0 to {last}");
            Error::new(ErrorClass::Root, message)
        })
    }

    /// Moves this rank's data to itself.
    #[inline]
    pub fn copy(&mut self, source: &Source, sink: &Sink) {
        if source.len() == sink.len() {
            sink.copy_from(source);
        } else {
            self.mismatch(self.rank(), Some(source.len()), sink.len());
        }
    }

    /// `sent` is `None` if it is only known to be too much.
    #[cold]
    fn mismatch(&mut self, from: u32, sent: Option<u64>, expected: u64) {
        let class = match sent {
            Some(sent) if sent < expected => ErrorClass::Count,
            _ => ErrorClass::Truncate,
        };
        let what = match sent {
            None => format!("sent more than the {expected} bytes expected"),
            Some(0) if from != self.rank() => {
                format!("failed, or sent nothing where {expected} bytes were expected")
            }
            Some(sent) => format!("sent {sent} bytes where {expected} were expected"),
        };
        let advice = "check that the ranks' counts and datatypes agree";
        self.fault(class, format_args!("rank {from} {what}; {advice}"));
    }

    #[inline]
    pub fn round(&mut self) -> Round<'_, 'a> {
        Round { call: self, pending: SmallVec::new() }
    }

    pub async fn send(&mut self, to: u32, source: &Source) -> Result<()> {
        let mut round = self.round();
        round.send(to, source)?;
        round.complete().await
    }

    pub async fn receive(&mut self, from: u32, sink: Sink) -> Result<()> {
        let mut round = self.round();
        round.receive(from, sink)?;
        round.complete().await
    }

    pub async fn exchange(
        &mut self,
        to: u32,
        source: &Source,
        from: u32,
        sink: Sink,
    ) -> Result<()> {
        let mut round = self.round();
        round.send(to, source)?;
        round.receive(from, sink)?;
        round.complete().await
    }
}

/// Messages that are under way together. Once it is dropped none uses its buffer, so it must be
/// declared after the memory that they use.
pub struct Round<'r, 'a> {
    call: &'r mut Call<'a>,
    pending: SmallVec<[Pending; 4]>,
}

#[derive(Clone, Copy)]
struct Pending {
    request: RequestId,
    peer: u32,
    /// The length that a receive must have, and 0 for a send.
    expected: u64,
}

impl Round<'_, '_> {
    pub fn send(&mut self, to: u32, source: &Source) -> Result<()> {
        let Call { comm, tag, .. } = *self.call;
        let source = if self.call.is_sound() { source } else { &Source::empty() };
        let request =
            Send::new(comm, Channel::Collective, to.into(), tag.into())?.start_standard(source)?;
        if request != RequestId::SENT {
            self.pending.push(Pending { request, peer: to, expected: 0 });
        }
        Ok(())
    }

    pub fn receive(&mut self, from: u32, sink: Sink) -> Result<()> {
        let (Call { comm, tag, .. }, expected) = (&*self.call, sink.len());
        let request =
            Receive::new(comm, Channel::Collective, from.into(), (*tag).into())?.start(sink)?;
        self.pending.push(Pending { request, peer: from, expected });
        Ok(())
    }

    #[inline]
    pub fn copy(&mut self, source: &Source, sink: &Sink) {
        self.call.copy(source, sink);
    }

    #[inline]
    pub fn is_sound(&self) -> bool {
        self.call.is_sound()
    }

    #[inline]
    pub fn call(&self) -> &Call<'_> {
        self.call
    }

    /// Waits for all that was started. Fails only if a rank cannot be reached.
    pub async fn complete(&mut self) -> Result<()> {
        while let Some(&Pending { request, peer, expected }) = self.pending.last() {
            let completion = self.call.comm.runtime().finished(request).await;
            self.pending.pop();
            match completion.into_result() {
                Ok(status) if status.bytes >= expected => {}
                Ok(status) => self.call.mismatch(peer, Some(status.bytes), expected),
                Err(error) if error.class() == ErrorClass::Truncate => {
                    self.call.mismatch(peer, None, expected);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    #[cold]
    fn withdraw(&mut self) {
        let runtime = self.call.comm.runtime();
        self.pending.retain(|pending| runtime.cancel(pending.request).is_ok());
        for pending in self.pending.drain(..) {
            runtime.wait(pending.request);
        }
    }
}

impl Drop for Round<'_, '_> {
    #[inline]
    fn drop(&mut self) {
        if !self.pending.is_empty() {
            self.withdraw();
        }
    }
}
