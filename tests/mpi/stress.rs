//! Seeded random traffic, under settings that force the slow paths.

use weft::endpoint;
use weft::mpi::{Communicator, Mpi, Rank, Result, Tag, View};

use crate::harness::{in_time, pattern};

const RANKS: u32 = 3;
const MESSAGES: usize = 120;

/// The same on every rank, so that each knows what the others send.
fn random(parts: [usize; 4]) -> usize {
    use std::hash::{DefaultHasher, Hash, Hasher};
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    (hasher.finish() >> 8) as usize
}

fn message(round: usize, from: u32, to: u32, index: usize) -> Vec<u8> {
    let seed = random([round, from as usize, to as usize, index]);
    pattern((seed >> 8) % (2 << (seed % 19)), seed)
}

/// Every rank floods every rank in all modes, with some sends that it cancels among them.
fn flood(world: &Communicator, round: usize) -> Result<()> {
    let me = world.rank();
    let (mut sends, mut doomed) = (Vec::new(), Vec::new());
    let private = world.duplicate()?;
    for (index, to) in (0..MESSAGES).flat_map(|index| (0..RANKS).map(move |to| (index, to))) {
        let data = message(round, me, to, index);
        match random([round, index, to as usize, 7]) % 6 {
            0 => sends.push(world.issend(data, to, index)?),
            1 => world.bsend(&data, to, index)?,
            2 => drop(world.isend(data, to, index)?),
            3 => {
                doomed.push(private.issend(data.clone(), to, index)?);
                doomed[doomed.len() / 2].cancel();
                sends.push(world.isend(data, to, index)?);
            }
            _ => sends.push(world.isend(data, to, index)?),
        }
    }
    for from in (0..RANKS).map(|step| (me + step) % RANKS) {
        let mut order: Vec<usize> = (0..MESSAGES).collect();
        order.sort_by_key(|&index| random([round, index, me as usize, 9]));
        for index in order {
            let expected = message(round, from, me, index);
            let len = expected.len();
            if index % 4 == 0 {
                let mut spread = vec![0u8; 2 * len];
                world.recv(&mut View::strided(&mut spread, len, 1, 2)?, from, index)?;
                assert!(spread.iter().step_by(2).eq(&expected));
            } else {
                assert!(world.recv_vec::<u8>(from, index)?.0 == expected);
            }
        }
    }
    weft::mpi::wait_all(&sends)?;
    for request in doomed {
        request.cancel();
        assert!(request.wait()?.1.cancelled);
    }
    assert_eq!(world.iprobe(Rank::ANY, Tag::ANY)?, None);
    world.barrier()
}

fn with_settings(settings: &'static [(&str, &str)]) {
    let builder = move |_| {
        let set = |builder: endpoint::Builder, &(name, value)| builder.set(name, value);
        Mpi::builder().endpoint(settings.iter().fold(endpoint::Builder::default(), set))
    };
    let body = |world: &Communicator| flood(world, settings.len());
    in_time(move || Mpi::threads_with(RANKS, builder, body)).unwrap();
}

#[test]
fn with_the_default_settings() {
    with_settings(&[]);
}

#[test]
fn with_no_credit_to_spare_and_no_spinning() {
    with_settings(&[("WEFT_EAGER_BUDGET", "0"), ("WEFT_SPIN", "0ms")]);
}

#[test]
fn with_every_message_through_the_rings_by_rendezvous() {
    with_settings(&[("WEFT_SHM_EAGER", "0"), ("WEFT_SHM_SINGLE_COPY", "off")]);
}
