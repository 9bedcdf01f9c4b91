//! Collectives through shared memory, and in two levels. `WEFT_COLL_GROUP` makes the hosts.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use weft::datatype::{Datatype, Primitive};
use weft::endpoint::Builder;
use weft::mpi::raw::{self, Collective, Op, Operands, Operation, Runtime};
use weft::mpi::{Communicator, Error, ErrorClass, Rank};
use weft::{Settings, boot};

use crate::harness::{Buffer, GAP, Layout, runtime, words};

type Changes = &'static [(&'static str, &'static str)];
const AT_ONCE: Changes = &[("WEFT_COLL_SHARED_AFTER", "0")];
const NO_BOARDS: Changes = &[("WEFT_COLL_SHARED_AFTER", "0"), ("WEFT_COLL_BOARDS", "0")];
/// Uneven hosts, a rank on its own, and ranks that are dealt out in turn.
const LAYOUTS: [&str; 4] = ["aab", "abbbcc", "abcabca", "aaaaabbbc"];

/// Runs a rank for each letter of `hosts`, on the host of that name.
fn on(hosts: &str, changes: Changes, body: impl Fn(&Communicator) + Clone + Send + 'static) {
    let (report, reports) = mpsc::channel();
    for (bootstrap, host) in boot::in_process(hosts.len() as u32).into_iter().zip(hosts.chars()) {
        let (report, body) = (report.clone(), body.clone());
        let rank = thread::spawn(move || {
            let (mut settings, host) = (Settings::default(), host.to_string());
            let own = [("WEFT_TRANSPORT", "shm"), ("WEFT_SPIN", "0s"), ("WEFT_COLL_GROUP", &host)];
            own.iter().chain(changes).for_each(|(name, to)| settings.set(name, to).unwrap());
            let started = Runtime::join(Builder::default().settings(settings), bootstrap).unwrap();
            body(&started.world);
            // It fails only where a test has ended a rank.
            let _ = runtime(&started.world).finalize(&started.world);
        });
        thread::spawn(move || report.send(rank.join().is_ok()));
    }
    for _ in hosts.chars() {
        let passed = reports.recv_timeout(Duration::from_secs(120));
        assert!(passed.expect("the job hangs"), "a rank of {hosts} failed");
    }
}

/// Composes the maps `x -> a x + b` whose 16-bit `a` and `b` make up a word. It does not commute.
fn compose(left: u32, right: u32) -> u32 {
    let (a, b, c, d) = (left >> 16, left & 0xffff, right >> 16, right & 0xffff);
    (a * c) << 16 | (a * d + b) & 0xffff
}

fn operand(rank: u32, count: usize) -> impl Iterator<Item = u32> {
    (0..count as u32).map(move |at| (at + 77 * rank + 1).wrapping_mul(0x9e37_79b9) | 1 << 16)
}

fn check_reduction(
    comm: &Communicator,
    count: usize,
    layout: Layout,
    case: u32,
    root: Option<u32>,
) {
    let (own, in_place) = (case & 1 == 0, case & 2 == 0);
    let (stride, offset) = if matches!(layout, Layout::Spaced) { (3, 1) } else { (1, 0) };
    let function = move |left: *const u8, right: *mut u8, count: u64| {
        for at in (0..count as usize).map(|item| item * stride + offset) {
            // SAFETY: both hold `count` items of this layout.
            unsafe {
                let right = right.cast::<u32>().add(at);
                *right = compose(*left.cast::<u32>().add(at), *right);
            }
        }
    };
    let op = if own { Op::User(&function) } else { Operation::Sum.into() };
    let receives = root.is_none_or(|root| root == comm.rank());
    let (send, blank) =
        (Buffer::new(layout, operand(comm.rank(), count)), Buffer::blank(layout, count));
    let (receive, send) = if in_place && receives { (&send, None) } else { (&blank, Some(&send)) };
    match root {
        Some(root) => raw::reduce(comm, receive.operands(send), op, root.into()).unwrap(),
        None => raw::allreduce(comm, receive.operands(send), op).unwrap(),
    }
    let mut expected: Vec<_> =
        if receives { operand(0, count).collect() } else { vec![GAP; count] };
    for rank in (1..comm.size()).filter(|_| receives) {
        for (value, next) in expected.iter_mut().zip(operand(rank, count)) {
            *value = if own { compose(*value, next) } else { value.wrapping_add(next) };
        }
    }
    assert!(receive.values() == expected, "{count} {layout:?}, case {case}, root {root:?}");
}

fn check_bcast(comm: &Communicator, count: usize, layout: Layout, root: u32) {
    let data = words(root, 1, count);
    let buffer =
        Buffer::new(layout, if comm.rank() == root { data.clone() } else { vec![0; count] });
    raw::bcast(comm, buffer.sink(), root.into()).unwrap();
    assert!(buffer.values() == data, "{count} {layout:?} from {root}");
}

fn check_alltoall(comm: &Communicator, count: usize, layout: Layout, in_place: bool) {
    let (rank, size) = (comm.rank(), comm.size());
    let send = Buffer::new(layout, (0..size).flat_map(|to| words(rank, to, count)));
    let blank = Buffer::blank(Layout::Dense, count * size as usize);
    let receive = if in_place { &send } else { &blank };
    raw::alltoall(comm, (!in_place).then(|| send.blocks(comm)), receive.blocks(comm)).unwrap();
    assert!(receive.values().into_iter().eq((0..size).flat_map(|from| words(from, rank, count))));
}

/// Rank 1 has `count` words, and the others few or none.
fn check_allgather(comm: &Communicator, count: usize, layout: Layout) {
    let counts: Vec<_> =
        (0..comm.size().into()).map(|r| if r == 1 { count as u64 } else { r % 3 * 150 }).collect();
    let starts: Vec<_> =
        (0..counts.len()).map(|r| counts[..r].iter().sum::<u64>() as i64).collect();
    let block = |rank: u32| words(rank, 0, counts[rank as usize] as usize);
    let send = Buffer::dense(block(comm.rank()));
    let receive = Buffer::blank(layout, counts.iter().sum::<u64>() as usize);
    raw::allgather(comm, Some(send.source()), receive.varying(&counts, &starts)).unwrap();
    assert!(receive.values().into_iter().eq((0..comm.size()).flat_map(block)));
}

/// Nothing, a slot's worth, and just more, from every root.
fn check_short(comm: &Communicator) {
    for (case, count) in (0..).zip([0, 1, 248, 249, 2100]) {
        let layout = |turn: u32| [Layout::Dense, Layout::Spaced][turn as usize % 2];
        for root in (0..comm.size()).filter(|root| count < 2 || (root + case) % 4 == 0) {
            check_bcast(comm, count, layout(root), root);
            check_reduction(comm, count, layout(root / 4), case + root, Some(root));
        }
        check_reduction(comm, count, layout(case), 0, None);
        check_reduction(comm, count, layout(case + 1), 3, None);
        check_alltoall(comm, count / 8, layout(case), case % 3 == 0);
        check_allgather(comm, count, layout(case));
    }
}

/// More than a bank, by an odd amount.
fn check_long(comm: &Communicator) {
    let (count, last) = (100_003, comm.size() - 1);
    for (case, layout) in [(0, Layout::Spaced), (3, Layout::Dense), (1, Layout::Spaced)] {
        check_bcast(comm, count, layout, case % comm.size());
        check_reduction(comm, count, layout, case, None);
    }
    check_reduction(comm, count, Layout::Dense, 1, Some(last));
    check_alltoall(comm, count / comm.size() as usize, Layout::Dense, false);
    check_alltoall(comm, count / comm.size() as usize, Layout::Spaced, true);
    check_allgather(comm, count, Layout::Dense);
}

#[test]
fn one_host_matches_a_reference_at_every_size_and_root() {
    (1..=9).chain([16, 17]).for_each(|size| on(&"a".repeat(size), AT_ONCE, check_short));
}

#[test]
fn uneven_hosts_match_a_reference_with_boards_and_without() {
    LAYOUTS.into_iter().for_each(|hosts| on(hosts, AT_ONCE, check_short));
    on(LAYOUTS[1], NO_BOARDS, check_short);
}

#[test]
fn long_data_passes_in_steps() {
    ["aa", "aaaaa", "aabb"].into_iter().for_each(|hosts| on(hosts, AT_ONCE, check_long));
    on("aaab", NO_BOARDS, check_long);
}

#[test]
fn nobody_leaves_a_barrier_before_all_have_come() {
    for hosts in ["aaaaa", "abcabca"] {
        let arrivals = Arc::new(AtomicU32::new(0));
        on(hosts, &[], move |world| {
            for round in 1..=60 {
                arrivals.fetch_add(1, SeqCst);
                world.barrier().unwrap();
                assert!(arrivals.load(SeqCst) >= round * world.size());
            }
        });
    }
}

/// A sum whose bits depend on how it is bracketed.
fn inexact_sum(comm: &Communicator, count: usize) -> Vec<u32> {
    let value = |word: u32| (word as f32).powi(2) * if word & 64 == 0 { 1.0 } else { -1.0 };
    let mut values: Vec<_> = operand(comm.rank(), count).map(value).collect();
    let float = Primitive::Float.datatype();
    // SAFETY: the vector holds that many floats.
    let operands = unsafe { Operands::new(None, values.as_mut_ptr().cast(), count as u64, float) };
    raw::allreduce(comm, operands, Operation::Sum.into()).unwrap();
    values.into_iter().map(f32::to_bits).collect()
}

#[test]
fn an_allreduce_has_the_same_bits_with_a_board_and_without() {
    for hosts in ["aaa", "aaaaaa", "aaaaabbb"] {
        let first = Arc::new(Mutex::new(None));
        for changes in [AT_ONCE, NO_BOARDS] {
            let first = Arc::clone(&first);
            on(hosts, changes, move |world| {
                let sums = [50, 9000, 100_000].map(|count| inexact_sum(world, count));
                assert!(*first.lock().unwrap().get_or_insert_with(|| sums.clone()) == sums);
            });
        }
    }
}

/// A rank that receives from a board needs nothing of the others, but one in a tree of messages
/// waits for its parent. So this ends only if the broadcast goes through a board.
fn bcast_that_needs_a_board(comm: &Communicator, last_is_done: &AtomicU32, round: u32) {
    comm.barrier().unwrap();
    let last = comm.size() - 1;
    while ![0, last].contains(&comm.rank()) && last_is_done.load(SeqCst) < round {
        thread::sleep(Duration::from_micros(200));
    }
    check_bcast(comm, 1, Layout::Dense, 0);
    last_is_done.fetch_max(if comm.rank() == last { round } else { 0 }, SeqCst);
}

#[test]
fn boards_run_out_on_every_rank_at_once_and_come_back() {
    let done = Arc::new(AtomicU32::new(0));
    on("aaaa", &[("WEFT_COLL_SHARED_AFTER", "0"), ("WEFT_COLL_BOARDS", "2")], move |world| {
        for round in 1..=3 {
            let first = world.duplicate().unwrap();
            bcast_that_needs_a_board(&first, &done, round);
            // Only rank 2 has no board to spare for the second.
            let kept = (world.rank() == 2).then_some(first);
            let second = world.duplicate().unwrap();
            check_reduction(&second, 300, Layout::Dense, 0, None);
            drop((kept, second));
        }
    });
}

#[test]
fn many_can_be_under_way_and_be_waited_for_in_any_order() {
    for hosts in ["aaa", "aabb"] {
        on(hosts, &[], |world| {
            let (rank, size, runtime) = (world.rank(), world.size(), runtime(world));
            let count = |at: u32| if at.is_multiple_of(19) { 70_000 } else { at as usize * 9 };
            let buffers: Vec<_> =
                (0..60).map(|at| Buffer::dense(vec![at + rank; count(at)])).collect();
            let start = |(at, buffer): (u32, &Buffer)| {
                let collective = match at % 3 {
                    0 => Collective::Allreduce(buffer.operands(None), Operation::Max.into()),
                    _ => Collective::Bcast(buffer.sink(), (size - 1).into()),
                };
                // SAFETY: it has no function of the user's.
                unsafe { collective.keep(None) }.start(world).unwrap()
            };
            let mut requests: Vec<_> = (0..).zip(&buffers).map(start).collect();
            check_reduction(world, 3, Layout::Dense, 0, None);
            requests.rotate_left(17 * rank as usize);
            for request in requests.into_iter().rev() {
                runtime.wait(request).into_result().unwrap();
            }
            for (at, buffer) in (0..).zip(&buffers) {
                assert!(buffer.values() == vec![at + size - 1; count(at)]);
            }
        });
    }
}

#[test]
fn persistent_ones_can_be_started_in_different_orders() {
    on("aaa", &[], |world| {
        let (rank, runtime) = (world.rank(), runtime(world));
        let sends = [5, 400, 9000].map(|count| Buffer::dense(vec![rank + 1; count]));
        let sums = [5, 400, 9000].map(|count| Buffer::blank(Layout::Dense, count));
        let mut requests = [0, 1, 2].map(|at| {
            let sum =
                Collective::Allreduce(sums[at].operands(Some(&sends[at])), Operation::Sum.into());
            // SAFETY: it has no function of the user's.
            unsafe { sum.keep(None) }.persist(world).unwrap()
        });
        for round in 0..24_u32 {
            sends.iter().for_each(|send| send.sink().write(0, &round.to_ne_bytes()));
            requests.rotate_left(rank as usize);
            requests.iter().for_each(|&request| runtime.start(request).unwrap());
            for request in requests {
                runtime.wait(request).into_result().unwrap();
            }
            for values in sums.each_ref().map(Buffer::values) {
                assert!(values[0] == 3 * round && values[1..].iter().all(|&sum| sum == 6));
            }
        }
    });
}

#[test]
fn a_root_that_runs_ahead_overwrites_nothing() {
    on("aaa", AT_ONCE, |world| {
        for count in [1, 300] {
            world.barrier().unwrap();
            thread::sleep(Duration::from_millis(20 * u64::from(world.rank())));
            (0..40).for_each(|more| check_bcast(world, count + more, Layout::Dense, 0));
        }
    });
}

#[test]
fn sizes_that_differ_are_an_error_and_the_next_call_works() {
    for hosts in ["aaa", "aabb"] {
        on(hosts, AT_ONCE, |world| {
            let (odd, size) = (world.rank() == 1, world.size() as usize);
            for (most, one) in [(1, 2), (2, 0), (1, 90_000), (90_000, 1), (90_000, 90_001)] {
                let count = if odd { one } else { most };
                let (buffer, sum) = (Buffer::dense(vec![1; count]), Operation::Sum.into());
                let blocks = Buffer::dense(vec![1; count * size]);
                assert!(raw::allreduce(world, buffer.operands(None), sum).is_err());
                assert!(raw::alltoall(world, None, blocks.blocks(world)).is_err());
                assert!(raw::allgather(world, None, blocks.blocks(world)).is_err());
                assert_eq!(raw::bcast(world, buffer.sink(), Rank::from(0u32)).is_err(), odd);
                let result = Buffer::dense(vec![1; count]);
                let reduced = raw::reduce(world, result.operands(Some(&buffer)), sum, 2u32.into());
                assert!(reduced.is_err() || world.rank() != 2);
                check_reduction(world, 300, Layout::Dense, 0, None);
            }
        });
    }
}

#[test]
fn an_item_too_large_for_a_bank_goes_by_messages() {
    on("aaa", AT_ONCE, |world| {
        const WORDS: usize = 20_000;
        let item = Datatype::contiguous(WORDS as u64, Primitive::Uint32.datatype()).unwrap();
        // SAFETY: each holds one item.
        let first =
            |left: *const u8, right: *mut u8, _| unsafe { right.copy_from(left, 4 * WORDS) };
        let mut data = words(world.rank(), 1, WORDS);
        // SAFETY: the vector holds one item.
        let operands = unsafe { Operands::new(None, data.as_mut_ptr().cast(), 1, &item) };
        raw::allreduce(world, operands, Op::User(&first)).unwrap();
        assert!(data == words(0, 1, WORDS));
    });
}

#[test]
fn a_waiter_fails_when_a_rank_dies() {
    on("aaaa", AT_ONCE, |world| {
        world.barrier().unwrap();
        if world.rank() == 3 {
            thread::sleep(Duration::from_millis(50));
            return runtime(world).shut_down(Error::new(ErrorClass::Other, "it dies"));
        }
        assert_eq!(world.barrier().unwrap_err().class(), ErrorClass::ProcAborted);
    });
}

#[test]
fn a_waiter_receives_messages_meanwhile() {
    on("aa", AT_ONCE, |world| {
        world.barrier().unwrap();
        // Rank 0 comes to the barrier only once rank 1, which waits there, has taken its message.
        if world.rank() == 0 {
            world.send(&vec![7_u8; 1 << 20][..], 1, 0).unwrap();
            return world.barrier().unwrap();
        }
        let request = world.irecv(vec![0_u8; 1 << 20], 0, 0).unwrap();
        world.barrier().unwrap();
        assert!(request.wait().is_ok_and(|(data, _)| data == vec![7; 1 << 20]));
    });
}
