//! Whether the figures meet the thresholds and the baseline.

use serde::Serialize;

use super::figures::{Figures, Key, Metric};

#[derive(Default)]
pub struct Limits {
    pub max_latency: Option<f64>,
    pub min_bandwidth: Option<f64>,
    pub baseline: Figures,
    /// The fraction by which a figure may be worse than the baseline's.
    pub tolerance: f64,
}

#[derive(Serialize)]
pub struct Failure {
    #[serde(flatten)]
    pub key: Key,
    pub check: Check,
    pub value: f64,
    /// The threshold, or the baseline's figure.
    pub expected: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Threshold,
    Baseline,
}

impl Limits {
    pub fn are_given(&self) -> bool {
        self.max_latency.or(self.min_bandwidth).is_some() || !self.baseline.is_empty()
    }

    /// The worst first.
    pub fn failures(&self, figures: &Figures) -> Vec<Failure> {
        let mut failures = Vec::new();
        for (&key, &value) in figures {
            let (threshold, slack) = match key.metric {
                Metric::Bandwidth => (self.min_bandwidth, 1.0 - self.tolerance),
                Metric::Latency => (self.max_latency, 1.0 + self.tolerance),
            };
            let saved = self.baseline.get(&key).copied();
            let checks = [(Check::Threshold, threshold, 1.0), (Check::Baseline, saved, slack)];
            for (check, expected, slack) in checks {
                if let Some(expected) = expected
                    && key.metric.slowdown(value, (expected * slack).max(0.0)) > 1.0
                {
                    failures.push(Failure { key, check, value, expected });
                }
            }
        }
        let slowdown = |one: &Failure| one.key.metric.slowdown(one.value, one.expected);
        failures.sort_by(|a, b| slowdown(b).total_cmp(&slowdown(a)));
        failures
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::report::Load;

    fn figures(bandwidth: f64, latency: f64) -> Figures {
        let keys = Metric::ALL.map(|metric| Key::new(Load::Alone, metric, 0, 1));
        keys.into_iter().zip([bandwidth, latency]).collect()
    }

    fn failed(limits: &Limits, bandwidth: f64, latency: f64) -> Vec<Metric> {
        limits.failures(&figures(bandwidth, latency)).iter().map(|one| one.key.metric).collect()
    }

    #[test]
    fn a_threshold_may_be_met_but_not_passed() {
        let limits =
            Limits { min_bandwidth: Some(100.0), max_latency: Some(10.0), ..Limits::default() };
        assert_eq!(failed(&limits, 100.0, 10.0), []);
        assert_eq!(failed(&limits, 99.0, 1.0), [Metric::Bandwidth]);
        assert_eq!(failed(&limits, 99.0, 20.0), [Metric::Latency, Metric::Bandwidth]);
    }

    #[test]
    fn only_worse_than_the_baseline_by_more_than_the_tolerance_fails() {
        let limits = Limits { baseline: figures(100.0, 10.0), tolerance: 0.2, ..Limits::default() };
        assert_eq!(failed(&limits, 81.0, 11.9), []);
        assert_eq!(failed(&limits, 900.0, 1.0), []);
        assert_eq!(failed(&limits, 79.0, 12.1), Metric::ALL);
        assert_eq!(failed(&Limits { tolerance: 3.0, ..limits }, 1.0, 41.0), [Metric::Latency]);
    }
}
