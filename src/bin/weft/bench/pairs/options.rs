//! The part of the command line that belongs to `--pairs`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::figures::Metric;
use super::units;
use crate::bench::report::Load;

#[derive(clap::Args)]
#[group(id = "fabric")]
#[command(next_help_heading = "Qualifying a fabric")]
pub struct Options {
    /// Measure all pairs of the job's hosts, and name slow hosts and links
    #[arg(long)]
    pub pairs: bool,

    /// Measure only one pair at a time, or only in rounds of simultaneous pairs [default: both]
    #[arg(long, value_name = "LOAD", requires = "pairs", ignore_case = true)]
    only: Option<Load>,

    /// Treat each rank as a host, to compare cores or network cards
    #[arg(long, requires = "pairs")]
    pub each_rank: bool,

    /// Name what is this many times slower than the median [default: 1.5, or 2.5 for latency]
    #[arg(long, value_name = "FACTOR", requires = "pairs", value_parser = units::parse_factor)]
    pub slow_factor: Option<f64>,

    /// Fail if a pair's latency is above this, such as 5us
    #[arg(long, value_name = "TIME", requires = "pairs", value_parser = units::parse_time)]
    pub max_latency: Option<f64>,

    /// Fail if a pair's bandwidth is below this, such as 10GB/s or 90Gbit/s
    #[arg(long, value_name = "RATE", requires = "pairs", value_parser = units::parse_rate)]
    pub min_bandwidth: Option<f64>,

    /// Fail if a pair is slower than in this run, saved with --pairs --json
    #[arg(long, value_name = "FILE", requires = "pairs")]
    pub baseline: Option<PathBuf>,

    /// How much worse than the baseline a figure may be
    #[arg(long, value_name = "PERCENT", requires = "baseline", default_value = "20%")]
    #[arg(value_parser = units::parse_percent)]
    pub tolerance: f64,
}

impl Options {
    pub fn loads(&self) -> Vec<Load> {
        self.only.map_or(Load::ALL.into(), |load| vec![load])
    }
}

/// The length of the messages for each metric.
#[derive(Clone, Copy)]
pub struct Sizes {
    pub latency: u64,
    pub bandwidth: u64,
}

impl Sizes {
    /// `given` is ascending.
    pub fn choose(given: &[u64]) -> Result<Self> {
        let (latency, bandwidth) = match *given {
            [] => (8, 1 << 20),
            [bandwidth] if bandwidth > 0 => (8, bandwidth),
            [latency, bandwidth] => (latency, bandwidth),
            _ => bail!(
                "with --pairs, --sizes takes a size above zero for bandwidth, and may take a \
                 smaller one for latency, as in 8,1M"
            ),
        };
        Ok(Self { latency, bandwidth })
    }

    pub fn of(self, metric: Metric) -> u64 {
        match metric {
            Metric::Bandwidth => self.bandwidth,
            Metric::Latency => self.latency,
        }
    }
}
