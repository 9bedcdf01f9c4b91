//! Messages that no receive matches: a service answers them in whichever step brings them.

use std::any::Any;

use super::observer::Subject;
use super::request::RequestId;
use super::runtime::Runtime;
use super::{Core, Engine};
use crate::datatype::Sink;
use crate::endpoint::Peer;
use crate::endpoint::messenger::{Fate, Label, Messenger, Offer, Token};
use crate::mpi::{Communicator, Error, Result};

/// The channels from this one up are the service's.
pub(crate) const FIRST_CHANNEL: u16 = 0x100;

/// With nothing to serve, one in this many calls that need not wait makes progress.
const IDLE_CALLS_PER_PROGRESS: u32 = 128;

/// It runs under the engine's lock. Its tokens are from 1 to `u32::MAX`, which no request's is.
pub(crate) trait Service: Any + Send {
    fn message(&mut self, from: Peer, label: Label, payload: &[u8]) -> Fate;

    fn offer(&mut self, label: Label, offer: &Offer) -> Option<(Sink, Token)>;

    /// A send or an accepted offer has ended.
    fn ended(&mut self, token: Token, result: Result<()>);

    /// A rank is lost, so no answer can be counted on.
    fn fail(&mut self, error: &Error);

    /// Follows the others once the backends are free: it may send, and complete promised requests.
    fn follow_up(
        &mut self,
        messenger: &mut Messenger,
        complete: &mut dyn FnMut(RequestId, Result<()>),
    );
}

#[derive(Default)]
pub(super) struct Hook {
    service: Option<Box<dyn Service>>,
    /// The service is to follow up.
    pub due: bool,
    /// How many things peers may ask about at any time.
    pub clients: u32,
    idle_calls: u32,
}

/// The service, and what it may use for one step.
pub(crate) struct Step<'a, S> {
    pub service: &'a mut S,
    pub messenger: &'a mut Messenger,
    pub failure: Option<&'a Error>,
}

impl Hook {
    #[inline]
    pub fn call(&mut self) -> Option<&mut dyn Service> {
        self.due = self.service.is_some();
        self.service.as_deref_mut()
    }

    /// Counts a call that need not wait, and says whether it should poll all the same.
    #[inline(always)]
    pub fn is_poll_due(&mut self) -> bool {
        self.idle_calls = self.idle_calls.wrapping_add(1);
        self.clients > 0 || self.idle_calls.is_multiple_of(IDLE_CALLS_PER_PROGRESS)
    }

    /// For a message that is for no context.
    #[inline]
    pub fn message(&mut self, from: Peer, label: Label, payload: &[u8]) -> Fate {
        let service = self.call().filter(|_| label.channel >= FIRST_CHANNEL);
        service.map_or(Fate::Consumed, |service| service.message(from, label, payload))
    }

    pub fn offer(&mut self, label: Label, offer: &Offer) -> (Sink, Token) {
        let service = self.call().filter(|_| label.channel >= FIRST_CHANNEL);
        service.and_then(|service| service.offer(label, offer)).unwrap_or((Sink::empty(), 0))
    }
}

impl Engine {
    #[inline(never)]
    pub(super) fn let_service_follow_up(&mut self, messenger: &mut Messenger) {
        let Self { hook, requests, .. } = self;
        hook.due = false;
        let Some(service) = &mut hook.service else { return };
        service.follow_up(messenger, &mut |id, result| {
            if let Ok((key, _)) = requests.find(id) {
                requests.complete(key, result);
            }
        });
    }
}

#[inline(always)]
fn step<S: Service + Default>(core: &mut Core) -> Step<'_, S> {
    let Core { messenger, handler: Engine { hook, failure, .. }, .. } = core;
    let service: &mut dyn Any = &mut **hook.service.get_or_insert_with(|| Box::new(S::default()));
    let service = service.downcast_mut().expect("there is one kind of service");
    Step { service, messenger, failure: failure.as_ref() }
}

impl Runtime {
    /// Runs one short step with the service, which its first use makes.
    #[inline(always)]
    pub(crate) fn with_service<S: Service + Default, R>(
        &self,
        work: impl FnOnce(Step<'_, S>) -> R,
    ) -> R {
        self.driver.with(|core| work(step(core)))
    }

    /// Makes progress until `ready` gives a result. Reports tell its `subject`.
    #[inline(always)]
    pub(crate) fn await_service<S: Service + Default, R>(
        &self,
        subject: impl Fn(&mut S) -> Subject,
        mut ready: impl FnMut(Step<'_, S>) -> Option<R>,
    ) -> R {
        let explain = |core: &mut Core| {
            let subject = subject(step(core).service);
            core.handler.awaits(subject);
        };
        self.driver.wait_for(explain, |core| ready(step(core)))
    }

    /// Counts something that peers may ask about at any time, or with -1 stops counting it.
    pub(crate) fn count_client(&self, change: i32) {
        self.driver.with(|core| {
            let clients = &mut core.handler.hook.clients;
            *clients = clients.wrapping_add_signed(change);
        });
    }

    /// For a call that a program may poll with, and that had no need to wait: answers whatever
    /// peers have asked.
    #[inline(always)]
    pub fn serve_once(&self) {
        #[inline(never)]
        fn progress(runtime: &Runtime) {
            runtime.driver.test(|_| None::<()>);
        }
        if self.driver.alone(|core| (!core.handler.hook.is_poll_due()).then_some(())).is_none() {
            progress(self);
        }
    }

    /// Like [`serve_once`](Self::serve_once), for a call that is not polling, and so keeps its core.
    #[inline(always)]
    pub(crate) fn serve_in_passing(&self) {
        if self.driver.with(|core| core.handler.hook.is_poll_due()) {
            self.driver.advance();
        }
    }

    /// The peer behind a rank, which is called on first use.
    #[inline]
    pub(crate) fn peer_of(&self, comm: &Communicator, rank: u32) -> Result<Peer> {
        let (process, _) = comm.destination(rank);
        loop {
            match self.driver.with(|core| core.handler.peer(process)) {
                Some(peer) => return Ok(peer),
                None => self.connect(process)?,
            }
        }
    }
}
