//! What a future can wait for, and running one on the caller's stack.

use std::future::{Future, poll_fn};
use std::pin::{Pin, pin};
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Wake, Waker};

use super::Engine;
use super::completion::{Completion, Harvest};
use super::observer::{Cause, Subject};
use super::request::{Awaiter, RequestId};
use super::runtime::Runtime;
use crate::endpoint::driver::{Driver, Errand, Owner, Waiter};
use crate::mpi::{Error, ErrorClass, Result};

/// A condition that a future waits for. It lives in that future, which withdraws it when dropped.
pub(super) struct Watch {
    condition: NonNull<dyn Fn() -> bool + Sync>,
    /// Tells it from the others.
    ticket: u64,
    /// `None` under [`Runtime::block_on`].
    waker: Option<Waker>,
    cause: Option<Cause>,
}

// SAFETY: the pointer stands for a shared reference to something that is `Sync`.
unsafe impl Send for Watch {}

#[derive(Default)]
pub(super) struct Watches {
    list: Vec<Watch>,
    tickets: u64,
}

impl Watches {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// What those of tasks stand for, or else those on a stack.
    pub fn causes(&self, of_tasks: bool) -> impl Iterator<Item = Cause> {
        let chosen = self.list.iter().filter(move |watch| watch.waker.is_some() == of_tasks);
        chosen.filter_map(|watch| watch.cause)
    }

    fn withdraw(&mut self, ticket: u64) -> Option<Watch> {
        let index = self.list.iter().rposition(|watch| watch.ticket == ticket)?;
        Some(self.list.swap_remove(index))
    }
}

/// Keeps a condition borrowed for as long as the engine may call it.
struct Watching<'a> {
    runtime: &'a Runtime,
    condition: &'a (dyn Fn() -> bool + Sync),
    ticket: Option<u64>,
    cause: Option<Cause>,
}

impl Watching<'_> {
    fn poll(&mut self, waker: &Waker) -> Poll<Result<()>> {
        let on_stack = self.runtime.is_stack_waker(waker);
        let spins = if on_stack && self.ticket.is_none() { self.runtime.driver.spins() } else { 0 };
        for _ in 0..=spins {
            if (self.condition)() {
                return Poll::Ready(Ok(()));
            }
            std::hint::spin_loop();
        }
        // SAFETY: only the lifetime changes, and `drop` withdraws the pointer before that ends.
        let condition = unsafe {
            std::mem::transmute::<
                NonNull<dyn Fn() -> bool + Sync + '_>,
                NonNull<dyn Fn() -> bool + Sync>,
            >(self.condition.into())
        };
        let waker = (!on_stack).then(|| waker.clone());
        let (poll, _unused) = self.runtime.driver.with(|core| {
            let Engine { watches, failure, .. } = &mut core.handler;
            let earlier = self.ticket.take().and_then(|ticket| watches.withdraw(ticket));
            if let Some(failure) = failure {
                return (Poll::Ready(Err(failure.clone())), (earlier, waker));
            }
            watches.tickets += 1;
            self.ticket = Some(watches.tickets);
            watches.list.push(Watch {
                condition,
                ticket: watches.tickets,
                waker,
                cause: self.cause,
            });
            (Poll::Pending, (earlier, None))
        });
        poll
    }
}

impl Drop for Watching<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            self.runtime.driver.with(|core| core.handler.watches.withdraw(ticket));
        }
    }
}

impl Engine {
    /// Wakes the futures whose conditions hold, or all after a failure. Says whether there were any.
    pub(super) fn check_watches(&mut self) -> bool {
        let Self { watches, requests, failure, .. } = self;
        // SAFETY: a condition is withdrawn, under the lock, before it is dropped.
        let is_over =
            |watch: &mut Watch| failure.is_some() || unsafe { watch.condition.as_ref()() };
        let mut any = false;
        for watch in watches.list.extract_if(.., is_over) {
            match watch.waker {
                Some(waker) => requests.errands.push_back(Errand::Wake(waker)),
                None => requests.completions += 1,
            }
            any = true;
        }
        any
    }
}

/// Makes every [`Runtime::block_on`] poll again.
struct StackWaker(Weak<Runtime>);

impl Wake for StackWaker {
    fn wake(self: Arc<Self>) {
        if let Some(runtime) = self.0.upgrade() {
            runtime.driver.with(|core| core.handler.requests.completions += 1);
        }
    }
}

impl Owner for Runtime {
    type Handler = Engine;

    fn driver(&self) -> &Driver<Engine> {
        &self.driver
    }
}

impl Runtime {
    /// Takes the outcome of a request, once there is one.
    pub(crate) fn finished(&self, id: RequestId) -> impl Future<Output = Completion> {
        poll_fn(move |context| {
            self.driver.with(|core| {
                let completion = core.handler.requests.poll(id, Harvest::Take);
                if completion.is_none() && !self.is_stack_waker(context.waker()) {
                    core.handler.requests.observe(id, Awaiter::Task(context.waker()));
                }
                completion.map_or(Poll::Pending, Poll::Ready)
            })
        })
    }

    /// Like [`finished`](Self::finished), for a future that nothing of MPI's polls, and that must
    /// therefore see to progress itself.
    pub(crate) fn poll_for_executor(
        self: &Arc<Self>,
        id: RequestId,
        waiter: &mut Waiter,
        context: &Context<'_>,
    ) -> Poll<Completion> {
        Driver::poll(self, waiter, context, |core, ticket| {
            let completion = core.handler.requests.poll(id, Harvest::Take);
            if completion.is_none() {
                core.handler.requests.observe(id, Awaiter::Executor(ticket));
            }
            completion
        })
    }

    /// Starts the thread of `WEFT_PROGRESS_THREAD`, if it is wanted.
    pub(super) fn start_progress_thread(self: &Arc<Self>) -> Result<()> {
        if !self.settings().progress_thread {
            return Ok(());
        }
        Driver::start_thread(self).map_err(|error| {
            let message = format_args!("cannot start the thread of WEFT_PROGRESS_THREAD: {error}");
            Error::new(ErrorClass::Other, message)
        })
    }

    /// Waits until `condition` holds, or fails once a rank is lost.
    ///
    /// It is called under the lock, in every spin of every wait and once more when the backends are
    /// ready for sleep, so it must be cheap and not call MPI. Whoever makes it hold must then wake
    /// this rank. If it borrows, the future must be dropped and not leaked. Reports tell its `cause`.
    pub(crate) async fn until(
        &self,
        cause: Option<Cause>,
        condition: impl Fn() -> bool + Send + Sync,
    ) -> Result<()> {
        let mut watching = Watching { runtime: self, condition: &condition, ticket: None, cause };
        poll_fn(|context| watching.poll(context.waker())).await
    }

    /// Runs a future on this stack. It is polled outside the lock, whenever it is woken or any
    /// request completes, which spares its own requests their wakers.
    pub(crate) fn block_on<T>(self: &Arc<Self>, future: impl Future<Output = T>) -> T {
        self.block_on_pinned(pin!(future))
    }

    /// Like [`block_on`](Self::block_on), and spares a large future a copy.
    pub(crate) fn block_on_pinned<T>(
        self: &Arc<Self>,
        mut future: Pin<&mut impl Future<Output = T>>,
    ) -> T {
        let waker =
            self.stack_waker.get_or_init(|| Arc::new(StackWaker(Arc::downgrade(self))).into());
        // A future that never has to wait would make no progress for anyone else.
        let (mut seen, owes_progress) = self.driver.with(|core| {
            let engine = &mut core.handler;
            (engine.requests.completions, engine.has_tasks() || engine.hook.is_poll_due())
        });
        loop {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(waker)) {
                if owes_progress {
                    self.driver.advance();
                }
                return output;
            }
            seen = self.driver.wait_for(
                |core| core.handler.awaits(Subject::Stack),
                |core| Some(core.handler.requests.completions).filter(|&now| now != seen),
            );
        }
    }

    #[inline]
    fn is_stack_waker(&self, waker: &Waker) -> bool {
        self.stack_waker.get().is_some_and(|own| std::ptr::eq(own, waker))
    }
}
