//! The handshakes that the [door](super::door)'s thread carries out.
//!
//! A datagram carries one message of the handshake. The caller repeats its last one until it is
//! answered, and the callee repeats an answer when it sees the question again.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use zerocopy::little_endian::U64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::address::Place;
use super::budget::explain;
use super::datagrams::{Datagrams, MAX_DATAGRAM};
use super::door::{Notice, Order};
use super::fabric::{Connection, Fabric, Terms};
use crate::support::bell::Bell;
use crate::support::random::random_u64;
use crate::transport::Error;
use crate::transport::handshake::{self, Handshake, Refusal, Secrets};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Callers that are remembered at once. More must ask again.
const MAX_VISITS: usize = 16384;
/// Datagrams taken before timers and orders are looked at again.
const BATCH: usize = 64;
/// Where the nonce starts in a knock or an answer.
const NONCE_OFFSET: usize = 8;

const KNOCK: u8 = 0;
const ANSWER: u8 = 1;
const REPLY: u8 = 2;
const WELCOME: u8 = 3;

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Envelope {
    call: U64,
    step: u8,
    from: Place,
}

const _: () = assert!(size_of::<Envelope>() + Handshake::MAX_WANTED <= MAX_DATAGRAM);

pub struct Porter {
    datagrams: Datagrams,
    fabric: Arc<Fabric>,
    secrets: Secrets,
    patience: Duration,
    calls: HashMap<u64, Call>,
    visits: HashMap<u64, Visit>,
    notices: Sender<Notice>,
    notice_bell: Arc<Bell>,
}

/// One side of a handshake, with the last thing that it said.
struct Talk {
    id: u64,
    peer: Place,
    handshake: Handshake,
    step: u8,
    said: Vec<u8>,
    since: Instant,
}

struct Call {
    talk: Talk,
    link: usize,
    connection: Arc<Connection>,
    window: u8,
    pause: Duration,
    repeat_at: Instant,
}

struct Visit {
    talk: Talk,
    terms: Terms,
    /// Until the backend has it.
    connection: Option<Arc<Connection>>,
}

impl Talk {
    fn new(id: u64, peer: Place, handshake: Handshake) -> Self {
        Self { id, peer, handshake, step: KNOCK, said: Vec::new(), since: Instant::now() }
    }

    /// Takes one whole message.
    fn hear(&mut self, message: &[u8]) -> Result<(), Refusal> {
        let whole = message.len() == self.handshake.wanted();
        if whole { self.handshake.hear(message) } else { Err(Refusal::Stranger) }
    }

    fn say(&mut self, step: u8, datagrams: &mut Datagrams) -> io::Result<()> {
        let envelope = Envelope { call: self.id.into(), step, from: datagrams.place };
        self.said = [envelope.as_bytes(), &self.handshake.take_output()].concat();
        (self.step, self.since) = (step, Instant::now());
        self.repeat(datagrams)
    }

    fn repeat(&self, datagrams: &mut Datagrams) -> io::Result<()> {
        datagrams.send(&self.peer, &self.said)
    }
}

fn terms_in(message: &[u8]) -> Option<Terms> {
    Terms::read_from_prefix(message.get(NONCE_OFFSET..)?).ok().map(|(terms, _)| terms)
}

fn failed_to_reach(place: &Place, error: &io::Error) -> Error {
    Error::Failed(format!("connecting to {place} failed: {}", explain(error)))
}

impl Porter {
    pub fn new(
        fabric: &Arc<Fabric>,
        secrets: Secrets,
        patience: Duration,
        notices: Sender<Notice>,
        notice_bell: Arc<Bell>,
    ) -> io::Result<Self> {
        let (datagrams, fabric) = (Datagrams::new(fabric)?, Arc::clone(fabric));
        let (calls, visits) = (HashMap::new(), HashMap::new());
        Ok(Self { datagrams, fabric, secrets, patience, calls, visits, notices, notice_bell })
    }

    pub fn place(&self) -> Place {
        self.datagrams.place
    }

    /// Works until the sender of `orders` is dropped. `bell` rings for each order, and for that.
    pub fn run(mut self, orders: &Receiver<Order>, bell: &Bell) {
        let arrivals = Arc::clone(&self.datagrams.arrivals);
        loop {
            bell.silence();
            arrivals.take_wake_ups();
            let mut restless = arrivals.arm().is_err();
            loop {
                match orders.try_recv() {
                    Ok(order) => self.begin(order),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
            let batch: Vec<_> =
                std::iter::from_fn(|| self.datagrams.receive()).take(BATCH).collect();
            restless |= batch.len() == BATCH;
            batch.iter().for_each(|datagram| self.hear(datagram));
            let pause = self.review();
            let pause = if restless { Some(Duration::from_micros(100)) } else { pause };
            let pause = pause.and_then(|pause| Timespec::try_from(pause).ok());
            let arrivals = arrivals.descriptor();
            let mut watched =
                [PollFd::new(&arrivals, PollFlags::IN), PollFd::new(bell, PollFlags::IN)];
            let _ = rustix::event::poll(&mut watched, pause.as_ref());
        }
    }

    fn post(&self, notice: Notice) {
        // The backend outlives this thread.
        let _ = self.notices.send(notice);
        self.notice_bell.ring();
    }

    fn begin(&mut self, Order { link, connection, to, secrets }: Order) {
        let handshake = Handshake::call(secrets, zerocopy::transmute!(connection.terms));
        let knocked = random_u64().and_then(|id| {
            let mut talk = Talk::new(id, to, handshake);
            talk.say(KNOCK, &mut self.datagrams).map(|()| talk)
        });
        match knocked {
            Ok(talk) => {
                let (pause, repeat_at) = (FIRST_PAUSE, Instant::now() + FIRST_PAUSE);
                self.calls
                    .insert(talk.id, Call { talk, link, connection, window: 0, pause, repeat_at });
            }
            Err(error) => {
                self.post(Notice::Called { link, result: Err(failed_to_reach(&to, &error)) });
            }
        }
    }

    fn end_call(&mut self, id: u64, result: Result<u8, Error>) {
        if let Some(Call { link, .. }) = self.calls.remove(&id) {
            self.post(Notice::Called { link, result });
        }
    }

    fn hear(&mut self, datagram: &[u8]) {
        let Ok((envelope, message)) = Envelope::read_from_prefix(datagram) else { return };
        let id = envelope.call.get();
        if matches!(envelope.step, ANSWER | WELCOME) {
            if let Some(result) = self.hear_callee(id, envelope.step, message).transpose() {
                self.end_call(id, result);
            }
        } else if self.hear_caller(&envelope, message).is_none() {
            self.visits.remove(&id);
        }
    }

    /// Gives the window once the link is open.
    fn hear_callee(&mut self, id: u64, step: u8, message: &[u8]) -> Result<Option<u8>, Error> {
        let call = self.calls.get_mut(&id).filter(|call| call.talk.step + 1 == step);
        let (Some(call), Some(terms)) = (call, terms_in(message)) else { return Ok(None) };
        let peer = call.talk.peer;
        call.talk.hear(message).map_err(|refusal| match refusal {
            Refusal::Mismatch(why) => Error::Failed(why),
            _ => Error::Failed(format!("what answers at {peer} is not the peer that was called")),
        })?;
        if step == WELCOME {
            return Ok(Some(call.window));
        }
        let failed = |error| failed_to_reach(&peer, &error);
        call.window = self.fabric.join(&call.connection, &peer, &terms).map_err(failed)?;
        call.talk.say(REPLY, &mut self.datagrams).map_err(failed)?;
        (call.pause, call.repeat_at) = (FIRST_PAUSE, Instant::now() + FIRST_PAUSE);
        Ok(None)
    }

    /// `None` forgets the caller. A stranger gets no answer, and costs no queue pair.
    fn hear_caller(&mut self, envelope: &Envelope, message: &[u8]) -> Option<()> {
        let Some(visit) = self.visits.get_mut(&envelope.call.get()) else {
            return self.admit(envelope, message);
        };
        // An answer that cannot be sent is as good as lost: the caller asks again.
        if envelope.step == visit.talk.step - 1 {
            let _ = visit.talk.repeat(&mut self.datagrams);
        } else if envelope.step == REPLY {
            visit.talk.hear(message).ok()?;
            let connection = visit.connection.take()?;
            let window = self.fabric.join(&connection, &visit.talk.peer, &visit.terms).ok()?;
            self.post(Notice::Opened { connection, window });
            let _ =
                self.visits.get_mut(&envelope.call.get())?.talk.say(WELCOME, &mut self.datagrams);
        }
        Some(())
    }

    fn admit(&mut self, envelope: &Envelope, knock: &[u8]) -> Option<()> {
        (envelope.step == KNOCK && self.visits.len() < MAX_VISITS).then_some(())?;
        let listen = |nonce| {
            let handshake = Handshake::listen(self.secrets.clone(), nonce);
            let mut talk = Talk::new(envelope.call.get(), envelope.from, handshake);
            talk.hear(knock).ok().map(|()| talk)
        };
        // The real nonce names queue pairs, so the knock is first tried with another.
        listen(handshake::nonce().ok()?)?;
        let connection = self.fabric.prepare().ok()?;
        let mut talk = listen(zerocopy::transmute!(connection.terms))?;
        talk.say(ANSWER, &mut self.datagrams).ok()?;
        let visit = Visit { talk, terms: terms_in(knock)?, connection: Some(connection) };
        self.visits.insert(visit.talk.id, visit);
        Some(())
    }

    /// Repeats and gives up as is due, and says how soon to do so again.
    fn review(&mut self) -> Option<Duration> {
        let (now, patience) = (Instant::now(), self.patience);
        self.visits.retain(|_, visit| now - visit.talk.since < patience);
        let mut ended = Vec::new();
        for (&id, call) in self.calls.iter_mut().filter(|(_, call)| call.repeat_at <= now) {
            let peer = call.talk.peer;
            if now - call.talk.since >= patience {
                let why = format!(
                    "nothing answered at {peer} within {patience:?}. The process has ended, or is \
                     out of locked memory, or the fabric does not join the two ports. See \
                     `weft info` on both hosts and WEFT_CONNECT_TIMEOUT, or do without RDMA: \
                     WEFT_TRANSPORT=shm,tcp"
                );
                ended.push((id, Error::Failed(why)));
            } else if let Err(error) = call.talk.repeat(&mut self.datagrams) {
                ended.push((id, failed_to_reach(&peer, &error)));
            }
            call.pause = LONGEST_PAUSE.min(2 * call.pause);
            call.repeat_at = now + call.pause;
        }
        ended.into_iter().for_each(|(id, error)| self.end_call(id, Err(error)));
        let next = self.calls.values().map(|call| call.repeat_at - now).min();
        next.or((!self.visits.is_empty()).then_some(patience))
    }
}
