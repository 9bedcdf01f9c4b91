//! The origin's side of the message path, which works on every backend.

use std::ops::Range;

use super::Awaited;
use super::access::Spot;
use super::agent::{Agent, Body, Contact, Destination, Message, Route, State};
use super::wire::{Action, CHUNK, Kind, NO_TICKET, STRIDES, Stride};
use super::{Way, Window};
use crate::datatype::{Sink, Source};
use crate::mpi::engine::request::RequestId;
use crate::mpi::engine::service::Step;
use crate::mpi::raw::Completion;
use crate::mpi::{Rank, Result, Status};
use crate::transport::Urgency;

/// Past this much in buffers for one window, an origin waits for its targets to catch up.
const MOST_BUFFERED: u64 = 1 << 20;

/// How far a rank's operations must have come: transfers that have ended, and answered flushes.
#[derive(Clone, Copy)]
pub struct Mark {
    transfers: u64,
    flushes: u64,
}

impl Window {
    #[inline(always)]
    pub(super) fn with_state<R>(&self, work: impl FnOnce(&mut State) -> R) -> R {
        self.runtime().with_service(|step: Step<Agent>| work(step.service.state(self.id)))
    }

    /// Makes progress until `ready` gives a result, or a rank is lost.
    pub(super) fn wait_for<R>(
        &self,
        awaited: Awaited,
        rank: Option<u32>,
        ready: impl FnMut(&mut State) -> Option<R>,
    ) -> Result<R> {
        self.wait_explained(self.subject(awaited, rank), ready)
    }

    pub(super) fn wait_explained<R>(
        &self,
        subject: impl Fn(&mut Agent) -> super::Subject,
        mut ready: impl FnMut(&mut State) -> Option<R>,
    ) -> Result<R> {
        self.runtime().await_service(subject, |Step::<Agent> { service, failure, .. }| {
            ready(service.state(self.id)).map(Ok).or_else(|| failure.cloned().map(Err))
        })
    }

    /// Makes progress once, and fails if a rank is lost.
    pub(super) fn poll(&self) -> Result<()> {
        self.runtime().driver.test(|_| None::<()>);
        self.runtime().with_service(|step: Step<Agent>| step.failure.cloned()).map_or(Ok(()), Err)
    }

    /// Sends what `compose` makes, which also gives the ticket of the reply that it expects.
    #[inline(always)]
    fn send(
        &self,
        rank: u32,
        urgency: Urgency,
        compose: impl FnOnce(&mut Agent, Route) -> (Message, u32),
    ) -> Result<()> {
        let route =
            Route { peer: self.runtime().peer_of(&self.comm, rank)?, window: self.id, rank };
        let crowded =
            self.runtime().with_service(|Step::<Agent> { service, messenger, failure }| {
                failure.cloned().map_or(Ok(()), Err)?;
                let (message, ticket) = compose(service, route);
                let queued = service.send(messenger, route, message, urgency);
                let queued = queued.inspect_err(|_| service.withdraw(ticket))?;
                Result::<_>::Ok(queued || service.state(self.id).weight > MOST_BUFFERED)
            })?;
        if crowded { self.catch_up() } else { Ok(()) }
    }

    #[inline(never)]
    fn catch_up(&self) -> Result<()> {
        // Credit or room may have come back, and the program may not call again for a long time.
        self.runtime().driver.advance();
        self.wait_for(Awaited::Answer, None, |state| (state.weight <= MOST_BUFFERED).then_some(()))
    }

    pub(super) fn signal(&self, rank: u32, kind: Kind, word: u64) -> Result<()> {
        self.send(rank, Urgency::Now, |_, _| (Message::signal(kind, word), NO_TICKET))
    }

    /// A put into one run, which needs no buffer on either side.
    #[inline]
    pub(super) fn send_put(&self, rank: u32, offset: u64, origin: &Source) -> Result<()> {
        let may_flush = origin.len() <= CHUNK && self.parts[rank as usize].access.get().is_locked();
        self.send(rank, Urgency::Soon, |agent, _| {
            let flushes = agent.state(self.id).engage(rank).note_put(may_flush);
            let kind = if flushes { Kind::FlushedPut } else { Kind::Put };
            (Message { kind, word: offset, body: Body::Lent(origin.clone()) }, NO_TICKET)
        })
        // The next flush must then fail too, and not await an answer to this.
        .inspect_err(|_| self.with_state(|state| state.contact(rank).dirty = true))
    }

    /// Has `action` done to a range of the target's packed bytes, in as many commands as it takes.
    pub(super) fn send_commands(
        &self,
        spot: &Spot<'_>,
        action: Action,
        range: Range<u64>,
        operand: Option<&Source>,
        result: Option<&Sink>,
    ) -> Result<()> {
        let (run, grain) = (spot.run(), action.grain());
        let whole = run.is_some() && matches!(action, Action::Get);
        let most = if whole { u64::MAX } else { CHUNK - CHUNK % grain };
        let (mut at, mut strides) = (range.start, Vec::new());
        while at < range.end {
            let mut len = most.min(range.end - at);
            if run.is_none() {
                len = describe(spot, at..at + len, &mut strides)?;
                if !len.is_multiple_of(grain) {
                    len = describe(spot, at..at + len - len % grain, &mut strides)?;
                }
            }
            let offset = run.map_or(0, |start| start + at);
            let reply = result.map(|sink| Destination { sink: sink.clone(), at, len });
            let operand = operand.map(|source| (source, at));
            self.send_command(spot.rank, action, (offset, &strides, len), operand, reply)?;
            at += len;
        }
        Ok(())
    }

    /// Sends one command. Its `operand` is a source, and where in that it begins.
    pub(super) fn send_command(
        &self,
        rank: u32,
        action: Action,
        (offset, strides, len): (u64, &[Stride], u64),
        operand: Option<(&Source, u64)>,
        reply: Option<Destination>,
    ) -> Result<()> {
        let urgency = if reply.is_some() { Urgency::Now } else { Urgency::Soon };
        self.send(rank, urgency, |agent, route| {
            // A reply proves that its command is done. A run is got straight from the window.
            agent.state(self.id).engage(rank).dirty |= reply.is_none();
            let buffered =
                if strides.is_empty() && matches!(action, Action::Get) { 0 } else { len };
            let ticket = reply.map_or(NO_TICKET, |reply| agent.expect(route, reply, buffered));
            let mut bytes = agent.buffer();
            action.encode(ticket, strides, len, &mut bytes);
            if let Some((source, at)) = operand {
                let start = bytes.len();
                bytes.resize(start + len as usize, 0);
                source.read(at, &mut bytes[start..]);
            }
            (Message { kind: Kind::Command, word: offset, body: Body::Owned(bytes) }, ticket)
        })
    }

    /// Sends a flush or an unlock, whose answer [`mark`](Self::mark) will cover.
    #[inline]
    pub(super) fn ask_for_flush(&self, rank: u32, kind: Kind) -> Result<()> {
        self.send(rank, Urgency::Now, |agent, _| {
            let contact = agent.state(self.id).engage(rank);
            (contact.dirty, contact.flushes_sent) = (false, contact.flushes_sent + 1);
            if kind == Kind::Unlock {
                contact.note_unlock();
            }
            (Message::signal(kind, 0), NO_TICKET)
        })
    }

    /// Completes the operations on `rank` so far: at the origin, and if `remotely` at the target.
    /// Returns whether that took progress.
    #[inline(never)]
    pub(super) fn settle(&self, rank: u32, remotely: bool) -> Result<bool> {
        let is_dirty = |state: &mut State| {
            let contact = state.contacts[rank as usize].as_mut()?;
            if remotely {
                contact.note_flush();
            }
            (!contact.is_idle()).then_some(contact.dirty)
        };
        let Some(dirty) = self.with_state(is_dirty) else { return Ok(false) };
        let asked = if dirty && remotely { self.ask_for_flush(rank, Kind::Flush) } else { Ok(()) };
        // Whatever fails, no buffer of the caller's may stay in use.
        let (mut mark, mut waited) = (None, false);
        let subject = self.subject(Awaited::Answer, Some(rank));
        let ended =
            self.runtime().await_service(subject, |Step::<Agent> { service, failure, .. }| {
                let contact = service.state(self.id).contact(rank);
                waited = mark.is_some();
                let mark =
                    *mark.get_or_insert_with(|| Self::mark(contact, remotely && asked.is_ok()));
                let answered = failure.is_some() || contact.flushes_answered >= mark.flushes;
                (answered && contact.settled() >= mark.transfers)
                    .then(|| contact.outcome().and(failure.cloned().map_or(Ok(()), Err)))
            });
        asked.and(ended).map(|()| waited)
    }

    /// Later operations, which other threads may start, are no part of it.
    #[inline]
    fn mark(contact: &Contact, remotely: bool) -> Mark {
        Mark { transfers: contact.begun, flushes: if remotely { contact.flushes_sent } else { 0 } }
    }

    /// Like [`settle`](Self::settle), for every rank.
    pub(super) fn settle_all(&self, remotely: bool) -> Result<()> {
        let busy: Vec<(u32, bool)> = self.with_state(|State { busy, contacts, .. }| {
            busy.retain(|&rank| {
                contacts[rank as usize].as_mut().is_some_and(|contact| {
                    contact.listed = !contact.is_idle();
                    contact.listed
                })
            });
            let is_dirty = |rank: u32| contacts[rank as usize].as_ref().is_some_and(|c| c.dirty);
            busy.iter().map(|&rank| (rank, is_dirty(rank))).collect()
        });
        let mut dirty = busy.iter().filter(|&&(_, dirty)| dirty && remotely);
        let asked = dirty.try_for_each(|&(rank, _)| self.ask_for_flush(rank, Kind::Flush));
        busy.iter().fold(asked, |all, &(rank, _)| all.and(self.settle(rank, remotely).map(drop)))
    }

    /// Waits until the operations on `rank` so far no longer use their buffers, in any epoch.
    pub fn release_buffers(&self, rank: Rank) -> Result<()> {
        let Some(rank) = self.member(rank)? else { return Ok(()) };
        if self.way != Way::Target || !self.settle(rank, false)? {
            // The program may be polling its own memory, for a change that a message brings.
            self.runtime().serve_once();
        }
        Ok(())
    }

    /// A request that completes once the operations on `rank` so far no longer use their buffers.
    pub fn request(&self, rank: Rank) -> Result<RequestId> {
        let Some(rank) = self.member(rank)? else { return Ok(RequestId::SENT) };
        let pending = |contact: &Contact| contact.settled() < contact.begun;
        if !self.with_state(|state| state.contacts[rank as usize].as_deref().is_some_and(pending)) {
            // Waiting for it will make no progress, and the program may be polling.
            self.runtime().serve_once();
            return self.settle(rank, false).map(|_| RequestId::SENT);
        }
        let request = self.runtime().promise(self.runtime().label_of(&self.comm));
        let request = request.inspect_err(|_| drop(self.settle(rank, false)))?;
        let outcome = self.with_state(|state| {
            let contact = state.contact(rank);
            if !pending(contact) {
                return Some(contact.outcome());
            }
            contact.requests.push_back((contact.begun, request));
            None
        });
        if let Some(outcome) = outcome {
            self.runtime().fulfil(request, Completion::of(Status::EMPTY, outcome.err()))?;
        }
        Ok(request)
    }
}

/// Lists where a range of the target's packed bytes lies, and says how much of it fitted the list.
fn describe(spot: &Spot<'_>, range: Range<u64>, strides: &mut Vec<Stride>) -> Result<u64> {
    strides.clear();
    let mut covered = 0;
    for (displacement, len) in spot.datatype.runs(range)? {
        let offset = spot.origin.wrapping_add_signed(displacement);
        if !strides.last_mut().is_some_and(|last| last.extend(offset, len as u32)) {
            if strides.len() == STRIDES {
                break;
            }
            strides.push(Stride { offset, step: 0, len: len as u32, count: 1 });
        }
        covered += len;
    }
    Ok(covered)
}
