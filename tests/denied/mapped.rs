//! Large messages in memory that the ranks map from each other.

use std::ops::DerefMut;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use weft::mpi::raw::{self, SharedMemory};
use weft::mpi::{Communicator, Memory, Result};

use crate::harness::{LARGE, pattern};

const LEN: usize = 3 * LARGE + 5;

fn buffer(mapped: bool, bytes: &[u8]) -> Result<Box<dyn DerefMut<Target = [u8]>>> {
    Ok(if mapped { Box::new(Memory::from_slice(bytes)?) } else { Box::new(bytes.to_vec()) })
}

/// At an odd address. The receiver naps, so the sender is the first to try copying.
pub fn transfer(world: &Communicator, from_mapped: bool, to_mapped: bool) -> Result<()> {
    let expected = [&[0], pattern(LEN, 3).as_slice(), &[0]].concat();
    for sender in 0..2 {
        if world.rank() == sender {
            world.send(&buffer(from_mapped, &expected)?[1..=LEN], 1 - sender, 0)?;
            continue;
        }
        let mut arrived = buffer(to_mapped, &vec![0; LEN + 2])?;
        let (message, room) = (world.mprobe(sender, 0)?, &mut arrived[1..=LEN]);
        let nap = || thread::sleep(Duration::from_millis(5));
        world.scope(|scope| scope.imrecv(room, message).map(|_| nap()))?;
        assert!(**arrived == expected, "from mapped: {from_mapped}, to mapped: {to_mapped}");
    }
    Ok(())
}

/// Rank 0 starts a send and stays out of the library until it has arrived, so it is not in frames.
pub fn receiver_copies_alone(world: &Communicator) -> Result<()> {
    let own = SharedMemory::create(4).unwrap();
    // SAFETY: it is given no ids.
    let runtime = unsafe { raw::runtime(world) };
    runtime.grant_memory(world, 1 - world.rank(), &own)?;
    let keys = world.allgather(&[own.key()])?;
    let flag = if world.rank() == 0 { own } else { runtime.map_memory(keys[0])? };
    // SAFETY: it is mapped and aligned, and both ranks use it as an atomic.
    let arrived = unsafe { AtomicU32::from_ptr(flag.as_ptr().cast()) };
    if world.rank() == 0 {
        let send = world.isend(Memory::from_slice(&pattern(LEN, 5))?, 1, 0)?;
        while arrived.load(Ordering::Acquire) == 0 {
            thread::sleep(Duration::from_millis(1));
        }
        return send.wait().map(drop).map_err(Into::into);
    }
    assert!(world.recv_vec::<u8>(0, 0)?.0 == pattern(LEN, 5));
    arrived.store(1, Ordering::Release);
    Ok(())
}

/// Rank 1 starts a receive and stays out of the library until rank 0 has written the last byte.
pub fn sender_copies_alone(world: &Communicator) -> Result<()> {
    // More than the receiver copies while it starts the receive.
    const LEN: usize = 10 * LARGE;
    if world.rank() == 0 {
        return world.send(&Memory::from_slice(&vec![1u8; LEN])?, 1, 0);
    }
    let mut room = Memory::<u8>::zeroed(LEN)?;
    let (message, last) = (world.mprobe(0, 0)?, room.as_ptr().addr() + LEN - 1);
    // Read through the kernel, since the receive has borrowed it.
    let own_memory = std::fs::File::open("/proc/self/mem").unwrap();
    let buffer = &mut room;
    world.scope(|scope| {
        scope.imrecv(buffer, message)?;
        let mut byte = [0];
        while byte == [0] {
            thread::sleep(Duration::from_millis(1));
            rustix::io::pread(&own_memory, &mut byte, last as u64).unwrap();
        }
        Ok(())
    })?;
    assert!(*room == vec![1; LEN]);
    Ok(())
}
