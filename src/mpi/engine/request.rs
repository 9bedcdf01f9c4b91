//! The table of operations in progress.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use super::arrival::{fit, status};
use super::completion::Completion;
use super::context::Channel;
use super::matching::Pattern;
use super::recall::Receipts;
use crate::datatype::Sink;
use crate::endpoint::driver::{Errand, Ticket};
use crate::endpoint::messenger::SendId;
use crate::mpi::check::Ledger;
use crate::mpi::profile::Receives;
use crate::mpi::{Error, ErrorClass, Result, Status};
use crate::support::table::{Key, Table};

/// Names a request, in 31 bits. The id of a request that is gone is almost always recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub u32);

impl RequestId {
    /// Stands for every send that was complete when it started, so that those need no entry.
    pub const SENT: Self = Self(0x00f0_0000);
    /// The bits that a [receipt](Receipts) has in common with that. The table stays below both.
    pub(super) const SENT_MASK: u32 = 0x00f8_0000;

    /// Whether it is [`SENT`](Self::SENT) or a receipt.
    #[inline(always)]
    pub(super) fn is_sent(self) -> bool {
        self.0 & Self::SENT_MASK == Self::SENT.0
    }
}

impl From<Key> for RequestId {
    #[inline]
    fn from(key: Key) -> Self {
        Self(key.short())
    }
}

/// Starts one round of a persistent request. It holds a communicator, so it must not be dropped
/// during a step.
pub type Starter = Arc<dyn Fn() -> Result<RequestId> + Send + Sync>;

pub struct Request {
    pub work: Work,
    pub status: Status,
    pub error: Option<Error>,
    /// The label of its communicator.
    pub label: u32,
    observer: Observer,
    /// Memory that the operation uses, which lives as long as the request.
    pub owned: Option<Box<Owned>>,
}

impl Request {
    /// Has it completed by the general path. No shortcut takes a request that owns something.
    pub(super) fn bar_shortcuts(&mut self) {
        self.owned.get_or_insert_with(|| Box::new(Owned { _memory: Box::new(()) }));
    }

    pub fn is_awaited_by_task(&self) -> bool {
        matches!(self.observer, Observer::Task(_))
    }
}

/// Who wants a request's outcome.
#[derive(Clone, Copy)]
enum Observer {
    /// Whoever has its id, who will ask.
    Caller,
    /// A task, with this entry among the wakers.
    Task(Key),
    /// A future of the user's executor, whose waker the driver keeps.
    Executor(Ticket),
    /// The buffered send that it is the copy of, which has been cancelled and ends as it does.
    Original(Key),
    /// Nobody, so it goes as soon as it is done.
    Nobody,
}

/// A future that is to be woken.
#[derive(Clone, Copy)]
pub enum Awaiter<'a> {
    Task(&'a Waker),
    Executor(Ticket),
}

pub struct Owned {
    pub _memory: Box<dyn Send>,
}

// An explicit tag is cheaper to test than one hidden in a field.
#[repr(u64)]
pub enum Work {
    Done,
    /// With its own context.
    Sending(SendId, Key),
    /// Done, though this request for its copy may not be.
    Buffered(Key),
    Posted {
        sink: Sink,
        context: Key,
        channel: Channel,
        pattern: Pattern,
    },
    Receiving,
    /// A send and a receive that complete as one.
    Exchange {
        send: RequestId,
        receive: RequestId,
    },
    Persistent {
        start: Starter,
        active: Option<RequestId>,
    },
    /// Completed from outside: by a task, another thread or the user.
    Promised,
    /// A task that cannot be cancelled or freed, even once it is done.
    Collective {
        done: bool,
    },
}

#[derive(Default)]
pub struct Requests {
    pub table: Table<Request>,
    /// Counts completions, so that a waiter can tell when to look again.
    pub completions: u64,
    pub(super) receipts: Receipts,
    wakers: Table<Waker>,
    /// Wakers to call and tasks to poll, once the lock is released.
    pub errands: VecDeque<Errand>,
    /// The executors' futures that the driver is to wake.
    pub woken: Vec<Ticket>,
    /// Only with `WEFT_CHECK`.
    pub ledger: Option<Box<Ledger>>,
    /// Only while calls are profiled.
    pub uncounted: Option<Box<Receives>>,
}

impl Requests {
    /// Checks that there is an id for one more request, and for the parts that it may have.
    #[inline]
    pub fn check_room(&self) -> Result<()> {
        #[cold]
        fn exhausted() -> Error {
            let message = "15 million requests are open at once; wait for some, or free them";
            Error::new(ErrorClass::NoMem, message)
        }
        if self.has_room() { Ok(()) } else { Err(exhausted()) }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.table.len() < RequestId::SENT.0 as usize - 4096
    }

    #[inline(always)]
    pub fn add(&mut self, work: Work, status: Status, label: u32) -> Key {
        self.add_with(
            label,
            #[inline(always)]
            || (work, status),
        )
    }

    /// Builds the request in place, which spares it a trip through the stack.
    #[inline(always)]
    pub fn add_with(&mut self, label: u32, make: impl FnOnce() -> (Work, Status)) -> Key {
        self.table.insert_with(
            #[inline(always)]
            || {
                let (work, status) = make();
                Request {
                    work,
                    status,
                    error: None,
                    label,
                    observer: Observer::Caller,
                    owned: None,
                }
            },
        )
    }

    #[inline]
    pub fn find(&mut self, id: RequestId) -> Result<(Key, &mut Request)> {
        #[cold]
        fn stale() -> Error {
            Error::new(
                ErrorClass::Request,
                "the request has completed or been freed, or never existed",
            )
        }
        self.table.find_short(id.0).ok_or_else(stale)
    }

    /// Completes a posted receive with a whole message.
    #[inline(always)]
    pub fn fill(&mut self, key: Key, envelope: Pattern, payload: &[u8]) {
        if let Some(request) = self.table.get_mut(key)
            && let Work::Posted { sink, .. } = &request.work
            && sink.contiguous().is_some()
            && payload.len() as u64 <= sink.len()
            && matches!(request.observer, Observer::Caller)
        {
            sink.write(0, payload);
            // A contiguous sink owns nothing.
            std::mem::forget(std::mem::replace(&mut request.work, Work::Done));
            request.status = status(envelope, payload.len() as u64);
            self.completions += 1;
        } else {
            self.fill_any(key, envelope, payload);
        }
    }

    #[inline(never)]
    fn fill_any(&mut self, key: Key, envelope: Pattern, payload: &[u8]) {
        let sink = self.matched(key, status(envelope, payload.len() as u64));
        sink.write(0, &payload[..payload.len().min(sink.len() as usize)]);
        self.complete(key, Ok(()));
    }

    /// Frees a request and gives its status, if it simply succeeded.
    #[inline(always)]
    pub fn take_success(&mut self, id: RequestId) -> Option<Status> {
        if id.is_sent() {
            return (!self.receipts.any_cancelled()).then_some(Status::EMPTY);
        }
        self.table.forget_short_if(id.0, |request| match request {
            Request { work: Work::Done, error: None, owned: None, status, .. } => Some(*status),
            _ => None,
        })
    }

    /// Marks a posted receive as matched, and gives up its sink.
    pub fn matched(&mut self, key: Key, status: Status) -> Sink {
        let Some(request) = self.table.get_mut(key) else { return Sink::empty() };
        let Work::Posted { sink, .. } = std::mem::replace(&mut request.work, Work::Receiving)
        else {
            return Sink::empty();
        };
        request.status = status;
        request.error = fit(&mut request.status, &sink);
        sink
    }

    pub fn complete(&mut self, key: Key, result: Result<()>) {
        let Some(request) = self.table.get_mut(key) else { return };
        request.work = Work::Done;
        if let Err(error) = result {
            request.error = Some(error);
        }
        self.completions += 1;
        match std::mem::replace(&mut request.observer, Observer::Caller) {
            Observer::Nobody => self.discard(key),
            Observer::Original(original) => self.hand_back(key, original),
            observer => self.notify(observer),
        }
    }

    /// Makes a buffered send pending again, if its copy is. Returns the copy's send.
    pub fn reopen(&mut self, original: Key, copy: Key) -> Option<SendId> {
        let copy = self.table.get_mut(copy)?;
        let Work::Sending(send, _) = copy.work else { return None };
        copy.observer = Observer::Original(original);
        self.table.get_mut(original)?.work = Work::Promised;
        Some(send)
    }

    #[cold]
    fn hand_back(&mut self, copy: Key, original: Key) {
        if let Some(Request { status, error, .. }) = self.table.remove(copy) {
            self.settle(original, Completion::of(status, error));
        }
    }

    /// Completes a request of a task, or a promised one.
    pub fn settle(&mut self, key: Key, Completion { status, error, .. }: Completion) {
        let Some(request) = self.table.get_mut(key) else { return };
        request.status = status;
        let collective = matches!(request.work, Work::Collective { .. });
        self.complete(key, error.map_or(Ok(()), Err));
        if collective && let Some(request) = self.table.get_mut(key) {
            request.work = Work::Collective { done: true };
        }
    }

    /// Has `waiter` woken when a pending request, or a part of it, completes.
    pub fn observe(&mut self, id: RequestId, waiter: Awaiter<'_>) {
        let Some((_, request)) = self.table.find_short(id.0) else { return };
        match request.work {
            Work::Done
            | Work::Buffered(_)
            | Work::Collective { done: true }
            | Work::Persistent { active: None, .. } => {}
            Work::Persistent { active: Some(round), .. } => self.observe(round, waiter),
            Work::Exchange { send, receive } => {
                self.observe(send, waiter);
                self.observe(receive, waiter);
            }
            _ => {
                let observer = match (waiter, request.observer) {
                    (Awaiter::Executor(new), Observer::Executor(known)) if new == known => return,
                    (Awaiter::Executor(ticket), _) => Observer::Executor(ticket),
                    (Awaiter::Task(new), Observer::Task(known))
                        if self.wakers.get(known).is_some_and(|known| known.will_wake(new)) =>
                    {
                        return;
                    }
                    (Awaiter::Task(waker), _) => Observer::Task(self.wakers.insert(waker.clone())),
                };
                let earlier = std::mem::replace(&mut request.observer, observer);
                self.notify(earlier);
            }
        }
    }

    /// Also for a waker that is no longer wanted, since dropping it here could run any code.
    #[inline]
    fn notify(&mut self, observer: Observer) {
        match observer {
            Observer::Task(key) => self.errands.extend(self.wakers.remove(key).map(Errand::Wake)),
            Observer::Executor(ticket) => self.woken.push(ticket),
            Observer::Caller | Observer::Original(_) | Observer::Nobody => {}
        }
    }

    pub fn cancelled(&mut self, key: Key) {
        if let Some(request) = self.table.get_mut(key) {
            request.status.cancelled = true;
        }
        self.complete(key, Ok(()));
    }

    /// Lets a request finish unobserved. Gives back what must be dropped after the step.
    pub fn abandon(&mut self, id: RequestId, owned: Option<Box<Owned>>) -> Result<Option<Starter>> {
        if id.is_sent() {
            self.receipts.forget(id);
            return Ok(None);
        }
        if let Some(ledger) = &mut self.ledger {
            self.table.find_short(id.0).inspect(|&(key, _)| ledger.forget(key));
        }
        let (key, request) = self.find(id)?;
        let mut starter = None;
        match &request.work {
            Work::Done | Work::Buffered(_) | Work::Collective { done: true } => {}
            Work::Sending(..)
            | Work::Posted { .. }
            | Work::Receiving
            | Work::Promised
            | Work::Collective { done: false } => {
                let observer = std::mem::replace(&mut request.observer, Observer::Nobody);
                if let Some(mut owned) = owned {
                    if let Some(earlier) = request.owned.take() {
                        owned._memory = Box::new((owned._memory, earlier));
                    }
                    request.owned = Some(owned);
                }
                self.notify(observer);
                return Ok(None);
            }
            &Work::Exchange { send, receive } => {
                // Either part may be the last to use the memory.
                let shared = owned.map(|owned| Arc::new(std::sync::Mutex::new(owned)));
                for part in [send, receive] {
                    let share =
                        shared.clone().map(|share| Box::new(Owned { _memory: Box::new(share) }));
                    self.abandon(part, share)?;
                }
            }
            Work::Persistent { start, active } => {
                starter = Some(Arc::clone(start));
                // A stale part is the only error, and then there is nothing left to abandon.
                let _ = active.map(|active| self.abandon(active, owned));
            }
        }
        self.discard(key);
        Ok(starter)
    }

    #[cold]
    fn discard(&mut self, key: Key) {
        self.ledger.iter_mut().for_each(|ledger| ledger.discard(key));
        let request = self.table.remove(key);
        if let Some((receives, request)) = self.uncounted.as_mut().zip(request) {
            receives.end(key, request.status.bytes);
        }
    }
}
