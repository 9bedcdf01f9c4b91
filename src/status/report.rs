//! What a whole job is doing, on one screen.

use std::fmt;

use super::grouping::{Group, group};
use super::lists::named;
use super::phrases::{self, Line};
use super::record::{Kind, Sighting};
use super::standstill;
use super::waits::{Ranks, Waits, cycle};

/// With a heading, a verdict and a prompt, these fill a terminal of 24 rows, where long lines wrap.
const MOST_ROWS: usize = 19;
const COLUMNS: usize = 80;
const THE_REST: &str = "other things; see `weft status --json`";
/// A longer cycle is shown by its ends.
const LONGEST_CYCLE: usize = 8;

pub struct Report<'a> {
    /// By rank.
    pub roll: &'a [Sighting],
    /// By rank, and then by its [waits](Sighting::waits): whom that waits for.
    pub awaited: Vec<Vec<Ranks>>,
    pub groups: Vec<Group>,
    /// Blocked ranks, of which each waits for the next and the last for the first.
    pub cycle: Vec<u32>,
    /// Why the job may go on. `None` means a deadlock.
    pub hope: Option<String>,
}

impl<'a> Report<'a> {
    /// `roll` has [each rank in its place](Sighting::roll).
    pub fn new(roll: &'a [Sighting]) -> Self {
        let unsettled = || "the ranks have only just begun to wait".to_owned();
        let hope = standstill::hope(roll);
        Self::with_hope(roll, hope.or_else(|| (!standstill::has_settled(roll)).then(unsettled)))
    }

    /// For a job that is [proved](super::Standstill) stuck.
    pub fn of_deadlock(roll: &'a [Sighting]) -> Self {
        Self::with_hope(roll, None)
    }

    fn with_hope(roll: &'a [Sighting], hope: Option<String>) -> Self {
        let (size, mut waits) = (roll.len() as u32, Waits::new(roll));
        let (mut lines, mut awaited, mut edges) = (Vec::new(), Vec::new(), Vec::new());
        for (number, rank) in (0..).zip(roll) {
            let each: Vec<_> = rank.waits().iter().map(|it| waits.awaited(number, it)).collect();
            if each.is_empty() || rank.on_disk.is_some() {
                lines.push((number, Line::new(rank, size).otherwise()));
            } else {
                let line = |(wait, ranks): (_, &Ranks)| Line::new(rank, size).waiting(wait, ranks);
                lines.extend(rank.waits().iter().zip(&each).map(line).map(|line| (number, line)));
            }
            edges.push(match &each[..] {
                _ if rank.account.waits.is_empty() => Ranks::default(),
                [only] if only.is_empty() && hope.is_none() => any_source(rank, size),
                [only] => only.clone(),
                _ => each.concat().into(),
            });
            awaited.push(each);
        }
        Self { roll, awaited, groups: group(&lines), cycle: cycle(&edges), hope }
    }

    /// What a rank is doing, in a word.
    pub fn state(rank: &Sighting) -> &'static str {
        phrases::state(rank)
    }

    /// All the groups if they fit, and otherwise those that hold others up and the largest.
    fn shown(&self) -> (Vec<&Group>, Vec<u32>) {
        let mut groups: Vec<&Group> = self.groups.iter().collect();
        let margin = groups.iter().map(|it| named(&it.ranks).len() + 2).max().unwrap_or(0);
        let rows = |group: &&Group| (margin + group.text.chars().count()).div_ceil(COLUMNS);
        if groups.iter().map(rows).sum::<usize>() <= MOST_ROWS {
            return (groups, Vec::new());
        }
        groups.sort_by_key(|group| {
            let first = group.ranks[0];
            let waits = !self.roll[first as usize].waits().is_empty();
            (waits, !self.cycle.contains(&first), std::cmp::Reverse(group.ranks.len()))
        });
        let mut used = 0;
        let fitting = groups.iter().map(rows).take_while(|rows| {
            used += rows;
            used < MOST_ROWS
        });
        let count = fitting.count().max(1);
        let hidden = groups.split_off(count);
        let mut hidden: Vec<u32> = hidden.iter().flat_map(|it| &it.ranks).copied().collect();
        hidden.sort_unstable();
        hidden.dedup();
        groups.sort_by_key(|group| group.ranks[0]);
        (groups, hidden)
    }

    /// A rank of the cycle, or of a deadlock without one, whose send `WEFT_CHECK` does not buffer.
    fn held_sender(&self) -> Option<u32> {
        let all = 0..if self.hope.is_none() { self.roll.len() as u32 } else { 0 };
        self.cycle.iter().copied().chain(all).find(|&rank| {
            self.roll[rank as usize].waits().iter().any(|wait| wait.held_send().is_some())
        })
    }

    fn circle(&self) -> String {
        let ranks = self.cycle.iter().chain(self.cycle.first());
        let mut steps: Vec<String> = ranks.map(u32::to_string).collect();
        let count = self.cycle.len();
        if count <= LONGEST_CYCLE {
            return steps.join(" -> ");
        }
        steps.splice(3..count - 1, ["...".to_owned()]);
        format!("{} ({count} ranks)", steps.join(" -> "))
    }
}

/// In a deadlock, a wildcard waits for every other member. One is enough for a cycle.
fn any_source(rank: &Sighting, size: u32) -> Ranks {
    let needs = rank.account.waits.iter().flat_map(|wait| &wait.needs);
    let wild = needs.filter(|need| matches!(need.kind, Kind::Receive | Kind::Probe));
    let members = wild.flat_map(|need| need.comm.members_below(size));
    members.filter(|&member| member != rank.identity.rank).take(1).collect()
}

/// Whole lines.
impl fmt::Display for Report<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (groups, hidden) = self.shown();
        let mut rows: Vec<_> = groups.iter().map(|it| (named(&it.ranks), &it.text[..])).collect();
        let width = rows.iter().map(|(ranks, _)| ranks.len()).max().unwrap_or(0);
        if !hidden.is_empty() {
            rows.push((named(&hidden), THE_REST));
        }
        for (ranks, text) in rows {
            writeln!(formatter, "{ranks:width$}  {text}")?;
        }
        let is_blocked = |rank: &Sighting| !rank.account.waits.is_empty();
        match (&self.hope, self.cycle.is_empty()) {
            (None, true) => {
                writeln!(formatter, "deadlock: no rank is left that could end the wait")
            }
            (None, false) => writeln!(formatter, "deadlock: {}", self.circle()),
            (Some(hope), false) => writeln!(formatter, "cycle: {}, but {hope}", self.circle()),
            (Some(hope), true) if self.roll.iter().all(is_blocked) => {
                writeln!(formatter, "every rank waits, but {hope}")
            }
            (Some(_), true) => Ok(()),
        }?;
        let relies = if self.hope.is_none() { "relies" } else { "may rely" };
        self.held_sender().map_or(Ok(()), |rank| {
            writeln!(
                formatter,
                "check: rank {rank} {relies} on its send being buffered, which MPI does not promise"
            )?;
            writeln!(formatter, "       Post the receive first, or use MPI_Sendrecv or MPI_Isend.")
        })
    }
}
