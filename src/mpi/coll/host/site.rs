//! What a communicator knows of its hosts, and the order in which its collectives use that.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::task::{Poll, Waker};

use super::board::Board;
use super::survey::{Place, survey};
use crate::mpi::Result;
use crate::mpi::coll::call::{Call, Form};
use crate::mpi::coll::table;
use crate::settings::collectives::Kind;

/// Belongs to a series of collectives that every rank starts in the same order: a communicator's
/// blocking ones, its nonblocking ones, or the rounds of one persistent request. The program orders
/// their starts, so counting them needs no atomic exchange.
#[derive(Default)]
pub struct Site {
    /// Collectives that went by messages before the first turn was taken.
    early: AtomicU64,
    taken: AtomicU64,
    /// The number of the turn that may run.
    serving: AtomicU64,
    waiting: Mutex<BTreeMap<u64, Waker>>,
    /// `None` inside if messages are all there is.
    place: OnceLock<Option<Box<Place>>>,
}

/// One collective's sole use of a site.
pub struct Turn<'a> {
    site: &'a Site,
    number: u64,
    /// Later collectives can be started before it ends.
    overlaps: bool,
}

impl<'a> Turn<'a> {
    /// Waits for the collectives that were started earlier. It must be polled when this one is
    /// started. Every rank gets `None`, or none does.
    #[inline]
    pub async fn take(call: &Call<'a>, kind: Option<Kind>) -> Result<Option<(Self, &'a Place)>> {
        let Some(site) = call.site().filter(|site| site.is_for(call, kind)) else {
            return Ok(None);
        };
        call.comm().runtime().check_alive()?;
        let number = site.taken.load(Relaxed);
        site.taken.store(number + 1, Relaxed);
        let turn = Self { site, number, overlaps: call.form() != Form::Blocking };
        let place = match site.place.get() {
            Some(place) if turn.has_come() => place,
            _ => Box::pin(turn.wait(call)).await?,
        };
        Ok(place.as_deref().map(|place| (turn, place)))
    }

    #[inline]
    fn has_come(&self) -> bool {
        // Pairs with the release in `drop`.
        self.site.serving.load(Acquire) >= self.number
    }

    async fn wait(&self, call: &Call<'_>) -> Result<&'a Option<Box<Place>>> {
        poll_fn(|context| {
            let mut waiting = self.site.waiting();
            if self.has_come() {
                return Poll::Ready(());
            }
            waiting.insert(self.number, context.waker().clone());
            Poll::Pending
        })
        .await;
        if let Some(place) = self.site.place.get() {
            return Ok(place);
        }
        let place = survey(&mut call.afresh()).await?;
        Ok(self.site.place.get_or_init(|| place.map(Box::new)))
    }

    #[inline(never)]
    fn wake_next(&self) {
        let next = self.site.waiting().remove(&(self.number + 1));
        next.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Turn<'_> {
    /// A turn is dropped before it has come only when the library shuts down.
    #[inline]
    fn drop(&mut self) {
        let serving = &self.site.serving;
        serving.store(serving.load(Relaxed).max(self.number + 1), Release);
        if self.overlaps {
            self.wake_next();
        }
    }
}

impl Site {
    /// The board of a communicator on one host, if no collective has it or waits for it.
    #[inline(always)]
    pub(super) fn idle_board(&self) -> Option<&Board> {
        let Place::One(board) = self.place.get()?.as_deref()? else { return None };
        // Pairs with the release in a turn's `drop`.
        (self.serving.load(Acquire) >= self.taken.load(Relaxed)).then_some(board)
    }

    #[inline]
    fn is_for(&self, call: &Call<'_>, kind: Option<Kind>) -> bool {
        if kind.is_some_and(|kind| table::forced(call, kind).is_some()) {
            return false;
        }
        match self.place.get() {
            Some(place) => place.is_some(),
            None => call.size() > 1 && (self.taken.load(Relaxed) > 0 || self.is_due(call, kind)),
        }
    }

    /// A survey costs as much as many small collectives, so a communicator must first show that it
    /// will be used. But two levels round otherwise than one, and an allreduce's bits must not
    /// change from one call to the next.
    fn is_due(&self, call: &Call<'_>, kind: Option<Kind>) -> bool {
        let runtime = call.comm().runtime();
        self.early.fetch_add(1, Relaxed) >= runtime.settings().coll_shared_after
            || kind == Some(Kind::Allreduce) && runtime.may_span_hosts(call.comm())
    }

    fn waiting(&self) -> MutexGuard<'_, BTreeMap<u64, Waker>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
