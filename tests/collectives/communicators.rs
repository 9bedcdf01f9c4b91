//! Duplicating and splitting.

use weft::mpi::Communicator;
use weft::mpi::raw::{self, SendMode};

use crate::harness::{Buffer, at_every_size, job};

fn everyones(comm: &Communicator, value: u32) -> Vec<u32> {
    let all = Buffer::dense(vec![value; comm.size() as usize]);
    raw::allgather(comm, None, all.blocks(comm)).unwrap();
    all.values()
}

#[test]
fn a_split_orders_by_key_and_then_by_rank() {
    at_every_size(|world| {
        let (color, key) = (
            |rank: u32| (rank != 4).then_some(rank % 2 * u32::MAX),
            |rank: u32| -(rank as i32 / 4),
        );
        let rank = world.rank();
        let part = world.split(color(rank), key(rank)).unwrap();
        assert_eq!(part.is_some(), color(rank).is_some());
        if let Some(part) = part {
            let mut members: Vec<u32> =
                (0..world.size()).filter(|&r| color(r) == color(rank)).collect();
            members.sort_by_key(|&member| key(member));
            assert_eq!(members[part.rank() as usize], rank);
            assert_eq!(everyones(&part.duplicate().unwrap(), rank), members);
            members.reverse();
            let reversed = part.split(Some(0), -(part.rank() as i32)).unwrap().unwrap();
            assert_eq!(everyones(&reversed, rank), members);
        }
    });
}

#[test]
fn duplicates_keep_their_messages_apart_when_ranks_choose_different_ids() {
    job(3, |world| {
        let rank = world.rank();
        let alone = world.split(Some(rank), 0).unwrap().unwrap();
        let _own: Vec<_> = (0..rank).map(|_| alone.duplicate().unwrap()).collect();
        let copies: Vec<_> = (0..4).map(|_| world.duplicate().unwrap()).collect();
        for (number, copy) in (0..4).zip(&copies) {
            let message = Buffer::dense([number]);
            raw::send(
                copy,
                &message.source(),
                ((rank + 1) % 3).into(),
                0.into(),
                SendMode::Standard,
            )
            .unwrap();
        }
        for (number, copy) in (0..4).zip(&copies).rev() {
            let message = Buffer::dense([9]);
            raw::recv(copy, message.sink(), ((rank + 2) % 3).into(), 0.into())
                .into_result()
                .unwrap();
            assert_eq!(message.values(), [number]);
        }
    });
}
