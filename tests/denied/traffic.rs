//! What two ranks must be able to do, whatever the kernel denies them.

use std::thread;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use weft::mpi::{Communicator, Result};

use crate::harness::{LARGE, pattern};

const NAP: Duration = Duration::from_millis(60);
/// Around the limits of a slot, an eager message, a shared copy, a ring and a chunk.
const SIZES: [usize; 10] =
    [0, 1, 33, 16_383, 16_385, 24_577, 262_147, LARGE - 1, LARGE + 1, 5 * LARGE + 3];
const GUARD: u8 = 0xff;

/// Room for a message at an odd address, between bytes that must not change.
struct Guarded(Vec<u8>);

impl Guarded {
    fn new(len: usize) -> Self {
        Self(vec![GUARD; len + 2])
    }

    fn room(&mut self) -> &mut [u8] {
        let end = self.0.len() - 1;
        &mut self.0[1..end]
    }

    #[track_caller]
    fn assert_holds(&self, seed: usize) {
        let len = self.0.len() - 2;
        let expected = [&[GUARD], pattern(len, seed).as_slice(), &[GUARD]].concat();
        assert!(self.0 == expected, "the message of {len} bytes is damaged");
    }
}

/// The receiver starts a transfer and naps, so the sender is the first to try copying it.
pub fn sender_copies_first(world: &Communicator) -> Result<()> {
    let len = 3 * LARGE + 1;
    for sender in 0..2 {
        if world.rank() == sender {
            world.send(&pattern(len, 7), 1 - sender, 0)?;
            continue;
        }
        let mut buffer = Guarded::new(len);
        let (message, room) = (world.mprobe(sender, 0)?, buffer.room());
        world.scope(|scope| scope.imrecv(room, message).map(|_| thread::sleep(NAP)))?;
        buffer.assert_holds(7);
    }
    Ok(())
}

/// Every size, all under way at once, in both directions.
pub fn all_at_once(world: &Communicator) -> Result<()> {
    let other = 1 - world.rank();
    let messages = SIZES.map(|len| pattern(len, len + world.rank() as usize));
    let mut buffers = SIZES.map(Guarded::new);
    let pairs = messages.iter().zip(&mut buffers);
    world.scope(|scope| {
        for (message, buffer) in pairs {
            scope.irecv(buffer.room(), other, 0)?;
            scope.isend(message, other, 0)?;
        }
        Ok(())
    })?;
    buffers.iter().zip(SIZES).for_each(|(buffer, len)| buffer.assert_holds(len + other as usize));
    Ok(())
}

pub fn one_at_a_time(world: &Communicator) -> Result<()> {
    for (len, sender) in SIZES.into_iter().flat_map(|len| [(len, 0), (len, 1)]) {
        if world.rank() == sender {
            world.send(&pattern(len, len), 1 - sender, 0)?;
        } else {
            let mut buffer = Guarded::new(len);
            assert_eq!(world.recv(buffer.room(), sender, 0)?.bytes, len as u64);
            buffer.assert_holds(len);
        }
    }
    Ok(())
}

/// Each rank sleeps until a message comes, and then until its full ring has room.
pub fn sleep_and_wake(world: &Communicator) -> Result<()> {
    const FLOOD: u32 = 400;
    for sleeper in 0..2 {
        let other = 1 - world.rank();
        if world.rank() == sleeper {
            let before = core_time();
            world.recv(&mut 0u32, other, 0)?;
            assert!(core_time() - before < NAP / 2, "it spun instead of sleeping");
            (0..FLOOD).try_for_each(|index| world.send(&index, other, 0))?;
        } else {
            thread::sleep(NAP);
            world.send(&0u32, other, 0)?;
            thread::sleep(NAP);
            for index in 0..FLOOD {
                assert_eq!(world.recv_value::<u32>(other, 0)?.0, index);
            }
        }
    }
    Ok(())
}

/// Replies that come just as their receiver is falling asleep. One lost wake-up hangs the job.
pub fn rally(world: &Communicator, tag: u32) -> Result<()> {
    let other = 1 - world.rank();
    for stroke in 0..300u32 {
        if stroke % 2 == world.rank() {
            world.send(&stroke, other, tag)?;
        } else {
            assert_eq!(world.recv_value::<u32>(other, tag)?.0, stroke);
        }
    }
    Ok(())
}

pub fn rally_in_two_threads(world: &Communicator) -> Result<()> {
    thread::scope(|scope| {
        let second = scope.spawn(|| rally(world, 1));
        rally(world, 2).and(second.join().unwrap())
    })
}

fn core_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}
