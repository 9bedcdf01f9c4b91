//! Keeps this rank's [page](crate::status) up to date. Nothing here runs on a fast path.

mod needs;
mod timeout;

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Engine;
use super::context::Context;
use super::runtime::Runtime;
use crate::Settings;
use crate::endpoint::driver::Halt;
use crate::endpoint::messenger::Messenger;
use crate::mpi::{Group, calls, check};
use crate::status::record::{Account, Glimpse, Hope, Link, Pulse, Role, Wait};
use crate::status::{self, Excuse, Page, Visit};
use crate::support::table::Key;
pub(crate) use needs::{Cause, Subject};
pub(crate) use timeout::Clock;

/// In milliseconds, how often a busy rank says which call it is in, and what it polls for.
const GLIMPSE_EVERY: u64 = 10;
const POLL_EVERY: u64 = 100;
/// Describing its polls takes at most this share of a rank's time.
const POLL_SHARE: u64 = 200;
/// A waiting thread looks around this often within `WEFT_DEADLOCK`.
const HEARTBEATS: u32 = 10;
const SHORTEST_HEARTBEAT: Duration = Duration::from_millis(5);
const LONGEST_HEARTBEAT: Duration = Duration::from_millis(300);
/// A send that `WEFT_CHECK` holds is told of after this many times `WEFT_DEADLOCK`.
const HOLD_PATIENCE: u32 = 3;
/// A longer name is shown by its end.
const LONGEST_NAME: usize = 200;

thread_local! {
    /// The file that this thread is opening.
    static FILE: RefCell<String> = const { RefCell::new(String::new()) };
}

pub(super) struct Observer {
    page: &'static Page,
    heartbeat: Duration,
    /// `None` once a held send has been told of.
    hold_patience: Option<Duration>,
    /// By context.
    comms: FxHashMap<Key, About>,
    /// What the wait that is about to be described is for.
    subject: Option<Subject>,
    sleepers: Vec<Sleeper>,
    account: Account,
    looks: u64,
    next_glimpse: u64,
    next_poll: u64,
    wants_poll: bool,
    /// The time has passed, and the page is to show how things stood.
    is_frozen: bool,
}

struct About {
    identity: u64,
    role: Role,
    name: String,
    rank: u32,
    peers: Group,
}

struct Sleeper {
    id: usize,
    wait: Wait,
    has_deadline: bool,
    has_looked: bool,
}

impl Observer {
    pub fn new(page: &'static Page, settings: &Settings) -> Self {
        let heartbeat = settings.deadlock.map_or(Duration::MAX, |after| after / HEARTBEATS);
        Self {
            page,
            heartbeat: heartbeat.clamp(SHORTEST_HEARTBEAT, LONGEST_HEARTBEAT),
            hold_patience: settings.deadlock.map(|after| after.saturating_mul(HOLD_PATIENCE)),
            comms: FxHashMap::default(),
            subject: None,
            sleepers: Vec::new(),
            account: Account::default(),
            looks: 0,
            next_glimpse: 0,
            next_poll: 0,
            wants_poll: false,
            is_frozen: false,
        }
    }

    pub fn heartbeat(&self) -> Duration {
        self.heartbeat
    }

    #[inline]
    pub fn wants_poll(&self) -> bool {
        self.wants_poll
    }

    pub fn forget(&mut self, context: Key) {
        self.comms.remove(&context);
    }

    /// Notes that this thread is in MPI.
    pub fn glance(&mut self) {
        let now = status::now();
        if now < self.next_glimpse || self.is_frozen {
            return;
        }
        if let Some(call) = calls::current() {
            self.next_glimpse = now + GLIMPSE_EVERY;
            self.page.show_glimpse(Glimpse { call: call.into(), file: String::new(), at: now });
        }
        self.wants_poll = now >= self.next_poll;
    }

    fn freeze(&mut self) {
        (self.is_frozen, self.wants_poll) = (true, false);
    }

    /// A wait has ended that had halted.
    pub fn resume(&mut self, wait: usize) {
        self.sleepers.retain(|sleeper| sleeper.id != wait);
        // The others may find it hard to tell what has changed, so they say it all again.
        self.account.hope = Some(Hope::Untold);
        self.show_account();
    }

    fn show_account(&mut self) {
        if self.is_frozen {
            return;
        }
        let account = &mut self.account;
        (account.epoch, account.at) = (account.epoch + 1, status::now());
        account.waits = self.sleepers.iter().map(|sleeper| sleeper.wait.clone()).collect();
        self.sleepers.iter_mut().for_each(|sleeper| sleeper.has_looked = false);
        if !self.page.show_account(account) {
            let bare = |wait: &Wait| Wait { call: wait.call.clone(), ..Wait::default() };
            let (waits, polled) =
                (account.waits.iter().map(bare), account.polled.as_ref().map(bare));
            self.page.show_account(&Account {
                epoch: account.epoch,
                at: account.at,
                waits: waits.collect(),
                polled,
                hope: Some(Hope::Untold),
                ..Account::default()
            });
        }
    }

    /// Where no deadlock can be proved, a job that relies on buffering would hang in silence.
    fn mention_held_send(&mut self, rank: u32, halt: &Halt) {
        if let Some(Sleeper { wait, .. }) = self.sleepers.iter().find(|it| it.id == halt.wait)
            && let Some(send) = wait.held_send()
            && let Some(patience) = self.hold_patience.take_if(|after| halt.waited >= *after)
        {
            let receiver = send.peers.first().and_then(|&peer| send.comm.member(peer));
            check::mention_held_send(rank, &wait.call.call, receiver, patience);
        }
    }

    fn count_look(&mut self, wait: usize) {
        self.sleepers.iter_mut().filter(|it| it.id == wait).for_each(|it| it.has_looked = true);
        if self.sleepers.iter().all(|sleeper| sleeper.has_looked) {
            self.sleepers.iter_mut().for_each(|sleeper| sleeper.has_looked = false);
            self.looks += 1;
            let (epoch, looks) = (self.account.epoch, self.looks);
            self.page.show_pulse(&Pulse { epoch, looks, at: status::now() });
        }
    }
}

impl Engine {
    /// Says what the wait or the test that is being explained is for.
    pub(crate) fn awaits(&mut self, subject: Subject) {
        if let Some(observer) = &mut self.observer {
            observer.subject = Some(subject);
        }
    }

    /// Lends the observer beside the rest of the engine.
    fn observe(&mut self, step: impl FnOnce(&Self, &mut Observer)) {
        if let Some(mut observer) = self.observer.take_if(|observer| !observer.is_frozen) {
            step(self, &mut observer);
            self.observer = Some(observer);
        }
    }

    pub(super) fn tell_of_halt(&mut self, messenger: &Messenger, halt: &Halt) {
        self.observe(|engine, observer| {
            if halt.is_new {
                observer.subject.get_or_insert(Subject::Everything);
                let since = status::now().saturating_sub(halt.waited.as_millis() as u64);
                let wait = engine.describe_wait(messenger, observer, "a wait", since);
                let (id, has_deadline) = (halt.wait, halt.has_deadline);
                observer.sleepers.retain(|sleeper| sleeper.id != id);
                observer.sleepers.push(Sleeper { id, wait, has_deadline, has_looked: false });
            }
            let has_timer = observer.sleepers.iter().any(|sleeper| sleeper.has_deadline);
            let (timer, futures) =
                (has_timer.then_some(Hope::Timer), halt.has_futures.then_some(Hope::Futures));
            let hope = engine.hope(messenger).or(timer).or(futures);
            let account = &observer.account;
            // Another thread may have taken a frame at a moment when nobody needed stirring.
            if halt.is_new
                || (hope, halt.has_sentry) != (account.hope, account.has_progress_thread)
                || engine.links(messenger) != account.links
            {
                (observer.account.hope, observer.account.polled) = (hope, None);
                observer.account.has_progress_thread = halt.has_sentry;
                engine.take_stock(messenger, observer);
                observer.show_account();
            }
            observer.subject = None;
            observer.count_look(halt.wait);
            observer.mention_held_send(engine.own_rank, halt);
        });
    }

    pub(super) fn tell_of_poll(&mut self, messenger: &Messenger) {
        self.observe(|engine, observer| {
            let (now, earlier) = (status::now(), std::mem::take(&mut observer.account));
            observer.account.epoch = earlier.epoch;
            observer.account.hope = Some(Hope::Untold);
            engine.take_stock(messenger, observer);
            let unbroken = earlier.polled.filter(|_| earlier.links == observer.account.links);
            if calls::current().is_none() {
                observer.subject.get_or_insert(Subject::Everything);
            }
            let since = unbroken.map_or(now, |polled| polled.call.at);
            observer.account.polled =
                Some(engine.describe_wait(messenger, observer, "await", since));
            observer.show_account();
            let pause = POLL_EVERY.max((status::now() - now) * POLL_SHARE);
            (observer.wants_poll, observer.next_poll) = (false, now + pause);
        });
    }

    /// `otherwise` is the name for a thread that is in no call.
    fn describe_wait(
        &self,
        messenger: &Messenger,
        observer: &mut Observer,
        otherwise: &str,
        since: u64,
    ) -> Wait {
        let subject = observer.subject.take();
        let (needs, untold) =
            subject.map(|it| self.needs(messenger, observer, it)).unwrap_or_default();
        let file = FILE.try_with(|file| file.borrow().clone()).unwrap_or_default();
        let call = Glimpse { call: calls::current().unwrap_or(otherwise).into(), file, at: since };
        Wait { call, needs, untold }
    }

    fn ranks_by_peer(&self) -> FxHashMap<crate::endpoint::Peer, u32> {
        let ranks = self.peers.iter().zip(0..self.size);
        ranks.filter_map(|(&peer, rank)| Some((peer?, rank))).collect()
    }

    fn links(&self, messenger: &Messenger) -> Vec<Link> {
        let ranks = self.ranks_by_peer();
        let links = messenger.traffic().filter_map(|traffic| {
            let (sent, received) = (traffic.sent, traffic.received);
            Some(Link { rank: *ranks.get(&traffic.peer)?, sent, received })
        });
        let mut links: Vec<Link> = links.collect();
        links.sort_unstable_by_key(|link| link.rank);
        links
    }

    fn take_stock(&self, messenger: &Messenger, observer: &mut Observer) {
        let (unmatched, count) = self.unmatched(observer);
        let account = &mut observer.account;
        account.links = self.links(messenger);
        (account.unmatched, account.unmatched_count) = (unmatched, count);
    }

    fn hope(&self, messenger: &Messenger) -> Option<Hope> {
        let ranks = self.ranks_by_peer();
        let is_connected = messenger.traffic().any(|traffic| !ranks.contains_key(&traffic.peer))
            || self.contexts.iter().any(|(_, queues)| queues.connected.is_some());
        Excuse::any()
            .or(is_connected.then_some(Hope::OtherJob))
            .or((!messenger.is_at_rest()).then_some(Hope::Transfer))
            .or(self.tasks.any_is_running().then_some(Hope::Task))
    }
}

impl Runtime {
    fn with_observer(&self, step: impl FnOnce(&mut Observer)) {
        if self.page.is_some() {
            self.driver.with(|core| core.handler.observer.as_deref_mut().map(step));
        }
    }
}

impl Context {
    /// Tells the observer whose context this is. It keeps any name that it has.
    pub fn introduce(&self, identity: u64, rank: u32, peers: &Group) {
        // A session's buffer must not be dropped during a step.
        let peers = peers.clone().with_session(None);
        let about = About { identity, role: Role::Communicator, name: String::new(), rank, peers };
        self.runtime().with_observer(|observer| {
            observer.comms.entry(self.key()).or_insert(about).identity = identity;
        });
    }

    /// Sets what reports call it.
    pub fn describe(&self, role: Role, name: &str) {
        self.runtime().with_observer(|observer| {
            if let Some(about) = observer.comms.get_mut(&self.key()) {
                (about.role, about.name) = (role, shortened(name));
            }
        });
    }
}

fn shortened(name: &str) -> String {
    let start = (name.len().saturating_sub(LONGEST_NAME)..).find(|&at| name.is_char_boundary(at));
    match start.unwrap_or(0) {
        0 => name.into(),
        start => format!("...{}", &name[start..]),
    }
}

/// Until the result is dropped, this thread's waits are shown as being about this file.
pub(crate) fn opening(path: &Path) -> impl Sized + use<> {
    struct Opening;
    impl Drop for Opening {
        fn drop(&mut self) {
            let _ = FILE.try_with(RefCell::take);
        }
    }
    let _ = FILE.try_with(|file| file.replace(shortened(&path.to_string_lossy())));
    Opening
}

/// Until the result is dropped, this rank is shown as waiting for the file system.
pub(crate) fn on_disk(path: &Path) -> Option<Visit> {
    Page::get().and_then(|page| {
        page.on_disk(|| Glimpse {
            call: calls::current().unwrap_or("a nonblocking file access").into(),
            file: shortened(&path.to_string_lossy()),
            at: status::now(),
        })
    })
}
