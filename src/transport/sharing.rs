//! The optional ability to map a peer's memory.

use super::{Error, LinkId};
use crate::memory::{MemoryKey, SharedMemory};

/// The creator of some memory grants it, and then sends its key by any route. The peer maps it.
pub(crate) trait Sharing {
    /// The same for backends that can map each other's memory.
    fn domain(&self) -> u128;

    /// Lets the peer on `link` map `memory` for as long as this process keeps it. Returns false if
    /// it must be tried again, after a poll.
    fn grant(&mut self, link: LinkId, memory: &SharedMemory) -> Result<bool, Error>;

    /// What a peer has granted, or why it could not be mapped. A grant may take some full scans
    /// to show, each of which reports activity.
    fn granted(&self, key: MemoryKey) -> Option<Result<SharedMemory, Error>>;

    /// Follows a store to mapped memory, and wakes the peer if it is asleep. A peer that is about to
    /// sleep sees the store after [`prepare_to_sleep`](super::Transport::prepare_to_sleep).
    fn wake(&self, link: LinkId);
}
