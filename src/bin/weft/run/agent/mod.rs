//! The process that owns the ranks of one host. It follows orders, and kills them when none can come.
//!
//! Its standard output is the link, in both directions, and its standard input is for rank 0.

mod hub;
mod program;
mod rank;
mod spawn;

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use self::hub::{Hub, Source};
use self::program::Refusal;
use self::rank::Rank;
use self::spawn::Spawner;
use super::link::{Ending, Inbox, OUTPUT_WINDOW, Order, Report, Stream};
use super::sys::SignalQueue;
use super::{descendants, signals};

/// The agent's `argv[0]`. It differs from the launcher's, so that killing by name spares the agent.
pub const NAME: &str = "rank-agent";

/// How long processes may outlive the last rank: a `tee` that it wrote through needs a moment.
const LINGER: Duration = Duration::from_secs(1);

/// The window once the ranks have ended, which lets such a filter finish despite a slow reader.
const LAST_WINDOW: usize = 2 << 20;

/// Runs this process as an agent.
pub fn serve() -> ExitCode {
    let result = Agent::new().and_then(|mut agent| agent.run());
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    descendants::kill_all(None, |_, _| {});
    if error.kind() != io::ErrorKind::BrokenPipe {
        let _ = writeln!(io::stderr(), "weft: the launcher's agent failed: {error}");
    }
    ExitCode::FAILURE
}

struct Agent {
    hub: Hub,
    signals: SignalQueue,
    phase: Phase,
    spawner: Option<Spawner>,
    ranks: Vec<Rank>,
    running: HashMap<Pid, u32>,
    has_children: bool,
    window: usize,
    closed_streams: Vec<Stream>,
}

enum Phase {
    AwaitingPlan,
    Starting,
    Running,
    /// The ranks have ended, and something that they started has not.
    Lingering {
        until: Instant,
    },
    /// The front end keeps the time, and says when to kill.
    Terminating,
    Killing,
}

impl Agent {
    fn new() -> io::Result<Self> {
        let mut handled = signals::passed_on();
        handled.push(libc::SIGCHLD);
        let signals = SignalQueue::new(handled)?;
        // Out of reach of the terminal, and of a signal to the launcher's process group.
        rustix::process::setsid()?;
        rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
        descendants::adopt_orphans()?;
        let hub = Hub::new(rustix::stdio::stdout())?;
        hub.watch(&signals, Source::Signals)?;
        Ok(Self {
            hub,
            signals,
            phase: Phase::AwaitingPlan,
            spawner: None,
            ranks: Vec::new(),
            running: HashMap::new(),
            has_children: false,
            window: OUTPUT_WINDOW,
            closed_streams: Vec::new(),
        })
    }

    fn run(&mut self) -> io::Result<()> {
        let mut inbox = Inbox::default();
        loop {
            // Ranks start one in each turn, so that the first are served while the rest start.
            self.start_next_rank()?;
            let timeout = match self.phase {
                Phase::AwaitingPlan => None,
                Phase::Starting => Some(Duration::ZERO),
                Phase::Killing => break,
                _ if !self.has_children => break,
                Phase::Running if self.running.is_empty() => {
                    self.linger()?;
                    continue;
                }
                Phase::Running | Phase::Terminating => None,
                Phase::Lingering { until } => match until.checked_duration_since(Instant::now()) {
                    None => break,
                    left => left,
                },
            };
            for source in self.hub.wait(timeout)? {
                match source {
                    Source::Link => self.read_orders(&mut inbox)?,
                    Source::Signals => self.read_signals(),
                    Source::Pmi(rank) => self.ranks[rank as usize].read_requests(&mut self.hub),
                    Source::Output(rank, stream) => {
                        self.ranks[rank as usize].read_output(stream, self.window, &mut self.hub);
                    }
                }
            }
        }
        self.finish()
    }

    fn start_next_rank(&mut self) -> io::Result<()> {
        let (Phase::Starting, Some(spawner)) = (&self.phase, &self.spawner) else {
            return Ok(());
        };
        let number = self.ranks.len() as u32;
        match spawner.start(number) {
            Ok(started) => {
                if number + 1 == spawner.ranks() {
                    self.phase = Phase::Running;
                }
                self.has_children = true;
                self.running.insert(started.pid, number);
                let mut rank = Rank::new(number, started, &self.hub)?;
                for &stream in &self.closed_streams {
                    rank.close_output(stream, &self.hub);
                }
                self.ranks.push(rank);
            }
            Err(refusal) => self.refuse(refusal),
        }
        Ok(())
    }

    fn refuse(&mut self, Refusal { status, message }: Refusal) {
        self.hub.report(&Report::Failed { status, message }, &[]);
        self.phase = Phase::Killing;
    }

    fn read_orders(&mut self, inbox: &mut Inbox) -> io::Result<()> {
        if !inbox.fill(rustix::stdio::stdout()) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        while let Some((order, bytes)) = inbox.take()? {
            self.obey(order, bytes)?;
        }
        Ok(())
    }

    fn obey(&mut self, order: Order, bytes: &[u8]) -> io::Result<()> {
        match order {
            Order::Start(plan) => match Spawner::new(plan) {
                Ok(spawner) => {
                    for line in spawner.binding_report() {
                        self.hub.report(&Report::Note(line), &[]);
                    }
                    self.spawner = Some(spawner);
                    self.phase = Phase::Starting;
                }
                Err(refusal) => self.refuse(refusal),
            },
            Order::Reply { rank } => self.ranks[rank as usize].reply(bytes, &mut self.hub),
            Order::Written { rank, stream, bytes } => {
                self.ranks[rank as usize].resume_output(stream, bytes, &self.hub)?;
            }
            Order::Close(stream) => {
                self.closed_streams.push(stream);
                for rank in &mut self.ranks {
                    rank.close_output(stream, &self.hub);
                }
            }
            Order::Signal(signal) => self.signal_ranks(signal, None),
            Order::Terminate { signal, spared } => {
                self.signal_ranks(signal, spared);
                self.signal_ranks(libc::SIGCONT, None);
                if !matches!(self.phase, Phase::Killing) {
                    self.phase = Phase::Terminating;
                }
            }
            Order::Kill => self.phase = Phase::Killing,
        }
        Ok(())
    }

    fn signal_ranks(&self, signal: i32, spared: Option<u32>) {
        let Some(signal) = Signal::from_named_raw(signal) else {
            return;
        };
        for (number, rank) in (0..).zip(&self.ranks) {
            if spared != Some(number) {
                rank.signal(signal);
            }
        }
    }

    fn read_signals(&mut self) {
        while let Some(signal) = self.signals.take() {
            if signals::TERMINATING.contains(&signal) {
                self.hub.report(&Report::Signalled(signal), &[]);
            }
        }
        self.has_children = loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => self.reaped(pid, status),
                Ok(None) => break true,
                Err(_) => break false,
            }
        };
    }

    fn reaped(&mut self, pid: Pid, status: WaitStatus) {
        let Some(rank) = self.running.remove(&pid) else {
            return;
        };
        self.ranks[rank as usize].pid = None;
        if let Some(refusal) = self.spawner.as_ref().and_then(Spawner::failure) {
            return self.refuse(refusal);
        }
        // Its last request may be the abort that explains its exit.
        self.ranks[rank as usize].read_requests(&mut self.hub);
        let ending = match status.terminating_signal() {
            Some(signal) => Ending::Killed(signal),
            None => Ending::Exited(status.exit_status().unwrap_or(1) as u8),
        };
        self.hub.report(&Report::Ended { rank, ending }, &[]);
    }

    fn linger(&mut self) -> io::Result<()> {
        let until = Instant::now() + LINGER;
        self.phase = Phase::Lingering { until };
        self.window = LAST_WINDOW;
        for rank in &mut self.ranks {
            for stream in Stream::BOTH {
                rank.resume_output(stream, 0, &self.hub)?;
            }
        }
        Ok(())
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.has_children {
            self.signal_ranks(libc::SIGKILL, None);
            descendants::kill_all(None, |pid, status| self.reaped(pid, status));
        }
        for rank in &mut self.ranks {
            for stream in Stream::BOTH {
                // Not until the end of the stream: a process outside the job may hold it open.
                while rank.read_output(stream, 2 * LAST_WINDOW, &mut self.hub) {}
            }
        }
        self.hub.report(&Report::Finished, &[]);
        self.hub.finish()
    }
}
