//! Starts the agent of one host, and holds the front end's side of the link to it.

use std::io::{self, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::ioctl_fionbio;
use rustix::process::{Pid, WaitOptions, waitpid};
use weft::transport::preamble::Likeness;

use super::tunnel::Tunnel;
use crate::run::link::{Inbox, Order, Outbox, Plan, Report};
use crate::run::remote::Remote;
use crate::run::silence::Silence;
use crate::run::{agent, descendants, fork};

/// How long a silent host is waited for, once the user wants the job killed.
const LAST_PATIENCE: Duration = Duration::from_secs(1);
/// How long orders that must leave now may wait for room.
const FLUSH_PATIENCE: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// An error here is the reason that the host is lost, worded to follow its name.
pub struct AgentLink<'a> {
    /// For reading and for writing. They close before the process is waited for.
    ends: Option<(OwnedFd, OwnedFd)>,
    process: Option<Process<'a>>,
    inbox: Inbox,
    outbox: Outbox,
    greeted: bool,
    /// Kept from another host until its build is known to understand it.
    plan: Option<Plan>,
}

enum Process<'a> {
    Local(Pid),
    Remote(Box<Distant<'a>>),
}

struct Distant<'a> {
    remote: &'a Remote,
    tunnel: Tunnel,
    silence: Silence,
    next_look: Instant,
    had_exited: bool,
}

impl<'a> AgentLink<'a> {
    pub fn local(plan: Plan, input: Option<PipeReader>) -> io::Result<Self> {
        descendants::adopt_orphans()?;
        let (reports, theirs) = UnixStream::pair()?;
        let mut ours = Some(reports);
        // Made before the copy, which then has its preamble ready.
        let outbox = Outbox::starting_with_preamble();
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
        let reports = OwnedFd::from(ours.expect("only the copy closes this end"));
        let mut link = Self::over(reports.try_clone()?, reports, Process::Local(process), outbox)?;
        link.send(&Order::Prepare(Box::new(plan)), &[]);
        Ok(link)
    }

    pub fn remote(remote: &'a Remote, plan: Plan) -> io::Result<Self> {
        let (tunnel, reports, orders) = Tunnel::open(remote)?;
        let (silence, next_look) = (Silence::new(remote.settings.connect_timeout), Instant::now());
        let distant = Box::new(Distant { remote, tunnel, silence, next_look, had_exited: false });
        let outbox = Outbox::starting_with_preamble();
        let mut link = Self::over(reports, orders, Process::Remote(distant), outbox)?;
        link.plan = Some(plan);
        Ok(link)
    }

    fn over(
        reports: OwnedFd,
        orders: OwnedFd,
        process: Process<'a>,
        outbox: Outbox,
    ) -> io::Result<Self> {
        ioctl_fionbio(&reports, true)?;
        ioctl_fionbio(&orders, true)?;
        let (ends, process) = (Some((reports, orders)), Some(process));
        Ok(Self { ends, process, inbox: Inbox::default(), outbox, greeted: false, plan: None })
    }

    pub fn is_open(&self) -> bool {
        self.ends.is_some()
    }

    /// Whether it is on another host, and has yet to speak.
    pub fn is_awaited(&self) -> bool {
        self.plan.is_some()
    }

    /// Queues an order. An agent that is awaited has no ranks that it could concern.
    pub fn send(&mut self, order: &Order, bytes: &[u8]) {
        if self.is_open() && !self.is_awaited() {
            self.outbox.push(order, bytes);
        }
    }

    pub fn flush(&mut self) {
        if let Some((_, orders)) = &self.ends {
            // If the agent is gone, reading finds that out.
            let _ = self.outbox.send(orders);
        }
    }

    pub fn flush_patiently(&mut self) {
        while let Some((_, orders)) = &self.ends
            && !self.outbox.is_empty()
            && poll(&mut [PollFd::new(orders, PollFlags::OUT)], Some(&FLUSH_PATIENCE)) == Ok(1)
        {
            self.flush();
        }
    }

    pub fn add_sources<'s>(&'s self, sources: &mut Vec<PollFd<'s>>) {
        let Some((reports, orders)) = &self.ends else { return };
        sources.push(PollFd::new(reports, PollFlags::IN));
        if !self.outbox.is_empty() {
            sources.push(PollFd::new(orders, PollFlags::OUT));
        }
        if let Some(Process::Remote(distant)) = &self.process {
            let errors = distant.tunnel.errors();
            sources.extend(errors.map(|errors| PollFd::from_borrowed_fd(errors, PollFlags::IN)));
        }
    }

    fn distant(&mut self) -> Option<&mut Distant<'a>> {
        match &mut self.process {
            Some(Process::Remote(distant)) if self.ends.is_some() => Some(distant),
            _ => None,
        }
    }

    /// Reads once, and adds the reports that are whole.
    pub fn read(&mut self, reports: &mut Vec<(Report, Vec<u8>)>) -> Result<(), String> {
        let Some((stream, _)) = &self.ends else { return Ok(()) };
        let is_open = self.inbox.fill(stream);
        self.distant().into_iter().for_each(|distant| distant.tunnel.read_errors());
        self.greeted = self.greeted || self.greet()?;
        while self.greeted
            && let Some((report, bytes)) = self.inbox.take().map_err(|error| error.to_string())?
        {
            if report == Report::Finished {
                self.ends = None;
                return Ok(());
            }
            reports.push((report, bytes.to_vec()));
            self.distant().into_iter().for_each(|distant| distant.silence.broken());
        }
        if is_open { Ok(()) } else { Err(self.explain_end()) }
    }

    /// Returns whether the agent's preamble has come.
    fn greet(&mut self) -> Result<bool, String> {
        let Some(preamble) = self.inbox.take_preamble().map_err(|error| error.to_string())? else {
            return Ok(false);
        };
        let same_build = self.distant().is_none_or(|distant| distant.remote.settings.same_build);
        preamble.check(if same_build { Likeness::Build } else { Likeness::Wire })?;
        if let Some(distant) = self.distant() {
            distant.tunnel.forget_errors();
            distant.silence = Silence::new(distant.remote.settings.peer_timeout);
            distant.next_look = Instant::now();
        }
        if let Some(plan) = self.plan.take() {
            self.send(&Order::Prepare(Box::new(plan)), &[]);
        }
        Ok(true)
    }

    fn explain_end(&mut self) -> String {
        let greeted = self.greeted;
        let Some(Distant { tunnel, remote, .. }) = self.distant() else {
            return "the launcher's agent, the parent of the ranks, was killed or failed".into();
        };
        let why = tunnel.explain_end();
        // The statuses of a shell that cannot run a command.
        match tunnel.status().and_then(|status| status.code()) {
            Some(126 | 127) if !greeted => format!(
                "{why}. Install Weft there as {}, or say where it is with --prefix",
                remote.weft.display()
            ),
            _ => why,
        }
    }

    /// When [`check_pulse`](Self::check_pulse) is next due.
    pub fn deadline(&self) -> Option<Instant> {
        match &self.process {
            Some(Process::Remote(distant)) if self.is_open() => Some(distant.next_look),
            _ => None,
        }
    }

    /// Sends a heartbeat if one is due, and fails if the host has been silent for too long.
    pub fn check_pulse(&mut self, now: Instant) -> Result<(), String> {
        let is_awaited = self.is_awaited();
        let has_unread = |link: &Self| {
            let Some((reports, _)) = &link.ends else { return false };
            poll(&mut [PollFd::new(reports, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
        };
        let Some(distant) = self.distant().filter(|distant| distant.next_look <= now) else {
            return Ok(());
        };
        distant.next_look = now + distant.silence.interval();
        if is_awaited && distant.tunnel.is_prompting() {
            distant.silence.broken();
        }
        if distant.silence.is_too_long() {
            let timeout = distant.silence.timeout();
            let said = distant.tunnel.last_words().map(|words| format!(" (it said: {words})"));
            let (name, said) = (&distant.tunnel.name, said.unwrap_or_default());
            return Err(match is_awaited {
                true => format!(
                    "{name} did not start Weft within {timeout:?}{said}. \
                     Check that the host can be reached, or raise WEFT_CONNECT_TIMEOUT"
                ),
                false => format!(
                    "the host did not answer within {timeout:?}{said}. \
                     It is down or cut off; if it is only slow, raise WEFT_PEER_TIMEOUT"
                ),
            });
        }
        // Something that the tunnel started may hold its output open after it has gone.
        let had_exited = distant.had_exited;
        distant.had_exited = distant.tunnel.status().is_some();
        if had_exited && !has_unread(self) {
            return Err(self.explain_end());
        }
        if self.outbox.is_empty() {
            self.send(&Order::Ping, &[]);
        }
        Ok(())
    }

    /// Gives an awaited host its whole time again.
    pub fn wait_anew(&mut self) {
        if self.is_awaited() {
            self.distant().into_iter().for_each(|distant| distant.silence.broken());
        }
    }

    /// The job is ending, so a host that has not started need not.
    pub fn stop_waiting(&mut self, is_impatient: bool) {
        if self.is_awaited() {
            self.abandon();
        } else if let Some(distant) = self.distant().filter(|_| is_impatient) {
            distant.silence = Silence::new(LAST_PATIENCE.min(distant.silence.timeout()));
        }
    }

    /// Closes the link, which makes an agent that is still there kill its ranks.
    pub fn abandon(&mut self) {
        self.ends = None;
        if let Some(Process::Local(agent)) = self.process.take() {
            let ended = waitpid(Some(agent), WaitOptions::empty());
            if !matches!(ended, Ok(Some((_, status))) if status.exit_status() == Some(0)) {
                // Children in our own session are not the ranks': they are tunnels, or a shell
                // left them before its `exec`.
                descendants::kill_all(descendants::Spare::OwnSession, |_, _| {});
            }
        }
    }
}

/// Returns once no process of the job is left on a host that can be reached.
impl Drop for AgentLink<'_> {
    fn drop(&mut self) {
        self.ends = None;
        if let Some(Process::Remote(distant)) = &mut self.process {
            distant.tunnel.await_exit();
        }
        self.abandon();
    }
}
