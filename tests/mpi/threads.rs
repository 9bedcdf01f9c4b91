//! Several threads of one rank.

use std::thread;
use std::time::Duration;

use weft::mpi::{Communicator, Error, Message, Mpi, Persistent, Rank, Request, Result, Tag, ops};

use crate::harness::{job, pattern};

const _: fn() = || {
    fn shareable<T: Send + Sync>() {}
    shareable::<(Mpi, Communicator, Error, Message, Request<Vec<u8>>, Persistent<u8>)>();
};

fn in_threads<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = (0..count).map(|index| scope.spawn(move || work(index))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[test]
fn threads_send_and_receive_at_once() {
    job(2, |world| {
        let other = 1 - world.rank();
        let work = |thread: usize| {
            for round in 0..200 {
                let data = pattern([8, 3000, 70_000, 400_000][round % 4], round + thread / 2);
                if thread.is_multiple_of(2) {
                    world.send(&data, other, thread / 2)?;
                } else {
                    assert!(world.recv_vec::<u8>(other, thread / 2)?.0 == data);
                }
            }
            Ok(())
        };
        in_threads(6, work).map(drop)
    });
}

#[test]
fn sleeping_threads_wake_for_peers_and_for_each_other() {
    job(2, |world| {
        for round in 0..8 {
            let to = if round % 2 == 0 { world.rank() } else { 1 - world.rank() };
            in_threads(4, |thread| {
                if thread > 0 {
                    assert_eq!(world.recv_value::<usize>(to, thread)?.0, round);
                    return Ok(());
                }
                (0..3).try_for_each(|index| {
                    thread::sleep(Duration::from_millis(15));
                    world.ssend(&round, to, 1 + (index + round / 2) % 3)
                })
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_cancel_wakes_the_thread_that_waits() {
    job(1, |world| {
        let request = world.irecv(0, 0, 0)?;
        let work = |thread| {
            if thread == 0 {
                thread::sleep(Duration::from_millis(50));
                request.cancel();
            }
            weft::mpi::wait_all(&[&request])
        };
        assert!(in_threads(3, work)?.iter().all(|statuses| statuses[0].cancelled));
        Ok(())
    });
}

#[test]
fn each_wildcard_message_goes_to_just_one_thread() {
    job(3, |world| {
        if world.rank() != 0 {
            return (0..600u32)
                .try_for_each(|index| world.send(&vec![index; 1 + index as usize * 9], 0, index));
        }
        let take = |_| Ok(world.recv_vec::<u32>(Rank::ANY, Tag::ANY)?.0[0]);
        let mut seen = in_threads(4, |_| (0..300).map(take).collect::<Result<Vec<_>>>())?.concat();
        seen.sort_unstable();
        assert!(seen.into_iter().eq((0..1200).map(|index| index / 2)));
        Ok(())
    });
}

#[test]
fn threads_run_collectives_on_communicators_of_their_own() {
    job(3, |world| {
        let comms = [world.duplicate()?, world.duplicate()?, world.duplicate()?];
        let work = |thread: usize| {
            (0..100).try_for_each(|round| {
                let sum = comms[thread].allreduce_value(thread + round, ops::Sum)?;
                assert_eq!(sum, 3 * (thread + round));
                Ok(())
            })
        };
        in_threads(3, work).map(drop)
    });
}
