//! Who is measured against whom, and when. Hosts are numbered from zero.

use super::figures::{Key, Metric};
use crate::bench::report::Load;

/// Pairs with no host in common, which are measured at the same time.
#[derive(Clone)]
pub struct Round {
    pub load: Load,
    pub pairs: Vec<(usize, usize)>,
}

#[derive(Clone, Copy)]
pub struct Task {
    pub key: Key,
    /// Traffic for others to be measured against, whose own result is dropped.
    pub background: bool,
}

/// Every pair once under each load.
pub fn rounds(hosts: usize, loads: &[Load]) -> Vec<Round> {
    let mut rounds = Vec::new();
    for &load in loads {
        for pairs in tournament(hosts) {
            match load {
                Load::Alone => {
                    rounds.extend(pairs.iter().map(|&pair| Round { load, pairs: vec![pair] }))
                }
                Load::Loaded => rounds.push(Round { load, pairs }),
            }
        }
    }
    rounds
}

/// The circle method: the last seat stays, and the rest turn. With an odd number, it is empty.
fn tournament(hosts: usize) -> impl Iterator<Item = Vec<(usize, usize)>> {
    let circle = hosts.next_multiple_of(2) - 1;
    (0..circle).map(move |turn| {
        let across = |step| ((turn + step) % circle, (turn + circle - step) % circle);
        let pairs = (1..=circle / 2).map(across).chain([(turn, circle)]);
        pairs.map(|(a, b)| (a.min(b), a.max(b))).filter(|&(_, b)| b < hosts).collect()
    })
}

impl Round {
    /// Sets of tasks that start together, one set after another.
    ///
    /// Round trips are no load, so half the pairs measure latency while the other half stream.
    pub fn phases(&self) -> Vec<Vec<Task>> {
        let task = |metric, (from, to), background| Task {
            key: Key { load: self.load, metric, from, to },
            background,
        };
        let pairs = self.pairs.iter().copied();
        let mut phases: Vec<Vec<Task>> = vec![
            pairs.clone().map(|pair| task(Metric::Bandwidth, pair, false)).collect(),
            pairs.clone().map(|(a, b)| task(Metric::Bandwidth, (b, a), false)).collect(),
        ];
        for half in 0..self.pairs.len().min(2) {
            let part = |(index, pair)| match index % 2 == half {
                true => task(Metric::Latency, pair, false),
                false => task(Metric::Bandwidth, pair, true),
            };
            phases.push(pairs.clone().enumerate().map(part).collect());
        }
        phases
    }

    pub fn keys(&self) -> impl Iterator<Item = Key> {
        self.phases().into_iter().flatten().filter(|task| !task.background).map(|task| task.key)
    }
}

pub fn count_phases(rounds: &[Round]) -> usize {
    rounds.iter().map(|round| round.phases().len()).sum()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_figure_is_measured_once_and_no_host_has_two_tasks() {
        for hosts in (2..12).chain([101]) {
            let rounds = rounds(hosts, &Load::ALL);
            let keys: Vec<Key> = rounds.iter().flat_map(Round::keys).collect();
            assert_eq!(keys.len(), 3 * hosts * (hosts - 1));
            assert_eq!(BTreeSet::from_iter(&keys).len(), keys.len());
            for phase in rounds.iter().flat_map(Round::phases) {
                let busy: BTreeSet<_> = phase.iter().flat_map(|t| [t.key.from, t.key.to]).collect();
                let pairs = if phase[0].key.load == Load::Alone { 1 } else { hosts / 2 };
                assert_eq!((phase.len(), busy.len()), (pairs, 2 * pairs));
                assert!(busy.last() < Some(&hosts));
            }
        }
    }
}
