//! The benchmark's command line.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use weft::Settings;

use super::collectives::Collective;

const K: u64 = 1 << 10;
const M: u64 = 1 << 20;
const DEFAULT_SIZES: [u64; 13] =
    [1, 8, 64, 256, K, 4 * K, 16 * K, 64 * K, 256 * K, M, 4 * M, 16 * M, 64 * M];
const COLLECTIVE_SIZES: [u64; 6] = [8, 256, 4 * K, 64 * K, M, 4 * M];
const MAX_SECONDS: f64 = 3600.0;

#[derive(clap::Args)]
#[command(args_override_self = true)]
#[command(after_help = "Alone, it starts two ranks on this host. Under a launcher, as in \
                        `weft run -n 2 weft bench`, it measures the first rank against the last, \
                        with --pairs every host against every other, or with --collectives all \
                        ranks together.")]
pub struct Options {
    /// The backend to measure, as in WEFT_TRANSPORT [default: the best that connects the ranks]
    #[arg(long, value_name = "NAME")]
    transport: Option<String>,

    /// Message sizes in bytes, such as 8,1M,5G, with units in powers of 1024 [default: 1 to 64M,
    /// 8 to 4M with --collectives or --rma, or 8,1M with --pairs]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_size)]
    #[arg(allow_negative_numbers = true)]
    sizes: Vec<u64>,

    /// How long each measurement lasts [default: 0.2, or 0.05 with --pairs]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    #[arg(allow_negative_numbers = true)]
    time: Option<Duration>,

    /// Measure these collectives among all the ranks, or with no list every one
    #[arg(long, value_name = "LIST", value_delimiter = ',', num_args = 0..=1)]
    #[arg(ignore_case = true, conflicts_with = "pairs")]
    pub collectives: Option<Vec<Collective>>,

    /// Measure one-sided accesses by the first rank to the last
    #[arg(long, conflicts_with_all = ["pairs", "collectives", "plot"])]
    pub rma: bool,

    /// Print the results as JSON
    #[arg(long)]
    pub json: bool,

    /// Also draw the results in an SVG file
    #[arg(long, value_name = "FILE")]
    pub plot: Option<PathBuf>,

    #[command(flatten)]
    pub fabric: super::pairs::Options,
}

impl Options {
    /// The environment's settings, overridden by the command line.
    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::from_env()?;
        if let Some(transport) = &self.transport {
            settings.set("WEFT_TRANSPORT", transport)?;
        }
        if self.fabric.pairs {
            // Ranks that wait for their turn must fall asleep.
            settings.spin = settings.spin.min(Settings::default().spin);
        }
        Ok(settings)
    }

    pub fn time(&self) -> Duration {
        self.time.unwrap_or(Duration::from_millis(if self.fabric.pairs { 50 } else { 200 }))
    }

    /// Ascending, and each once.
    pub fn sizes(&self) -> Vec<u64> {
        let mut sizes = match self.collectives {
            _ if self.chose_sizes() => self.sizes.clone(),
            Some(_) => COLLECTIVE_SIZES.into(),
            None if self.rma => COLLECTIVE_SIZES.into(),
            None => DEFAULT_SIZES.into(),
        };
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }

    pub fn chose_sizes(&self) -> bool {
        !self.sizes.is_empty()
    }
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    weft::parse_size(text)
        .ok_or("expected a whole number of bytes below 2^64, such as 8, 64K or 5G")
}

fn parse_seconds(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(seconds) if seconds > 0.0 && seconds <= MAX_SECONDS => {
            Ok(Duration::from_secs_f64(seconds).max(Duration::from_nanos(1)))
        }
        _ => Err(format!("expected a number above 0 and up to {MAX_SECONDS}")),
    }
}
