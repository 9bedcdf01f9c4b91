//! The numbers that a fabric is judged by.

use std::collections::BTreeMap;

use serde::Serialize;

use super::units;
use crate::bench::report::{Benchmark, Load, Row};

/// Median nanoseconds for latency, and bytes a second for bandwidth.
pub type Figures = BTreeMap<Key, f64>;

/// What one figure is of. Latency has no direction, and is kept with `from` below `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Key {
    pub load: Load,
    #[serde(rename = "benchmark")]
    pub metric: Metric,
    pub from: usize,
    pub to: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    Bandwidth,
    Latency,
}

impl Key {
    pub fn new(load: Load, metric: Metric, from: usize, to: usize) -> Self {
        let swap = metric == Metric::Latency && from > to;
        let (from, to) = if swap { (to, from) } else { (from, to) };
        Self { load, metric, from, to }
    }

    pub fn route(&self, names: &[String]) -> String {
        let arrow = if self.metric == Metric::Latency { "<->" } else { "->" };
        format!("{} {arrow} {}", names[self.from], names[self.to])
    }
}

impl Metric {
    pub const ALL: [Self; 2] = [Self::Bandwidth, Self::Latency];

    pub fn benchmark(self) -> Benchmark {
        match self {
            Self::Bandwidth => Benchmark::Bandwidth,
            Self::Latency => Benchmark::Latency,
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Bandwidth => "bandwidth",
            Self::Latency => "latency",
        }
    }

    pub fn show(self, value: f64) -> String {
        match self {
            Self::Bandwidth => units::show_rate(value),
            Self::Latency => units::show_time(value),
        }
    }

    /// How many times slower `value` is than `reference`.
    pub fn slowdown(self, value: f64, reference: f64) -> f64 {
        match self {
            Self::Bandwidth => reference / value,
            Self::Latency => value / reference,
        }
    }

    pub fn best_first(self, mut values: Vec<f64>) -> Vec<f64> {
        values.sort_unstable_by(f64::total_cmp);
        if self == Self::Bandwidth {
            values.reverse();
        }
        values
    }

    /// Of two middle values, the better. `values` is not empty.
    pub fn median(self, values: Vec<f64>) -> f64 {
        let middle = (values.len() - 1) / 2;
        self.best_first(values)[middle]
    }
}

pub fn value_of(row: &Row) -> f64 {
    row.flow.as_ref().map_or(row.time.median_ns, |flow| flow.bytes_per_second)
}

/// One metric under one load.
pub struct Matrix {
    pub load: Load,
    pub metric: Metric,
    pub cells: Vec<(Key, f64)>,
    /// The median over hosts of each host's median. It stays healthy while most hosts are, whereas
    /// most links are slow once three hosts in ten are.
    pub median: f64,
}

pub fn matrices(figures: &Figures) -> Vec<Matrix> {
    let cells: Vec<(Key, f64)> = figures.iter().map(|(&key, &value)| (key, value)).collect();
    let matrix = |cells: &[(Key, f64)]| {
        let Key { load, metric, .. } = cells[0].0;
        let mut by_host = BTreeMap::<usize, Vec<f64>>::new();
        for &(key, value) in cells {
            by_host.entry(key.from).or_default().push(value);
            by_host.entry(key.to).or_default().push(value);
        }
        let medians = by_host.into_values().map(|values| metric.median(values)).collect();
        Matrix { load, metric, cells: cells.to_vec(), median: metric.median(medians) }
    };
    cells.chunk_by(|(a, _), (b, _)| (a.load, a.metric) == (b.load, b.metric)).map(matrix).collect()
}

/// A fabric with 10 GB/s and 2 us, give or take 5%, where each figure is `slowdown` times worse.
#[cfg(test)]
pub fn fabric(hosts: usize, slowdown: impl Fn(Key) -> f64) -> Figures {
    let rounds = super::schedule::rounds(hosts, &Load::ALL);
    let figure = |key: Key| {
        let factor = slowdown(key) * (0.95 + ((key.from * 7 + key.to * 3) % 11) as f64 / 100.0);
        (key, if key.metric == Metric::Latency { 2e3 * factor } else { 1e10 / factor })
    };
    rounds.iter().flat_map(|round| round.keys()).map(figure).collect()
}
