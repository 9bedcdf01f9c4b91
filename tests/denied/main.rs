//! Jobs whose ranks are denied system calls that Weft likes to use, as in many containers.

mod filter;
#[allow(dead_code)]
#[path = "../mpi/harness.rs"]
mod harness;
mod linux_3_10;
mod mapped;
mod old_kernel;
mod traffic;

use weft::endpoint;
use weft::mpi::{Communicator, Mpi, Result};

use filter::Call::{self, Barrier, Read, Write};

/// When the filter is installed.
#[derive(Clone, Copy, PartialEq)]
enum Since {
    Start,
    /// After the calls have worked, as when a program sandboxes itself.
    Midway,
}

fn job(denied: [&[Call]; 2], since: Since) {
    harness::in_each_process(2, || {
        let rank: usize = std::env::var("PMI_RANK").unwrap().parse().unwrap();
        if since == Since::Start {
            filter::deny(denied[rank]);
        }
        let sleepy = endpoint::Builder::default().set("WEFT_SPIN", "0us");
        Mpi::builder().endpoint(sleepy).run(|world| {
            if since == Since::Midway {
                traffic::one_at_a_time(world)?;
                filter::assert_denies_just(&[]);
                filter::deny(denied[rank]);
            }
            filter::assert_denies_just(denied[rank]);
            exercise(world)
        })
    });
}

fn exercise(world: &Communicator) -> Result<()> {
    assert_eq!(world.backend_to(1 - world.rank())?, "shm");
    traffic::sender_copies_first(world)?;
    traffic::all_at_once(world)?;
    traffic::one_at_a_time(world)?;
    for (from_mapped, to_mapped) in [(true, false), (false, true), (true, true)] {
        mapped::transfer(world, from_mapped, to_mapped)?;
    }
    mapped::receiver_copies_alone(world)?;
    mapped::sender_copies_alone(world)?;
    traffic::sleep_and_wake(world)?;
    traffic::rally(world, 0)?;
    traffic::rally_in_two_threads(world)
}

#[test]
fn mapped_memory_needs_no_kernel_copy() {
    harness::processes(2, |world| {
        filter::kill_at(&[Read, Write]);
        mapped::transfer(world, true, true)?;
        mapped::sender_copies_alone(world)
    });
}

macro_rules! jobs {
    ($($name:ident: $first:expr, $second:expr, $since:ident;)+) => {
        $(#[test] fn $name() { job([&$first, &$second], Since::$since) })+
    };
}

jobs! {
    one_rank_cannot_read: [Read], [], Start;
    neither_rank_can_read: [Read], [Read], Start;
    one_rank_cannot_write: [Write], [], Start;
    neither_rank_can_write: [Write], [Write], Start;
    one_rank_cannot_read_or_write: [], [Read, Write], Start;
    neither_rank_can_read_or_write: [Read, Write], [Read, Write], Start;
    one_cannot_read_and_the_other_cannot_write: [Read], [Write], Start;
    one_rank_has_no_membarrier: [Barrier], [], Start;
    neither_rank_has_membarrier: [Barrier], [Barrier], Start;
    reading_and_writing_are_denied_midway: [Read, Write], [Read, Write], Midway;
    membarrier_is_denied_midway: [], [Barrier], Midway;
}
