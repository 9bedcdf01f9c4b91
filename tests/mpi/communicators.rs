//! Groups, constructors and topologies.

use std::thread;

use weft::mpi::{Communicator, ErrorClass, Mpi, Rank, Result, Similarity};

use crate::harness::{class, in_each_process, in_time, job};

fn at_every_size(body: fn(&Communicator) -> Result<()>) {
    for size in (2..=9).chain([17]) {
        in_time(move || Mpi::threads(size, body)).unwrap();
    }
}

/// What each rank that `comm` can name gives as its `value`.
fn heard(comm: &Communicator, value: u32) -> Result<Vec<u32>> {
    (0..comm.remote_size()).try_for_each(|rank| comm.send(&value, rank, 0))?;
    let mut values = vec![0; comm.remote_size() as usize];
    for (rank, value) in values.iter_mut().enumerate() {
        comm.recv(value, rank, 0)?;
    }
    Ok(values)
}

#[test]
fn groups_of_any_sizes_join_under_any_leaders_and_merge() {
    at_every_size(|world| {
        let (rank, size) = (world.rank(), world.size());
        let cut = size.div_ceil(3);
        let (low, high): (Vec<u32>, Vec<u32>) = ((0..cut).collect(), (cut..size).collect());
        let (own, other) = if rank < cut { (&low, &high) } else { (&high, &low) };
        let side = world.create_group(&world.group().include(own.clone())?, 0)?.unwrap();
        for turn in 0..3 {
            let inter = side.create_inter(turn % own.len(), world, other[turn % other.len()], 0)?;
            let inter = inter.iduplicate()?.wait()?.0;
            assert_eq!(&heard(&inter, rank)?, other);
            assert_eq!(heard(&inter.merge(rank < cut)?, rank)?, [&high[..], &low].concat());
            assert_eq!(inter.merge(false)?.compare(world), Similarity::Congruent);
        }
        Ok(())
    });
}

#[test]
fn edges_named_anywhere_reach_both_their_ends_in_order() {
    at_every_size(|world| {
        let (rank, size) = (world.rank(), world.size());
        let named = |by: u32| (0..by % 4 * 5).map(move |n| ((by + n * n) % size, (by * n) % size));
        let graph = world.create_distributed_graph(&named(rank).collect::<Vec<_>>(), None)?;
        let all = || (0..size).flat_map(named);
        let sources: Vec<_> = all().filter(|edge| edge.1 == rank).map(|edge| edge.0).collect();
        let destinations: Vec<_> = all().filter(|edge| edge.0 == rank).map(|edge| edge.1).collect();
        assert_eq!(graph.neighbors()?.sources(), sources);
        assert_eq!(graph.neighbors()?.destinations(), destinations);
        assert!(graph.distributed_graph()?.weights().is_none());
        Ok(())
    });
}

#[test]
fn a_grid_lists_the_rank_before_and_after_in_each_dimension() {
    job(3, |world| {
        let grid = world.create_cartesian(&[3, 1], &[false, true])?.unwrap().duplicate()?;
        let line = [Rank::NULL, 0.into(), 1.into(), 2.into(), Rank::NULL];
        let [before, own, after] = std::array::from_fn(|i| line[world.rank() as usize + i]);
        assert_eq!(grid.neighbors()?.sources(), [before, after, own, own]);
        assert_eq!(grid.neighbors()?.destinations(), [before, after, own, own]);
        assert!(grid.neighbors()?.is_cartesian());
        assert_eq!(class(world.neighbors()), ErrorClass::Topology);
        assert_eq!(class(world.create_cartesian(&[3], &[])), ErrorClass::Arg);
        assert_eq!(class(world.create_cartesian(&[u32::MAX; 3], &[true; 3])), ErrorClass::Arg);
        assert_eq!(class(grid.cartesian_sub(&[true])), ErrorClass::Arg);
        Ok(())
    });
}

#[test]
fn a_dropped_duplication_still_serves_the_other_ranks() {
    job(3, |world| {
        let request = world.iduplicate()?;
        if world.rank() == 0 {
            drop(request);
        } else {
            assert_eq!(request.wait()?.0.size(), 3);
        }
        world.barrier()
    });
}

#[test]
fn threads_make_communicators_of_one_group_at_once() {
    in_each_process(3, || {
        let mpi = Mpi::init()?;
        let world = mpi.world();
        let work = |thread: u32| -> Result<()> {
            let (name, group) = (format!("thread {thread}"), world.group());
            let (first, rest) = (group.include([0])?, group.exclude([0])?);
            let (own, other) = if world.rank() == 0 { (&first, &rest) } else { (&rest, &first) };
            for _ in 0..10 {
                let made = [
                    world.create_group(group, thread)?.unwrap(),
                    mpi.communicator_of(group, &name)?.unwrap(),
                    mpi.intercommunicator_of((own, 0), (other, 0), &name)?.unwrap().merge(false)?,
                ];
                for comm in made {
                    assert_eq!(heard(&comm, thread)?, [thread; 3]);
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            for turn in 0..4 {
                let thread = (turn + world.rank()) % 4;
                scope.spawn(move || work(thread).unwrap());
            }
        });
        mpi.finalize()
    });
}
