//! What a backend does: carry frames to a peer, reliably and in order.
//!
//! Implement [`Transport`] to carry Weft over something new. Messages of any size, flow control
//! and MPI are built above it, once for all backends. A backend that can also move bytes between
//! user buffers implements [`Bulk`]; everything works without.

#[allow(unsafe_code)]
mod bulk;
mod faults;
#[allow(unsafe_code)]
mod faulty;
mod frame;
pub(crate) mod handshake;
mod key;
#[doc(hidden)]
pub mod preamble;
mod setup;
mod sharing;

use std::os::fd::BorrowedFd;
use std::time::Duration;

pub use bulk::{Bulk, BulkKey, Read, Region};
pub use faults::Faults;
pub use faulty::Faulty;
pub use frame::{Dwords, Header};
pub(crate) use key::{Key, Proof};
pub(crate) use setup::{Company, Setup};
pub(crate) use sharing::Sharing;

/// Ordered, reliable frames to peers, over links that either side may open.
///
/// No method blocks. A link's failure is reported through [`Events::closed`] and nowhere else.
pub trait Transport: Send {
    /// The backend's name, address and limits, which never change.
    fn profile(&self) -> Profile;

    /// Opens a link to the backend whose [`Profile::address`] is given.
    ///
    /// The link need not be established on return, but [`lend`](Self::lend) may be called at once.
    /// Every call makes a new link, even to a peer that has one. Two calls that cross may become the
    /// two ends of one link, with no [`Events::opened`]. [`Error::Unreachable`] lets the
    /// endpoint try its next backend.
    fn connect(&mut self, address: &str) -> Result<LinkId, Error>;

    /// Ends a link, open or closed, and frees its id. Frames that have departed still arrive,
    /// and then the peer sees the link close. Dropping the backend does this to every link.
    fn disconnect(&mut self, link: LinkId);

    /// Lends a buffer of exactly `payload` for the next frame, or answers `None` for "full".
    ///
    /// `payload` is at most [`Profile::max_payload`]. A loan is followed by
    /// [`commit`](Self::commit), before any other call. A closed link is always full.
    fn lend(&mut self, link: LinkId, payload: Dwords) -> Option<&mut [u8]>;

    /// Sends the frame whose payload, with its padding, was written into the lent buffer.
    fn commit(&mut self, link: LinkId, header: &Header, urgency: Urgency) -> Departure;

    /// Sends a frame whose payload is at hand, without its padding, or answers `None` for "full".
    /// A backend that can send it from where it lies saves a copy by providing this.
    fn send(
        &mut self,
        link: LinkId,
        header: &Header,
        payload: &[u8],
        urgency: Urgency,
    ) -> Option<Departure> {
        header.fill_padded(self.lend(link, header.payload())?, |to| to.copy_from_slice(payload));
        Some(self.commit(link, header, urgency))
    }

    /// Moves things along for a bounded time and reports what happened. Returns whether anything
    /// did, which includes using up a wake-up that was meant for a sleeper.
    fn poll(&mut self, scan: Scan, events: &mut dyn Events) -> bool;

    /// Says how to sleep until there is something to poll for, room on a full link included.
    ///
    /// The endpoint then retries its sends and polls once more with [`Scan::All`], and sleeps only
    /// if nothing happened.
    fn prepare_to_sleep(&mut self) -> Sleep<'_>;

    /// Whether frames that have departed still wait on this host for the peer to make room, where
    /// the end of this process could lose them. A closing endpoint lingers for them.
    fn is_backed_up(&mut self, _link: LinkId) -> bool {
        false
    }

    /// Advice for the user that has not been given yet. A backend never prints; MPI prints this.
    fn take_warning(&mut self) -> Option<String> {
        None
    }
}

/// Receives what [`Transport::poll`] found.
pub trait Events {
    /// A peer has opened a link. This comes before the link's frames.
    fn opened(&mut self, link: LinkId);

    /// A frame has arrived. `payload` has the header's true length, without padding.
    fn frame(&mut self, link: LinkId, header: &Header, payload: &[u8]);

    /// The oldest `frames` that were [held](Departure::Held) on a link have departed.
    fn departed(&mut self, link: LinkId, frames: u64);

    /// A [`Bulk::read`] has ended, and its destination is no longer touched. After a failure
    /// the endpoint asks for the same bytes in frames.
    fn read_done(&mut self, link: LinkId, id: u64, result: Result<(), Error>);

    /// A link has ended, and every frame that arrived on it has been reported. Its id stays
    /// taken until [`Transport::disconnect`].
    fn closed(&mut self, link: LinkId, cause: Error);
}

/// Names a link within one backend. The backend chooses it, and keeps it small: it indexes a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkId(pub u32);

/// A backend's name, address and limits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The name in `WEFT_TRANSPORT` and in addresses: lower-case letters, digits and `-`.
    pub name: &'static str,
    /// What a peer gives to [`Transport::connect`]: printable ASCII with no space or `;`.
    pub address: String,
    /// The largest payload of a frame, at least [`Profile::MIN_PAYLOAD`]. Every peer must accept
    /// as much.
    pub max_payload: Dwords,
    /// The largest message worth sending without a handshake, in bytes. The endpoint lowers it to
    /// what fits one frame, and to 64 KiB.
    pub eager_limit: usize,
    /// The size of the fragments that a longer message is cut into, if less than `max_payload`.
    pub fragment: usize,
    /// The most bytes in one exposed [`Region`], for a backend that has [`Bulk`].
    pub max_bulk: usize,
    /// Facts for `weft info` to show, as names and values. Never a secret.
    pub details: Vec<(&'static str, String)>,
}

impl Profile {
    /// The payload that every backend must carry in one frame.
    pub const MIN_PAYLOAD: Dwords = Dwords::covering(64);

    /// A profile whose messages are eager whenever they fit a frame.
    pub fn new(name: &'static str, address: String, max_payload: Dwords) -> Self {
        let any = usize::MAX;
        Self {
            name,
            address,
            max_payload,
            eager_limit: any,
            fragment: any,
            max_bulk: any,
            details: Vec::new(),
        }
    }
}

/// Whether a frame may wait to be merged with later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    /// Someone is waiting for it.
    Now,
    /// It may be held until the next [`Transport::poll`].
    Soon,
}

/// What became of a committed frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// It will arrive, like all before it, even if the backend is never polled again.
    Gone,
    /// It needs more polling. The backend counts it in a later [`Events::departed`].
    Held,
}

/// How hard [`Transport::poll`] looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    /// Only where traffic is likely, as cheaply as possible.
    Busy,
    /// Everywhere: quiet links, new links, dead peers and timers.
    All,
}

/// How to wait for a backend.
#[derive(Clone, Copy, Debug)]
pub struct Sleep<'a> {
    /// Becomes readable when there is something to poll for. It is the same one every time.
    /// Without one, the endpoint sleeps in short timed steps.
    pub descriptor: Option<BorrowedFd<'a>>,
    /// Poll again within this time, whatever the descriptor says.
    pub timeout: Option<Duration>,
}

/// Why a backend, a link or a transfer failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The backend cannot work on this host, for the reason given.
    #[error("{0}")]
    Unavailable(String),
    /// The backend has no way to this peer, for the reason given. Another one might.
    #[error("{0}")]
    Unreachable(String),
    /// The peer ended the link, or died.
    #[error("its process ended or closed the link")]
    Closed,
    /// Anything else, in words.
    #[error("{0}")]
    Failed(String),
}
