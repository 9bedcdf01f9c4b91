//! Every algorithm over messages, forced by the setting. Segments are tiny, so that a few words
//! fill a pipeline, and cut words in two.

use weft::mpi::Communicator;

use crate::harness::Layout::{Dense, Spaced};
use crate::harness::{job, job_with};
use crate::reductions::VARIANTS;
use crate::{faults, movement, reductions};

macro_rules! forcing {
    ($names:literal) => {
        &[("WEFT_COLL_ALGORITHM", $names), ("WEFT_COLL_SEGMENT", "18")]
    };
}

/// Between them, they name each algorithm of each collective.
const FORCED: [&[(&str, &str)]; 3] = [
    forcing!("tree,bruck,doubling"),
    forcing!("binary,linear,ring,halving,alltoall:pairwise,scan:chain"),
    forcing!("chain,pairwise,linear,ring"),
];

/// Few ranks try every case. More take turns at them, which keeps this quick.
fn check_all(world: &Communicator) {
    let (size, few) = (world.size(), world.size() <= 3);
    let cases = [(5, Dense, Spaced, true), (6, Spaced, Dense, false), (0, Dense, Dense, false)];
    let cases = if few { &cases[..] } else { &cases[size as usize % 2..][..1] };
    movement::check_bcast(world, cases);
    movement::check_rooted(world, &[(false, false)], cases);
    movement::check_allgather(world, cases);
    movement::check_alltoall(world, cases);

    let turn = |turn: u32| if few { VARIANTS } else { &VARIANTS[turn as usize % 8..][..1] };
    (0..size).for_each(|root| reductions::check_reduce(world, root, &[9], turn(size + root)));
    reductions::check_allreduce(world, &[1, 37], turn(size));
    reductions::check_scans(world, &[9], turn(size + 3));
    reductions::check_reduce_scatter(world, 3, turn(size + 5));
    if few {
        reductions::check_reduce(world, 0, &[0], &[0, 7]);
        reductions::check_allreduce(world, &[0], &[0, 7]);
        reductions::check_scans(world, &[0], &[0, 7]);
        reductions::check_reduce_scatter(world, 0, &[0, 7]);
    }
}

fn check_at_every_size(settings: &'static [(&str, &str)]) {
    (1..=9).chain([16, 17]).for_each(|size| job_with(settings, size, check_all));
}

#[test]
fn those_for_small_data_are_right() {
    check_at_every_size(FORCED[0]);
}

#[test]
fn binary_trees_rings_and_halving_are_right() {
    check_at_every_size(FORCED[1]);
}

#[test]
fn chains_and_pairwise_exchanges_are_right() {
    check_at_every_size(FORCED[2]);
}

#[test]
fn each_fails_when_sizes_disagree() {
    for settings in FORCED {
        job_with(settings, 3, |world| faults::check_mismatches(world, &[(0, 9), (9, 0)]));
    }
}

#[test]
fn ranks_that_choose_differently_fail() {
    // These lie on both sides of every limit in the table that applies to so many ranks.
    job(4, |world| faults::check_mismatches(world, &[(1, 270_000)]));
    job(3, |world| faults::check_mismatches(world, &[(200_000, 1)]));
    job(8, |world| faults::check_mismatches(world, &[(200, 1)]));
}

#[test]
fn data_as_long_as_a_ballot_is_not_taken_for_one() {
    job(3, |world| {
        let mut bytes = vec![1_u8; if world.rank() == 0 { 1 << 20 } else { 29 }];
        assert!(world.broadcast(&mut bytes, 0).is_err() || world.rank() == 0);
        assert!(world.allreduce(&mut bytes, weft::mpi::ops::Sum).is_err());
        let mut same = [world.rank() as u8; 29];
        world.broadcast(&mut same, 2).unwrap();
        assert_eq!(same, [2; 29]);
    });
}
