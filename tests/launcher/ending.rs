//! How a job ends: its status, its one line, and that nothing is left.

use std::os::unix::process::ExitStatusExt;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::harness::*;

/// Prints the ids of a child, of one that left the session, and of the rank.
const FAMILY: &str = "sleep 100 & child=$!; setsid sleep 100 & echo $child $! $$";

#[test]
fn a_failure_after_finalize_lets_the_others_finish() {
    let job = "init; barrier; finalize; rank 2 && exit 7; sleep 1.2; echo done; exit 5";
    let printed = run(&mut script(3, job)).failed(7, "rank 2 exited with status 7");
    assert_eq!(printed, "done\ndone\n");
}

#[test]
fn a_rank_that_leaves_early_never_hangs_the_rest() {
    for (job, status, text) in [
        ("init; rank 1 && exit 9; barrier", 9, "rank 1 exited with status 9 without"),
        ("init; rank 1 && exit 0; barrier", 1, "without calling MPI_Finalize"),
        ("rank 1 && exit 0; init; barrier", 1, "rank 1 exited without calling MPI_Init"),
        ("rank 1 && exit 3; sleep 100", 3, "rank 1 exited with status 3"),
        ("init; rank 1 && finalize && exit; barrier", 1, "rank 1 exited after MPI_Finalize"),
        ("init; rank 1 && exec {PMI_FD}>&-; sleep 100", 1, "rank 1 left the job"),
        ("rank 1 && echo hello >&$PMI_FD; sleep 100", 1, "rank 1 wrote \"hello\""),
    ] {
        run(&mut script(3, job)).failed(status, text);
    }
}

#[test]
fn a_killed_rank_is_named_and_even_stubborn_ranks_end() {
    let job = format!("trap '' TERM; init; {FAMILY} $PMI_RANK; wait");
    let mut job = Job::start(&mut script(3, &job));
    let mut lines: Vec<_> = (0..3).map(|_| job.line()).collect();
    lines.sort_by_key(|line| line.chars().last());
    let pids: Vec<_> = lines.iter().map(|line| parse_pids(&line[..line.len() - 1])).collect();
    kill_process(pids[1][2], Signal::KILL).unwrap();
    job.finish().failed(137, "rank 1 was killed by signal 9 (SIGKILL)");
    assert!(all_gone(&pids.concat()));
}

#[test]
fn a_program_killed_under_a_wrapper_is_explained() {
    let job = "exec 2>&-; init; rank 0 && sleep 100; sh -c 'kill -9 $$'; exit $?";
    run(&mut script(2, job)).failed(137, "signal 9 (SIGKILL)");
}

#[test]
fn a_job_that_succeeds_leaves_nothing_either() {
    let printed = run(&mut script(2, FAMILY)).succeeded();
    assert!(all_gone(&parse_pids(&printed)));
}

#[test]
fn sigkill_of_the_launchers_process_group_leaves_nothing() {
    let mut job = Job::start(&mut script(3, &format!("trap '' TERM; {FAMILY} $PPID; wait")));
    let pids = job.pids(3);
    kill_process_group(Pid::from_child(&job.child), Signal::KILL).unwrap();
    assert_eq!(job.child.wait().unwrap().signal(), Some(9));
    eventually(|| all_gone(&pids));
}

#[test]
fn sigkill_of_the_agent_leaves_nothing() {
    let mut job = Job::start(&mut script(2, &format!("{FAMILY} $PPID; wait")));
    let pids = job.pids(2);
    kill_process(pids[3], Signal::KILL).unwrap();
    job.finish().failed(1, "agent");
    assert!(all_gone(&pids));
}

#[test]
fn killing_the_launcher_by_name_would_spare_the_agent() {
    let job = r"tr -d '\0' </proc/$PPID/cmdline; cat /proc/$PPID/comm";
    assert_eq!(run(&mut script(1, job)).succeeded(), "rank-agentrank-agent\n");
}

#[test]
fn ranks_die_even_if_both_launcher_processes_are_killed() {
    let mut job = Job::start(&mut script(2, "echo $PPID $$; exec sleep 100"));
    let pids = job.pids(2);
    job.signal(Signal::STOP);
    kill_process(pids[0], Signal::KILL).unwrap();
    job.signal(Signal::KILL);
    eventually(|| all_gone(&pids));
}

#[test]
fn the_status_survives_an_inherited_ignore_of_sigchld() {
    let job = "trap '' CHLD; exec $WEFT run -n 2 sh -c 'exit $((PMI_RANK * 4))'";
    run(&mut shell(job)).failed(4, "rank 1");
}
