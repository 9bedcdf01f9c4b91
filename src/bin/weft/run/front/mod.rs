//! The process that the user started: it turns reports and signals into orders, output and a status.

mod agent_link;
mod fate;
mod input;
mod lines;
mod mailbox;
mod output;
mod pmi;
mod reports;
mod tunnel;
mod watch;

use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use self::agent_link::AgentLink;
use self::fate::{Fate, Names};
use self::mailbox::Mailbox;
use self::output::Sink;
use self::watch::{Action, Watch};
use super::link::{Order, Stream};
use super::sys::{self, SignalQueue};
use super::{Job, signals};
use crate::status::door::Door;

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

struct Front<'a> {
    job: &'a Job,
    /// By host.
    agents: Vec<AgentLink<'a>>,
    /// How many are not ready to start their ranks.
    unready: usize,
    signals: SignalQueue,
    mailbox: Mailbox,
    /// Asks for more input for a remote rank 0.
    more_input: Option<Sender<()>>,
    server: pmi::Server,
    fate: Fate,
    watch: Watch<'a>,
    /// For `weft status`. The job runs as well without.
    door: Option<Door>,
    /// By [`Stream`]. The last takes the launcher's own lines.
    sinks: Vec<Sink>,
}

impl<'a> Front<'a> {
    fn start(job: &'a Job) -> io::Result<Self> {
        let mut handled = signals::passed_on();
        handled.push(libc::SIGCHLD);
        let signals = SignalQueue::new(handled)?;
        let outputs = output::destinations(job.tag_output);
        let mut plans = job.plans(&outputs);
        let mut agents = Vec::with_capacity(plans.len());
        // The local agent comes first: it is a copy of this process, and must hold no other link.
        let local = job.hosts.iter().position(|host| host.remote.is_none());
        let local = local.map(|host| {
            let input = if host == 0 { input::for_rank_zero()? } else { None };
            io::Result::Ok((host, AgentLink::local(plans.remove(host), input)?))
        });
        let local = local.transpose()?;
        make_room_for_tunnels(plans.len());
        let remotes = job.hosts.iter().filter_map(|host| host.remote.as_ref());
        for (remote, plan) in remotes.zip(plans) {
            agents.push(AgentLink::remote(remote, plan)?);
        }
        if let Some((host, agent)) = local {
            agents.insert(host, agent);
        }

        let ranks = job.host_of.len() as u32;
        let mailbox = Mailbox::new()?;
        let sink = |&stream| Sink::new(stream, ranks, job.tag_output, mailbox.poster());
        let mut names = Names::default();
        if job.leaves_this_host() {
            names.hosts = job.hosts.iter().map(|host| host.name.clone()).collect();
            names.host_of.clone_from(&job.host_of);
        } else {
            // There is no other host to wait for.
            agents[0].send(&Order::Start, &[]);
        }
        Ok(Self {
            job,
            unready: agents.len(),
            agents,
            signals,
            sinks: Stream::BOTH[..outputs.len()].iter().map(sink).collect(),
            mailbox,
            more_input: None,
            server: pmi::Server::new(format!("weft-{}", std::process::id()), job),
            fate: Fate::new(ranks, names, job.kill_after),
            watch: Watch::new(job, Instant::now()),
            door: Door::open(ranks, job.program_name()).ok(),
        })
    }

    fn run(mut self) -> io::Result<u8> {
        while self.agents.iter().any(AgentLink::is_open) {
            self.agents.iter_mut().for_each(AgentLink::flush);
            let (signalled, posted, called, reporting) = self.wait()?;
            while signalled && let Some(signal) = self.signals.take() {
                self.pass_on(signal);
            }
            if posted {
                self.deliver_mail();
            }
            if let Some(door) = self.door.as_ref().filter(|_| called) {
                self.watch.admit(door.callers());
            }
            for host in reporting {
                self.read_reports(host)?;
            }
            let now = Instant::now();
            for host in 0..self.agents.len() {
                if let Err(why) = self.agents[host].check_pulse(now) {
                    self.lose(host, why);
                }
            }
            self.fate.check_for_absentee(self.server.barrier_is_pending(), now);
            self.keep_watch(now)?;
            if let Some(order) = self.fate.due(now) {
                self.end_with(&order);
            }
        }
        drop((self.door, self.agents));
        // From here a signal ends the launcher itself, which may be waiting for a reader.
        drop(self.signals);
        conclude(self.fate, &mut self.sinks)
    }

    /// Whether there are signals, mail and callers, and the hosts that have something to read.
    fn wait(&self) -> io::Result<(bool, bool, bool, Vec<usize>)> {
        let mut sources = vec![
            PollFd::new(&self.signals, PollFlags::IN),
            PollFd::new(&self.mailbox, PollFlags::IN),
        ];
        let mut owners = Vec::new();
        for (host, agent) in self.agents.iter().enumerate() {
            agent.add_sources(&mut sources);
            owners.resize(sources.len() - 2, host);
        }
        let hosts_end = sources.len();
        sources.extend(self.door.iter().map(|door| PollFd::new(door, PollFlags::IN)));
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let deadlines = self.agents.iter().filter_map(AgentLink::deadline);
        let watch = self.watch.deadline().filter(|_| !self.fate.is_doomed());
        let timeout = deadlines.chain(self.fate.deadline()).chain(watch).min().map(left);
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        rustix::io::retry_on_intr(|| poll(&mut sources, timeout.as_ref()))?;
        let is_ready = |index: usize| !sources[index].revents().is_empty();
        let ready = (2..).zip(owners).filter(|&(index, _)| is_ready(index));
        let mut hosts: Vec<usize> = ready.map(|(_, host)| host).collect();
        hosts.dedup();
        let called = (hosts_end..sources.len()).any(is_ready);
        Ok((is_ready(0), is_ready(1), called, hosts))
    }

    fn keep_watch(&mut self, now: Instant) -> io::Result<()> {
        while !self.fate.is_doomed()
            && let Some(action) = self.watch.due(now, |host| self.agents[host].is_open())
        {
            match action {
                Action::Ask(Some(host), order) => self.agents[host].send(&order, &[]),
                Action::Ask(None, order) => self.tell_all(&order),
                Action::End(report, verdict) => {
                    note(&mut self.sinks, report)?;
                    self.fate.fail(verdict, now);
                }
            }
        }
        Ok(())
    }

    fn tell_all(&mut self, order: &Order) {
        self.agents.iter_mut().for_each(|agent| agent.send(order, &[]));
    }

    fn tell_host_of(&mut self, rank: u32, order: &Order, bytes: &[u8]) {
        self.agents[self.job.host_of[rank as usize]].send(order, bytes);
    }

    /// Gives an order that ends the job.
    fn end_with(&mut self, order: &Order) {
        let is_impatient = *order == Order::Kill && self.fate.was_interrupted();
        for agent in &mut self.agents {
            agent.stop_waiting(is_impatient);
        }
        self.tell_all(order);
    }

    fn deliver_mail(&mut self) {
        for (order, bytes) in self.mailbox.collect() {
            match order {
                Order::Written { rank, .. } => self.tell_host_of(rank, &order, &bytes),
                Order::Input => self.tell_host_of(0, &order, &bytes),
                _ => self.tell_all(&order),
            }
        }
    }

    fn pass_on(&mut self, signal: i32) {
        if signals::TERMINATING.contains(&signal) {
            if let Some(order) = self.fate.interrupt(signal, Instant::now()) {
                self.end_with(&order);
            }
        } else if signal == libc::SIGTSTP {
            self.tell_all(&Order::Signal(signal));
            self.tell_all(&Order::Pause);
            self.agents.iter_mut().for_each(AgentLink::flush_patiently);
            sys::suspend();
            self.tell_all(&Order::Signal(libc::SIGCONT));
        } else if signal != libc::SIGCHLD {
            self.tell_all(&Order::Signal(signal));
        }
    }
}

/// Raises the limit on descriptors no further than needed, since `srun` passes it on to the ranks.
fn make_room_for_tunnels(tunnels: usize) {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let needed = (4 * tunnels as u64 + 64).min(maximum.unwrap_or(u64::MAX));
    if current.is_some_and(|current| current < needed) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(needed), maximum });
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
