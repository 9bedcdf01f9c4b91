//! Calling a peer at all its addresses, until a handshake shows which one is right.
//!
//! Only the kernel's part has a deadline. A connection that is up waits for as long as its host
//! lives, since the peer may be computing.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll::EventFlags;
use socket2::{Domain, Socket, Type};

use super::connection::{Connection, Context, Owner, Rupture};
use crate::transport::Error;
use crate::transport::handshake::{self, Handshake, Name, Refusal, Secrets};

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

const OPEN_PORTS: &str =
    "Open the ports in WEFT_TCP_PORTS, or choose another interface with WEFT_IFACE";

pub struct Dial {
    pub host: String,
    /// Unknown for a typed address.
    callee: Option<Name>,
    owner: Owner,
    secrets: Secrets,
    candidates: Vec<Candidate>,
    context: Arc<Context>,
}

struct Candidate {
    address: SocketAddr,
    stage: Stage,
    /// The pauses so far between dropped handshakes. Unlike the clock, it stands still while
    /// this process computes.
    paused: Duration,
    /// How its last attempt ended.
    failure: Option<Failure>,
}

enum Stage {
    Due(Instant),
    Connecting(Connection, Instant),
    Shaking(Connection, Box<Handshake>),
    Over,
}

struct Failure {
    what: String,
    advice: &'static str,
}

impl Dial {
    pub fn new(
        host: String,
        addresses: Vec<SocketAddr>,
        secrets: Secrets,
        owner: Owner,
        context: &Arc<Context>,
    ) -> Self {
        let now = Instant::now();
        let candidate = |(address, place)| {
            let stage = Stage::Due(now + STAGGER * place);
            Candidate { address, stage, paused: Duration::ZERO, failure: None }
        };
        let candidates = addresses.into_iter().zip(0..).map(candidate).collect();
        let callee = secrets.token.as_ref().map(Name::of);
        Self { host, callee, owner, secrets, candidates, context: Arc::clone(context) }
    }

    /// Starts on the best address. Whatever goes wrong shows in [`advance`](Self::advance).
    pub fn begin(&mut self, now: Instant) {
        if let Some(best) = self.candidates.first_mut()
            && let Ok(connection) = connect(best.address, self.owner, &self.context)
        {
            best.stage = Stage::Connecting(connection, now);
        }
    }

    /// Who is being called, while the call can be dropped unnoticed. Once it has been answered,
    /// the callee may count it as a link.
    pub fn unanswered_callee(&self) -> Option<Name> {
        self.callee.filter(|_| !self.candidates.iter().any(Candidate::is_answered))
    }

    /// Does what can be done now. Gives the connection once its handshake is complete.
    pub fn advance(&mut self, now: Instant) -> Result<Option<Connection>, Error> {
        let mut all_failed = true;
        for index in 0..self.candidates.len() {
            // Once the peer has answered at one address, a second link to it would be a waste.
            let answered = self.candidates.iter().position(Candidate::is_answered);
            if answered.is_some_and(|winner| winner != index) {
                self.candidates[index].stand_by(now);
            } else if let Some(connection) = self.step(index, now, all_failed)? {
                return Ok(Some(connection));
            }
            all_failed &= self.candidates[index].failure.is_some();
        }
        if !all_failed {
            return Ok(None);
        }
        let mut failures =
            self.candidates.iter().filter_map(|one| Some((one.address, one.failure.as_ref()?)));
        let each: Vec<_> = failures.clone().map(|(at, why)| format!("{at} {}", why.what)).collect();
        let advice = failures.next().map_or(OPEN_PORTS, |(_, failure)| failure.advice);
        Err(Error::Failed(format!("cannot reach {}: {}. {advice}", self.host, each.join("; "))))
    }

    /// When [`advance`](Self::advance) has something to do even without an event.
    pub fn deadline(&self) -> Option<Instant> {
        let deadline = |candidate: &Candidate| match candidate.stage {
            Stage::Due(time) => Some(time),
            Stage::Connecting(_, since) => since.checked_add(self.context.connect_timeout),
            Stage::Shaking(..) | Stage::Over => None,
        };
        self.candidates.iter().filter_map(deadline).min()
    }

    /// `is_next` says that all better addresses have failed.
    fn step(
        &mut self,
        index: usize,
        now: Instant,
        is_next: bool,
    ) -> Result<Option<Connection>, Error> {
        let Self { host, owner, secrets, candidates, context, .. } = self;
        let candidate = &mut candidates[index];
        let (address, timeout) = (candidate.address, context.connect_timeout);
        let local = |error| Error::Failed(format!("cannot call {host}: {}", explain(&error)));

        let untried = candidate.failure.is_none() && candidate.paused.is_zero();
        if matches!(candidate.stage, Stage::Due(time) if time <= now || (is_next && untried)) {
            match connect(address, *owner, context) {
                Ok(connection) => candidate.stage = Stage::Connecting(connection, now),
                Err(error) if is_out_of_descriptors(&error) => return Err(local(error)),
                Err(error) => candidate.unreached(&error, now),
            }
        }
        candidate.stage = match std::mem::replace(&mut candidate.stage, Stage::Over) {
            Stage::Connecting(mut connection, since) => match is_connected(&connection.socket) {
                Ok(true) => {
                    connection.watch(*owner, EventFlags::IN).map_err(local)?;
                    candidate.failure = None;
                    let mut nonce = handshake::nonce().map_err(local)?;
                    if secrets.token.is_some() {
                        context.name.sign(&mut nonce);
                    }
                    Stage::Shaking(connection, Box::new(Handshake::call(secrets.clone(), nonce)))
                }
                Ok(false) if now - since < timeout => Stage::Connecting(connection, since),
                Ok(false) => {
                    candidate.fail(format!("timed out after {timeout:?}"), OPEN_PORTS);
                    Stage::Due(now + LONGEST_PAUSE)
                }
                Err(error) => {
                    candidate.unreached(&error, now);
                    return Ok(None);
                }
            },
            other => other,
        };
        let Stage::Shaking(connection, handshake) = &mut candidate.stage else { return Ok(None) };
        match connection.shake(handshake) {
            Ok(true) => {
                if let Some(peer) = handshake.peer() {
                    *host = peer.host();
                }
                if let Stage::Shaking(connection, _) =
                    std::mem::replace(&mut candidate.stage, Stage::Over)
                {
                    return Ok(Some(connection));
                }
            }
            Ok(false) if !connection.host_is_silent() => {}
            Err(Rupture::Dropped(error)) if error.kind() != io::ErrorKind::TimedOut => {
                candidate.dropped(now, timeout);
            }
            Ok(false) | Err(Rupture::Dropped(_)) => {
                let silence = connection.silence();
                candidate.fail(silence, "Check the host and the network");
            }
            Err(Rupture::Refused(Refusal::Mismatch(why))) => {
                return Err(Error::Failed(format!("cannot talk to {host} ({address}): {why}")));
            }
            Err(Rupture::Refused(Refusal::Denied)) if secrets.token.is_none() => candidate.fail(
                "refused the call: its key differs, or it has none".to_owned(),
                "Give both endpoints the same key",
            ),
            Err(Rupture::Refused(Refusal::Denied)) => candidate.fail(
                "belongs to another endpoint".to_owned(),
                "If the peer has restarted, get its new address; otherwise set WEFT_IFACE",
            ),
            Err(Rupture::Refused(Refusal::Stranger)) => candidate.fail(
                "is answered by something other than Weft".to_owned(),
                "Check the address, or choose another interface with WEFT_IFACE",
            ),
        }
        Ok(None)
    }
}

impl Candidate {
    fn is_answered(&self) -> bool {
        matches!(&self.stage, Stage::Shaking(_, handshake) if handshake.has_seen_proof())
    }

    /// Hangs up, and stays ready in case the winner is dropped after all.
    fn stand_by(&mut self, now: Instant) {
        if !matches!(self.stage, Stage::Over) {
            self.stage = Stage::Due(now + LONGEST_PAUSE);
        }
    }

    fn fail(&mut self, what: String, advice: &'static str) {
        (self.stage, self.failure) = (Stage::Over, Some(Failure { what, advice }));
    }

    /// It is tried again for as long as another address keeps the call alive.
    fn unreached(&mut self, error: &io::Error, now: Instant) {
        match error.kind() {
            io::ErrorKind::ConnectionReset => return self.dropped(now, LONGEST_PAUSE),
            io::ErrorKind::ConnectionRefused => self.fail(
                "refused the connection".to_owned(),
                "Check that the peer is running, and that a firewall lets WEFT_TCP_PORTS through",
            ),
            _ => self.fail(format!("failed: {error}"), OPEN_PORTS),
        }
        self.stage = Stage::Due(now + LONGEST_PAUSE);
    }

    fn dropped(&mut self, now: Instant, limit: Duration) {
        if self.paused >= limit {
            return self.fail(
                "hangs up on every handshake".to_owned(),
                "Check that it is Weft that listens there, and has descriptors left (ulimit -n)",
            );
        }
        let pause = self.paused.clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.paused += pause;
        self.stage = Stage::Due(now + pause);
    }
}

fn connect(address: SocketAddr, owner: Owner, context: &Arc<Context>) -> io::Result<Connection> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)?;
    let mut connection = Connection::new(socket, address, context)?;
    match connection.socket.connect(&address.into()) {
        Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
        _ => connection.watch(owner, EventFlags::OUT).map(|()| connection),
    }
}

fn is_connected(socket: &Socket) -> io::Result<bool> {
    socket.take_error()?.map_or_else(|| Ok(socket.peer_addr().is_ok()), Err)
}

pub fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}

fn explain(error: &io::Error) -> String {
    let advice = if is_out_of_descriptors(error) { ". Raise ulimit -n" } else { "" };
    format!("{error}{advice}")
}
