//! The process that the user started: it turns reports and signals into orders, output and a status.

mod agent_link;
mod fate;
mod input;
mod lines;
mod output;
mod pmi;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use weft::boot::wire::Message;

use self::agent_link::AgentLink;
use self::fate::{Fate, Verdict};
use self::output::Sink;
use self::pmi::Outcome;
use super::link::{self, Inbox, Order, Plan, Report, Stream};
use super::sys::{self, SignalQueue};
use super::{Job, signals};

/// How long a job that was told to end waits for the reader of its output.
const PATIENCE_WHEN_INTERRUPTED: Duration = Duration::from_secs(1);

/// Runs a job to its end, says why if it failed, and returns the status to exit with.
///
/// Call it before starting any thread, since it takes signals by blocking them.
pub fn launch(job: &Job) -> ExitCode {
    match Front::start(job).and_then(Front::run) {
        Ok(status) => status.into(),
        Err(error) => {
            let _ = writeln!(io::stderr(), "weft: cannot run the job: {error}");
            ExitCode::FAILURE
        }
    }
}

struct Front {
    agent: AgentLink,
    signals: SignalQueue,
    ranks: u32,
    server: pmi::Server,
    fate: Fate,
    /// By [`Stream`]. The last takes the launcher's own lines.
    sinks: Vec<Sink>,
    /// PMI replies, sent together.
    replies: Vec<u8>,
    finished: bool,
}

impl Front {
    fn start(job: &Job) -> io::Result<Self> {
        let mut handled = signals::passed_on();
        handled.push(libc::SIGCHLD);
        let signals = SignalQueue::new(handled)?;
        let agent = AgentLink::start(input::for_rank_zero()?)?;
        let outputs = output::destinations();
        let sink = |&stream| Sink::new(stream, job.ranks, agent.orders.clone());
        let sinks = Stream::BOTH[..outputs.len()].iter().map(sink).collect();
        agent.orders.send(&Order::Start(Plan {
            ranks: job.ranks,
            program: job.program.clone(),
            arguments: job.arguments.clone(),
            report_bindings: job.report_bindings,
            outputs,
        }));
        Ok(Self {
            agent,
            signals,
            ranks: job.ranks,
            server: pmi::Server::new(format!("weft-{}", std::process::id()), job.ranks),
            fate: Fate::new(job.ranks, job.kill_after),
            sinks,
            replies: Vec::new(),
            finished: false,
        })
    }

    fn run(mut self) -> io::Result<u8> {
        let mut inbox = Inbox::default();
        while !self.finished {
            let [reported, signalled] = self.wait()?;
            while signalled && let Some(signal) = self.signals.take() {
                self.pass_on(signal);
            }
            if reported {
                self.read_reports(&mut inbox)?;
            }
            let now = Instant::now();
            self.fate.check_for_absentee(self.server.barrier_is_pending(), now);
            if let Some(order) = self.fate.due(now) {
                self.agent.orders.send(&order);
            }
        }
        drop(self.agent);
        // From here a signal ends the launcher itself, which may be waiting for a reader.
        drop(self.signals);
        conclude(self.fate, &mut self.sinks)
    }

    /// Whether there are reports, and whether there are signals.
    fn wait(&self) -> io::Result<[bool; 2]> {
        let mut sources = [
            PollFd::new(&self.agent.reports, PollFlags::IN),
            PollFd::new(&self.signals, PollFlags::IN),
        ];
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let timeout = self.fate.deadline().map(left);
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        rustix::io::retry_on_intr(|| poll(&mut sources, timeout.as_ref()))?;
        Ok(sources.map(|source| !source.revents().is_empty()))
    }

    fn pass_on(&mut self, signal: i32) {
        let orders = &self.agent.orders;
        if signals::TERMINATING.contains(&signal) {
            if let Some(order) = self.fate.interrupt(signal, Instant::now()) {
                orders.send(&order);
            }
        } else if signal == libc::SIGTSTP {
            orders.send(&Order::Signal(signal));
            sys::suspend();
            orders.send(&Order::Signal(libc::SIGCONT));
        } else if signal != libc::SIGCHLD {
            orders.send(&Order::Signal(signal));
        }
    }

    fn read_reports(&mut self, inbox: &mut Inbox) -> io::Result<()> {
        if !inbox.fill(&self.agent.reports) {
            let message = "the launcher's agent, the parent of the ranks, was killed or failed";
            self.fate.fail(Verdict::new(1, message.into()), Instant::now());
            self.finished = true;
        }
        while let Some((report, bytes)) = inbox.take()? {
            self.handle(report, bytes)?;
        }
        self.agent.orders.send_frames(&self.replies);
        self.replies.clear();
        Ok(())
    }

    fn handle(&mut self, report: Report, bytes: &[u8]) -> io::Result<()> {
        let now = Instant::now();
        match report {
            Report::Note(line) => note(&mut self.sinks, line)?,
            Report::Request { rank } => self.serve(rank, bytes, now),
            Report::Disconnected { rank } => self.fate.disconnected(rank, now),
            Report::Output { rank, stream } => self.sinks[stream as usize].output(rank, bytes)?,
            Report::Ended { rank, ending } => self.fate.ended(rank, ending, now),
            Report::Failed { status, message } => {
                self.fate.fail(Verdict::new(status, message), now)
            }
            Report::Signalled(signal) => self.pass_on(signal),
            Report::Finished => self.finished = true,
        }
        Ok(())
    }

    fn serve(&mut self, rank: u32, request: &[u8], now: Instant) {
        let mut reply = |rank: u32, message: &Message| {
            link::encode(&mut self.replies, &Order::Reply { rank }, &message.to_line());
        };
        match self.server.serve(rank, request) {
            Outcome::Reply(message) => reply(rank, &message),
            Outcome::Joined(message) => {
                self.fate.joined(rank);
                reply(rank, &message);
            }
            Outcome::Finalized(message) => {
                self.fate.finalized(rank);
                reply(rank, &message);
            }
            Outcome::Wait => {}
            Outcome::ReplyToAll(message) => (0..self.ranks).for_each(|rank| reply(rank, &message)),
            Outcome::Abort { code, reason } => self.fate.aborted(rank, code, &reason, now),
            Outcome::NotUnderstood => {
                let start = request[..request.len().min(80)].trim_ascii().escape_ascii();
                let message = format!(
                    "rank {rank} wrote \"{start}\" to PMI_FD, which this launcher does not serve"
                );
                self.fate.fail(Verdict::new(1, message), now);
            }
        }
    }
}

/// Writes the rest of the output, then why the job failed, and returns the status.
fn conclude(fate: Fate, sinks: &mut [Sink]) -> io::Result<u8> {
    let patience = match fate.was_interrupted() {
        true => PATIENCE_WHEN_INTERRUPTED,
        false => Duration::MAX,
    };
    let reader_left = sinks.iter().any(|sink| sink.failure() == Some(Errno::PIPE));
    let verdict = fate.verdict(reader_left);
    let unwritable = |sinks: &[Sink]| {
        let mut failures = sinks.iter().filter_map(Sink::failure);
        failures.find(|&error| error != Errno::PIPE)
    };
    // Standard error first, so that a reader who is not reading the output still learns why.
    if let Some(message) = verdict.message.filter(|_| unwritable(sinks).is_none()) {
        last_note(sinks, message, patience)?;
    }
    sinks.iter().for_each(|sink| sink.flush(patience));
    let Some(error) = unwritable(sinks) else {
        return Ok(verdict.status);
    };
    last_note(sinks, format!("cannot write the job's output: {error}"), patience)?;
    Ok(1)
}

fn note(sinks: &mut [Sink], line: String) -> io::Result<()> {
    sinks.last_mut().map_or(Ok(()), |sink| sink.note(line))
}

/// Writes a line after all that the ranks wrote to standard error.
fn last_note(sinks: &mut [Sink], line: String, patience: Duration) -> io::Result<()> {
    let Some(errors) = sinks.last_mut() else {
        return Ok(());
    };
    errors.flush(patience);
    errors.note(line)?;
    errors.flush(patience);
    Ok(())
}
