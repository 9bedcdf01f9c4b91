//! What the user reads when a Rust program hangs. The C API's tests have many more scenes.

use weft::endpoint;
use weft::mpi::{Mpi, Result};

use crate::harness::{is_rank, launch, text};

/// Runs `main` in two ranks, and checks the status and the report, whose times are left out.
fn assert_ends(main: fn() -> Result<()>, status: i32, lines: &[(&str, &str)]) {
    if is_rank() {
        // SAFETY: the only other thread is the harness's, which holds no lock while it waits. It
        // could call MPI for all that Weft knows, so the rank is a child without it.
        if unsafe { libc::fork() } == 0 {
            main().unwrap();
        }
        loop {
            std::thread::park();
        }
    }
    let output = launch(2);
    let report = text(&output.stderr);
    for (start, end) in lines {
        assert!(report.lines().any(|it| it.starts_with(start) && it.ends_with(end)), "{report}");
    }
    assert_eq!(output.status.code(), Some(status), "{report}");
}

#[test]
fn a_deadlock_ends_the_job_by_default() {
    let main = || {
        Mpi::run(|world| match world.rank() {
            0 => world.send(&[1u32, 2, 3], 1, 8).and_then(|()| world.barrier()),
            _ => world.recv(&mut 0, 0, 7).map(drop),
        })
    };
    let lines = [
        ("rank 0  MPI_Barrier on MPI_COMM_WORLD, ", " s; waiting for rank 1"),
        ("rank 1  MPI_Recv(source 0, tag 7) on MPI_COMM_WORLD", "from 0: tag 8, 12 bytes"),
        ("deadlock: 0 -> 1 -> 0", ""),
    ];
    assert_ends(main, 1, &lines);
}

#[test]
fn futures_are_reported_and_never_taken_for_a_deadlock() {
    let main = || {
        let settings = endpoint::Builder::default().set("WEFT_TIMEOUT", "2s");
        Mpi::builder().endpoint(settings).run(|world| {
            let receive = world.irecv(vec![0u8], 1 - world.rank(), 4)?;
            let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
            executor.block_on(async { Ok(receive.await.map(drop)?) })
        })
    };
    assert_ends(main, 124, &[("rank 1  await(source 0, tag 4) on MPI_COMM_WORLD, ", " s")]);
}
