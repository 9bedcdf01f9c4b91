//! Futures that the engine keeps, and that any thread polls while it tests or waits.
//!
//! A task is polled outside the lock, so it may run a user's reduction and call MPI. Wakers are
//! called outside it too: a step only queues them, as errands.

use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::Engine;
use super::completion::Completion;
use super::request::{RequestId, Work};
use super::runtime::Runtime;
use crate::endpoint::driver::{Errand, Job};
use crate::mpi::{Error, ErrorClass, Result, Status};
use crate::support::table::{Key, Table};

/// While tasks are alive, one in this many shortcuts gives way to a call that makes progress.
const SHORTCUTS_PER_PROGRESS: u32 = 16;

/// There are tasks.
const ANY_TASKS: u8 = 1;
/// Calls are checked or profiled, which only their general paths see to.
const OBSERVED: u8 = 2;

#[derive(Default)]
pub(super) struct Tasks {
    slots: Table<Slot>,
    /// Why shortcuts may have to give way, in a form that one instruction tests.
    concerns: u8,
    shortcuts: u32,
    /// The library has shut down, so no task may wait any more.
    closed: bool,
}

impl Tasks {
    /// Whether some task is being polled, or is about to be.
    pub fn any_is_running(&self) -> bool {
        self.slots.iter().any(|(_, slot)| slot.woken || slot.body.is_none())
    }
}

struct Slot {
    /// `None` while a thread polls it.
    body: Option<Body>,
    /// It is in the queue of errands, or goes there once this poll ends.
    woken: bool,
    request: Option<Key>,
}

/// It may hold a communicator, so it must not be dropped during a step.
struct Body {
    future: Pin<Box<dyn Future<Output = Completion> + Send>>,
    handle: Arc<Handle>,
    waker: Waker,
}

struct Handle {
    runtime: Weak<Runtime>,
    key: Key,
}

impl Wake for Handle {
    fn wake(self: Arc<Self>) {
        let Some(runtime) = self.runtime.upgrade() else { return };
        runtime.driver.with(|core| {
            let Engine { tasks, requests, .. } = &mut core.handler;
            if let Some(slot) = tasks.slots.get_mut(self.key)
                && !std::mem::replace(&mut slot.woken, true)
                && slot.body.is_some()
            {
                requests.errands.push_back(Errand::Run(self));
            }
        });
    }
}

impl Job for Handle {
    fn run(&self) {
        let Some(runtime) = self.runtime.upgrade() else { return };
        let body = runtime.driver.with(|core| {
            let slot = core.handler.tasks.slots.get_mut(self.key)?;
            slot.woken = false;
            slot.body.take()
        });
        if let Some(body) = body {
            runtime.poll_task(body);
        }
    }
}

impl Engine {
    #[inline(always)]
    pub(super) fn has_tasks(&self) -> bool {
        self.tasks.concerns & ANY_TASKS != 0
    }

    #[inline(always)]
    pub(super) fn is_observed(&self) -> bool {
        self.tasks.concerns & OBSERVED != 0
    }

    /// Whether it has tasks or is observed.
    #[inline(always)]
    pub(super) fn has_concerns(&self) -> bool {
        self.tasks.concerns != 0
    }

    /// Has the shortcuts of the program's calls decline from now on.
    pub(super) fn observe_calls(&mut self) {
        self.tasks.concerns |= OBSERVED;
    }

    /// Whether a shortcut must give way to the general path, which runs tasks.
    #[inline(always)]
    pub(super) fn tasks_want_a_turn(&mut self) -> bool {
        if !self.has_concerns() {
            return false;
        }
        self.count_shortcut()
    }

    #[cold]
    fn count_shortcut(&mut self) -> bool {
        self.tasks.shortcuts = self.tasks.shortcuts.wrapping_add(1);
        self.tasks.shortcuts.is_multiple_of(SHORTCUTS_PER_PROGRESS)
            || !self.requests.errands.is_empty()
            || self.is_observed()
    }
}

impl Runtime {
    /// Starts a nonblocking collective, whose request completes with `future`'s output. It is
    /// polled once at once.
    pub fn spawn(
        self: &Arc<Self>,
        label: u32,
        future: impl Future<Output = Completion> + Send + 'static,
    ) -> Result<RequestId> {
        let request = self.add_request(label, || Work::Collective { done: false })?;
        self.launch(Some(request), Box::pin(future));
        Ok(request.into())
    }

    /// Like [`spawn`](Self::spawn), for a request that is not a collective's: it may be freed, and
    /// cancelling it does nothing.
    pub fn spawn_local(
        self: &Arc<Self>,
        label: u32,
        future: impl Future<Output = Completion> + Send + 'static,
    ) -> Result<RequestId> {
        let request = self.add_request(label, || Work::Promised)?;
        self.launch(Some(request), Box::pin(future));
        Ok(request.into())
    }

    /// Runs `future` in the background, until it ends or the library shuts down.
    pub fn detach(self: &Arc<Self>, future: impl Future<Output = ()> + Send + 'static) {
        let task = async {
            future.await;
            Completion::of(Status::EMPTY, None)
        };
        self.launch(None, Box::pin(task));
    }

    /// Makes progress once if any task is alive, for a blocking call that had no need to wait.
    #[inline]
    pub(super) fn give_tasks_a_turn(&self) {
        if self.driver.with(|core| core.handler.has_tasks()) {
            self.driver.advance();
        }
    }

    fn launch(
        self: &Arc<Self>,
        request: Option<Key>,
        future: Pin<Box<dyn Future<Output = Completion> + Send>>,
    ) {
        let slot = Slot { body: None, woken: false, request };
        let key = self.driver.with(|core| {
            core.handler.tasks.concerns |= ANY_TASKS;
            core.handler.tasks.slots.insert(slot)
        });
        let handle = Arc::new(Handle { runtime: Arc::downgrade(self), key });
        self.poll_task(Body { future, waker: Arc::clone(&handle).into(), handle });
    }

    fn poll_task(&self, mut body: Body) {
        let poll = || body.future.as_mut().poll(&mut Context::from_waker(&body.waker));
        // The caller has nothing to do with this task, and may be the progress thread.
        let poll = catch_unwind(AssertUnwindSafe(poll)).unwrap_or_else(|_| {
            let message = "a nonblocking operation, or its reduction, panicked";
            Poll::Ready(Completion::failed(Error::new(ErrorClass::Other, message)))
        });
        if let Poll::Ready(completion) = poll {
            return self.end_task(body, Some(completion));
        }
        let refused = self.driver.with(|core| {
            let Engine { tasks, requests, .. } = &mut core.handler;
            let Some(slot) = tasks.slots.get_mut(body.handle.key).filter(|_| !tasks.closed) else {
                return Some(body);
            };
            if slot.woken {
                requests.errands.push_back(Errand::Run(body.handle.clone()));
            }
            slot.body = Some(body);
            None
        });
        if let Some(body) = refused {
            self.end_task(body, None);
        }
    }

    /// With no `completion`, the task is cut short by the library's failure.
    fn end_task(&self, body: Body, completion: Option<Completion>) {
        let key = body.handle.key;
        // First, since the future may use the caller's buffers until it is gone.
        drop(body);
        self.driver.with(|core| {
            let Engine { tasks, requests, failure, .. } = &mut core.handler;
            if let Some(request) = tasks.slots.remove(key).and_then(|slot| slot.request) {
                let cut_short = || Completion::of(Status::EMPTY, failure.clone());
                requests.settle(request, completion.unwrap_or_else(cut_short));
            }
            if tasks.slots.len() == 0 {
                tasks.concerns &= !ANY_TASKS;
            }
        });
    }

    /// Ends every task, and wakes whoever waits. For when the library has failed or finalized.
    pub(super) fn end_tasks(&self) {
        self.driver.stop_thread();
        let bodies: Vec<Body> = self.driver.with(|core| {
            let tasks = &mut core.handler.tasks;
            tasks.closed = true;
            let keys = tasks.slots.keys_where(|_| true);
            keys.into_iter().filter_map(|key| tasks.slots.get_mut(key)?.body.take()).collect()
        });
        bodies.into_iter().for_each(|body| self.end_task(body, None));
        while let Some(errand) = self.driver.with(|core| core.handler.requests.errands.pop_front())
        {
            errand.run();
        }
    }
}
