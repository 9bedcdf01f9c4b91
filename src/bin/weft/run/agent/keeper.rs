//! The parent of an agent on another host. If either is killed, the other kills the ranks and all
//! that they started, as the front end and the agent do for each other on the launcher's host.

use std::io;
use std::process::ExitCode;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{self, Signal, WaitOptions};

use crate::output::complain;
use crate::run::sys::SignalQueue;
use crate::run::{descendants, fork, signals};

/// Serves the front end that is at the other end of standard input and output.
pub fn serve_remotely() -> ExitCode {
    keep().unwrap_or_else(|error| {
        complain(format_args!("cannot start the launcher's agent: {error}"));
        ExitCode::FAILURE
    })
}

fn keep() -> io::Result<ExitCode> {
    // A stand-in for ssh may have become this process, which must outlive the front end.
    process::set_parent_process_death_signal(None)?;
    descendants::adopt_orphans()?;
    let queue = SignalQueue::new([signals::passed_on(), vec![libc::SIGCHLD]].concat())?;
    let keeper = process::getpid();
    let agent = fork::copy_of_self(super::NAME, || {
        process::set_parent_process_death_signal(Some(Signal::CHILD)).is_ok()
            && super::serve_under(Some(keeper)) == ExitCode::SUCCESS
    })?;
    let agent =
        agent.ok_or_else(|| io::Error::other("/proc is missing, or a library started a thread"))?;
    let status = loop {
        if let Some((_, status)) = process::waitpid(Some(agent), WaitOptions::NOHANG)? {
            break status;
        }
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&queue, PollFlags::IN)], None))?;
        let signal = queue.take().filter(|signal| signals::TERMINATING.contains(signal));
        if let Some(signal) = signal.and_then(Signal::from_named_raw) {
            process::kill_process(agent, signal)?;
        }
    };
    if let Some(signal) = status.terminating_signal() {
        // Children in our own session are not the job's: the login left them.
        descendants::kill_all(descendants::Spare::OwnSession, |_, _| {});
        let signal = signals::describe(signal);
        complain(format_args!("its agent, the parent of the ranks, was killed by {signal}"));
    }
    Ok(ExitCode::from(u8::from(status.exit_status() != Some(0))))
}
