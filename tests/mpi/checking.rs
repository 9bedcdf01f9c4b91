//! `--check` and `--profile` on Rust programs. The C API's tests have each diagnosis.

use weft::endpoint;
use weft::mpi::{Collective, Communicator, Mpi, Result, ops, wait_all};

use crate::harness::{is_rank, launch_with, text};

/// The job's status, and what it wrote to standard error. `None` in a rank.
fn run(option: &str, body: fn(&Communicator) -> Result<()>) -> Option<(Option<i32>, String)> {
    if is_rank() {
        // Finalizing is left to the exit, where a finding must still fail the job.
        body(&Mpi::init().unwrap().world()).unwrap();
        return None;
    }
    let output = launch_with(&[option], 2);
    Some((output.status.code(), text(&output.stderr).into()))
}

fn finds(words: &[&str], body: fn(&Communicator) -> Result<()>) {
    let Some((status, errors)) = run("--check", body) else { return };
    assert!(
        status == Some(1) && words.iter().all(|it| errors.contains(it)),
        "{status:?}\n{errors}"
    );
}

#[test]
fn numbers_of_another_kind_are_found() {
    let words =
        ["rank 0: MPI_Send(tag 7) sends 2 f64", "rank 1: MPI_Irecv(source 0, tag 7)", "2 u64"];
    finds(&words, |world| match world.rank() {
        0 => world.send(&[0.5, 1.5], 1, 7),
        _ => Ok(world.irecv(vec![0_u64; 2], 0, 7)?.wait().map(drop)?),
    });
}

#[test]
fn different_collectives_are_found() {
    finds(&["rank 0: MPI_Allreduce(MPI_SUM)", "rank 1: MPI_Ibarrier"], |world| {
        match world.rank() {
            0 => world.allreduce(&mut [1], ops::Sum),
            _ => Ok(Collective::barrier().start(world)?.wait().map(drop)?),
        }
    });
}

#[test]
fn bytes_structs_and_requests_seen_complete_are_innocent() {
    let outcome = run("--check", |world| {
        let other = 1 - world.rank();
        world.sendrecv(&[0.5_f64], (other, 0), &mut [0_u8; 8], (other, 0))?;
        world.sendrecv(&[[1_usize; 2]], (other, 0), &mut vec![0_u64; 3], (other, 0))?;
        world.sendrecv(&std::num::Wrapping(1_i32), (other, 0), &mut 0.0_f32, (other, 0))?;
        let requests = [world.isend([1], other, 1)?, world.irecv([0], other, 1)?];
        wait_all(&requests)?;
        std::mem::forget(requests);
        drop(world.irecv([0], other, 2)?);
        let mut rounds = Collective::broadcast(vec![0; world.rank() as usize], 0).init(world);
        rounds.buffer_mut()?.resize(2, 0);
        rounds.start().and_then(|()| rounds.wait())?;
        world.allgatherv(&vec![1.5; world.rank() as usize]).map(drop)
    });
    outcome.into_iter().for_each(|outcome| assert_eq!(outcome, (Some(0), String::new())));
}

#[test]
fn a_finding_fails_a_job_of_threads() {
    let checked = |_| Mpi::builder().endpoint(endpoint::Builder::default().set("WEFT_CHECK", "on"));
    let job = Mpi::threads_with(2, checked, |world| match world.rank() {
        0 => world.send(&1, 1, 0),
        _ => Ok(()),
    });
    assert_eq!(job.unwrap_err().to_string(), "check: rank 1 found 1 mistake");
}

#[test]
fn a_profile_names_calls_as_the_standard_does() {
    let outcome = run("--profile", |world| {
        for _ in 0..50 {
            world.send(&1_u64, 1 - world.rank(), 0)?;
            world.recv_value::<u64>(1 - world.rank(), 0)?;
            world.barrier()?;
        }
        Ok(())
    });
    let Some((status, report)) = outcome else { return };
    let report = report.split_whitespace().collect::<Vec<_>>().join(" ");
    let words =
        ["MPI_Send 100 ", "% 800 B - ", "MPI_Recv 100 ", "MPI_Barrier 100 ", "MPI_Finalize 2 "];
    assert!(status == Some(0) && words.iter().all(|it| report.contains(it)), "{report}");
}
