//! Faults on other hosts, and what must not be taken for one.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::harness::*;
use crate::hosts::across;

const TIMEOUT: (&str, &str) = ("WEFT_PEER_TIMEOUT", "2s");
const PAST_THE_TIMEOUT: Duration = Duration::from_secs(3);

/// Starts ranks 0 and 1, the latter on `host`. Returns rank 1, its agent, the agent's keeper and
/// the tunnel, and then all processes that must not outlive the job.
fn start_on(host: &str) -> (Job, Vec<Pid>, Vec<Pid>) {
    let text = r#"setsid sleep 100 & read -r _ _ _ keeper _ </proc/$PPID/stat
        echo $$ $PPID $keeper $TUNNEL $!; wait"#;
    let mut job = Job::start(across(&format!("-H a,{host}"), text).env(TIMEOUT.0, TIMEOUT.1));
    let everything = job.pids(2);
    let is_second = |pids: &&[Pid]| {
        let environment = std::fs::read(format!("/proc/{}/environ", pids[0].as_raw_pid())).unwrap();
        environment.split(|&byte| byte == 0).any(|entry| entry == b"PMI_RANK=1")
    };
    (job, everything.chunks(5).find(is_second).unwrap().to_vec(), everything)
}

#[test]
fn whatever_is_killed_is_named_and_nothing_is_left() {
    for (victim, status, text) in [
        (0, 137, "rank 1 (b) was killed by signal 9"),
        (1, 1, "lost rank 1 (b): its agent, the parent of the ranks, was killed"),
        (2, 1, "lost rank 1 (b): its agent, the parent of the ranks, was killed"),
        (3, 1, "lost rank 1 (b): bash was killed by signal 9"),
    ] {
        let (job, victims, everything) = start_on("b");
        kill_process(victims[victim], Signal::KILL).unwrap();
        job.finish().failed(status, text);
        eventually(|| all_gone(&everything));
    }
}

#[test]
fn a_killed_launcher_leaves_nothing() {
    let (job, _, everything) = start_on("b");
    job.signal(Signal::KILL);
    eventually(|| all_gone(&everything));
}

#[test]
fn both_sides_of_a_silent_link_give_up() {
    let (job, victims, everything) = start_on("relayed");
    kill_process_group(victims[3], Signal::STOP).unwrap();
    job.finish().failed(1, "lost rank 1 (relayed): the host did not answer within 2s");
    eventually(|| all_gone(&everything));
}

#[test]
fn an_agent_that_hears_nothing_ends_its_ranks() {
    let (job, victims, _) = start_on("b");
    job.signal(Signal::STOP);
    eventually(|| all_gone(&victims[..1]));
    job.signal(Signal::CONT);
    job.finish().failed(1, "heard nothing from the launcher");
}

#[test]
fn a_suspended_job_outlasts_the_timeout() {
    let (job, victims, _) = start_on("b");
    job.signal(Signal::TSTP);
    eventually(|| state(victims[0]) == Some('T'));
    sleep(PAST_THE_TIMEOUT);
    job.signal(Signal::CONT);
    eventually(|| state(victims[0]) == Some('S'));
    job.signal(Signal::INT);
    job.finish().failed(130, "the job was ended by signal 2");
}

#[test]
fn a_blocked_reader_outlasts_the_timeout() {
    let job = Job::start(across("-H a,b", "seq 100000 399999").env(TIMEOUT.0, TIMEOUT.1));
    sleep(PAST_THE_TIMEOUT);
    assert_eq!(job.finish().succeeded().len(), 2 * 7 * 300_000);
}
