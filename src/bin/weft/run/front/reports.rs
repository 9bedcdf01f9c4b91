//! What the front end does on each report of an agent.

use std::io;
use std::time::Instant;

use super::agent_link::AgentLink;
use super::fate::Verdict;
use super::pmi::{self, Outcome};
use super::{Front, input, note};
use crate::run::link::{Order, Report};
use crate::run::{signals, topology};

impl Front<'_> {
    pub(super) fn read_reports(&mut self, host: usize) -> io::Result<()> {
        let was_awaited = self.agents[host].is_awaited();
        let mut reports = Vec::new();
        let mut outcome = self.agents[host].read(&mut reports);
        if was_awaited && !self.agents[host].is_awaited() {
            // Many logins at once are slow, and not stuck while they keep arriving.
            self.agents.iter_mut().for_each(AgentLink::wait_anew);
        }
        for (report, bytes) in reports {
            if let Err(why) = self.validate(host, &report) {
                outcome = Err(why);
                break;
            }
            self.handle(host, report, &bytes)?;
        }
        if let Err(why) = outcome {
            self.lose(host, why);
        }
        Ok(())
    }

    /// Refuses a report that ends the link, or that is not this agent's to make.
    fn validate(&self, host: usize, report: &Report) -> Result<(), String> {
        let is_sound = match *report {
            Report::Quitting(ref why) => return Err(why.clone()),
            Report::Output { stream, .. } if stream as usize >= self.sinks.len() => false,
            Report::Output { rank, .. }
            | Report::Request { rank }
            | Report::Disconnected { rank }
            | Report::Ended { rank, .. } => self.job.host_of.get(rank as usize) == Some(&host),
            _ => true,
        };
        is_sound.then_some(()).ok_or_else(|| format!("its agent sent {report:?}, in error"))
    }

    pub(super) fn lose(&mut self, host: usize, why: String) {
        let name = &self.job.hosts[host].name;
        let ranks = (0..).zip(&self.job.host_of).filter(|&(_, &place)| place == host);
        let ranks: Vec<usize> = ranks.map(|(rank, _)| rank).collect();
        let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
        let ranks = topology::format_list(&ranks);
        let message = match (self.job.leaves_this_host(), self.unready) {
            (false, _) => why,
            (true, 0) => format!("lost {noun} {ranks} ({name}): {why}"),
            (true, _) => format!("cannot start {noun} {ranks} on {name}: {why}"),
        };
        self.agents[host].abandon();
        self.fate.lost_host(Verdict::new(1, message), Instant::now());
    }

    fn handle(&mut self, host: usize, report: Report, bytes: &[u8]) -> io::Result<()> {
        let now = Instant::now();
        match report {
            Report::Ready => self.count_ready()?,
            Report::InputTaken => {
                let _ = self.more_input.as_ref().map(|more| more.send(()));
            }
            Report::Note(line) => note(&mut self.sinks, line)?,
            Report::Request { rank } => self.serve(rank, bytes, now),
            Report::Disconnected { rank } => self.fate.disconnected(rank, now),
            Report::Output { rank, stream } => self.sinks[stream as usize].output(rank, bytes)?,
            Report::Ended { rank, ending } => self.fate.ended(rank, ending, now),
            Report::Survey { number } => self.watch.hear(host, number, bytes, now),
            Report::Failed { status, mut message } => {
                if self.job.leaves_this_host() {
                    message = format!("on {}: {message}", self.job.hosts[host].name);
                }
                self.fate.fail(Verdict::new(status, message), now);
            }
            Report::Signalled(signal) if self.job.hosts[host].remote.is_some() => {
                // One that reached the launcher too, as Slurm's does, is the user's request.
                while let Some(signal) = self.signals.take() {
                    self.pass_on(signal);
                }
                let (name, what) = (&self.job.hosts[host].name, signals::describe(signal));
                let message = format!("the job was ended by {what}, sent to its agent on {name}");
                if let Some(order) = self.fate.interrupt_from_afar(signal, message, now) {
                    self.end_with(&order);
                }
            }
            Report::Signalled(signal) => self.pass_on(signal),
            Report::Alive | Report::Quitting(_) | Report::Finished => {}
        }
        Ok(())
    }

    /// No rank starts until every host has found its programs.
    fn count_ready(&mut self) -> io::Result<()> {
        self.unready = self.unready.saturating_sub(1);
        if self.unready == 0 && self.job.leaves_this_host() && !self.fate.is_ending() {
            self.tell_all(&Order::Start);
            if self.job.hosts[0].remote.is_some() {
                self.more_input = Some(input::send_to_rank_zero(self.mailbox.poster())?);
            }
        }
        Ok(())
    }

    fn serve(&mut self, rank: u32, request: &[u8], now: Instant) {
        let (ranks, message) = match self.server.serve(rank, request) {
            Outcome::Reply(message) => (rank..rank + 1, message),
            Outcome::Joined(message) => {
                self.fate.joined(rank);
                self.watch.joined(now);
                (rank..rank + 1, message)
            }
            Outcome::Finalized(message) => {
                self.fate.finalized(rank);
                (rank..rank + 1, message)
            }
            Outcome::ReplyToAll(message) => (0..self.job.host_of.len() as u32, message),
            Outcome::Trace(text) => (rank..rank + 1, pmi::traced(self.job.add_to_trace(&text))),
            Outcome::Wait => return,
            Outcome::Abort { code, reason } => return self.fate.aborted(rank, code, &reason, now),
            Outcome::NotUnderstood => {
                let start = request[..request.len().min(80)].trim_ascii().escape_ascii();
                let name = self.fate.name(rank);
                let message = format!(
                    "{name} wrote \"{start}\" to PMI_FD, which this launcher does not serve"
                );
                return self.fate.fail(Verdict::new(1, message), now);
            }
        };
        let line = message.to_line();
        ranks.for_each(|rank| self.tell_host_of(rank, &Order::Reply { rank }, &line));
    }
}
