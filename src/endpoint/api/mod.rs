//! The public endpoint: a handler over the driver that matches messages by peer and tag.

mod events;
mod futures;
mod inbox;
#[allow(unsafe_code)]
mod lending;
mod mailbox;
mod message;
mod outbox;
mod shared;
mod steps;
mod waiting;

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::driver::Core;
use super::messenger::Messenger;
use super::{Address, Builder, Error, Peer};
use crate::Settings;
pub use events::Event;
use events::Vigil;
pub use lending::{Request, Scope, ScopedRequest};
use mailbox::Mailbox;
pub use message::{Envelope, Filter, Message};
pub(super) use shared::Limits;
use shared::{Shared, deadline};
use steps::Taking;

/// Sends and receives tagged messages of any size. Any number of threads may use it at once.
/// A clone is another handle to the same endpoint, which closes when the last is dropped.
///
/// Until an async call has to wait, it has no thread of its own: messages move, and callers are
/// accepted, while some thread is inside one of its calls. Messages from one peer that a
/// [`Filter`] admits are received in the order in which they were sent.
///
/// ```
/// use weft::endpoint::{Endpoint, Filter};
///
/// let server = Endpoint::builder().build()?;
/// let client = Endpoint::builder().build()?;
/// let to_server = client.connect(server.address())?;
/// client.send(to_server, 7, &[1u32, 2, 3])?;
///
/// let message = server.recv(Filter::ANY)?;
/// assert_eq!((message.tag(), message.values()), (7, Some(vec![1u32, 2, 3])));
/// server.send(message.peer(), 8, b"thanks")?;
/// assert_eq!(*client.recv(to_server)?, *b"thanks");
/// # Ok::<(), weft::endpoint::Error>(())
/// ```
///
/// # When a peer goes
///
/// Its operations fail and the rest go on. Messages that had arrived in full can still be received.
/// A lost peer also fails the receives and probes from any peer that are waiting, or else the next
/// one that finds no message, with [`Error::Lost`]. A peer that leaves in good order does not.
#[derive(Clone)]
pub struct Endpoint {
    shared: Arc<Shared>,
    life: Arc<Life>,
}

/// Closes the endpoint when its last handle goes, though requests may outlive that.
struct Life {
    shared: Arc<Shared>,
    address: Address,
    /// A forked child has a copy of the endpoint, and must not close the links.
    process: u32,
}

impl Endpoint {
    /// A builder that starts from the settings in the environment.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(super) fn start(builder: Builder, limits: Limits) -> Result<Self, Error> {
        let idle_messenger = Messenger::new(Vec::new(), &Settings::default())?;
        let (driver, _) = builder.start(Mailbox::new(idle_messenger))?;
        let shared = Arc::new(Shared::new(driver, limits));
        let address = shared.with(|core| core.messenger.address());
        let life = Life { shared: Arc::clone(&shared), address, process: std::process::id() };
        Ok(Self { shared, life: Arc::new(life) })
    }

    /// What another endpoint needs in order to [`connect`](Self::connect) to this one.
    pub fn address(&self) -> &Address {
        &self.life.address
    }

    /// The peer at `address`, which may be this endpoint's own. It does not wait for an answer, and
    /// the peer can be sent to at once.
    pub fn connect(&self, address: &Address) -> Result<Peer, Error> {
        self.shared.with(|core| match core.handler.closed {
            true => Err(Error::Closed),
            false => core.messenger.connect(address),
        })
    }

    /// Ends the link to `peer` at once, and fails what is pending with it.
    pub fn disconnect(&self, peer: Peer) {
        self.shared.with(|core| core.disconnect(peer));
    }

    /// The present peers, whichever side called.
    pub fn peers(&self) -> Vec<Peer> {
        self.shared.with(|core| core.messenger.peers())
    }

    /// The name of the backend that carries messages to `peer`. `None` if it has gone.
    pub fn backend(&self, peer: Peer) -> Option<&'static str> {
        self.shared.with(|core| core.messenger.backend_of(peer))
    }

    /// Receives a message of any size into new memory.
    pub fn recv(&self, from: impl Into<Filter>) -> Result<Message, Error> {
        let (filter, limit) = (from.into(), self.shared.limits.max_message);
        let vigil = &Vigil::default();
        loop {
            if let Taking::Done(result) = self.shared.wait(|core| core.take(filter, limit, vigil)) {
                return result;
            }
        }
    }

    /// Like [`recv`](Self::recv), but gives `None` after `time`. A message that was on its way is
    /// kept for a later receive.
    pub fn recv_timeout(
        &self,
        from: impl Into<Filter>,
        time: Duration,
    ) -> Result<Option<Message>, Error> {
        let deadline: Option<Instant> = deadline(time);
        self.take(from.into(), |take| self.shared.wait_until(deadline, take))
    }

    /// Like [`recv`](Self::recv), but gives `None` unless a whole message is here. Repeated calls
    /// bring a long one in.
    pub fn try_recv(&self, from: impl Into<Filter>) -> Result<Option<Message>, Error> {
        self.take(from.into(), |take| self.shared.test(take))
    }

    fn take(
        &self,
        filter: Filter,
        attempt: impl Fn(&dyn Fn(&mut Core<Mailbox>) -> Option<Taking>) -> Option<Taking>,
    ) -> Result<Option<Message>, Error> {
        let (limit, vigil) = (self.shared.limits.max_message, &Vigil::default());
        loop {
            match attempt(&|core| core.take(filter, limit, vigil)) {
                Some(Taking::Done(result)) => return result.map(Some),
                Some(Taking::Started) => {}
                None => return Ok(None),
            }
        }
    }

    /// Waits for a message, and describes it without receiving it.
    pub fn probe(&self, from: impl Into<Filter>) -> Result<Envelope, Error> {
        let (filter, vigil) = (from.into(), &Vigil::default());
        self.shared.wait(|core| core.probe(filter, vigil))
    }

    /// Like [`probe`](Self::probe), but gives `None` after `time`.
    pub fn probe_timeout(
        &self,
        from: impl Into<Filter>,
        time: Duration,
    ) -> Result<Option<Envelope>, Error> {
        let (filter, vigil) = (from.into(), &Vigil::default());
        self.shared.wait_until(deadline(time), |core| core.probe(filter, vigil)).transpose()
    }

    /// Like [`probe`](Self::probe), but does not wait.
    pub fn try_probe(&self, from: impl Into<Filter>) -> Result<Option<Envelope>, Error> {
        let (filter, vigil) = (from.into(), &Vigil::default());
        self.shared.test(|core| core.probe(filter, vigil)).transpose()
    }

    /// Waits for a peer to join, leave or be lost. Nothing requires events to be read.
    pub fn event(&self) -> Result<Event, Error> {
        self.shared.wait(next_event)
    }

    /// Like [`event`](Self::event), but gives `None` after `time`.
    pub fn event_timeout(&self, time: Duration) -> Result<Option<Event>, Error> {
        self.shared.wait_until(deadline(time), next_event).transpose()
    }

    /// Like [`event`](Self::event), but does not wait.
    pub fn try_event(&self) -> Result<Option<Event>, Error> {
        self.shared.test(next_event).transpose()
    }

    /// Moves pending operations along, without waiting. Returns whether anything happened.
    pub fn progress(&self) -> bool {
        self.shared.with(Core::progress)
    }

    /// Finishes the pending sends, tells the peers and stops the backends. Dropping the last
    /// handle does the same.
    ///
    /// It waits for sends no longer than the [linger](Builder::linger) time. Every other operation,
    /// on any thread, fails with [`Error::Closed`], and unreceived messages are discarded.
    pub fn close(&self) -> Result<(), Error> {
        self.shared.close()
    }
}

fn next_event(core: &mut Core<Mailbox>) -> Option<Result<Event, Error>> {
    let closed = core.handler.closed.then_some(Err(Error::Closed));
    core.handler.history.next_event().map(Ok).or(closed)
}

impl Drop for Life {
    fn drop(&mut self) {
        if self.process == std::process::id() {
            let _ = self.shared.close();
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Endpoint").field("address", self.address()).finish_non_exhaustive()
    }
}
