//! The printed report, which fits a screen or two for any number of hosts.

use std::collections::BTreeSet;

use super::Verdict;
use super::diagnosis::{Evidence, Finding};
use super::figures::{Key, Matrix};
use super::limits::{Check, Failure};
use super::options::Sizes;
use crate::bench::report::Report;
use crate::output;

/// The most entries in a list.
const SHOWN: usize = 10;

pub fn report(report: &Report, verdict: &Verdict, matrices: &[Matrix], sizes: Sizes) -> String {
    let names = &verdict.hosts;
    let mut lines = vec![title(report), some_of(names), String::new()];
    let row = |[what, size, best, median, worst, route]: [&str; 6]| {
        format!("{what:<18}{size:>6}{best:>12}{median:>12}{worst:>12}  {route}")
    };
    lines.push(row(["", "size", "best", "median", "worst", "worst pair"]));
    for Matrix { load, metric, cells, median } in matrices {
        let order = |a: &&(Key, f64), b: &&(Key, f64)| metric.slowdown(a.1, b.1).total_cmp(&1.0);
        if let (Some(best), Some(worst)) = (cells.iter().min_by(order), cells.iter().max_by(order))
        {
            let what = format!("{}, {}", metric.label(), load.label());
            let (size, route) = (output::size(sizes.of(*metric)), worst.0.route(names));
            let [best, median, worst] = [best.1, *median, worst.1].map(|value| metric.show(value));
            lines.push(row([&what, &size, &best, &median, &worst, &route]));
        }
    }
    lines.extend(["Data verified for every pair.".to_owned(), String::new()]);

    for finding in verdict.slow.iter().take(SHOWN) {
        lines.push(headline(finding, names));
        lines.extend(finding.evidence.iter().map(|one| evidence(one, names)));
    }
    lines.extend(more(verdict.slow.len(), "slow hosts and links"));
    if names.len() == 2 {
        lines.push("Two hosts have no other link to be compared with.".into());
    } else if verdict.slow.is_empty() {
        lines.push("No slow host or link.".into());
    }

    if verdict.passed.is_some() {
        lines.push(String::new());
        let failures = &verdict.failures;
        lines.extend(failures.iter().take(SHOWN).map(|one| failure(one, names)));
        lines.extend(more(failures.len(), "failures"));
        lines
            .extend(failures.is_empty().then(|| "PASSED: every pair is within the limits.".into()));
    }
    lines.join("\n") + "\n"
}

pub fn title(report: &Report) -> String {
    let backends: BTreeSet<&str> = report.results.iter().map(|row| &*row.backend).collect();
    let backends = Vec::from_iter(backends).join(" and ");
    report.title(&format!("backend {backends}, all pairs of {} hosts", report.ranks.len()))
}

pub fn headline(finding: &Finding, names: &[String]) -> String {
    let hosts: Vec<&str> = finding.hosts.iter().map(|&host| &*names[host]).collect();
    format!("Slow {}: {}", if hosts.len() == 1 { "host" } else { "link" }, hosts.join(" <-> "))
}

fn evidence(evidence: &Evidence, names: &[String]) -> String {
    let Evidence { load, metric, from, to, value, .. } = *evidence;
    let direction = match (from, to) {
        (Some(from), Some(to)) => format!(" {} -> {}", names[from], names[to]),
        (Some(_), None) => " sending".to_owned(),
        (None, Some(_)) => " receiving".to_owned(),
        (None, None) => String::new(),
    };
    let (value, times) = (metric.show(value), evidence.slowdown());
    let (metric, load) = (metric.label(), load.label());
    format!("  {metric}{direction}, {load}: {value}, {times:.1} times slower than the median")
}

pub fn failure(failure: &Failure, names: &[String]) -> String {
    let Failure { key, check, value, expected } = *failure;
    let [value, expected] = [value, expected].map(|figure| key.metric.show(figure));
    let (metric, route, load) = (key.metric.label(), key.route(names), key.load.label());
    let source = if check == Check::Threshold { "the limit is" } else { "the baseline has" };
    format!("FAILED: {metric} {route}, {load}: {value}, and {source} {expected}")
}

fn more(count: usize, what: &str) -> Option<String> {
    (count > SHOWN).then(|| format!("... and {} more {what}; --json lists all.", count - SHOWN))
}

/// The first few of `names`.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let first: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    let first = first.join(", ").replace(char::is_control, "?");
    match names.len().saturating_sub(SHOWN) {
        0 => first,
        rest => format!("{first} and {rest} more"),
    }
}
