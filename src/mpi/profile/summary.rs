//! The table that `WEFT_PROFILE` prints.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::{Records, Total, tell};
use crate::mpi::construct::{Team, text_of, words_of};
use crate::mpi::{Communicator, Resource, Result};

/// The whole job's figures. Times are in nanoseconds.
#[derive(Default)]
struct Summary {
    ranks: u32,
    hosts: usize,
    longest: u64,
    in_mpi: Spread,
    outside: Spread,
    functions: BTreeMap<String, (Total, Spread)>,
    /// By whether it leads to another host and by its name, how many links a backend has.
    backends: BTreeMap<(bool, String), u64>,
}

/// How a time differs among the ranks that have it.
#[derive(Default)]
struct Spread {
    ranks: u32,
    sum: u64,
    /// Each with its rank.
    least: (u64, u32),
    most: (u64, u32),
}

/// Every rank must call it, with the time since it began to join. Each tells rank 0 its figures
/// as lines of words.
pub(super) async fn print(world: &Communicator, records: &Records, elapsed: u64) -> Result<()> {
    // Before the messages below make more.
    let links = world.runtime().backends();
    let team = Team::collective(world, world.next_collective());
    let hosts = team.gather(&[Resource::Host.instance(world).unwrap_or(0)]).await?;
    let mut own = format!("time {elapsed} {}\n", records.in_mpi);
    for (name, Total { calls, time, sent, received }) in &records.totals {
        own += &format!("{name} {calls} {time} {sent} {received}\n");
    }
    for (rank, backend) in links {
        let is_far = hosts[rank as usize] != hosts[world.rank() as usize];
        own += &format!("{} {backend}\n", if is_far { "far" } else { "near" });
    }
    if world.rank() != 0 {
        return team.exchange_any(0, &words_of(&own), 0).await.map(drop);
    }
    let mut summary = Summary { hosts: BTreeSet::from_iter(hosts).len(), ..Summary::default() };
    summary.add(&own);
    for rank in 1..world.size() {
        summary.add(&text_of(&team.exchange_any(rank, &[], rank).await?));
    }
    tell(&summary.to_string());
    Ok(())
}

impl Summary {
    /// Takes the next rank's figures.
    fn add(&mut self, text: &str) {
        let rank = self.ranks;
        self.ranks += 1;
        for (name, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
            let numbers: Vec<u64> = rest.split(' ').filter_map(|word| word.parse().ok()).collect();
            match (name, &numbers[..]) {
                ("near" | "far", _) => {
                    *self.backends.entry((name == "far", rest.into())).or_default() += 1
                }
                ("time", &[elapsed, in_mpi]) => {
                    self.longest = self.longest.max(elapsed);
                    self.in_mpi.add(in_mpi, rank);
                    self.outside.add(elapsed.saturating_sub(in_mpi), rank);
                }
                (_, &[calls, time, sent, received]) => {
                    let (total, spread) = self.functions.entry(name.into()).or_default();
                    total.add(Total { calls, time, sent, received });
                    spread.add(time, rank);
                }
                _ => {}
            }
        }
    }

    fn backends(&self, is_far: bool) -> String {
        let chosen: Vec<_> = self.backends.iter().filter(|((far, _), _)| *far == is_far).collect();
        let all = chosen.iter().map(|(_, links)| **links).sum::<u64>();
        let shares = chosen
            .iter()
            .map(|((_, name), links)| format!("{name} ({} of links)", percent(**links, all)));
        match chosen[..] {
            [] => "none".into(),
            [((_, name), _)] => name.clone(),
            _ => shares.collect::<Vec<_>>().join(", "),
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ranks, hosts, in_mpi, outside, .. } = self;
        let plural = |count: usize| if count == 1 { "" } else { "s" };
        writeln!(
            out,
            "weft: profile of {ranks} rank{} on {hosts} host{}: {}, of which {} in MPI",
            plural(*ranks as usize),
            plural(*hosts),
            time(self.longest),
            percent(in_mpi.sum, in_mpi.sum + outside.sum)
        )?;

        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|(_, (total, _))| std::cmp::Reverse(total.time));
        let all = functions.iter().map(|(_, (total, _))| total.time).sum();
        let heading = [
            "function",
            "calls",
            "time",
            "share",
            "sent",
            "received",
            "least (rank)",
            "most (rank)",
        ];
        let mut rows = vec![heading.map(String::from)];
        rows.extend(functions.into_iter().map(|(name, (total, spread))| {
            let [least, most] =
                [spread.least, spread.most].map(|(own, rank)| format!("{} ({rank})", time(own)));
            let (sent, received) = (bytes(total.sent), bytes(total.received));
            [
                name.clone(),
                total.calls.to_string(),
                time(total.time),
                percent(total.time, all),
                sent,
                received,
                least,
                most,
            ]
        }));
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
        let widths: [usize; 8] = std::array::from_fn(width);
        for row in &rows {
            write!(out, "  {:<1$}", row[0], widths[0])?;
            row.iter()
                .zip(widths)
                .skip(1)
                .try_for_each(|(cell, width)| write!(out, "  {cell:>width$}"))?;
            writeln!(out)?;
        }

        writeln!(out, "  in MPI:       {in_mpi}\n  outside MPI:  {outside}")?;
        let (excess, slowest) = (outside.most.0 - outside.mean(), outside.most.1);
        let share = percent(excess, self.longest);
        writeln!(
            out,
            "  imbalance:    {share} of the run: rank {slowest} is outside MPI {} longer than the mean",
            time(excess)
        )?;
        writeln!(
            out,
            "  backends:     within hosts {}; between hosts {}",
            self.backends(false),
            self.backends(true)
        )
    }
}

impl Spread {
    fn add(&mut self, time: u64, rank: u32) {
        if self.ranks == 0 || time < self.least.0 {
            self.least = (time, rank);
        }
        if self.ranks == 0 || time > self.most.0 {
            self.most = (time, rank);
        }
        (self.ranks, self.sum) = (self.ranks + 1, self.sum.saturating_add(time));
    }

    fn mean(&self) -> u64 {
        self.sum / u64::from(self.ranks.max(1))
    }
}

impl fmt::Display for Spread {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] =
            [self.least, self.most].map(|(own, rank)| format!("{} (rank {rank})", time(own)));
        write!(out, "least {least}, mean {}, most {most}", time(self.mean()))
    }
}

fn percent(part: u64, whole: u64) -> String {
    format!("{:.1}%", 100.0 * part as f64 / whole.max(1) as f64)
}

fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

fn bytes(count: u64) -> String {
    if count == 0 {
        "-".into()
    } else {
        scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB"])
    }
}

/// In the largest unit of which there is at least one, to three figures.
fn scaled(number: u64, step: f64, units: &[&str]) -> String {
    let level =
        (1..units.len()).take_while(|&level| number as f64 >= step.powi(level as i32)).count();
    let value = number as f64 / step.powi(level as i32);
    let decimals =
        if level == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
    format!("{value:.decimals$} {}", units[level])
}
