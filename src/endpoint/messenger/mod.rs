//! The message protocol, written once for every backend.
//!
//! A short message travels whole in one frame, if its sender has [credit]. Any other is offered,
//! and waits at its sender until the receiver's [`Handler`] names a place for it. Then the receiver
//! reads it, if the backend has bulk transfers, or else asks for it in fragments.

mod credit;
mod express;
mod inbound;
mod links;
mod peer;
mod recall;
mod receive;
mod roster;
mod send;
mod sharing;
mod traffic;
mod wire;

use std::time::Duration;

use rustix::time::{ClockId, Timespec, clock_gettime};

use super::backend::Backend;
use super::detour::Detour;
use super::driver::{Halt, Ticket};
use super::{Address, Error};
use crate::Settings;
use crate::datatype::Sink;
use crate::support::random::random_u64;
use crate::support::table::Table;
use crate::transport::{Scan, Sleep};
use inbound::{Chore, Inbound};
use links::Backends;
pub use peer::Peer;
pub(crate) use receive::Offer;
use roster::Roster;
pub(crate) use send::{Mode, SendId};

/// A program that never waits still has its quiet links looked at this often.
const POLLS_PER_SCAN: u32 = 4096;

/// What a message says about itself, for the handler to route it by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Label {
    pub channel: u16,
    pub words: [u64; 2],
}

/// The handler's own name for an operation, given back when it completes.
pub(crate) type Token = u64;

/// Takes what arrives. Envelopes from one peer come in the order in which they were sent.
/// No method may block.
pub(crate) trait Handler {
    /// A whole message. A handler that keeps a copy calls [`Messenger::release`] when it lets go.
    fn message(&mut self, from: Peer, label: Label, payload: &[u8]) -> Fate;

    /// A message that waits at its sender. Answer with its destination, or keep the offer for
    /// [`Messenger::accept`].
    fn offer(&mut self, label: Label, offer: &Offer) -> Option<(Sink, Token)>;

    /// Forgets a kept offer for which `is_it` holds. Returns whether there was one.
    fn retract(&mut self, label: Label, is_it: &dyn Fn(&Offer) -> bool) -> bool;

    /// Puts the newest kept message with this label out of reach, until its sender's
    /// [`verdict`](Self::verdict). Returns whether there was one.
    fn set_aside(&mut self, _from: Peer, _label: Label) -> bool {
        false
    }

    /// Drops the message that was set aside, or else takes it as if it arrived now. Returns its
    /// length if the handler has let go of it.
    fn verdict(&mut self, _from: Peer, _withdrawn: bool) -> Option<usize> {
        None
    }

    /// A send has ended, and its source is no longer used.
    fn sent(&mut self, token: Token, result: Result<(), Error>);

    /// An accepted offer has ended, and its sink is no longer used.
    fn received(&mut self, token: Token, result: Result<(), Error>);

    /// A peer that this side did not call has introduced itself.
    fn joined(&mut self, peer: Peer, alias: u64);

    /// Advice for whoever runs the program.
    fn warn(&mut self, _warning: &str) {}

    /// Ends every poll, when the handler may send. Returns whether it had anything to do.
    #[inline(always)]
    fn follow_up(&mut self, _messenger: &mut Messenger) -> bool {
        false
    }

    /// Whether peers may be waiting for answers, so that even a test that succeeds must poll.
    #[inline(always)]
    fn serves_peers(&self) -> bool {
        false
    }

    /// A future whose wait may be over. The driver asks after every step.
    fn next_woken(&mut self) -> Option<Ticket> {
        None
    }

    /// A peer is gone: [`Error::Left`] if it said goodbye. Its operations have already failed.
    fn left(&mut self, peer: Peer, cause: Error);

    /// Whether the next two methods may find anything. It is asked in every spin of a wait.
    #[inline(always)]
    fn needs_attention(&self) -> bool {
        false
    }

    /// Looks for what no backend reports. Returns whether anything happened.
    fn look_around(&mut self) -> bool {
        false
    }

    /// What waits to be done outside the lock, oldest first.
    fn errands(&mut self) -> Option<&mut std::collections::VecDeque<super::driver::Errand>> {
        None
    }

    /// Follows each full scan, of which a program that keeps calling has one every few milliseconds.
    fn scanned(&mut self) {}

    /// How often a thread that sleeps is to look around and call [`halted`](Self::halted), if ever.
    fn heartbeat(&self) -> Option<Duration> {
        None
    }

    fn halted(&mut self, _messenger: &Messenger, _halt: &Halt) {}

    /// A wait that had halted is over.
    fn resumed(&mut self, _wait: usize) {}

    #[inline(always)]
    fn wants_to_hear_of_polls(&self) -> bool {
        false
    }

    /// A test has failed, and has found nothing to do.
    fn polled(&mut self, _messenger: &Messenger) {}
}

/// What a handler did with a whole message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Consumed,
    Kept,
}

/// Sends and receives messages of any size, without ever blocking.
pub(crate) struct Messenger {
    /// Dropped first, which ends all access to the buffers below.
    backends: Backends,
    roster: Roster,
    sends: Table<send::Outgoing>,
    receives: Table<receive::Incoming>,
    reads: Table<receive::Reading>,
    /// Work found while a backend was being polled, and so could not be called.
    chores: Vec<Chore>,
    /// Peers that have frames waiting to leave.
    backlog: Vec<Peer>,
    budget: credit::Budget,
    pub(super) detour: Detour,
    polls_since_scan: u32,
    tick_of_last_scan: Timespec,
}

impl Messenger {
    pub fn new(backends: Vec<Backend>, settings: &Settings) -> Result<Self, Error> {
        let id = random_u64().map_err(|error| Error::System(format!("getrandom: {error}")))?;
        Ok(Self {
            backends: Backends::new(backends),
            roster: Roster::new(id.max(1)),
            sends: Table::default(),
            receives: Table::default(),
            reads: Table::default(),
            chores: Vec::new(),
            backlog: Vec::new(),
            budget: credit::Budget::new(settings.eager_budget),
            detour: Detour::default(),
            polls_since_scan: 0,
            tick_of_last_scan: Timespec::default(),
        })
    }

    pub fn address(&self) -> Address {
        Address { id: Some(self.roster.own_id), routes: self.backends.addresses() }
    }

    /// Polls every backend once, and sends what is waiting. Returns whether anything happened.
    #[inline(never)]
    pub fn progress<H: Handler>(&mut self, handler: &mut H, mut scan: Scan) -> bool {
        self.polls_since_scan += 1;
        if scan == Scan::All || self.polls_since_scan >= POLLS_PER_SCAN {
            scan = Scan::All;
            self.polls_since_scan = 0;
        }
        let mut active = false;
        for (backend, slot) in (0..).zip(&mut self.backends.slots) {
            let Self { roster, receives, chores, .. } = self;
            let mut inbound = Inbound { backend, roster, receives, chores, handler };
            active |= match &mut slot.backend {
                Backend::Shm(shm) => shm.poll_inline(scan, &mut inbound),
                other => other.transport().poll(scan, &mut inbound),
            };
        }
        if scan == Scan::All {
            self.end_full_scan(handler);
        }
        if !self.chores.is_empty() || !self.backlog.is_empty() || self.roster.has_dying() {
            active |= self.follow_up(handler, scan);
        }
        active | handler.follow_up(self)
    }

    #[inline(never)]
    fn follow_up<H: Handler>(&mut self, handler: &mut H, scan: Scan) -> bool {
        let mut active = !self.chores.is_empty();
        let mut chores = std::mem::take(&mut self.chores);
        chores.drain(..).for_each(|chore| self.do_chore(handler, chore));
        self.chores = chores;
        active |= self.flush_backlog(handler);
        if scan == Scan::All {
            active |= self.bury_dead(handler);
        }
        active
    }

    #[inline(never)]
    fn end_full_scan(&mut self, handler: &mut impl Handler) {
        handler.scanned();
        let of_backends = self
            .backends
            .slots
            .iter_mut()
            .filter_map(|slot| slot.backend.transport().take_warning());
        of_backends.chain(self.detour.take_warning()).for_each(|warning| handler.warn(&warning));
    }

    /// How to poll on entering the library: fully, if the kernel's clock has ticked meanwhile.
    #[inline]
    pub fn scan_due(&mut self) -> Scan {
        let tick = clock_gettime(ClockId::MonotonicCoarse);
        if std::mem::replace(&mut self.tick_of_last_scan, tick) == tick {
            Scan::Busy
        } else {
            Scan::All
        }
    }

    /// Tells `each` how every backend is to be waited for. Then make progress once more with
    /// [`Scan::All`], and sleep only if nothing happened.
    pub fn prepare_to_sleep(&mut self, mut each: impl FnMut(Sleep<'_>)) {
        let limit = self.roster.has_dying().then_some(Duration::from_millis(1));
        for slot in self.backends.remote_mut() {
            let sleep = slot.backend.transport().prepare_to_sleep();
            each(Sleep { timeout: sleep.timeout.into_iter().chain(limit).min(), ..sleep });
        }
    }
}
