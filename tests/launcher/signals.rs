//! Signals sent to the launcher.

use rustix::process::{Pid, Signal};

use crate::harness::*;

/// Bash runs traps between commands. It would also report each `sleep` that a signal ends.
const WAIT: &str = "exec 2>&-; echo ready; while :; do sleep 0.02; done";

fn ready(mut job: Job, ranks: usize) -> Job {
    (0..ranks).for_each(|_| assert_eq!(job.line(), "ready"));
    job
}

#[test]
fn a_terminating_signal_reaches_every_rank_and_sets_the_status() {
    for (signal, name) in [(Signal::INT, "INT"), (Signal::TERM, "TERM")] {
        let text = format!("trap 'echo got; exit 0' {name}; {WAIT}");
        let job = ready(Job::start(&mut script(2, &text)), 2);
        job.signal(signal);
        assert_eq!(job.finish().failed(128 + signal.as_raw(), name), "got\ngot\n");
    }
}

#[test]
fn a_user_signal_is_passed_on_and_the_job_goes_on() {
    let text = format!("trap 'echo got' USR1; {WAIT}");
    let mut job = ready(Job::start(&mut script(2, &text)), 2);
    for _ in 0..2 {
        job.signal(Signal::USR1);
        assert_eq!([job.line(), job.line()], ["got", "got"]);
    }
}

#[test]
fn ranks_that_ignore_the_signal_are_killed() {
    let text = "trap '' TERM; echo $$; sleep 100";
    let mut job = Job::start(&mut weft_run(&["--kill-after", "0", "-n", "2", "sh", "-c", text]));
    let pids = job.pids(2);
    job.signal(Signal::TERM);
    job.finish().failed(143, "SIGTERM");
    assert!(all_gone(&pids));
}

#[test]
fn nohup_is_honoured() {
    let text = "trap '' HUP; exec $WEFT run -n 1 sh -c 'echo ready; exec sleep 100'";
    let job = ready(Job::start(&mut shell(text)), 1);
    job.signal(Signal::HUP);
    job.signal(Signal::TERM);
    job.finish().failed(143, "SIGTERM");
}

#[test]
fn suspending_the_launcher_suspends_the_ranks() {
    let mut job = Job::start(&mut script(2, "echo $$; exec sleep 100"));
    let mut pids = job.pids(2);
    pids.push(Pid::from_child(&job.child));
    job.signal(Signal::TSTP);
    eventually(|| pids.iter().all(|&pid| state(pid) == Some('T')));
    job.signal(Signal::CONT);
    eventually(|| pids.iter().all(|&pid| state(pid) == Some('S')));
}

#[test]
fn a_signal_ends_a_launcher_whose_output_nobody_reads() {
    let mut job = Job::start(&mut weft_run(&["-n", "2", "yes"]));
    job.line();
    job.signal(Signal::TERM);
    assert_eq!(job.child.wait().unwrap().code(), Some(143));
}
