//! Memory that the ranks of one host map from each other.
//!
//! Its creator grants it to some ranks, and then sends them its key by any route. It keeps the
//! memory until they have mapped it. After that, each handle lives on its own.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::runtime::Runtime;
use crate::memory::{MemoryKey, SharedMemory};
use crate::mpi::{Communicator, Error, ErrorClass, Result};

/// Nothing announces that the kernel would pass a descriptor again.
const RETRY: Duration = Duration::from_millis(1);

impl Runtime {
    /// The same for ranks that can map each other's memory, and `None` for a rank that cannot.
    pub fn memory_domain(&self) -> Option<u128> {
        self.driver.with(|core| core.messenger.memory_domain())
    }

    /// Fails once a rank is lost or the library has shut down, which mapped memory would not show.
    #[inline]
    pub(crate) fn check_alive(&self) -> Result<()> {
        self.driver.with(|core| core.handler.failure.clone()).map_or(Ok(()), Err)
    }

    /// Whether a shortcut may pass the engine by: it has nothing to report, run or observe.
    #[inline(always)]
    pub(crate) fn is_at_ease(&self) -> bool {
        self.driver.with(|core| core.handler.failure.is_none() && !core.handler.has_concerns())
    }

    /// Leave to map one more board for collectives, for as long as it is held.
    pub(crate) fn board_permit(&self) -> Option<Arc<()>> {
        let boards = self.boards.lock().ok()?;
        (Arc::strong_count(&boards) as u64 <= self.settings().coll_boards).then(|| boards.clone())
    }

    /// Lets `rank` map memory that this process created. It waits only while the kernel holds too
    /// many descriptors that other ranks have not yet picked up.
    pub fn grant_memory(
        &self,
        comm: &Communicator,
        rank: u32,
        memory: &SharedMemory,
    ) -> Result<()> {
        while !self.try_grant_memory(comm, rank, memory)? {
            self.driver.wait_until(Some(Instant::now() + RETRY), |_| None::<()>);
        }
        Ok(())
    }

    /// Like [`grant_memory`](Self::grant_memory), but returns false where that would wait.
    pub fn try_grant_memory(
        &self,
        comm: &Communicator,
        rank: u32,
        memory: &SharedMemory,
    ) -> Result<bool> {
        if rank == comm.rank() {
            return Ok(true);
        }
        let (process, _) = comm.destination(rank);
        loop {
            let granted = self.driver.with(|core| {
                core.handler.peer(process).map(|peer| core.messenger.grant(peer, memory))
            });
            match granted {
                None => self.connect(process)?,
                Some(Ok(granted)) => return Ok(granted),
                Some(Err(why)) => {
                    let own = comm.rank();
                    let message =
                        format_args!("rank {own} cannot share memory with rank {rank}: {why}");
                    return Err(Error::new(ErrorClass::Other, message));
                }
            }
        }
    }

    /// Maps memory that another rank granted before it sent `key`. It never waits.
    pub fn map_memory(&self, key: MemoryKey) -> Result<SharedMemory> {
        self.driver.with(|core| {
            core.messenger.map(&mut core.handler, key).map_err(|why| {
                let own = core.handler.own_rank;
                let message = format_args!("rank {own} cannot map another rank's memory: {why}");
                Error::new(ErrorClass::Other, message)
            })
        })
    }

    /// Follows a store to mapped memory that `rank` may be waiting for, and wakes it if it sleeps.
    #[inline]
    pub fn wake(&self, comm: &Communicator, rank: u32) {
        self.wake_each(comm, rank..rank + 1);
    }

    /// Like [`wake`](Self::wake), for all other ranks.
    #[inline]
    pub fn wake_all(&self, comm: &Communicator) {
        self.wake_each(comm, 0..comm.size());
    }

    #[inline(always)]
    fn wake_each(&self, comm: &Communicator, ranks: std::ops::Range<u32>) {
        let others = ranks.filter(|&rank| rank != comm.rank());
        let mut processes = others.map(|rank| comm.destination(rank).0);
        while let Some(stranger) = self.driver.with(|core| {
            processes.find(|&process| {
                core.handler.peer(process).map(|peer| core.messenger.wake(peer)).is_none()
            })
        }) {
            // A new link wakes its callee. One that cannot be called is not waiting.
            let _ = self.connect(stranger);
        }
    }
}
