//! The collectives that only move data.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use weft::datatype::{Primitive, Sink};
use weft::mpi::Communicator;
use weft::mpi::raw::{self, Blocks};

use crate::harness::Layout::{self, Dense, Spaced};
use crate::harness::{Buffer, GAP, at_every_size, job, words};

/// The count, the layouts of the send and receive buffers, and whether to work in place.
pub type Case = (usize, Layout, Layout, bool);

const CASES: [Case; 5] = [
    (0, Dense, Dense, false),
    (1, Dense, Dense, true),
    (3, Spaced, Dense, false),
    (5, Dense, Spaced, true),
    (4200, Dense, Dense, false),
];

/// Blocks of different counts: adjoining and in order, or else backwards with gaps between.
struct Ragged {
    counts: Vec<u64>,
    displacements: Vec<i64>,
    len: usize,
}

impl Ragged {
    fn new(size: u32, scattered: bool, count: impl Fn(u32) -> usize) -> Self {
        let counts: Vec<u64> = (0..size).map(|rank| count(rank) as u64).collect();
        let (mut displacements, mut len) = (vec![0; counts.len()], 0);
        for step in 0..counts.len() {
            let rank = if scattered { counts.len() - 1 - step } else { step };
            displacements[rank] = len as i64;
            len += counts[rank] as usize + usize::from(scattered);
        }
        Self { counts, displacements, len }
    }

    /// The whole buffer, with the blocks that `block` gives.
    fn filled(&self, block: impl Fn(u32) -> Option<Vec<u32>>) -> Vec<u32> {
        let mut all = vec![GAP; self.len];
        for (rank, &at) in (0..).zip(&self.displacements) {
            let block = block(rank).unwrap_or_default();
            all[at as usize..][..block.len()].copy_from_slice(&block);
        }
        all
    }

    fn of<'a>(&'a self, buffer: &'a Buffer) -> Blocks<'a> {
        buffer.varying(&self.counts, &self.displacements)
    }
}

/// The uniform form of a collective, and two shapes of its v form.
const FORMS: [(bool, bool); 3] = [(false, false), (true, false), (true, true)];

fn count_of(varying: bool, count: usize, salt: u32) -> usize {
    if varying { count * ((salt as usize + 1) % 3) } else { count }
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    static ARRIVED: [AtomicU32; 18] = [const { AtomicU32::new(0) }; 18];
    at_every_size(|world| {
        let arrived = &ARRIVED[world.size() as usize];
        for round in 1..=20 {
            arrived.fetch_add(1, SeqCst);
            world.barrier().unwrap();
            assert!(arrived.load(SeqCst) >= round * world.size());
        }
    });
}

pub fn check_bcast(world: &Communicator, cases: &[Case]) {
    for root in 0..world.size() {
        for (count, sent, received, _) in cases.iter().copied() {
            let buffer = if world.rank() == root {
                Buffer::new(sent, words(root, 0, count))
            } else {
                Buffer::blank(received, count)
            };
            raw::bcast(world, buffer.sink(), root.into()).unwrap();
            assert_eq!(buffer.values(), words(root, 0, count));
        }
    }
}

#[test]
fn broadcasts_from_every_root() {
    at_every_size(|world| check_bcast(world, &CASES));
}

pub fn check_rooted(world: &Communicator, forms: &[(bool, bool)], cases: &[Case]) {
    let (rank, size) = (world.rank(), world.size());
    for (root, (varying, scattered)) in
        (0..size).flat_map(|root| forms.iter().map(move |&form| (root, form)))
    {
        for (count, single, many, in_place) in cases.iter().copied() {
            let (is_root, count) = (rank == root, |rank| count_of(varying, count, rank));
            let (in_place, block) = (in_place && is_root, |rank| words(rank, root, count(rank)));
            let shape = Ragged::new(if is_root { size } else { 0 }, scattered, count);
            let all =
                Buffer::new(many, shape.filled(|r| (in_place && r == root).then(|| block(r))));
            let blocks = is_root.then(|| if varying { shape.of(&all) } else { all.blocks(world) });

            let own = Buffer::new(single, block(rank));
            let gather = if varying { raw::gatherv } else { raw::gather };
            gather(world, (!in_place).then(|| own.source()), blocks, root.into()).unwrap();
            assert_eq!(all.values(), shape.filled(|rank| Some(block(rank))));

            let back = Buffer::blank(single, count(rank));
            let scatter = if varying { raw::scatterv } else { raw::scatter };
            scatter(world, blocks, (!in_place).then(|| back.sink()), root.into()).unwrap();
            assert_eq!(back.values(), if in_place { vec![GAP; count(rank)] } else { block(rank) });
        }
    }
}

#[test]
fn gathers_to_and_scatters_from_every_root() {
    at_every_size(|world| check_rooted(world, &FORMS, &CASES));
}

pub fn check_allgather(world: &Communicator, cases: &[Case]) {
    for (varying, scattered) in FORMS {
        for (count, sent, received, in_place) in cases.iter().copied() {
            let (rank, count) = (world.rank(), |rank| count_of(varying, count, rank));
            let block = |rank| words(rank, 0, count(rank));
            let shape = Ragged::new(world.size(), scattered, count);
            let own = Buffer::new(sent, block(rank));
            let all =
                Buffer::new(received, shape.filled(|r| (in_place && r == rank).then(|| block(r))));
            let blocks = if varying { shape.of(&all) } else { all.blocks(world) };
            raw::allgather(world, (!in_place).then(|| own.source()), blocks).unwrap();
            assert_eq!(all.values(), shape.filled(|rank| Some(block(rank))));
        }
    }
}

#[test]
fn allgathers() {
    at_every_size(|world| check_allgather(world, &CASES));
}

pub fn check_alltoall(world: &Communicator, cases: &[Case]) {
    for (varying, scattered) in FORMS {
        for &(count, sent, received, in_place) in cases {
            let rank = world.rank();
            let count = |peer| count_of(varying, count, rank + peer);
            let shape = Ragged::new(world.size(), scattered, count);
            let outgoing = shape.filled(|to| Some(words(rank, to, count(to))));
            let send = Buffer::new(sent, outgoing.clone());
            let receive =
                Buffer::new(received, if in_place { outgoing } else { vec![GAP; shape.len] });
            let [from, to] =
                [&send, &receive].map(|b| if varying { shape.of(b) } else { b.blocks(world) });
            raw::alltoall(world, (!in_place).then_some(from), to).unwrap();
            assert_eq!(receive.values(), shape.filled(|from| Some(words(from, rank, count(from)))));
        }
    }
}

#[test]
fn exchanges_all_to_all() {
    (1..=9).for_each(|size| job(size, |world| check_alltoall(world, &CASES)));
    // More peers than are talked to at once.
    job(34, |world| check_alltoall(world, &CASES[1..3]));
}

#[test]
fn displacements_may_be_negative_or_past_four_gibibytes() {
    job(3, |world| {
        const FAR: usize = 5 << 30;
        let mut memory =
            memmap2::MmapOptions::new().len(2 * FAR + 1).no_reserve_swap().map_anon().unwrap();
        let (mut own, byte) = (world.rank() as u8 + 1, Primitive::Byte.datatype());
        let displacements = [FAR as i64, 0, -(FAR as i64)];
        // SAFETY: the three bytes lie in the mapping, and both buffers outlive the call.
        let (own, blocks) = unsafe {
            let middle = memory.as_mut_ptr().add(FAR);
            (Sink::bytes(&raw mut own, 1), Blocks::varying(middle, &[1; 3], &displacements, byte))
        };
        raw::allgather(world, Some(own.as_source()), blocks).unwrap();
        assert_eq!([memory[2 * FAR], memory[FAR], memory[0]], [1, 2, 3]);
    });
}
