//! The typed forms of the collectives.

use weft::mpi::{ErrorClass, Mpi, ops};

use crate::harness::{class, in_time, job};

#[test]
fn data_moves_to_the_right_places() {
    job(3, |world| {
        let rank = world.rank();
        let mut values = vec![rank; rank as usize];
        let ragged = (vec![1, 2, 2], vec![0, 1, 2]);
        assert_eq!(world.allgatherv(&values)?, ragged);
        assert_eq!(world.gatherv(&values, 1)?, (rank == 1).then(|| ragged.clone()));
        assert_eq!(world.scatterv(&ragged.0, &ragged.1, 2)?, values);
        assert_eq!(world.gather(&[rank, 9], 2)?, (rank == 2).then(|| vec![0, 9, 1, 9, 2, 9]));
        assert_eq!(
            world.alltoallv(&ragged.0, &ragged.1)?,
            (values.repeat(3), vec![values.len(); 3])
        );
        world.broadcast_vec(&mut values, 2)?;
        assert_eq!(values, [2, 2]);

        let (mut one, mut three) = ([0], [0; 3]);
        world.scatter(if rank == 1 { &[5, 6, 7] } else { &[] }, &mut one, 1)?;
        world.allgather_into(&one, &mut three)?;
        assert_eq!(three, [5, 6, 7]);
        world.alltoall(&[rank, rank + 10, rank + 20], &mut three)?;
        assert_eq!(three, [0, 1, 2].map(|from| from + 10 * rank));
        Ok(())
    });
}

#[test]
fn reductions_use_the_type_and_the_order_of_ranks() {
    job(5, |world| {
        let rank = world.rank();
        assert_eq!(world.allreduce_value(rank as i8 - 2, ops::Min)?, -2);
        assert_eq!(world.allreduce_value(usize::MAX - rank as usize, ops::Max)?, usize::MAX);
        assert_eq!(world.allreduce_value(0.5f32, ops::Product)?, 0.03125);
        assert_eq!(world.allreduce_value(1u16 << rank, ops::BitOr)?, 31);
        let mut sums = vec![0.0; 50_000];
        world.allreduce_into(&vec![f64::from(rank); 50_000], &mut sums, ops::Sum)?;
        assert!(sums.iter().all(|&sum| sum == 10.0));

        // Each value is some digits, and the power of ten that shifts past them.
        let append =
            |left: [u32; 2], right: [u32; 2]| [left[0] * right[1] + right[0], left[1] * right[1]];
        let own = [[rank + 1, 10]];
        let [mut all, mut upto, mut below] = [own; 3];
        world.reduce(&mut all, append, 3)?;
        world.scan(&mut upto, append)?;
        world.exscan(&mut below, append)?;
        assert_eq!(all[0][0], if rank == 3 { 12345 } else { rank + 1 });
        assert_eq!(upto[0][0], [1, 12, 123, 1234, 12345][rank as usize]);
        assert_eq!(below[0][0], [1, 1, 12, 123, 1234][rank as usize]);
        Ok(())
    });
}

#[test]
fn one_ranks_bad_lengths_fail_the_others_too() {
    job(3, |world| {
        let len = if world.rank() == 1 { 4 } else { 3 };
        assert!(world.alltoall(&vec![0; len], &mut [0; 3]).is_err());
        assert!(world.allreduce_into(&vec![0; len], &mut [0; 3], ops::Sum).is_err());
        assert_eq!(class(world.scatter(&vec![0; len], &mut [0], 1)), ErrorClass::Count);
        assert_eq!(class(world.alltoallv(&vec![0; len], &[1; 3])), ErrorClass::Count);
        assert_eq!(class(world.scatterv(&[0; 3], &[usize::MAX, 2, 2], 1)), ErrorClass::Count);
        assert_eq!(world.allreduce_value(1, ops::Sum)?, 3);
        Ok(())
    });
}

#[test]
fn a_split_has_its_own_ranks_and_messages() {
    job(4, |world| {
        let half = world.split(Some(world.rank() % 2), -(world.rank() as i32))?.unwrap();
        assert_eq!(half.allgather(&[world.rank()])?, [world.rank() % 2 + 2, world.rank() % 2]);
        world.send(&1, world.rank(), 0)?;
        half.send(&2, half.rank(), 0)?;
        assert_eq!(half.recv_value::<i32>(half.rank(), 0)?.0, 2);
        Ok(())
    });
}

#[test]
fn a_panic_in_a_reduction_is_passed_on() {
    let reduce =
        || Mpi::threads(3, |world| world.allreduce_value(1, |_: u8, _: u8| panic!("boom")));
    let panic = in_time(move || std::panic::catch_unwind(reduce)).unwrap_err();
    assert_eq!(panic.downcast_ref(), Some(&"boom"));
}
