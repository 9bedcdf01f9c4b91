//! The results, in the shape that `--json` prints. Saved files depend on every name here.
//!
//! A new kind of measurement has a new `benchmark`, and may have rows with other fields.

use std::collections::BTreeMap;
use std::time::UNIX_EPOCH;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use weft::Settings;

pub const FORMAT: &str = "weft-bench";
/// Rises only if a field is removed or changes its meaning.
pub const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub struct Report<R = Row> {
    pub format: &'static str,
    pub format_version: u32,
    pub weft_version: &'static str,
    pub debug_build: bool,
    pub started_unix_seconds: u64,
    pub clock_read_ns: f64,
    pub settings: BTreeMap<&'static str, String>,
    pub ranks: Vec<Placement>,
    pub warnings: Vec<String>,
    pub results: Vec<R>,
}

impl<R> Report<R> {
    /// A report with no results yet.
    pub fn new(settings: &Settings, ranks: Vec<Placement>, clock_read_ns: f64) -> Self {
        Self {
            format: FORMAT,
            format_version: FORMAT_VERSION,
            weft_version: env!("CARGO_PKG_VERSION"),
            debug_build: cfg!(debug_assertions),
            started_unix_seconds: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            clock_read_ns,
            settings: settings.list().into_iter().map(|one| (one.name, one.value)).collect(),
            ranks,
            warnings: Vec::new(),
            results: Vec::new(),
        }
    }

    pub fn title(&self, subject: &str) -> String {
        let build = if self.debug_build { " (debug build)" } else { "" };
        format!("Weft {}{build}, {subject}", self.weft_version)
    }
}

/// Where a rank runs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Placement {
    pub rank: u32,
    pub host: String,
    pub cpu_model: String,
    pub cpus: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Benchmark {
    Latency,
    Bandwidth,
    BidirectionalBandwidth,
}

impl Benchmark {
    pub const ALL: [Self; 3] = [Self::Latency, Self::Bandwidth, Self::BidirectionalBandwidth];

    pub fn label(self) -> &'static str {
        match self {
            Self::Latency => "latency",
            Self::Bandwidth => "one way",
            Self::BidirectionalBandwidth => "both ways",
        }
    }
}

/// What else the fabric carried while a pair of hosts was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Load {
    Alone,
    Loaded,
}

impl Load {
    pub const ALL: [Self; 2] = [Self::Alone, Self::Loaded];

    pub fn label(self) -> &'static str {
        match self {
            Self::Alone => "alone",
            Self::Loaded => "loaded",
        }
    }
}

/// One benchmark at one size.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub benchmark: Benchmark,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load: Option<Load>,
    pub ranks: Vec<u32>,
    pub backend: String,
    pub size_bytes: u64,
    pub samples: usize,
    /// Half a round trip for latency, and otherwise one window.
    #[serde(flatten)]
    pub time: Summary,
    #[serde(flatten)]
    pub flow: Option<Flow>,
}

/// What a window holds, and the rate sustained over all windows.
#[derive(Serialize, Deserialize)]
pub struct Flow {
    pub message_bytes: u64,
    pub window_messages: usize,
    pub bytes_per_second: f64,
    pub messages_per_second: f64,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub min_ns: f64,
    pub median_ns: f64,
    pub mean_ns: f64,
    pub p99_ns: f64,
    pub max_ns: f64,
}

impl Summary {
    /// Percentiles are by nearest rank, so each is a time that was seen. `samples` is not empty.
    pub fn of(mut samples: Vec<f64>) -> Self {
        samples.sort_unstable_by(f64::total_cmp);
        let percentile = |percent: usize| samples[(samples.len() * percent).div_ceil(100) - 1];
        Self {
            min_ns: samples[0],
            median_ns: percentile(50),
            mean_ns: samples.iter().sum::<f64>() / samples.len() as f64,
            p99_ns: percentile(99),
            max_ns: percentile(100),
        }
    }
}

impl Placement {
    pub fn describe(&self) -> String {
        let Self { rank, host, cpu_model, cpus } = self;
        let noun = if cpus.len() == 1 { "CPU" } else { "CPUs" };
        let cpus = crate::run::topology::format_list(cpus);
        format!("rank {rank}: {host}, {noun} {cpus}, {cpu_model}").replace(char::is_control, "?")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let summary = Summary::of((1..=200).rev().map(f64::from).collect());
        let expected =
            Summary { min_ns: 1.0, median_ns: 100.0, mean_ns: 100.5, p99_ns: 198.0, max_ns: 200.0 };
        assert_eq!(summary, expected);
        let few = Summary::of(vec![9.0, 1.0, 2.0]);
        assert_eq!((few.median_ns, few.p99_ns), (2.0, 9.0));
        assert_eq!(Summary::of(vec![7.0]).median_ns, 7.0);
    }
}
