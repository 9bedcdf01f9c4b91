//! What can go wrong for an endpoint.

use super::Peer;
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
    /// The text is not an [`Address`](super::Address).
    #[error("{0:?} is not a Weft address; it looks like id=1f2e;shm=3d4c")]
    BadAddress(String),
    /// No backend reaches the address.
    #[error("no backend reaches it: {0}")]
    Unreachable(String),
    /// The link to a peer failed, or the peer died.
    #[error("lost {peer}: {cause}")]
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
    /// The operating system refused something that Weft needs.
    #[error("{0}")]
    System(String),
}
