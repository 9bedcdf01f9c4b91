//! The ssh or srun process that carries the link to another host.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, ChildStderr, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2};
use rustix::process::{Pid, Signal, kill_process_group};
use rustix::termios::{self, OptionalActions, Termios};

use crate::run::remote::Remote;
use crate::run::{fork, signals, sys};

/// What the terminal or the user sends to the launcher's group is for the ranks, through the tunnel.
const NOT_FOR_TUNNELS: &[i32] = &[SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGUSR1, SIGUSR2];
/// How much of its standard error is kept, to explain a failure.
const KEPT_BYTES: usize = 2048;
const KEPT_LINES: usize = 3;
/// How long its exit may come after the end of its output.
const EXIT_DELAY: Duration = Duration::from_millis(500);

pub struct Tunnel {
    /// Such as `ssh`.
    pub name: String,
    process: Child,
    errors: Option<ChildStderr>,
    last_errors: Vec<u8>,
    /// The terminal that it may ask for a password on, and how that was set before.
    terminal: Option<Termios>,
}

impl Tunnel {
    /// Returns it with the ends for reading and for writing.
    pub fn open(remote: &Remote) -> io::Result<(Self, OwnedFd, OwnedFd)> {
        let mut command = remote.command();
        let name = Path::new(command.get_program()).file_name().unwrap_or_default();
        let name = name.to_string_lossy().into_owned();
        // Only a process of the foreground group can ask for a password.
        let terminal = File::open("/dev/tty")
            .ok()
            .filter(|terminal| !remote.through_slurm && sys::is_in_foreground(terminal.as_fd()));
        let terminal = terminal.and_then(|terminal| termios::tcgetattr(terminal).ok());
        if terminal.is_none() {
            command.process_group(0);
        }
        fork::tether(&mut command, if terminal.is_some() { NOT_FOR_TUNNELS } else { &[] });
        let (reports, their_output) = io::pipe()?;
        let (their_input, orders) = io::pipe()?;
        let started =
            command.stdin(their_input).stdout(their_output).stderr(Stdio::piped()).spawn();
        let mut process = started.map_err(|error| {
            let advice = match error.raw_os_error() {
                Some(libc::EMFILE) => ". Raise `ulimit -Hn`",
                _ if remote.through_slurm => "",
                _ => ". WEFT_SSH names the command",
            };
            io::Error::other(format!("cannot run {:?}: {error}{advice}", command.get_program()))
        })?;
        let errors = process.stderr.take();
        errors.iter().try_for_each(|errors| rustix::io::ioctl_fionbio(errors, true))?;
        let tunnel = Self { name, process, errors, last_errors: Vec::new(), terminal };
        Ok((tunnel, reports.into(), orders.into()))
    }

    pub fn errors(&self) -> Option<BorrowedFd<'_>> {
        self.errors.as_ref().map(AsFd::as_fd)
    }

    pub fn read_errors(&mut self) {
        let Some(errors) = &mut self.errors else { return };
        let most = 64 * 1024;
        if errors.take(most as u64).read_to_end(&mut self.last_errors).is_ok_and(|n| n < most) {
            self.errors = None;
        }
        self.last_errors.drain(..self.last_errors.len().saturating_sub(KEPT_BYTES));
    }

    /// What was said so far was the login's banner.
    pub fn forget_errors(&mut self) {
        self.last_errors.clear();
    }

    /// The last lines of its standard error, as one.
    pub fn last_words(&mut self) -> Option<String> {
        self.read_errors();
        let text = String::from_utf8_lossy(&self.last_errors);
        let lines = text.lines().map(|line| line.trim().replace(char::is_control, " "));
        let lines: Vec<String> = lines.filter(|line| !line.is_empty()).collect();
        Some(lines[lines.len().saturating_sub(KEPT_LINES)..].join("; ")).filter(|it| !it.is_empty())
    }

    pub fn status(&mut self) -> Option<ExitStatus> {
        self.process.try_wait().ok().flatten()
    }

    pub fn await_exit(&mut self) -> Option<ExitStatus> {
        let began = Instant::now();
        while self.status().is_none() && began.elapsed() < EXIT_DELAY {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.status()
    }

    /// Says why the link has closed.
    pub fn explain_end(&mut self) -> String {
        let how = match self.await_exit().map(|status| (status.code(), status.signal())) {
            Some((Some(code), _)) => format!("exited with status {code}"),
            Some((_, Some(signal))) => format!("was killed by {}", signals::describe(signal)),
            _ => "closed its output".into(),
        };
        match self.last_words() {
            Some(words) => match words.strip_prefix("weft: ") {
                Some(agents_own) => agents_own.into(),
                None => format!("{} {how}: {words}", self.name),
            },
            None => format!("{} {how}", self.name),
        }
    }

    /// Whether it waits for the user. ssh holds the terminal open only while it asks.
    pub fn is_prompting(&self) -> bool {
        self.terminal.is_some() && holds_terminal(&self.process.id().to_string())
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        if self.status().is_some() {
            return;
        }
        let was_prompting = self.is_prompting();
        if self.terminal.is_none() {
            // It may be a script, whose children are in its group, and may be stopped.
            for signal in [Signal::TERM, Signal::CONT] {
                let _ = kill_process_group(Pid::from_child(&self.process), signal);
            }
        }
        let _ = self.process.kill();
        let _ = self.process.wait();
        // A password prompt has turned the echo off.
        if was_prompting && let (Some(settings), Ok(tty)) = (&self.terminal, File::open("/dev/tty"))
        {
            let _ = termios::tcsetattr(tty, OptionalActions::Now, settings);
        }
    }
}

/// Looks at descendants too, for wrappers and jump hosts.
fn holds_terminal(pid: &str) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    let children = fs::read_to_string(format!("/proc/{pid}/task/{pid}/children"));
    targets.any(|target| target == Path::new("/dev/tty"))
        || children.unwrap_or_default().split_whitespace().any(holds_terminal)
}
