//! Mapping a peer's memory, where its backend can.

use super::{Handler, Messenger, Peer};
use crate::memory::{MemoryKey, SharedMemory};
use crate::transport::{Error, Scan, Sharing};

/// A grant that has been made shows after two scans at most: one accepts its link, one reads it.
const SCANS_FOR_A_GRANT: usize = 3;

impl Messenger {
    /// The same for endpoints that can map each other's memory. `None` unless the backend that is
    /// tried first can.
    pub fn memory_domain(&mut self) -> Option<u128> {
        Some(self.backends.remote_mut().first_mut()?.backend.sharing()?.domain())
    }

    /// Lets `peer` map `memory`. Returns false if it must be tried again, after some progress.
    pub fn grant(&mut self, peer: Peer, memory: &SharedMemory) -> Result<bool, Error> {
        let route = self.roster.peers.get(peer.0).ok_or(Error::Closed)?.route;
        let slot = &mut self.backends.slots[route.backend as usize];
        let name = slot.profile.name;
        let unable =
            || Error::Unreachable(format!("it is reached by {name}, which maps no memory"));
        slot.backend.sharing().ok_or_else(unable)?.grant(route.link, memory)
    }

    /// The memory that some peer has granted by now.
    pub fn map(
        &mut self,
        handler: &mut impl Handler,
        key: MemoryKey,
    ) -> Result<SharedMemory, Error> {
        for _ in 0..SCANS_FOR_A_GRANT {
            if let Some(memory) = self.granted(key) {
                return memory;
            }
            self.progress(handler, Scan::All);
        }
        let unknown =
            || Error::Failed("it was not granted, or its creator has freed it".to_owned());
        self.granted(key).ok_or_else(unknown)?
    }

    fn granted(&mut self, key: MemoryKey) -> Option<Result<SharedMemory, Error>> {
        self.backends.remote_mut().iter_mut().find_map(|slot| slot.backend.sharing()?.granted(key))
    }

    /// Follows a store to mapped memory that `peer` may be waiting for.
    #[inline]
    pub fn wake(&mut self, peer: Peer) {
        if let Some(route) = self.roster.peers.get(peer.0).map(|state| state.route)
            && let Some(backend) = self.backends.slots[route.backend as usize].backend.sharing()
        {
            backend.wake(route.link);
        }
    }
}
