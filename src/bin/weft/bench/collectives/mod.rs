//! `weft bench --collectives`: the time of each collective among all the ranks of a job.
//!
//! Rank 0 plans and prints. Every rank runs the same loop, and decides from the same figures.

mod calls;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;
use weft::Settings;
use weft::mpi::{Communicator, ops};

use super::progress::Progress;
use super::report::{Report, Summary};
use super::site::Site;
use super::{DEBUG_BUILD, Options, Plan, measure, plot, table};
use crate::output;
use calls::Call;
pub use calls::Collective;

const MIN_CALLS: usize = 3;
const MAX_CALLS: usize = 1 << 14;

/// One collective at one size.
#[derive(Serialize)]
struct Row {
    benchmark: Collective,
    rank_count: u32,
    backend: String,
    size_bytes: u64,
    samples: usize,
    /// One call, on the rank where it took longest.
    #[serde(flatten)]
    time: Summary,
}

/// In the order of the table, and each once.
fn chosen(options: &Options) -> Vec<Collective> {
    let named: BTreeSet<_> = options.collectives.iter().flatten().copied().collect();
    if named.is_empty() { Collective::value_variants().into() } else { Vec::from_iter(named) }
}

/// Finds every reason not to start.
pub fn plan(options: &Options, sites: &[&Site]) -> Result<Plan> {
    options.plot.as_deref().map(plot::check_writable).transpose()?;
    let collectives = chosen(options);
    let mut plan = Plan::within_memory(options, |size| {
        let footprints = collectives.iter().map(|one| one.footprint(size, sites.len()));
        let bytes = footprints.max().unwrap_or(0);
        sites.iter().try_for_each(|site| site.check_bytes(size, bytes, sites.iter().copied()))
    })?;
    if collectives == [Collective::Barrier] {
        plan.sizes.clear();
    }
    plan.warnings.extend(cfg!(debug_assertions).then(|| DEBUG_BUILD.into()));
    if (1..sites.len()).any(|at| sites[..at].iter().any(|one| one.may_share_a_core_with(sites[at])))
    {
        plan.warnings.push("ranks can share a core, which slows them; bind each to its own".into());
    }
    Ok(plan)
}

pub fn run(world: &Communicator, options: &Options, settings: &Settings) -> Result<()> {
    let Some(sites) = Site::gather(world)? else {
        let mut sizes = Vec::new();
        world.broadcast_vec(&mut sizes, 0)?;
        return steps(options, &sizes)
            .try_for_each(|(collective, size)| time(world, collective, size, options).map(drop));
    };
    let Plan { mut sizes, warnings } = plan(options, &Vec::from_iter(&sites))?;
    warnings.iter().for_each(output::warn);
    world.broadcast_vec(&mut sizes, 0)?;

    let ranks = sites.into_iter().map(|site| site.placement).collect();
    let mut report = Report { warnings, ..Report::new(settings, ranks, measure::clock_cost()) };
    let mut progress = Progress::with_estimate()?;
    progress.extend(steps(options, &sizes).count());
    let backend = backends(world)?;
    for (benchmark, size_bytes) in steps(options, &sizes) {
        progress.step(format!("{}, {}", benchmark.label(), output::size(size_bytes)));
        let samples = time(world, benchmark, size_bytes, options)?;
        let (rank_count, backend) = (world.size(), backend.clone());
        let (samples, time) = (samples.len(), Summary::of(samples));
        report.results.push(Row { benchmark, rank_count, backend, size_bytes, samples, time });
    }
    drop(progress);

    let title = format!("{} ranks, backend {backend}", world.size());
    let printed = match options.json {
        true => output::print_json(&report),
        false => output::print(&text(&report, &title)).map(drop),
    };
    if let Some(path) = &options.plot {
        plot::write(path, &draw(&report, &title)?)?;
    }
    printed
}

fn steps(options: &Options, sizes: &[u64]) -> impl Iterator<Item = (Collective, u64)> {
    chosen(options).into_iter().flat_map(move |collective| {
        let sizes = if collective == Collective::Barrier { &[0] } else { sizes };
        sizes.iter().map(move |&size| (collective, size))
    })
}

/// What carries rank 0's messages to its neighbour and to the last rank, such as `shm+tcp`.
fn backends(world: &Communicator) -> Result<String> {
    let last = world.size() - 1;
    let mut names = vec![world.backend_to(last.min(1))?, world.backend_to(last)?];
    names.dedup();
    Ok(names.join("+"))
}

/// Warms up, and then gives the nanoseconds of each timed call.
fn time(
    world: &Communicator,
    collective: Collective,
    size: u64,
    options: &Options,
) -> Result<Vec<f64>> {
    let mut call = Call::new(world, collective, size)?;
    sample(world, &mut call, options.time() / measure::BATCHES)?;
    let samples = sample(world, &mut call, options.time())?;
    call.verify()?;
    Ok(samples)
}

fn sample(world: &Communicator, call: &mut Call, time: Duration) -> Result<Vec<f64>> {
    let (mut samples, mut calls, began) = (Vec::new(), MIN_CALLS, Instant::now());
    loop {
        let mut batch = vec![0.0; calls];
        for nanoseconds in &mut batch {
            // Otherwise a root would run ahead, and the result would be a rate.
            world.barrier()?;
            let start = Instant::now();
            call.run()?;
            *nanoseconds = start.elapsed().as_nanos() as f64;
        }
        world.allreduce(&mut batch, ops::Max)?;
        samples.extend(batch);
        let spent = world.allreduce_value(began.elapsed().div_duration_f64(time), ops::Max)?;
        if spent >= 1.0 || samples.len() >= measure::ENOUGH_SAMPLES {
            return Ok(samples);
        }
        let left = samples.len() as f64 * (1.0 / spent - 1.0);
        calls = (left as usize + 1).min(4 * calls).min(MAX_CALLS);
    }
}

/// The rows of each collective that has sizes.
fn columns(report: &Report<Row>) -> Vec<&[Row]> {
    let columns = report.results.chunk_by(|one, next| one.benchmark == next.benchmark);
    columns.filter(|rows| rows[0].benchmark != Collective::Barrier).collect()
}

fn text(report: &Report<Row>, title: &str) -> String {
    let mut text = format!("Weft {}, {title}\n", report.weft_version);
    text += "Median time of a call on its slowest rank (us)\n\n";
    let median = |row: &Row| table::cell(row.time.median_ns / 1e3);
    for row in report.results.iter().filter(|row| row.benchmark == Collective::Barrier) {
        text += &format!("{:>10}{}\n\n", "barrier", median(row));
    }
    let columns = columns(report);
    let Some(first) = columns.first() else { return text };
    text += &format!("{:>10}", "size");
    text.extend(columns.iter().map(|rows| format!("{:>10}", rows[0].benchmark.label())));
    for (line, row) in first.iter().enumerate() {
        text += &format!("\n{:>10}", output::size(row.size_bytes));
        text.extend(columns.iter().map(|rows| median(&rows[line])));
    }
    text + "\n\nA size is that of one rank's block. Data verified at every size.\n"
}

fn draw(report: &Report<Row>, title: &str) -> Result<String> {
    let panels = report.results.chunk_by(|one, next| one.benchmark == next.benchmark).map(|rows| {
        let curve = |name, figure: fn(&Summary) -> f64| {
            plot::curve(name, rows.iter().map(|row| (row.size_bytes, figure(&row.time))))
        };
        let curves = [curve("median", |time| time.median_ns), curve("p99", |time| time.p99_ns)];
        (rows[0].benchmark.label(), curves)
    });
    plot::draw_times(&report.title(title), &Vec::from_iter(panels))
}
