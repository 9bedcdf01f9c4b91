//! Has the agents survey their ranks: for `weft status`, at the time limit, and to find a deadlock.

use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use weft::status::{self, Report, Sighting, Standstill, TIMED_OUT};

use super::fate::Verdict;
use crate::run::Job;
use crate::run::link::Order;
use crate::status::door;

/// A proof takes three surveys.
const SURVEYS_PER_DEADLOCK: u32 = 4;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// How long a survey waits for a host, when somebody is waiting for the report.
const PATIENCE: Duration = Duration::from_secs(3);

pub struct Watch<'a> {
    job: &'a Job,
    limit: Option<Instant>,
    survey: Option<Survey>,
    surveys: u64,
    /// When to look for a deadlock next. `None` until a rank has joined.
    next_look: Option<Instant>,
    /// The host that last had a rank that could go on. While it has, no other is asked.
    lively: Option<usize>,
    standstill: Standstill,
    /// They wait for the next full survey.
    callers: Vec<UnixStream>,
}

struct Survey {
    purpose: Purpose,
    awaited: Vec<bool>,
    seen: Vec<Sighting>,
    /// A search for a deadlock has none, or its orders would pile up at a slow host.
    deadline: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Deadlock,
    Status,
    Timeout,
}

/// What the front end is to do.
pub enum Action {
    /// Give the order to this host, or else to all.
    Ask(Option<usize>, Order),
    /// Print the report, and end the job.
    End(String, Verdict),
}

impl<'a> Watch<'a> {
    pub fn new(job: &'a Job, now: Instant) -> Self {
        Self {
            job,
            limit: job.limits.timeout.and_then(|timeout| now.checked_add(timeout)),
            survey: None,
            surveys: 0,
            next_look: None,
            lively: Some(0),
            standstill: Standstill::default(),
            callers: Vec::new(),
        }
    }

    /// A job that does not use MPI is never looked at.
    pub fn joined(&mut self, now: Instant) {
        if self.next_look.is_none() {
            self.look_later(now);
        }
    }

    fn look_later(&mut self, now: Instant) {
        let pause =
            |after: Duration| (after / SURVEYS_PER_DEADLOCK).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        self.next_look = self.job.limits.deadlock.map(|after| now + pause(after));
    }

    pub fn admit(&mut self, callers: impl Iterator<Item = UnixStream>) {
        self.callers.extend(callers);
        self.callers.truncate(door::MOST_CALLERS);
    }

    /// When [`due`](Self::due) may next have something to do.
    pub fn deadline(&self) -> Option<Instant> {
        let own = self.survey.as_ref().map_or(self.next_look, |survey| survey.deadline);
        own.into_iter().chain(self.limit).min()
    }

    /// Takes a host's answer.
    pub fn hear(&mut self, host: usize, number: u64, bytes: &[u8], now: Instant) {
        let Some(survey) = self.survey.as_mut().filter(|_| number == self.surveys) else { return };
        let mut seen: Vec<Sighting> = status::decode(bytes).unwrap_or_default();
        seen.retain(|it| self.job.host_of.get(it.identity.rank as usize) == Some(&host));
        if survey.purpose == Purpose::Deadlock && seen.is_empty() {
            (self.survey, self.lively, self.standstill) = (None, Some(host), Standstill::default());
            return self.look_later(now);
        }
        survey.awaited[host] = false;
        survey.seen.extend(seen);
    }

    /// Call it until it has nothing. `is_open` tells the hosts that can still answer.
    pub fn due(&mut self, now: Instant, is_open: impl Fn(usize) -> bool) -> Option<Action> {
        let is_over = |survey: &mut Survey| {
            let mut awaited = (0..).zip(&survey.awaited).filter(|&(_, &awaited)| awaited);
            survey.deadline.is_some_and(|deadline| now >= deadline)
                || !awaited.any(|(host, _)| is_open(host))
        };
        if let Some(survey) = self.survey.take_if(is_over)
            && let Some(end) = self.conclude(survey, now, is_open)
        {
            (self.limit, self.next_look) = (None, None);
            return Some(end);
        }
        let under_way = self.survey.as_ref().map(|survey| survey.purpose);
        let purpose = if self.limit.take_if(|limit| now >= *limit).is_some() {
            Purpose::Timeout
        } else if !self.callers.is_empty() && under_way.is_none_or(|it| it == Purpose::Deadlock) {
            Purpose::Status
        } else if under_way.is_none() && self.next_look.is_some_and(|time| now >= time) {
            Purpose::Deadlock
        } else {
            return None;
        };
        let only_if_stuck = purpose == Purpose::Deadlock;
        let host = self.lively.filter(|_| only_if_stuck && self.job.hosts.len() > 1);
        let awaited = (0..self.job.hosts.len()).map(|it| host.is_none_or(|host| host == it));
        let (awaited, deadline) = (awaited.collect(), (!only_if_stuck).then(|| now + PATIENCE));
        self.survey = Some(Survey { purpose, awaited, seen: Vec::new(), deadline });
        self.surveys += 1;
        Some(Action::Ask(host, Order::Survey { number: self.surveys, only_if_stuck }))
    }

    fn conclude(
        &mut self,
        survey: Survey,
        now: Instant,
        is_open: impl Fn(usize) -> bool,
    ) -> Option<Action> {
        let mut roll = Sighting::roll(self.job.host_of.len() as u32, survey.seen);
        for (rank, &host) in roll.iter_mut().zip(&self.job.host_of) {
            if rank.identity.host.is_empty() {
                rank.identity.host.clone_from(&self.job.hosts[host].name);
                // An agent leaves once its ranks have.
                if !is_open(host) {
                    rank.identity.phase = status::record::Phase::Exited;
                }
            }
        }
        let limits = &self.job.limits;
        let (heading, report, verdict) = match survey.purpose {
            Purpose::Status => {
                door::answer(std::mem::take(&mut self.callers), status::encode(&roll));
                return None;
            }
            Purpose::Timeout => {
                let limit = limits.timeout.unwrap_or_default();
                let verdict = format!("the job was ended at its time limit of {limit:?}");
                (
                    "the job has run out of time",
                    Report::new(&roll),
                    Verdict::new(TIMED_OUT, verdict),
                )
            }
            Purpose::Deadlock => {
                self.lively = None;
                self.look_later(now);
                let stillness = Duration::from_millis(self.standstill.observe(&roll)?);
                limits.deadlock.filter(|&after| stillness >= after)?;
                let verdict =
                    "the job was ended by a deadlock; WEFT_DEADLOCK=off would let it hang";
                let heading = "no rank of the job can ever go on";
                (heading, Report::of_deadlock(&roll), Verdict::new(1, verdict.into()))
            }
        };
        Some(Action::End(format!("{heading}\n{report}").trim_end().into(), verdict))
    }
}
