//! Collectives among many ranks: right answers, from a number of frames that grows as log N.

use std::sync::Mutex;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use weft::mpi::{Communicator, Result, ops};

use crate::simulated::Network;

/// A collective that checks its own result. The counter starts at zero, and is the whole job's.
type Checked = fn(&Communicator, &AtomicU32) -> Result<()>;

/// Each with the most frames that a rank may send, or receive, for each doubling of the job.
const COLLECTIVES: [(&str, Checked, u32); 4] = [
    ("barrier", barrier, 2),
    ("broadcast", broadcast, 2),
    ("allreduce", allreduce, 2),
    ("split", split, 3),
];

fn barrier(world: &Communicator, entered: &AtomicU32) -> Result<()> {
    entered.fetch_add(1, SeqCst);
    world.barrier()?;
    assert_eq!(entered.load(SeqCst), world.size());
    Ok(())
}

fn broadcast(world: &Communicator, _: &AtomicU32) -> Result<()> {
    let root = world.size() / 3;
    let mut words = [world.rank(), !world.rank()];
    world.broadcast(&mut words, root)?;
    assert_eq!(words, [root, !root]);
    Ok(())
}

fn allreduce(world: &Communicator, _: &AtomicU32) -> Result<()> {
    let (rank, size) = (u64::from(world.rank()), u64::from(world.size()));
    let mut sums = [rank, rank * rank];
    world.allreduce(&mut sums, ops::Sum)?;
    assert_eq!(sums, [size * (size - 1) / 2, size * (size - 1) * (2 * size - 1) / 6]);
    Ok(())
}

/// Into thirds, each in reverse order, of which one more broadcast shows that they work.
fn split(world: &Communicator, _: &AtomicU32) -> Result<()> {
    let (rank, color) = (world.rank(), world.rank() % 3);
    let part = world.split(Some(color), -(rank as i32))?.unwrap();
    let size = (world.size() - color).div_ceil(3);
    assert_eq!((part.size(), part.rank()), (size, size - 1 - rank / 3));
    let mut highest = rank;
    part.broadcast(&mut highest, 0)?;
    assert_eq!(highest, color + 3 * (size - 1));
    Ok(())
}

fn check(ranks: u32) {
    let (network, busiest) = (Network::new(ranks), Mutex::new(Vec::new()));
    let counters = COLLECTIVES.map(|_| [AtomicU32::new(0), AtomicU32::new(0)]);
    network.run(|world| {
        for ((_, collective, _), [first, second]) in COLLECTIVES.iter().zip(&counters) {
            // The first call opens links. Nobody is counted until all have been answered.
            collective(world, first)?;
            world.barrier()?;
            network.count(world.rank(), || collective(world, second))?;
            world.barrier()?;
            if world.rank() == 0 {
                busiest.lock().unwrap().push(network.take_busiest());
            }
        }
        Ok(())
    });
    let (doublings, busiest) = (ranks.next_power_of_two().ilog2(), busiest.into_inner().unwrap());
    println!("{ranks} ranks: {:?}", Vec::from_iter(COLLECTIVES.iter().map(|c| c.0).zip(&busiest)));
    for ((name, _, each), frames) in COLLECTIVES.into_iter().zip(busiest) {
        assert!((1..=each * doublings).contains(&frames), "{name} of {ranks}: {frames} frames");
    }
}

#[test]
fn frames_grow_as_the_logarithm_of_the_ranks() {
    [16, 61, 256].into_iter().for_each(check);
}

#[test]
#[ignore = "it starts 4,096 threads and opens three descriptors for each; run it by name"]
fn four_thousand_ranks() {
    [1000, 4096].into_iter().for_each(check);
}
