//! The safe API's collectives as requests, among neighbours, and on intercommunicators.

use weft::datatype::{Datatype, Primitive};
use weft::mpi::{Collective, Communicator, ErrorClass, Rank, ops};

use crate::harness::job;

#[test]
fn many_requests_complete_in_any_order() {
    job(5, |world| {
        let rank = world.rank();
        let start = |index: u32| {
            let values = vec![rank + index; if index.is_multiple_of(8) { 20_000 } else { 2 }];
            Collective::allreduce(values, |a: u32, b: u32| a + b).start(world).unwrap()
        };
        let mut requests: Vec<_> = (0..24).map(|index| (index, start(index))).collect();
        drop(Collective::barrier().start(world).unwrap());
        requests.rotate_left(5 * rank as usize);
        for (index, request) in requests {
            assert!(request.wait().unwrap().0.iter().all(|&sum| sum == 10 + 5 * index));
        }
    });
}

#[test]
fn persistent_requests_start_in_any_order_and_may_change_their_lengths() {
    job(3, |world| {
        let rank = world.rank();
        let mut sum = Collective::scan(Vec::<u32>::new(), ops::Sum).init(world);
        let mut all = Collective::allgather([0_u32], [0_u32; 3]).init(world);
        for (round, len) in (0..).zip([1, 0, 200_000, 3]) {
            *sum.buffer_mut().unwrap() = vec![round; len];
            all.buffer_mut().unwrap().0 = [rank + round];
            let started =
                if rank == 1 { [sum.start(), all.start()] } else { [all.start(), sum.start()] };
            assert_eq!(started, [Ok(()), Ok(())]);
            sum.wait().and(all.wait()).unwrap();
            assert!(*sum.buffer().unwrap() == vec![round * (rank + 1); len]);
            assert_eq!(all.buffer().unwrap().1, [round, round + 1, round + 2]);
        }
    });
}

#[test]
fn a_scope_waits_for_its_collectives() {
    job(3, |world| {
        let (rank, counts) = (world.rank(), [2, 0, 1]);
        let (mut share, mut columns) = (vec![0; counts[rank as usize]], [0_u32; 6]);
        let rows = [0, 1, 2, 3, 4, 5].map(|index| 10 * rank + index);
        let word = Primitive::Uint32.datatype();
        let blocks =
            |step, datatype: Datatype| [0, step, 2 * step].map(|at| (at, datatype.clone()));
        let to = blocks(8, Datatype::contiguous(2, word).unwrap());
        let from = blocks(4, Datatype::vector(2, 1, 3, word).unwrap());
        let done = world.scope(|scope| {
            Collective::reduce_scatter(&rows[..3], &mut share, &counts, ops::Max)
                .start_in(scope)?;
            Collective::alltoallw(&rows, &mut columns, &to, &from).start_in(scope).map(drop)
        });
        done.unwrap();
        assert_eq!(share, [&[20, 21][..], &[], &[22]][rank as usize]);
        assert_eq!(columns, [0, 10, 20, 1, 11, 21].map(|value| value + 2 * rank));
    });
}

#[test]
fn buffers_that_do_not_fit_fail_everywhere() {
    job(2, |world| {
        let short = usize::from(world.rank() == 0);
        let request = Collective::allgather([1_u8], vec![0_u8; 2 + short]).start(world).unwrap();
        assert_eq!(request.wait().unwrap_err().error.class(), ErrorClass::Count);
        let share = &mut [0; 2][short..];
        assert!(Collective::reduce_scatter_block(&[1; 4], share, ops::Sum).run(world).is_err());
        let blocks = [0, 4 + short].map(|at| (at, Primitive::Uint32.datatype().clone()));
        assert!(Collective::alltoallw(&[1; 2], &mut [0; 2], &blocks, &blocks).run(world).is_err());

        let refused = Collective::broadcast(vec![7], 2).start(world).unwrap_err();
        assert_eq!((refused.error.class(), refused.buffer), (ErrorClass::Root, vec![7]));
        let lonely = Collective::neighbor_allgather(&1, &mut [0; 2]).run(world);
        assert_eq!(lonely.unwrap_err().class(), ErrorClass::Topology);
    });
}

#[test]
fn neighbours_keep_their_directions_in_dimensions_of_size_one_and_two() {
    job(4, |world| {
        let grid = world.create_cartesian(&[1, 2, 2], &[true, true, false]).unwrap().unwrap();
        let (sent, mut received) = ([0, 1, 2, 3, 4, 5].map(|to| 10 * grid.rank() + to), [99; 6]);
        Collective::neighbor_alltoall(&sent, &mut received).run(&grid).unwrap();
        for (index, from) in (0..).zip(grid.neighbors().unwrap().sources()) {
            let expected = from.get().map_or(99, |from| 10 * from + (index ^ 1));
            assert_eq!(received[index as usize], expected);
        }
    });
}

#[test]
fn each_group_of_an_intercommunicator_gets_the_others_data() {
    job(5, |world| {
        let (own, is_low) = (world.rank(), world.rank() < 2);
        let inter = join(world, is_low);
        let others: Vec<u32> = if is_low { 2..5 } else { 0..2 }.collect();
        assert_eq!(inter.allgather(&[own]).unwrap(), others);
        assert_eq!(inter.allreduce_value(own, ops::Sum).unwrap(), others.iter().sum());

        let root = [Rank::NULL, Rank::ROOT].get(own as usize).copied().unwrap_or(1.into());
        let gathered = inter.gatherv(&vec![own; own as usize - 2 * usize::from(!is_low)], root);
        assert_eq!(gathered.unwrap(), (own == 1).then(|| (vec![3, 4, 4], vec![0, 1, 2])));
        let mut values = vec![own; own as usize + 1];
        inter.broadcast_vec(&mut values, root).unwrap();
        assert_eq!(values, if own == 0 { vec![0] } else { vec![1, 1] });
        assert_eq!(inter.scan(&mut [1], ops::Sum).unwrap_err().class(), ErrorClass::Comm);
    });
}

fn join(world: &Communicator, is_low: bool) -> Communicator {
    let half = world.split(Some(is_low.into()), 0).unwrap().unwrap();
    half.create_inter(0, world, if is_low { 2 } else { 0 }, 0).unwrap()
}
