//! One rank's part in one collective.

use std::fmt::Display;
use std::ops::{Deref, DerefMut};

use super::host::Site;
use super::round::Round;
use crate::datatype::{Sink, Source};
use crate::mpi::{Communicator, Error, ErrorClass, Result};

/// How a collective was called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// It is over when the call returns.
    Blocking,
    /// It goes on in a request.
    Nonblocking,
    /// It has a request that can be started again and again, in any order with others.
    Persistent,
}

/// A collective's place among those of its communicator, which is the same on every rank.
#[derive(Clone, Copy)]
pub struct Ticket {
    form: Form,
    tag: u32,
    /// For the messages within one group of an intercommunicator.
    local_tag: u32,
}

impl Ticket {
    /// Takes the communicator's next sequence number. A call with bad arguments takes one too, so
    /// that the ranks stay in step.
    #[inline]
    pub fn take(comm: &Communicator, form: Form) -> Self {
        let next = |comm: &Communicator| comm.next_collective_as(form);
        let tag = next(comm);
        Self { form, tag, local_tag: if comm.is_inter() { next(comm.local()) } else { tag } }
    }
}

/// A collective that has been started, as seen by the ranks that run an algorithm: all of the
/// communicator's, or a [`Team`].
///
/// A rank that finds sizes that do not match has a *fault*. It still goes through the algorithm, so
/// that nobody waits for ever, but sends empty messages, so that whoever depends on it fails too.
pub struct Call<'a> {
    comm: &'a Communicator,
    name: &'static str,
    ticket: Ticket,
    rank: u32,
    size: u32,
    /// The communicator's rank for each of a team's.
    members: Option<&'a [u32]>,
    /// Only for a call that is first polled when it is started, and spans the communicator.
    site: Option<&'a Site>,
    fault: Option<Error>,
}

/// A part of a call that only some ranks take part in. It shares the call's fault.
pub struct Team<'a> {
    call: Call<'a>,
    whole: &'a mut Option<Error>,
}

impl<'a> Call<'a> {
    /// Starts a blocking collective.
    #[inline]
    pub fn start(comm: &'a Communicator, name: &'static str) -> Self {
        Self::new(comm, name, Ticket::take(comm, Form::Blocking)).at(comm.site(Form::Blocking))
    }

    #[inline]
    pub fn new(comm: &'a Communicator, name: &'static str, ticket: Ticket) -> Self {
        let (rank, size) = (comm.rank(), comm.size());
        Self { comm, name, ticket, rank, size, members: None, site: None, fault: None }
    }

    /// Lets it use shared memory, in turn with the other collectives of `site`.
    #[inline]
    pub(super) fn at(self, site: &'a Site) -> Self {
        Self { site: Some(site), ..self }
    }

    #[inline]
    pub(super) fn site(&self) -> Option<&'a Site> {
        self.site
    }

    /// The same call, with no fault.
    pub(super) fn afresh(&self) -> Self {
        Self { fault: None, ..*self }
    }

    /// The fault so far, as an error.
    pub(super) fn soundness(&self) -> Result<()> {
        self.fault.clone().map_or(Ok(()), Err)
    }

    /// The outcome, given that of the algorithm.
    #[inline]
    pub fn finish(self, ended: Result<()>) -> Result<()> {
        self.fault.map_or(ended, Err)
    }

    /// The call among these ranks of the communicator, of which this one is `members[rank]`.
    pub fn among<'t>(&'t mut self, members: &'t [u32], rank: u32) -> Team<'t> {
        debug_assert_eq!(members[rank as usize], self.comm.rank());
        let (size, members, fault) = (members.len() as u32, Some(members), self.fault.take());
        Team {
            call: Call { rank, size, members, site: None, fault, ..*self },
            whole: &mut self.fault,
        }
    }

    /// The call within this rank's own group of an intercommunicator.
    pub fn local(&mut self) -> Team<'_> {
        let ticket = Ticket { tag: self.ticket.local_tag, ..self.ticket };
        let (comm, fault) = (self.comm.local(), self.fault.take());
        Team { call: Call { comm, ticket, site: None, fault, ..*self }, whole: &mut self.fault }
    }

    #[inline]
    pub fn comm(&self) -> &'a Communicator {
        self.comm
    }

    #[inline]
    pub fn form(&self) -> Form {
        self.ticket.form
    }

    #[inline]
    pub fn tag(&self) -> u32 {
        self.ticket.tag
    }

    #[inline]
    pub fn rank(&self) -> u32 {
        self.rank
    }

    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// How many ranks a message can name: on an intercommunicator, those of the other group.
    #[inline]
    pub fn peers(&self) -> u32 {
        if self.comm.is_inter() { self.comm.remote_size() } else { self.size }
    }

    /// The communicator's number for a rank of this call.
    #[inline]
    pub fn member(&self, rank: u32) -> u32 {
        self.members.map_or(rank, |members| members[rank as usize])
    }

    /// Whether all that was received so far can be trusted.
    #[inline]
    pub fn is_sound(&self) -> bool {
        self.fault.is_none()
    }

    #[cold]
    pub fn fault(&mut self, class: ErrorClass, why: impl Display) {
        let (name, rank) = (self.name, self.comm.rank());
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
        self.fault(ErrorClass::Buffer, "MPI_IN_PLACE is not allowed for this rank's buffer");
    }

    /// Moves this rank's data to itself.
    #[inline]
    pub fn copy(&mut self, source: &Source, sink: &Sink) {
        if source.len() == sink.len() {
            sink.copy_from(source);
        } else {
            self.mismatch(self.comm.rank(), Some(source.len()), sink.len());
        }
    }

    /// `from` is a rank of the communicator. `sent` is `None` if it is only known to be too much.
    #[cold]
    pub fn mismatch(&mut self, from: u32, sent: Option<u64>, expected: u64) {
        let class = match sent {
            Some(sent) if sent < expected => ErrorClass::Count,
            _ => ErrorClass::Truncate,
        };
        let what = match sent {
            None => format!("sent more than the {expected} bytes expected"),
            Some(0) if from != self.comm.rank() => {
                format!("failed, or sent nothing where {expected} bytes were expected")
            }
            Some(sent) => format!("sent {sent} bytes where {expected} were expected"),
        };
        let advice = "check that the ranks' counts and datatypes agree";
        self.fault(class, format_args!("rank {from} {what}; {advice}"));
    }

    #[inline]
    pub fn round(&mut self) -> Round<'_, 'a> {
        Round::new(self)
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

impl<'a> Deref for Team<'a> {
    type Target = Call<'a>;

    fn deref(&self) -> &Call<'a> {
        &self.call
    }
}

impl DerefMut for Team<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.call
    }
}

impl Drop for Team<'_> {
    fn drop(&mut self) {
        *self.whole = self.call.fault.take();
    }
}
