//! Memory that ranks map from each other.

use std::sync::atomic::{AtomicU64, Ordering};

use weft::mpi::raw::{self, MemoryKey, Runtime, SharedMemory};
use weft::mpi::{Communicator, Result};

use crate::harness::{job, processes};

fn runtime(comm: &Communicator) -> &Runtime {
    // SAFETY: it is given no ids.
    unsafe { raw::runtime(comm) }
}

fn first_word(memory: &SharedMemory) -> &AtomicU64 {
    // SAFETY: it is mapped and aligned, and every rank uses it as an atomic.
    unsafe { AtomicU64::from_ptr(memory.as_ptr().cast()) }
}

/// Rank 0's new memory, on every rank.
fn share(world: &Communicator) -> Result<SharedMemory> {
    let own = (world.rank() == 0).then(|| SharedMemory::create(5000).unwrap());
    let mut key = [MemoryKey::NONE];
    if let Some(own) = &own {
        (0..world.size()).try_for_each(|rank| runtime(world).grant_memory(world, rank, own))?;
        key = [own.key()];
    }
    world.broadcast(&mut key, 0)?;
    own.map_or_else(|| runtime(world).map_memory(key[0]), Ok)
}

fn mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps").unwrap().matches("weft-memory").count()
}

#[test]
fn granted_memory_is_mapped_whichever_way_its_key_comes() {
    job(5, |world| {
        let mut domain = [runtime(world).memory_domain().unwrap()];
        world.broadcast(&mut domain, 0)?;
        assert_eq!(runtime(world).memory_domain(), Some(domain[0]));

        let memory = share(world)?;
        assert_eq!(memory.len(), 5000);
        first_word(&memory).fetch_add(1 << world.rank(), Ordering::SeqCst);
        runtime(world).wake_all(world);
        world.barrier()?;
        assert_eq!(first_word(&memory).load(Ordering::SeqCst), 0b11111);

        let secret = SharedMemory::create(1).unwrap();
        assert!(runtime(world).map_memory(secret.key()).is_err());
        Ok(())
    });
}

#[test]
fn memory_that_everybody_has_dropped_is_unmapped() {
    processes(2, |world| {
        let memory = share(world)?;
        world.barrier()?;
        assert_eq!(mappings(), 1);
        drop(memory);
        for _ in 0..2 {
            // Looking for it makes the rank attend to its sockets.
            assert!(runtime(world).map_memory(MemoryKey::NONE).is_err());
            world.barrier()?;
        }
        assert_eq!(mappings(), 0);
        Ok(())
    });
}
