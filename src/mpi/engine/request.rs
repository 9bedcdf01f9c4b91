//! The table of operations in progress.

use std::sync::Arc;

use super::arrival::{fit, status};
use super::context::Channel;
use super::matching::Pattern;
use crate::datatype::Sink;
use crate::endpoint::messenger::SendId;
use crate::mpi::{Error, ErrorClass, Result, Status};
use crate::support::table::{Key, Table};

/// Names a request, in 31 bits. The id of a request that is gone is almost always recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(pub u32);

impl RequestId {
    /// Stands for every send that was complete when it started, so that those need no entry.
    pub const SENT: Self = Self(Key::SHORT_CAPACITY as u32);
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
    /// Nobody will ask for its outcome, so it goes as soon as it is done.
    pub orphan: bool,
    /// Memory that the operation uses, which lives as long as the request.
    pub owned: Option<Box<Owned>>,
}

pub struct Owned {
    pub _memory: Box<dyn Send>,
    /// How much of the attached buffer it counts for.
    pub buffered: u64,
}

// An explicit tag is cheaper to test than one hidden in a field.
#[repr(u64)]
pub enum Work {
    Done,
    Sending(SendId),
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
}

#[derive(Default)]
pub struct Requests {
    pub table: Table<Request>,
    /// Counts completions, so that a waiter can tell when to look again.
    pub completions: u64,
    /// The size of the buffer attached for buffered sends, and how much of it is taken.
    pub attached: Option<u64>,
    pub buffered: u64,
}

impl Requests {
    /// Checks that there is an id for one more request, and for the parts that it may have.
    #[inline]
    pub fn check_room(&self) -> Result<()> {
        #[cold]
        fn exhausted() -> Error {
            let message = "16 million requests are open at once; wait for some, or free them";
            Error::new(ErrorClass::NoMem, message)
        }
        if self.has_room() { Ok(()) } else { Err(exhausted()) }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.table.len() < Key::SHORT_CAPACITY - 4096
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
                Request { work, status, error: None, label, orphan: false, owned: None }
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
            && !request.orphan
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
        if id == RequestId::SENT {
            return Some(Status::EMPTY);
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
        if request.orphan {
            self.discard(key);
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
        if id == RequestId::SENT {
            return Ok(None);
        }
        let (key, request) = self.find(id)?;
        let mut starter = None;
        match &request.work {
            Work::Done => {}
            Work::Sending(_) | Work::Posted { .. } | Work::Receiving => {
                request.orphan = true;
                if let Some(mut owned) = owned {
                    if let Some(earlier) = request.owned.take() {
                        owned._memory = Box::new((owned._memory, earlier));
                    }
                    let buffered = owned.buffered;
                    request.owned = Some(owned);
                    self.buffered += buffered;
                }
                return Ok(None);
            }
            &Work::Exchange { send, receive } => {
                // Either part may be the last to use the memory.
                let shared = owned.map(|owned| Arc::new(std::sync::Mutex::new(owned)));
                for part in [send, receive] {
                    let share = shared
                        .clone()
                        .map(|share| Box::new(Owned { _memory: Box::new(share), buffered: 0 }));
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
        if let Some(owned) = self.table.remove(key).and_then(|request| request.owned) {
            self.buffered -= owned.buffered;
        }
    }
}
