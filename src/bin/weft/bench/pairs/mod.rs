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
mod plan;
mod schedule;
mod text;
mod units;
mod verdict;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use weft::Settings;
use weft::mpi::Communicator;

use super::report::{Report, Row};
use super::site::Site;
use super::{measure, plot};
use crate::output;
use crew::Crew;
use figures::Key;
pub use options::Options;
use plan::{Plan, figures_of};
use verdict::Verdict;

/// The exit status when a threshold or the baseline is not met.
const NOT_MET: u8 = 3;
#[derive(Serialize)]
struct Saved<'a> {
    #[serde(flatten)]
    report: &'a Report,
    pairs: &'a Verdict,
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
    Ok(plan.and_then(|plan| conclude(plan, rows, options, settings)).unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    }))
}

/// Prints the results, and says whether they meet the limits.
fn conclude(
    plan: Plan,
    rows: BTreeMap<Key, Row>,
    options: &super::Options,
    settings: &Settings,
) -> Result<ExitCode> {
    let figures = figures_of(&rows);
    let matrices = figures::matrices(&figures);
    let placements = plan.sites.into_iter().map(|site| site.placement).collect();
    let empty = Report::new(settings, placements, measure::clock_cost());
    let results = rows.into_values().collect();
    let report = Report { warnings: plan.warnings, results, ..empty };
    let verdict = Verdict::new(plan.names, &figures, &matrices, plan.rule, &plan.limits);

    let printed = if options.json {
        output::print_json(&Saved { report: &report, pairs: &verdict })
    } else {
        output::print(&text::report(&report, &verdict, &matrices, plan.sizes)).map(drop)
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

#[cfg(test)]
mod tests {
    use super::diagnosis::Rule;
    use super::limits::Limits;
    use super::options::Sizes;
    use super::*;

    #[test]
    fn hundreds_of_hosts_get_a_short_report_and_a_small_picture() {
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
