//! The messages that a collective is made of.

use smallvec::SmallVec;

use super::call::Call;
use crate::datatype::{Sink, Source};
use crate::mpi::engine::context::Channel::Collective;
use crate::mpi::engine::point_to_point::{Receive, Send, express};
use crate::mpi::engine::request::RequestId;
use crate::mpi::{ErrorClass, Result};

/// Messages that are under way together. Once it is dropped none uses its buffer, so it must be
/// declared after the memory that they use.
pub struct Round<'r, 'a> {
    call: &'r mut Call<'a>,
    pending: SmallVec<[Pending; 8]>,
}

#[derive(Clone, Copy)]
struct Pending {
    request: RequestId,
    peer: u32,
    /// The length that a receive must have, and 0 for a send.
    expected: u64,
}

impl<'r, 'a> Round<'r, 'a> {
    #[inline]
    pub fn new(call: &'r mut Call<'a>) -> Self {
        Self { call, pending: SmallVec::new() }
    }

    pub fn send(&mut self, to: u32, source: &Source) -> Result<()> {
        let (comm, peer, tag) = (self.call.comm(), self.call.member(to), self.call.tag().into());
        let source = if self.call.is_sound() { source } else { &Source::empty() };
        if express::send(comm, Collective, source, peer.into(), tag).is_some() {
            return Ok(());
        }
        let request = Send::new(comm, Collective, peer.into(), tag)?.start_standard(source)?;
        if request != RequestId::SENT {
            self.pending.push(Pending { request, peer, expected: 0 });
        }
        Ok(())
    }

    pub fn receive(&mut self, from: u32, sink: Sink) -> Result<()> {
        let (comm, peer, tag) = (self.call.comm(), self.call.member(from), self.call.tag().into());
        let expected = sink.len();
        let request = match express::post(comm, Collective, &sink, peer.into(), tag) {
            Some(request) => request,
            None => Receive::new(comm, Collective, peer.into(), tag)?.start(sink)?,
        };
        self.pending.push(Pending { request, peer, expected });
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
            let completion = self.call.comm().runtime().finished(request).await;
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
        let runtime = self.call.comm().runtime();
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
