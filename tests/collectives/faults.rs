//! Bad arguments, sizes that disagree, and ranks that go away.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Barrier;

use weft::datatype::{Primitive, Sink, Source};
use weft::mpi::raw::{self, Blocks, Collective, Op, Operation, SendMode};
use weft::mpi::{Communicator, Error, ErrorClass, Rank, Result};

use crate::harness::{Buffer, GAP, bare_job, job, runtime, words};

const SUM: Op<'static> = Op::Predefined(Operation::Sum);

fn class(result: Result<()>) -> ErrorClass {
    result.unwrap_err().class()
}

/// The sum of `value` over the ranks, which also shows that the communicator still works.
fn total(comm: &Communicator, value: u32) -> u32 {
    let buffer = Buffer::dense([value]);
    raw::allreduce(comm, buffer.operands(None), SUM).unwrap();
    buffer.values()[0]
}

#[test]
fn a_bad_root_is_refused() {
    job(2, |world| {
        let (own, all) = (Buffer::dense([1]), Buffer::dense([0; 2]));
        let blocks = Some(all.blocks(world));
        for root in [2.into(), (-1).into(), Rank::ANY, Rank::NULL] {
            let results = [
                raw::bcast(world, own.sink(), root),
                raw::reduce(world, own.operands(None), SUM, root),
                raw::gather(world, Some(own.source()), blocks, root),
                raw::gatherv(world, Some(own.source()), blocks, root),
                raw::scatter(world, blocks, Some(own.sink()), root),
                raw::scatterv(world, blocks, Some(own.sink()), root),
            ];
            assert_eq!(results.map(class), [ErrorClass::Root; 6]);
        }
        assert_eq!(total(world, 1), 2);
    });
}

/// Each rank in turn has the second of a pair of counts, and the others the first.
pub fn check_mismatches(world: &Communicator, counts: &[(usize, usize)]) {
    let (rank, size) = (world.rank(), world.size());
    for (odd, (usual, unusual)) in
        (0..size).flat_map(|odd| counts.iter().map(move |&pair| (odd, pair)))
    {
        let count = if rank == odd { unusual } else { usual };
        let blank = || Buffer::dense(vec![GAP; count]);
        let (ones, many) =
            (Buffer::dense(vec![1; count]), Buffer::dense(vec![1; count * size as usize]));
        let check = |call: &dyn Fn(&Buffer) -> Result<()>, expected: Option<u32>| {
            let output = blank();
            let result = call(&output);
            match (&result, expected) {
                (Err(error), _) => {
                    assert!(matches!(error.class(), ErrorClass::Truncate | ErrorClass::Count))
                }
                (Ok(()), Some(value)) => assert!(output.values() == vec![value; count]),
                (Ok(()), None) => {}
            }
            assert!(total(world, result.is_err().into()) > 0, "no rank noticed");
        };
        check(&|out| raw::allreduce(world, out.operands(Some(&ones)), SUM), Some(size));
        check(
            &|out| raw::reduce(world, out.operands(Some(&ones)), SUM, 0.into()),
            (rank == 0).then_some(size),
        );
        check(&|out| raw::scan(world, out.operands(Some(&ones)), SUM), Some(rank + 1));
        check(
            &|out| raw::bcast(world, if rank == 0 { &ones } else { out }.sink(), 0.into()),
            (rank > 0).then_some(1),
        );
        check(
            &|out| raw::scatter(world, Some(many.blocks(world)), Some(out.sink()), 0.into()),
            Some(1),
        );
        check(
            &|_| raw::gather(world, Some(ones.source()), Some(many.blocks(world)), 0.into()),
            None,
        );
        check(&|_| raw::allgather(world, Some(ones.source()), many.blocks(world)), None);
        check(&|_| raw::alltoall(world, None, many.blocks(world)), None);
        check(
            &|out| raw::exscan(world, out.operands(Some(&ones)), SUM),
            (rank > 0).then_some(rank),
        );
        check(&|_| Collective::ReduceScatter(many.operands(None), SUM, None).run(world), None);
    }
}

#[test]
fn sizes_that_disagree_fail_and_give_no_wrong_answer() {
    // The long ones are past the eager limit, and lie on both sides of a change of algorithm.
    let counts = [(2, 3), (3, 2), (0, 1), (1, 0), (5000, 10_000), (10_000, 5000), (9000, 9001)];
    [2, 3, 4, 6]
        .into_iter()
        .for_each(|size| job(size, move |world| check_mismatches(world, &counts)));
}

#[test]
fn one_ranks_bad_buffer_leaves_nobody_waiting() {
    job(4, |world| {
        let (rank, own, all) = (world.rank(), Buffer::dense([1]), Buffer::dense([0; 4]));
        let no_blocks = raw::scatter(world, None, Some(own.sink()), 0.into());
        assert_eq!(
            class(no_blocks),
            if rank == 0 { ErrorClass::Buffer } else { ErrorClass::Count }
        );

        let send = Buffer::dense([1]);
        let in_place =
            raw::reduce(world, own.operands((rank != 3).then_some(&send)), SUM, 0.into());
        let expected =
            [Some(ErrorClass::Count), None, Some(ErrorClass::Count), Some(ErrorClass::Buffer)];
        assert_eq!(in_place.err().map(|error| error.class()), expected[rank as usize]);

        assert_eq!(class(raw::allgather(world, None, all.varying(&[1], &[0]))), ErrorClass::Arg);
        let int = Primitive::Int.datatype();
        // SAFETY: blocks that overflow are refused before they are used.
        let overflowing = unsafe {
            let base = std::ptr::null();
            [
                Blocks::uniform(base, 1 << 60, int),
                Blocks::varying(base, &[1; 4], &[i64::MAX; 4], int),
            ]
        };
        for blocks in overflowing {
            assert_eq!(class(raw::alltoall(world, None, blocks)), ErrorClass::Count);
        }
        assert_eq!(total(world, 1), 4);
    });
}

#[test]
fn a_failed_collective_leaves_its_buffers_alone() {
    static STEP: Barrier = Barrier::new(3);
    bare_job(3, |world| {
        let (rank, count) = (world.rank(), 100_000);
        let (own, all) = (Buffer::dense(vec![GAP; count]), Buffer::dense(words(0, 0, 3 * count)));
        let scatter = || raw::scatterv(world, Some(all.blocks(world)), Some(own.sink()), 0.into());
        // Rank 1 waits on this, and so makes progress, until the root's call has returned.
        let to = if rank == 1 { 0.into() } else { Rank::NULL };
        let signal = raw::isend(world, &Source::empty(), to, 0.into(), SendMode::Synchronous);
        world.barrier().unwrap();
        STEP.wait();
        match rank {
            // The offer to rank 1 is still open when the send to rank 2 fails.
            0 => {
                assert_eq!(class(scatter()), ErrorClass::ProcAborted);
                raw::recv(world, Sink::empty(), 1.into(), 0.into()).into_result().unwrap();
            }
            1 => {
                runtime(world).wait(signal.unwrap()).into_result().unwrap();
                assert_eq!(class(scatter()), ErrorClass::ProcAborted);
                assert!(own.values() == vec![GAP; count], "the root's buffer was read too late");
            }
            _ => runtime(world).shut_down(Error::new(ErrorClass::Other, "gone")),
        }
        STEP.wait();
    });
}

#[test]
fn an_operation_that_panics_leaves_the_communicator_usable() {
    job(2, |world| {
        let buffer = Buffer::dense([1; 5000]);
        let op = Op::User(&|_, _, _| std::panic::resume_unwind(Box::new(())));
        let reduce = || raw::allreduce(world, buffer.operands(None), op);
        assert!(catch_unwind(AssertUnwindSafe(reduce)).is_err());
        assert_eq!(total(world, 1), 2);
    });
}
