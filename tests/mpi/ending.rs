//! However a rank ends, the job does.

use std::process::Output;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::process::{Signal, getpid, kill_process};
use weft::mpi::{Communicator, Error, ErrorClass, Mpi, Result};

use crate::harness::{LARGE, class, in_time, is_rank, launch, pattern, text};

/// Runs `main` in three ranks, which exit as a program with that `main` would.
fn program(main: fn() -> Result<()>) -> Output {
    if is_rank() {
        let result = main().inspect_err(|error| eprintln!("Error: {error:?}"));
        std::process::exit(result.is_err().into());
    }
    launch(3)
}

/// Rank 1 does `act`, while the others wait for a message from it.
fn rank_one(world: &Communicator, act: impl FnOnce() -> Result<()>) -> Result<()> {
    if world.rank() == 1 { act() } else { world.recv(&mut 0, 1, 0).map(drop) }
}

#[test]
fn dropping_finalizes_and_delivers_what_was_sent() {
    let output = program(|| {
        let mpi = Mpi::init()?;
        let world = mpi.world();
        if world.rank() == 0 {
            return (1..3).try_for_each(|to| world.bsend(&pattern(LARGE, 0), to, 0));
        }
        std::thread::sleep(Duration::from_millis(100));
        assert!(world.recv_vec::<u8>(0, 0)?.0 == pattern(LARGE, 0));
        Ok(())
    });
    assert_eq!((output.status.code(), text(&output.stderr)), (Some(0), ""));
}

#[cfg(target_env = "gnu")]
#[test]
fn an_early_error_from_main_ends_the_job() {
    let output = program(|| {
        let mpi = Mpi::init()?;
        rank_one(&mpi.world(), || Err(Error::new(ErrorClass::Other, "no input file")))
    });
    let stderr = text(&output.stderr);
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr.contains("no input file") && stderr.contains("rank 1 exited"), "{stderr}");
}

#[test]
fn a_panic_ends_the_job() {
    let output = program(|| Mpi::run(|world| rank_one(world, || panic!("on purpose"))));
    assert_eq!(output.status.code(), Some(101));
    assert!(text(&output.stderr).contains("on purpose"));
}

#[test]
fn abort_gives_its_status() {
    let output = program(|| Mpi::run(|world| rank_one(world, || world.abort(42))));
    assert_eq!(output.status.code(), Some(42));
}

#[test]
fn killing_a_rank_ends_the_job_at_once_with_one_line() {
    fn now() -> f64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
    }
    let output = program(|| {
        Mpi::run(|world| {
            world.barrier()?;
            rank_one(world, || {
                println!("\nkilled at {}", now());
                kill_process(getpid(), Signal::KILL)
                    .map_err(|error| Error::new(ErrorClass::Other, error))
            })
        })
    });
    let killed = text(&output.stdout).lines().find_map(|line| line.strip_prefix("killed at "));
    assert!(now() - killed.unwrap().parse::<f64>().unwrap() < 2.0);
    let lines = text(&output.stderr).lines().filter(|line| line.starts_with("weft:"));
    let lines: Vec<_> = lines.collect();
    assert!(
        matches!(lines[..], [line] if line.contains("rank 1 was killed by signal 9")),
        "{lines:?}"
    );
    assert_eq!(output.status.code(), Some(137));
}

#[test]
fn a_failing_thread_rank_ends_the_others_and_is_the_one_reported() {
    for _ in 0..20 {
        let job = || Mpi::threads(4, |world| rank_one(world, || world.send(&0, 0, -1)));
        assert_eq!(class(in_time(job)), ErrorClass::Tag);
    }
}

#[test]
fn a_failing_thread_rank_ends_sends_to_it_and_finalizing() {
    for round in 0..40 {
        let body = move |world: &Communicator| match world.rank() {
            0 => world.send(&0, 0, -1),
            1 => world.ssend(&pattern(LARGE * (round % 2), 0), 0, 0),
            _ => Ok(()),
        };
        assert_eq!(class(in_time(move || Mpi::threads(3, body))), ErrorClass::Tag);
    }
}

#[test]
fn calls_fail_after_finalize() {
    in_time(|| {
        let world = Mpi::threads(2, |world| Ok(world.clone())).unwrap().remove(0);
        for rank in [0, 1] {
            assert!(world.ssend(&0, rank, 0).is_err());
            assert!(world.recv(&mut 0, rank, 0).is_err());
            assert!(world.probe(rank, 0).is_err());
        }
        assert!(world.barrier().is_err());
    });
}

#[test]
fn a_transfer_cut_short_by_a_failure_stops_using_its_buffer() {
    static WRITTEN_LATE: AtomicBool = AtomicBool::new(false);
    for round in (0..30).step_by(4) {
        let body = move |world: &Communicator| {
            let (other, data) = (1 - world.rank(), vec![1u8; 8 * LARGE]);
            let _send = world.isend(data, other, 0)?;
            let receive = world.irecv(vec![0u8; 8 * LARGE], other, 0)?;
            if world.rank() == 0 {
                (0..round).for_each(|_| _ = receive.test());
                return world.send(&0, 0, -1);
            }
            let mut buffer = receive.wait().map_or_else(|failed| failed.buffer, |done| done.0);
            buffer.fill(2);
            std::thread::sleep(Duration::from_millis(2));
            WRITTEN_LATE.fetch_or(buffer != vec![2; 8 * LARGE], Relaxed);
            Ok(())
        };
        assert_eq!(class(in_time(move || Mpi::threads(2, body))), ErrorClass::Tag);
        assert!(!WRITTEN_LATE.load(Relaxed));
    }
}
