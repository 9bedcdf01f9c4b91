//! Sorts keys that are spread over the ranks, by sample sort: the ranks agree on splitters, and each
//! sends every key to the rank whose range holds it.
//!
//! Run it with `weft run -n 4 target/debug/examples/sort`.

use std::hash::{DefaultHasher, Hash, Hasher};

use weft::mpi::{Communicator, Mpi, Result, ops};

const KEYS_PER_RANK: usize = 20_000;

/// Gives this rank's part of the order: no key of it is below one of an earlier rank.
fn sort(world: &Communicator, mut keys: Vec<u64>) -> Result<Vec<u64>> {
    let ranks = world.size() as usize;
    keys.sort_unstable();
    let (mut samples, _) = world.allgatherv(&evenly_spaced(&keys, ranks))?;
    samples.sort_unstable();

    let (mut counts, mut rest) = (vec![0; ranks], &keys[..]);
    for (count, splitter) in counts.iter_mut().zip(evenly_spaced(&samples, ranks).iter().skip(1)) {
        *count = rest.partition_point(|key| key < splitter);
        rest = &rest[*count..];
    }
    counts[ranks - 1] = rest.len();
    let (mut keys, _) = world.alltoallv(&keys, &counts)?;
    // The stable sort finds the runs that arrived, and merges them.
    keys.sort();
    Ok(keys)
}

/// The first key of each of `parts` equal parts.
fn evenly_spaced(keys: &[u64], parts: usize) -> Vec<u64> {
    (0..parts).filter_map(|part| keys.get(part * keys.len() / parts).copied()).collect()
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The same for the same keys, wherever they are and in any order.
fn fingerprint(world: &Communicator, keys: &[u64]) -> Result<u64> {
    world.allreduce_value(keys.iter().map(hash).fold(0, u64::wrapping_add), ops::Sum)
}

/// Sorts random keys, and checks that they are in order and that none was lost.
pub fn main() -> Result<()> {
    Mpi::run(|world| {
        let keys: Vec<u64> = (0..KEYS_PER_RANK).map(|index| hash((world.rank(), index))).collect();
        let before = fingerprint(world, &keys)?;
        let keys = sort(world, keys)?;

        let ends: Vec<u64> = keys.first().into_iter().chain(keys.last()).copied().collect();
        assert!(keys.is_sorted() && world.allgatherv(&ends)?.0.is_sorted(), "out of order");
        assert_eq!(fingerprint(world, &keys)?, before, "keys were lost or changed");
        if let Some(counts) = world.gather(&[keys.len()], 0)? {
            println!("sorted {} keys; the ranks hold {counts:?}", counts.iter().sum::<usize>());
        }
        Ok(())
    })
}
