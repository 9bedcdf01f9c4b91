//! The listening sockets, and callers who have yet to prove themselves.
//!
//! Any caller may be turned away to make room. A real peer loses nothing by that: it redials.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rustix::event::epoll::{self, EventFlags};
use slab::Slab;
use socket2::Socket;

use super::connection::{Connection, Context, Owner};
use super::dial::is_out_of_descriptors;
use crate::transport::handshake::{self, Handshake, Name, Secrets};

/// Callers that have shown no proof. Few enough to leave the process most of its descriptors.
const MAX_STRANGERS: usize = 128;
/// All callers, with those whose knock was right but may have been a replay.
const MAX_CALLERS: usize = 1024;
/// A flood of connections gets no more than this out of one poll.
const ACCEPTS_PER_POLL: usize = 32;

pub struct Door {
    listeners: Vec<Socket>,
    secrets: Secrets,
    callers: Slab<Caller>,
    /// Given up for a moment when there is no descriptor left to turn a caller away with.
    reserve: Option<OwnedFd>,
    context: Arc<Context>,
}

struct Caller {
    connection: Connection,
    handshake: Handshake,
    since: Instant,
}

impl Door {
    pub fn new(
        listeners: Vec<Socket>,
        secrets: Secrets,
        context: &Arc<Context>,
    ) -> io::Result<Self> {
        for (index, listener) in listeners.iter().enumerate() {
            epoll::add(&context.epoll, listener, Owner::Listener(index).data(), EventFlags::IN)?;
        }
        let reserve = listeners.first().map(|_| context.epoll.try_clone()).transpose()?;
        Ok(Self { listeners, secrets, callers: Slab::new(), reserve, context: Arc::clone(context) })
    }

    pub fn is_open(&self) -> bool {
        !self.listeners.is_empty()
    }

    pub fn has_callers(&self) -> bool {
        !self.callers.is_empty()
    }

    pub fn close(&mut self) {
        self.listeners.clear();
        self.callers.clear();
    }

    pub fn accept(&mut self, listener: usize) {
        for _ in 0..ACCEPTS_PER_POLL {
            match self.listeners[listener].accept4(libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) {
                // A caller that cannot be taken in finds its connection closed.
                Ok((socket, remote)) => drop(remote.as_socket().map(|at| self.take_in(socket, at))),
                Err(error) if is_out_of_descriptors(&error) => {
                    if !self.evict(|caller| !caller.handshake.has_seen_proof()) {
                        self.reserve = None;
                        drop(self.listeners[listener].accept());
                        self.reserve = self.context.epoll.try_clone().ok();
                    }
                    return;
                }
                Err(_) => return,
            }
        }
    }

    fn take_in(&mut self, socket: Socket, remote: std::net::SocketAddr) -> io::Result<()> {
        let is_stranger = |caller: &Caller| !caller.handshake.has_seen_proof();
        if self.callers.iter().filter(|(_, caller)| is_stranger(caller)).count() >= MAX_STRANGERS {
            self.evict(is_stranger);
        } else if self.callers.len() >= MAX_CALLERS {
            self.evict(|_| true);
        }
        let mut connection = Connection::new(socket, remote, &self.context)?;
        let mut handshake = Handshake::listen(self.secrets.clone(), handshake::nonce()?);
        // A real peer's knock is usually here already, and takes it out of a flood's way.
        if connection.hear_knock(&mut handshake) {
            connection.watch(Owner::Caller(self.callers.vacant_key()), EventFlags::IN)?;
            self.callers.insert(Caller { connection, handshake, since: Instant::now() });
        }
        Ok(())
    }

    /// Drops the oldest of some callers, if there is one.
    fn evict(&mut self, among: impl Fn(&Caller) -> bool) -> bool {
        let callers = self.callers.iter().filter(|(_, caller)| among(caller));
        let oldest = callers.min_by_key(|(_, caller)| caller.since).map(|(index, _)| index);
        oldest.map(|index| self.callers.remove(index)).is_some()
    }

    /// Listens to a caller. Gives its connection, host and name once it has proven itself.
    pub fn hear(&mut self, index: usize) -> Option<(Connection, String, Option<Name>)> {
        let caller = self.callers.get_mut(index)?;
        let outcome = caller.connection.shake(&mut caller.handshake);
        if matches!(outcome, Ok(false)) {
            return None;
        }
        let Caller { connection, handshake, .. } = self.callers.remove(index);
        outcome.ok().and(handshake.peer()).map(|peer| (connection, peer.host(), handshake.caller()))
    }

    /// When the latest caller of this name came, if it is still in its handshake.
    pub fn arrival_of(&self, name: Name) -> Option<Instant> {
        let callers =
            self.callers.iter().filter(|(_, caller)| caller.handshake.caller() == Some(name));
        callers.map(|(_, caller)| caller.since).max()
    }

    /// Drops the callers that have shown no proof for too long.
    pub fn sweep(&mut self, now: Instant) {
        let limit = self.context.connect_timeout;
        self.callers.retain(|_, caller| {
            caller.handshake.has_seen_proof() || now.duration_since(caller.since) < limit
        });
    }
}
