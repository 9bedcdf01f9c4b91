//! `weft bench --pairs`: qualifies a fabric by measuring all pairs of hosts.
//!
//! Rank 0 plans, has the [`crew`] measure, and judges. Only this module and the crew send messages.

mod baseline;
mod crew;
mod diagnosis;
mod figures;
mod hosts;
mod limits;
mod options;
mod picture;
mod schedule;
mod text;
mod units;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::HumanDuration;
use serde::Serialize;
use weft::Settings;
use weft::mpi::Communicator;

use super::progress::Progress;
use super::report::{Load, Report, Row};
use super::site::Site;
use super::{DEBUG_BUILD, measure, plot};
use crate::output;
use baseline::Baseline;
use crew::Crew;
use diagnosis::{Finding, Rule};
use figures::{Figures, Key, Matrix, value_of};
use limits::{Failure, Limits};
pub use options::Options;
use options::Sizes;
use schedule::Round;

/// The exit status when a threshold or the baseline is not met.
const NOT_MET: u8 = 3;
/// How often a round that looks slow is measured again. The best figure counts.
const REPEATS: usize = 2;
/// A repeat takes at most a tenth of the rounds, or this many.
const ALWAYS_REPEATED: usize = 32;
/// A measurement lasts about this many times `--time`, with its warm-up and its last batch.
const OVERHEAD: f64 = 1.4;
const LONG_RUN: Duration = Duration::from_secs(600);

/// What `--json` prints under `pairs`. Hosts are numbered by their place in `hosts`.
#[derive(Serialize)]
struct Verdict {
    hosts: Vec<String>,
    slow: Vec<Finding>,
    failures: Vec<Failure>,
    /// `None` if no limit was given.
    passed: Option<bool>,
}

#[derive(Serialize)]
struct Saved<'a> {
    #[serde(flatten)]
    report: &'a Report,
    pairs: &'a Verdict,
}

struct Plan {
    sites: Vec<Site>,
    names: Vec<String>,
    sizes: Sizes,
    rounds: Vec<Round>,
    rule: Rule,
    limits: Limits,
    warnings: Vec<String>,
}

/// Without a launcher there is one host, which [`Plan::new`] explains, after any other mistake.
pub fn refuse_alone(options: &super::Options) -> Result<ExitCode> {
    Plan::new(options, vec![Site::here(0)]).map(|_| ExitCode::FAILURE)
}

/// An error means that other ranks may be waiting for this one.
pub fn run(
    world: &Communicator,
    options: &super::Options,
    settings: &Settings,
) -> Result<ExitCode> {
    let plan = Site::gather(world)?.map(|sites| Plan::new(options, sites));
    let mut ranks: Vec<u32> = match &plan {
        Some(Ok(plan)) => plan.sites.iter().map(|site| site.placement.rank).collect(),
        _ => Vec::new(),
    };
    world.broadcast_vec(&mut ranks, 0)?;
    let mut rows = BTreeMap::new();
    if let Some(Ok(plan)) = &plan {
        let mut crew = Crew::new(world, ranks, &plan.names, plan.sizes, options.time());
        rows = plan.measure(&mut crew, options)?;
        crew.dismiss()?;
    } else if ranks.contains(&world.rank()) {
        crew::serve(world)?;
    }
    // The other ranks of each host sleep here throughout.
    world.barrier()?;
    let Some(plan) = plan else { return Ok(ExitCode::SUCCESS) };
    Ok(plan.and_then(|plan| plan.conclude(rows, options, settings)).unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    }))
}

impl Plan {
    /// Finds every reason not to start.
    fn new(options: &super::Options, sites: Vec<Site>) -> Result<Self> {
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

    fn measure(&self, crew: &mut Crew, options: &super::Options) -> Result<BTreeMap<Key, Row>> {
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

    fn conclude(
        self,
        rows: BTreeMap<Key, Row>,
        options: &super::Options,
        settings: &Settings,
    ) -> Result<ExitCode> {
        let figures = figures_of(&rows);
        let matrices = figures::matrices(&figures);
        let placements = self.sites.into_iter().map(|site| site.placement).collect();
        let empty = Report::new(settings, placements, measure::clock_cost());
        let results = rows.into_values().collect();
        let report = Report { warnings: self.warnings, results, ..empty };
        let verdict = Verdict::new(self.names, &figures, &matrices, self.rule, &self.limits);

        let printed = if options.json {
            output::print_json(&Saved { report: &report, pairs: &verdict })
        } else {
            output::print(&text::report(&report, &verdict, &matrices, self.sizes)).map(drop)
        };
        if let Some(path) = &options.plot {
            plot::write(path, &picture::draw(&text::title(&report), &verdict, &matrices)?)?;
        }
        printed?;
        let Some(worst) = verdict.failures.first() else { return Ok(ExitCode::SUCCESS) };
        let (count, worst) = (verdict.failures.len(), text::failure(worst, &verdict.hosts));
        output::complain(format_args!("{worst} (the worst of {count})"));
        Ok(ExitCode::from(NOT_MET))
    }
}

impl Verdict {
    fn new(
        hosts: Vec<String>,
        figures: &Figures,
        matrices: &[Matrix],
        rule: Rule,
        limits: &Limits,
    ) -> Self {
        let failures = limits.failures(figures);
        let passed = limits.are_given().then_some(failures.is_empty());
        Self { hosts, slow: diagnosis::diagnose(matrices, rule), failures, passed }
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

fn figures_of(rows: &BTreeMap<Key, Row>) -> Figures {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hundreds_of_hosts_get_a_forecast_a_short_report_and_a_small_picture() {
        let rounds = schedule::rounds(200, &Load::ALL);
        let forecast = forecast(200, &rounds, Duration::from_millis(50));
        assert!(forecast.contains("about 71 minutes") && forecast.ends_with("56 seconds"));

        let is_slow = |key: Key| key.from == 77 || key.to == 77 || key.from + key.to == 60;
        let figures = figures::fabric(200, |key| if is_slow(key) { 4.0 } else { 1.0 });
        let matrices = figures::matrices(&figures);
        let mut names: Vec<String> = (0..200).map(|host| format!("node{host}")).collect();
        names[0] = "<a>&".to_owned();
        let limits = Limits { min_bandwidth: Some(5e9), ..Limits::default() };
        let verdict = Verdict::new(names, &figures, &matrices, Rule::default(), &limits);
        let report = Report::new(&Settings::default(), Vec::new(), 20.0);
        let text = text::report(&report, &verdict, &matrices, Sizes::choose(&[]).unwrap());
        assert!(text.lines().count() < 100 && text.contains("Slow host: node77\n"), "{text}");
        assert!(text.contains("and 21 more slow hosts and links"), "{text}");

        let svg = picture::draw("title", &verdict, &matrices).unwrap();
        assert!(svg.len() < 4 << 20 && svg.contains("&lt;a&gt;&amp;") && !svg.contains("<a>"));
    }
}
