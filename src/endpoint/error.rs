//! What can go wrong for an endpoint.

use super::{Envelope, Peer};
use crate::{SettingError, transport};

/// Why an endpoint could not start, or an operation failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting has a bad name or value.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// `WEFT_TRANSPORT` names a backend that does not exist.
    #[error("WEFT_TRANSPORT names {name:?}, which is not a backend; choose from: {known}")]
    UnknownBackend {
        /// The name given.
        name: String,
        /// The names that exist.
        known: String,
    },
    /// A backend that was asked for cannot start.
    #[error("the {name} backend cannot start: {cause}")]
    Backend {
        /// Its name.
        name: &'static str,
        /// Why not.
        cause: transport::Error,
    },
    /// The text is not an [`Address`](super::Address). What may be secret is left out of it.
    #[error("{0:?} is not a Weft address; it looks like node7:4000 or id=1f2e;shm=3d4c")]
    BadAddress(String),
    /// No backend reaches the address.
    #[error("no backend reaches it: {0}")]
    Unreachable(String),
    /// The link to a peer failed, or the peer died.
    #[error("lost {peer}: {cause}")]
    #[non_exhaustive]
    Lost {
        /// Who was lost.
        peer: Peer,
        /// How.
        cause: transport::Error,
    },
    /// The peer has left, or was lost earlier.
    #[error("{0} has left")]
    Left(Peer),
    /// The operation was withdrawn before it had any effect.
    #[error("the operation was cancelled")]
    Cancelled,
    /// This side [abandoned](super::Request::abandon) the transfer. A receive's buffer may hold
    /// parts of the message.
    #[error("the transfer was abandoned")]
    Abandoned,
    /// The peer abandoned the transfer. A receive's buffer holds nothing that can be trusted.
    #[error("{0} abandoned the transfer")]
    AbandonedBy(Peer),
    /// The receiver discarded the message.
    #[error("{peer} refused the message: {reason}")]
    #[non_exhaustive]
    Refused {
        /// The receiver.
        peer: Peer,
        /// Why.
        reason: Refusal,
    },
    /// A message was longer than the receive's buffer, which now holds its start.
    #[error(
        "{envelope} was cut to the {room} bytes of its buffer; probe for the size, or use recv"
    )]
    #[non_exhaustive]
    Truncated {
        /// The whole message.
        envelope: Envelope,
        /// The size of the buffer in bytes.
        room: usize,
    },
    /// A message was discarded for being longer than [`Builder::max_message`](super::Builder::max_message).
    #[error("{envelope} was discarded: max_message allows {limit} bytes")]
    #[non_exhaustive]
    TooLarge {
        /// The message.
        envelope: Envelope,
        /// The limit in bytes.
        limit: usize,
    },
    /// A message was discarded because no memory could be allocated for it.
    #[error("{0} was discarded: there is no memory for it")]
    OutOfMemory(Envelope),
    /// Closing gave up on at least this many sends, which their peers had not received.
    #[error("closed with {0} sends unfinished; have their peers receive them, or linger longer")]
    Unflushed(usize),
    /// This endpoint has been closed.
    #[error("the endpoint is closed")]
    Closed,
    /// The operating system refused something that Weft needs.
    #[error("{0}")]
    System(String),
}

/// Why a receiver discarded a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// It is longer than the receiver's [`max_message`](super::Builder::max_message).
    #[error("it is longer than its max_message allows")]
    TooLarge,
    /// The receiver could not allocate memory for it.
    #[error("it has no memory for it")]
    OutOfMemory,
}
