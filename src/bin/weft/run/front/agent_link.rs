//! Starts the agent on this host, and holds the front end's side of the link to it.

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};

use crate::run::link::{self, Order};
use crate::run::{agent, descendants};

pub struct AgentLink {
    process: Child,
    pub reports: UnixStream,
    pub orders: Orders,
}

impl AgentLink {
    pub fn start(input: Stdio) -> io::Result<Self> {
        descendants::adopt_orphans()?;
        let (reports, theirs) = UnixStream::pair()?;
        let orders = Orders(Arc::new(Mutex::new(reports.try_clone()?)));
        let process = Command::new(std::env::current_exe()?)
            .arg0(agent::NAME)
            .stdin(input)
            .stdout(OwnedFd::from(theirs))
            .spawn()?;
        Ok(Self {
            process,
            reports,
            orders,
        })
    }
}

/// Returns once no process of the job is left.
impl Drop for AgentLink {
    fn drop(&mut self) {
        let _ = self.reports.shutdown(Shutdown::Both);
        if !self.process.wait().is_ok_and(|status| status.success()) {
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
