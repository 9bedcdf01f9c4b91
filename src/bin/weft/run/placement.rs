//! Decides which host each rank runs on. No I/O.

use std::collections::HashMap;
use std::fmt::Write;

use anyhow::{Result, ensure};

use super::hosts::Entry;

/// The order in which hosts get ranks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dealing {
    /// Each entry's slots are filled before the next's.
    #[default]
    BySlot,
    /// One rank to each host that has a slot left, in turn.
    ByHost,
    /// This many to each host in turn, whatever its slots.
    PerHost(u32),
}

/// Every host that the command line names, numbered by first mention.
#[derive(Default)]
pub struct Roster {
    pub names: Vec<String>,
    numbers: HashMap<String, usize>,
    /// How many ranks each has got.
    loads: Vec<u32>,
    /// Those of the list that has the most.
    pub slots: u32,
}

/// Deals ranks to one list of hosts, starting over when the slots are used up.
pub struct Dealer {
    /// Hosts, and how many ranks each gets at a turn.
    turns: Vec<(usize, u32)>,
    one_at_a_time: bool,
    limits: HashMap<usize, u32>,
    /// What is left of this round, last first.
    round: Vec<(usize, u32)>,
    /// Those that have had their one rank, and have more slots.
    again: Vec<(usize, u32)>,
}

impl Roster {
    fn number(&mut self, name: &str) -> usize {
        *self.numbers.entry(name.to_ascii_lowercase()).or_insert_with(|| {
            self.names.push(name.to_owned());
            self.loads.push(0);
            self.names.len() - 1
        })
    }
}

impl Dealer {
    pub fn new(entries: &[Entry], dealing: Dealing, roster: &mut Roster) -> Self {
        let mut turns: Vec<(usize, u32)> = Vec::new();
        let (mut limits, mut first_turns) = (HashMap::new(), HashMap::new());
        for entry in entries {
            let (host, slots) = (roster.number(&entry.name), entry.slots.unwrap_or(1));
            let limit: &mut u32 = limits.entry(host).or_default();
            *limit = limit.saturating_add(entry.max_slots.unwrap_or(u32::MAX));
            let first = *first_turns.entry(host).or_insert(turns.len());
            match (dealing, turns.get_mut(first)) {
                (Dealing::PerHost(_), Some(_)) => {}
                (Dealing::PerHost(each), None) => turns.push((host, each)),
                (Dealing::ByHost, Some((_, sum))) => *sum = sum.saturating_add(slots),
                _ => turns.push((host, slots)),
            }
        }
        let one_at_a_time = dealing == Dealing::ByHost;
        let dealer = Self { turns, one_at_a_time, limits, round: Vec::new(), again: Vec::new() };
        roster.slots = roster.slots.max(dealer.slots());
        dealer
    }

    pub fn slots(&self) -> u32 {
        self.turns.iter().fold(0, |sum: u32, &(_, slots)| sum.saturating_add(slots))
    }

    /// The host of the next rank.
    pub fn deal(&mut self, roster: &mut Roster) -> Result<usize> {
        let has_room = |host: usize| roster.loads[host] < self.limits[&host];
        loop {
            if self.round.is_empty() {
                self.round.extend(self.again.drain(..).rev());
            }
            if self.round.is_empty() {
                self.round.extend(self.turns.iter().rev().filter(|&&(host, _)| has_room(host)));
                ensure!(!self.round.is_empty(), "there are more ranks than max_slots allows");
            }
            let Some((host, slots)) = self.round.pop().filter(|&(host, _)| has_room(host)) else {
                continue;
            };
            if slots > 1 {
                let rest = if self.one_at_a_time { &mut self.again } else { &mut self.round };
                rest.push((host, slots - 1));
            }
            roster.loads[host] += 1;
            return Ok(host);
        }
    }
}

/// `PMI_process_mapping` for ranks on these hosts, unless it is longer than `limit`.
pub fn process_mapping(hosts: &[usize], limit: usize) -> Option<String> {
    let fitting = |hosts: &[usize]| Some(vector(hosts)).filter(|text| text.len() <= limit);
    // A reader starts over when the blocks run out, so one period is enough.
    fitting(hosts).or_else(|| {
        let repeats = |&period: &usize| hosts[period..] == hosts[..hosts.len() - period];
        fitting(&hosts[..(1..hosts.len()).find(repeats)?])
    })
}

/// Blocks of a first host, a number of hosts, and the ranks that each of them gets.
fn vector(hosts: &[usize]) -> String {
    let runs: Vec<(usize, usize)> =
        hosts.chunk_by(|a, b| a == b).map(|run| (run[0], run.len())).collect();
    let mut text = "(vector".to_owned();
    for block in runs.chunk_by(|a, b| (a.0 + 1, a.1) == *b) {
        let _ = write!(text, ",({},{},{})", block[0].0, block.len(), block[0].1);
    }
    text + ")"
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::hosts::parse_list;

    fn deal(entries: &[Entry], dealing: Dealing, ranks: usize) -> Result<String> {
        let mut roster = Roster::default();
        let mut dealer = Dealer::new(entries, dealing, &mut roster);
        (0..ranks)
            .map(|_| dealer.deal(&mut roster).map(|host| roster.names[host].clone()))
            .collect()
    }

    #[test]
    fn ranks_are_dealt_as_asked_and_start_over() {
        let entries = parse_list("a,b:3,A").unwrap();
        assert_eq!(deal(&entries, Dealing::BySlot, 7).unwrap(), "abbbaab");
        assert_eq!(deal(&entries, Dealing::ByHost, 7).unwrap(), "ababbab");
        assert_eq!(deal(&entries, Dealing::PerHost(2), 7).unwrap(), "aabbaab");
    }

    #[test]
    fn max_slots_is_never_passed() {
        let mut entries = parse_list("a,b").unwrap();
        (entries[0].max_slots, entries[1].max_slots) = (Some(1), Some(3));
        assert_eq!(deal(&entries, Dealing::BySlot, 4).unwrap(), "abbb");
        assert!(deal(&entries, Dealing::BySlot, 5).is_err());
    }

    #[test]
    fn a_long_mapping_shrinks_to_its_period_or_is_withheld() {
        assert_eq!(process_mapping(&[0, 0, 1, 1, 2], 99).unwrap(), "(vector,(0,2,2),(2,1,1))");
        let mut hosts = [0, 1, 2].repeat(500);
        assert_eq!(process_mapping(&hosts, 99).unwrap(), "(vector,(0,3,1))");
        hosts.push(3);
        assert_eq!(process_mapping(&hosts, 99), None);
    }
}
