//! Starts the agent on this host, and holds the front end's side of the link to it.

use std::io::{self, PipeReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::process::{Pid, WaitOptions, waitpid};

use crate::run::link::{self, Order};
use crate::run::{agent, descendants, fork};

pub struct AgentLink {
    process: Pid,
    pub reports: UnixStream,
    pub orders: Orders,
}

impl AgentLink {
    pub fn start(input: Option<PipeReader>) -> io::Result<Self> {
        descendants::adopt_orphans()?;
        let (reports, theirs) = UnixStream::pair()?;
        let mut ours = Some(reports);
        // A copy of this process is ready sooner than a new one.
        let copy = match input {
            Some(_) => None,
            None => fork::copy_of_self(agent::NAME, || {
                ours = None;
                rustix::stdio::dup2_stdout(&theirs).is_ok() && agent::serve() == ExitCode::SUCCESS
            })?,
        };
        let process = match copy {
            Some(pid) => pid,
            None => Pid::from_child(
                &Command::new(std::env::current_exe()?)
                    .arg0(agent::NAME)
                    .stdin(input.map_or_else(Stdio::inherit, Stdio::from))
                    .stdout(OwnedFd::from(theirs))
                    .spawn()?,
            ),
        };
        let reports = ours.expect("only the copy closes this end");
        let orders = Orders(Arc::new(Mutex::new(reports.try_clone()?)));
        Ok(Self { process, reports, orders })
    }
}

/// Returns once no process of the job is left.
impl Drop for AgentLink {
    fn drop(&mut self) {
        let _ = self.reports.shutdown(Shutdown::Both);
        let ended = waitpid(Some(self.process), WaitOptions::empty());
        if !matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0)) {
            // Children in our own session are not the job's: a shell left them before its `exec`.
            descendants::kill_all(rustix::process::getsid(None).ok(), |_, _| {});
        }
    }
}

/// The sending half of the link, which threads share.
#[derive(Clone)]
pub struct Orders(Arc<Mutex<UnixStream>>);

impl Orders {
    pub fn send(&self, order: &Order) {
        let mut frame = Vec::new();
        link::encode(&mut frame, order, &[]);
        self.send_frames(&frame);
    }

    pub fn send_frames(&self, frames: &[u8]) {
        let mut stream = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // If the agent is gone, the reader of its reports finds out.
        let _ = stream.write_all(frames);
    }
}
