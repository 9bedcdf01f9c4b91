//! What rank 0 will have measured, and which rounds it has measured again.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::HumanDuration;

use super::baseline::Baseline;
use super::crew::Crew;
use super::diagnosis::{self, Rule};
use super::figures::{self, Figures, Key, value_of};
use super::hosts;
use super::limits::Limits;
use super::options::{Options, Sizes};
use super::schedule::{self, Round};
use crate::bench::progress::Progress;
use crate::bench::report::{Load, Row};
use crate::bench::site::Site;
use crate::bench::{self, DEBUG_BUILD, plot};
use crate::output;

/// How often a round that looks slow is measured again. The best figure counts.
const REPEATS: usize = 2;
/// A repeat takes at most a tenth of the rounds, or this many.
const ALWAYS_REPEATED: usize = 32;
/// A measurement lasts about this many times `--time`, with its warm-up and its last batch.
const OVERHEAD: f64 = 1.4;
const LONG_RUN: Duration = Duration::from_secs(600);

pub struct Plan {
    pub sites: Vec<Site>,
    pub names: Vec<String>,
    pub sizes: Sizes,
    rounds: Vec<Round>,
    pub rule: Rule,
    pub limits: Limits,
    pub warnings: Vec<String>,
}

impl Plan {
    /// Finds every reason not to start.
    pub fn new(options: &bench::Options, sites: Vec<Site>) -> Result<Self> {
        let Options { max_latency, min_bandwidth, tolerance, each_rank, .. } = options.fabric;
        let sizes = Sizes::choose(&if options.chose_sizes() { options.sizes() } else { vec![] })?;
        options.plot.as_deref().map(plot::check_writable).transpose()?;
        let (sites, names) = hosts::choose(sites, each_rank);
        let path = options.fabric.baseline.as_deref();
        let unusable = || {
            let (path, host) = (path.unwrap_or("".as_ref()), &sites[0].placement.host);
            format!("cannot use the baseline {path:?} on {host}")
        };
        let baseline = path.map(Baseline::read).transpose().with_context(unusable)?;
        ensure!(
            sites.len() > 1,
            "--pairs needs two hosts or more, and this job has only {}; start it with `weft run \
             --hostfile FILE` or `srun -N`, or compare the ranks of one host with `weft run -n N` \
             and --each-rank",
            names[0]
        );
        for site in &sites {
            site.check_room(sizes.bandwidth.max(sizes.latency), &sites)?;
        }
        let rounds = schedule::rounds(sites.len(), &options.fabric.loads());
        let keys = rounds.iter().flat_map(Round::keys);
        let baseline = baseline.map(|baseline| baseline.figures(&names, sizes, keys));
        let baseline = baseline.transpose().with_context(unusable)?.unwrap_or_default();
        let limits = Limits { max_latency, min_bandwidth, baseline, tolerance };
        let sharing = warn_of_shared_cores(&sites, &names);
        let rule = Rule { factor: options.fabric.slow_factor, shared_cores: sharing.is_some() };
        let debug = cfg!(debug_assertions).then(|| DEBUG_BUILD.to_owned());
        let warnings = debug.into_iter().chain(sharing).collect();
        Ok(Self { sites, names, sizes, rounds, rule, limits, warnings })
    }

    pub fn measure(&self, crew: &mut Crew, options: &bench::Options) -> Result<BTreeMap<Key, Row>> {
        self.warnings.iter().for_each(output::warn);
        output::complain(forecast(self.names.len(), &self.rounds, options.time()));
        let mut progress = Progress::with_estimate()?;
        let mut rows = BTreeMap::<Key, Row>::new();
        for pass in 0..=REPEATS {
            let rounds = match pass {
                0 => self.rounds.clone(),
                _ => self.doubtful(&figures_of(&rows)),
            };
            progress.extend(schedule::count_phases(&rounds));
            for tasks in rounds.iter().flat_map(Round::phases) {
                let what = match &tasks[..] {
                    [task] => task.key.route(&self.names),
                    _ => format!("{} pairs at once", tasks.len()),
                };
                progress.step(if pass == 0 { what } else { what + ", again" });
                for (key, row) in crew.run(&tasks)? {
                    let beats =
                        |old: &Row| key.metric.slowdown(value_of(&row), value_of(old)) < 1.0;
                    if rows.get(&key).is_none_or(beats) {
                        rows.insert(key, row);
                    }
                }
            }
        }
        Ok(rows)
    }

    /// The rounds with a figure that would be reported, which a passing disturbance may explain.
    fn doubtful(&self, figures: &Figures) -> Vec<Round> {
        let matrices = figures::matrices(figures);
        let slow = matrices.iter().flat_map(|matrix| diagnosis::outliers(matrix, self.rule));
        let failed = self.limits.failures(figures).into_iter().map(|failure| failure.key);
        let doubted: BTreeSet<Key> = slow.map(|(key, _)| key).chain(failed).collect();
        let mut rounds: Vec<&Round> = self.rounds.iter().collect();
        rounds.retain(|round| round.keys().any(|key| doubted.contains(&key)));
        rounds.into_iter().take(ALWAYS_REPEATED.max(self.rounds.len() / 10)).cloned().collect()
    }
}

fn warn_of_shared_cores(sites: &[Site], names: &[String]) -> Option<String> {
    sites.iter().enumerate().find_map(|(at, site)| {
        let other = sites[..at].iter().position(|one| one.may_share_a_core_with(site))?;
        Some(format!(
            "{} and {} can share a core, so latency and figures under load say little about the \
             fabric",
            names[other], names[at]
        ))
    })
}

pub fn figures_of(rows: &BTreeMap<Key, Row>) -> Figures {
    rows.iter().map(|(&key, row)| (key, value_of(row))).collect()
}

/// How long the run will take, and how to shorten a long one.
fn forecast(hosts: usize, rounds: &[Round], time: Duration) -> String {
    let length = |rounds: &[Round]| time.mul_f64(OVERHEAD * schedule::count_phases(rounds) as f64);
    let whole = length(rounds).max(Duration::from_secs(1));
    let mut text = format!(
        "measuring all pairs of {hosts} hosts will take about {}, or longer if links are slow",
        HumanDuration(whole)
    );
    if whole > LONG_RUN && rounds[0].load == Load::Alone {
        let loaded = length(&schedule::rounds(hosts, &[Load::Loaded]));
        text += &format!("; with `--only loaded`, about {}", HumanDuration(loaded));
    }
    text
}

#[test]
fn a_long_run_is_told_of_a_shorter_one() {
    let rounds = schedule::rounds(200, &Load::ALL);
    let forecast = forecast(200, &rounds, Duration::from_millis(50));
    assert!(forecast.contains("about 71 minutes") && forecast.ends_with("56 seconds"));
}
