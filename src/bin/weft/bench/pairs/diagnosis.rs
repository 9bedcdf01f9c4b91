//! Which hosts and links are slow beside the rest of the fabric.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::figures::{Key, Matrix, Metric};
use crate::bench::report::Load;

/// A link at half its width is well past this.
const BANDWIDTH_FACTOR: f64 = 1.5;
/// More switches on the way can double the latency of a healthy link.
const LATENCY_FACTOR: f64 = 2.5;
const CONTENDED_BANDWIDTH_FACTOR: f64 = 3.0;
/// A host is to blame if this share of its links is slow, and at least two.
const HOST_SHARE: f64 = 0.75;

/// What counts as slow.
#[derive(Clone, Copy, Default)]
pub struct Rule {
    /// The user's own limit on how many times slower than the median a figure may be.
    pub factor: Option<f64>,
    /// Then simultaneous pairs compete for cores, and their figures vary on a healthy fabric.
    pub shared_cores: bool,
}

/// A slow host or a slow link.
#[derive(Serialize)]
pub struct Finding {
    /// One host, or the two ends of a link.
    pub hosts: Vec<usize>,
    pub evidence: Vec<Evidence>,
}

#[derive(Serialize)]
pub struct Evidence {
    pub load: Load,
    #[serde(rename = "benchmark")]
    pub metric: Metric,
    /// For bandwidth, the sender and the receiver. A slow host's peers are left out.
    pub from: Option<usize>,
    pub to: Option<usize>,
    /// For a host, the median of its slow links.
    pub value: f64,
    pub median: f64,
}

/// A way in which a host can be slow.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Sending(usize),
    Receiving(usize),
    Answering(usize),
}

/// The figures that are too far from the median.
pub fn outliers(matrix: &Matrix, rule: Rule) -> impl Iterator<Item = (Key, f64)> {
    // Even alone, two ranks may land on one core, and then latency measures the scheduler.
    let exposed = matrix.load == Load::Loaded || matrix.metric == Metric::Latency;
    let contended = rule.shared_cores && exposed;
    let factor = rule.factor.unwrap_or(match (matrix.metric, contended) {
        (Metric::Bandwidth, false) => BANDWIDTH_FACTOR,
        (Metric::Latency, false) => LATENCY_FACTOR,
        (Metric::Bandwidth, true) => CONTENDED_BANDWIDTH_FACTOR,
        (Metric::Latency, true) => f64::INFINITY,
    });
    let cells = matrix.cells.iter().copied();
    cells.filter(move |&(_, value)| matrix.metric.slowdown(value, matrix.median) > factor)
}

/// Hosts, then the links that no slow host explains, each with the worst first.
pub fn diagnose(matrices: &[Matrix], rule: Rule) -> Vec<Finding> {
    let mut found = BTreeMap::<Vec<usize>, Vec<Evidence>>::new();
    // A host that is slow alone also explains its links under load, which come later.
    let mut blamed = BTreeSet::new();
    for matrix @ &Matrix { load, metric, median, .. } in matrices {
        let slow: BTreeMap<Key, f64> = outliers(matrix, rule).collect();
        let mut note = |hosts, from, to, value| {
            let directed = |end: Option<usize>| end.filter(|_| metric == Metric::Bandwidth);
            let (from, to) = (directed(from), directed(to));
            found.entry(hosts).or_default().push(Evidence {
                load,
                metric,
                from,
                to,
                value,
                median,
            });
        };
        for (role, values) in culprits(matrix, &slow) {
            blamed.insert(role);
            let value = metric.median(values);
            match role {
                Role::Sending(host) => note(vec![host], Some(host), None, value),
                Role::Receiving(host) => note(vec![host], None, Some(host), value),
                Role::Answering(host) => note(vec![host], None, None, value),
            }
        }
        for (key @ Key { from, to, .. }, value) in slow {
            if !roles(key).iter().any(|role| blamed.contains(role)) {
                note(vec![from.min(to), from.max(to)], Some(from), Some(to), value);
            }
        }
    }
    let mut findings: Vec<_> =
        found.into_iter().map(|(hosts, evidence)| Finding { hosts, evidence }).collect();
    findings.sort_by(|a, b| {
        a.hosts.len().cmp(&b.hosts.len()).then(b.slowdown().total_cmp(&a.slowdown()))
    });
    findings
}

/// The roles in which most links are slow, with the figures of those links.
fn culprits(matrix: &Matrix, slow: &BTreeMap<Key, f64>) -> Vec<(Role, Vec<f64>)> {
    let mut links = BTreeMap::<Role, Vec<Key>>::new();
    for &(key, _) in &matrix.cells {
        roles(key).into_iter().for_each(|role| links.entry(role).or_default().push(key));
    }
    let mostly_slow = |role: Role, ignored: &BTreeSet<Role>| {
        let counts = |key: &&Key| roles(**key).iter().all(|r| *r == role || !ignored.contains(r));
        let keys = links[&role].iter().filter(counts);
        let values: Vec<f64> = keys.clone().filter_map(|key| slow.get(key).copied()).collect();
        let is_most = values.len() as f64 >= HOST_SHARE * keys.count() as f64;
        (values.len() >= 2 && is_most).then_some((role, values))
    };
    let nobody = BTreeSet::new();
    let suspects: BTreeSet<Role> =
        links.keys().copied().filter(|&role| mostly_slow(role, &nobody).is_some()).collect();
    // A link to another suspect proves nothing about this one.
    suspects.iter().filter_map(|&role| mostly_slow(role, &suspects)).collect()
}

fn roles(key: Key) -> [Role; 2] {
    match key.metric {
        Metric::Bandwidth => [Role::Sending(key.from), Role::Receiving(key.to)],
        Metric::Latency => [Role::Answering(key.from), Role::Answering(key.to)],
    }
}

impl Finding {
    fn slowdown(&self) -> f64 {
        self.evidence.iter().map(Evidence::slowdown).fold(0.0, f64::max)
    }
}

impl Evidence {
    pub fn slowdown(&self) -> f64 {
        self.metric.slowdown(self.value, self.median)
    }
}

#[cfg(test)]
mod tests {
    use super::super::figures::{fabric, matrices};
    use super::*;

    fn findings(hosts: usize, is_slow: impl Fn(Key) -> bool) -> Vec<Finding> {
        diagnose(
            &matrices(&fabric(hosts, |key| if is_slow(key) { 4.0 } else { 1.0 })),
            Rule::default(),
        )
    }

    fn named(hosts: usize, is_slow: impl Fn(Key) -> bool) -> Vec<Vec<usize>> {
        let mut named: Vec<_> = findings(hosts, is_slow).into_iter().map(|f| f.hosts).collect();
        named.sort();
        named
    }

    fn touches(key: Key, host: usize) -> bool {
        key.from == host || key.to == host
    }

    #[test]
    fn a_slow_host_is_told_from_a_slow_link() {
        for hosts in [3, 4, 5, 8, 33] {
            assert!(named(hosts, |_| false).is_empty());
            assert!(named(hosts, |_| true).is_empty());
            assert_eq!(named(hosts, |key| touches(key, 1)), [[1]]);
            assert_eq!(named(hosts, |key| touches(key, 0) && touches(key, 2)), [[0, 2]]);
        }
        let two_links = |key| touches(key, 0) && !touches(key, 3);
        assert_eq!(named(4, two_links), [[0, 1], [0, 2]]);
    }

    #[test]
    fn faults_do_not_hide_each_other() {
        assert_eq!(named(5, |key| key.from < 2 || key.to < 2), [[0], [1]]);
        assert_eq!(named(21, |key| key.from < 10 || key.to < 10).len(), 10);
        let both = |key| touches(key, 5) || touches(key, 1) && touches(key, 2);
        assert_eq!(named(6, both), [vec![1, 2], vec![5]]);
    }

    #[test]
    fn direction_and_load_are_kept() {
        let evidence = |is_slow: fn(Key) -> bool| -> Vec<_> {
            let found = findings(4, |key| key.metric == Metric::Bandwidth && is_slow(key));
            found.iter().flat_map(|f| &f.evidence).map(|e| (e.load, e.from, e.to)).collect()
        };
        let receiver = evidence(|key| key.to == 2 && key.load == Load::Loaded);
        assert_eq!(receiver, [(Load::Loaded, None, Some(2))]);
        let one_way = evidence(|key| (key.from, key.to) == (3, 1));
        assert_eq!(one_way, Load::ALL.map(|load| (load, Some(3), Some(1))));
    }

    #[test]
    fn competing_for_cores_is_not_blamed_on_the_fabric() {
        let slowdown =
            |key: Key| if key.load == Load::Loaded && touches(key, 1) { 2.8 } else { 1.0 };
        let matrices = matrices(&fabric(4, slowdown));
        let count = |shared_cores| diagnose(&matrices, Rule { factor: None, shared_cores }).len();
        assert_eq!((count(false), count(true)), (1, 0));
    }

    #[test]
    fn the_factor_decides_and_the_worst_comes_first() {
        let matrices = matrices(&fabric(6, |key| match (key.from, key.to) {
            (0, 1) => 1.35,
            (2, 3) => 9.0,
            _ => 1.0,
        }));
        let named = |factor| -> Vec<_> {
            diagnose(&matrices, Rule { factor, shared_cores: false })
                .into_iter()
                .map(|f| f.hosts)
                .collect()
        };
        assert_eq!(named(None), [[2, 3]]);
        assert_eq!(named(Some(1.2)), [[2, 3], [0, 1]]);
    }
}
