//! The process that owns the ranks of one host. It follows orders, and kills them when none can come.
//!
//! On the launcher's host, its standard output is the link in both directions, and its standard input
//! is for rank 0. Elsewhere those two are the link, which also carries rank 0's input.

mod hub;
mod input;
mod keeper;
mod linkage;
mod orders;
mod program;
mod rank;
mod spawn;
mod survey;

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitOptions, WaitStatus};

use self::hub::{Hub, Source};
use self::input::Input;
pub use self::keeper::serve_remotely;
use self::program::Refusal;
use self::rank::Rank;
use self::spawn::Spawner;
use self::survey::Surveyor;
use super::link::{Ending, Inbox, OUTPUT_WINDOW, Report, Stream};
use super::silence::Silence;
use super::sys::SignalQueue;
use super::{descendants, signals};

/// The agent's `argv[0]`. It differs from the launcher's, so that killing by name spares the agent.
pub const NAME: &str = "rank-agent";

/// How long processes may outlive the last rank: a `tee` that it wrote through needs a moment.
const LINGER: Duration = Duration::from_secs(1);

/// The window once the ranks have ended, which lets such a filter finish despite a slow reader.
const LAST_WINDOW: usize = 2 << 20;

/// Runs this process as the agent of the launcher's own host.
pub fn serve() -> ExitCode {
    serve_under(None)
}

fn serve_under(keeper: Option<Pid>) -> ExitCode {
    let result = Agent::new(keeper).and_then(|mut agent| agent.run());
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    descendants::kill_all(descendants::Spare::Nobody, |_, _| {});
    if error.kind() != io::ErrorKind::BrokenPipe {
        let _ = writeln!(io::stderr(), "weft: the launcher's agent failed: {error}");
    }
    ExitCode::FAILURE
}

struct Agent {
    hub: Hub,
    orders: BorrowedFd<'static>,
    inbox: Inbox,
    greeted: bool,
    /// The parent, on another host than the launcher's.
    keeper: Option<Pid>,
    /// Rank 0's, where the link carries it.
    input: Option<Input>,
    silence: Option<Silence>,
    paused: bool,
    signals: SignalQueue,
    phase: Phase,
    spawner: Option<Spawner>,
    ranks: Vec<Rank>,
    surveyor: Surveyor,
    running: HashMap<Pid, usize>,
    has_children: bool,
    window: usize,
    closed_streams: Vec<Stream>,
}

enum Phase {
    /// For the plan, and then for the other hosts.
    Waiting,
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
    fn new(keeper: Option<Pid>) -> io::Result<Self> {
        let mut handled = signals::passed_on();
        handled.push(libc::SIGCHLD);
        let signals = SignalQueue::new(handled)?;
        // Out of reach of the terminal, and of a signal to the launcher's process group.
        rustix::process::setsid()?;
        rustix::thread::set_name(&std::ffi::CString::new(NAME)?)?;
        descendants::adopt_orphans()?;
        let orders = keeper.map_or(rustix::stdio::stdout(), |_| rustix::stdio::stdin());
        let hub = Hub::new(orders, rustix::stdio::stdout())?;
        hub.watch(&signals, Source::Signals)?;
        Ok(Self {
            hub,
            orders,
            inbox: Inbox::default(),
            greeted: false,
            keeper,
            input: None,
            silence: None,
            paused: false,
            signals,
            phase: Phase::Waiting,
            spawner: None,
            ranks: Vec::new(),
            surveyor: Surveyor::default(),
            running: HashMap::new(),
            has_children: false,
            window: OUTPUT_WINDOW,
            closed_streams: Vec::new(),
        })
    }

    fn run(&mut self) -> io::Result<()> {
        loop {
            // Ranks start one in each turn, so that the first are served while the rest start.
            self.start_next_rank()?;
            let timeout = match self.phase {
                Phase::Waiting => None,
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
            self.turn(timeout)?;
        }
        self.finish()
    }

    /// Waits once, and deals with what came.
    fn turn(&mut self, timeout: Option<Duration>) -> io::Result<()> {
        let next_look = self.silence.as_ref().map(Silence::interval);
        for source in self.hub.wait(timeout.into_iter().chain(next_look).min())? {
            match source {
                Source::Link => self.read_orders()?,
                Source::Signals => self.read_signals(),
                Source::Room => {}
                Source::Pmi(rank) => {
                    let index = self.index_of(rank)?;
                    self.ranks[index].read_requests(&mut self.hub);
                }
                Source::Output(rank, stream) => {
                    let index = self.index_of(rank)?;
                    self.ranks[index].read_output(stream, self.window, &mut self.hub);
                }
            }
        }
        if let Some(input) = &mut self.input {
            input.hand_over(&mut self.hub)?;
        }
        self.check_keeper()?;
        if let Some(silence) = &mut self.silence
            && !self.paused
            && silence.is_too_long()
        {
            let timeout = silence.timeout();
            return self.quit(format!("it heard nothing from the launcher for {timeout:?}"));
        }
        Ok(())
    }

    fn check_keeper(&mut self) -> io::Result<()> {
        if self.keeper.is_some_and(|keeper| rustix::process::getppid() != Some(keeper)) {
            return self.quit("its agent, the parent of the ranks, was killed".into());
        }
        Ok(())
    }

    /// Says why, in case anybody still listens.
    fn quit(&mut self, why: String) -> io::Result<()> {
        self.hub.report(&Report::Quitting(why), &[]);
        self.hub.send()?;
        Err(io::ErrorKind::BrokenPipe.into())
    }

    /// Where a rank that has been started is in `ranks`.
    fn index_of(&self, rank: u32) -> io::Result<usize> {
        let index = self.spawner.as_ref().and_then(|spawner| spawner.index_of(rank));
        let index = index.filter(|&index| index < self.ranks.len());
        index.ok_or_else(|| io::Error::other(format!("rank {rank} is not here")))
    }

    fn start_next_rank(&mut self) -> io::Result<()> {
        let (Phase::Starting, Some(spawner)) = (&self.phase, &self.spawner) else {
            return Ok(());
        };
        let index = self.ranks.len();
        let input = self.input.as_mut().and_then(Input::take_reader);
        match spawner.start(index, input.as_ref().map(AsFd::as_fd)) {
            Ok(started) => {
                if index + 1 == spawner.ranks() {
                    self.phase = Phase::Running;
                }
                self.has_children = true;
                self.running.insert(started.pid, index);
                let mut rank = Rank::new(spawner.rank(index), started, &self.hub)?;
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

    fn signal_ranks(&self, signal: i32, spared: Option<u32>) {
        let Some(signal) = Signal::from_named_raw(signal) else {
            return;
        };
        for rank in &self.ranks {
            if spared != Some(rank.number) {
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
        let Some(index) = self.running.remove(&pid) else {
            return;
        };
        let rank = self.ranks[index].number;
        self.ranks[index].pid = None;
        if let Some(refusal) = self.spawner.as_ref().and_then(|spawner| spawner.failure(index)) {
            return self.refuse(refusal);
        }
        // Its last request may be the abort that explains its exit.
        self.ranks[index].read_requests(&mut self.hub);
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
            descendants::kill_all(descendants::Spare::Nobody, |pid, status| {
                self.reaped(pid, status)
            });
        }
        self.input = None;
        for rank in &mut self.ranks {
            for stream in Stream::BOTH {
                // Not until the end of the stream: a process outside the job may hold it open.
                while rank.read_output(stream, 2 * LAST_WINDOW, &mut self.hub) {}
                rank.close_output(stream, &self.hub);
            }
        }
        self.hub.report(&Report::Finished, &[]);
        while !self.hub.send()? {
            self.turn(None)?;
        }
        Ok(())
    }
}
