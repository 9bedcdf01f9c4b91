//! `weft bench`: latency, bandwidth and message rate between two ranks.
//!
//! Started alone, it checks what it can and launches two ranks of itself. Rank 0 leads: it picks
//! the sizes, keeps the time and prints. The last rank follows. [`pairs`] measures every
//! pair of hosts with the same loops, [`collectives`] all ranks together, and [`rma`] windows.

mod buffers;
mod collectives;
mod link;
mod measure;
mod memory;
mod options;
mod pairs;
mod pattern;
mod plot;
mod progress;
mod report;
mod rma;
mod site;
mod table;

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use weft::Settings;
use weft::endpoint::{Builder, available_backends};
use weft::mpi::Mpi;

use crate::{info, output, run};
use buffers::Buffers;
use link::Link;
pub use options::Options;
use progress::Progress;
use report::{Benchmark, Report};
use site::{Contention, Site};

/// A rank that loses this much of its time to other processes is worth a warning.
const BUSY_PERCENT: u32 = 10;
const DEBUG_BUILD: &str = "this is a debug build, and far slower; build with --release";

pub fn run(options: &Options) -> Result<ExitCode> {
    let settings = options.settings()?;
    if weft::boot::has_launcher() {
        run_as_rank(options, &settings)
    } else {
        launch(options, &settings)
    }
}

fn launch(options: &Options, settings: &Settings) -> Result<ExitCode> {
    // The ranks check these too, but from here a mistake takes one line.
    if !settings.transport.is_empty() {
        info::check_choice(settings, &available_backends(settings))?;
    }
    if options.fabric.pairs {
        return pairs::refuse_alone(options);
    }
    let here = Site::here(0);
    match options.collectives {
        Some(_) => collectives::plan(options, &[&here, &here])?,
        None if options.rma => rma::plan(options, &[&here, &here])?,
        None => plan(options, &here, &here)?,
    };

    let program = env::current_exe().context("cannot find this program, to start its ranks")?;
    site::keep_to_two_cores();
    Ok(run::launch(&run::Job::new(2, program, env::args_os().skip(1).collect())))
}

fn run_as_rank(options: &Options, settings: &Settings) -> Result<ExitCode> {
    let mpi = Mpi::builder().endpoint(Builder::default().settings(settings.clone())).init()?;
    let world = mpi.world();
    let last = world.size() - 1;
    let mut status = ExitCode::SUCCESS;
    let outcome = match world.rank() {
        _ if options.fabric.pairs => pairs::run(&world, options, settings).map(|own| status = own),
        _ if last == 0 => Ok(()),
        _ if options.collectives.is_some() => collectives::run(&world, options, settings),
        _ if options.rma => rma::run(&world, options, settings),
        0 => lead(&Link::new(&world, last), options, settings),
        rank if rank == last => follow(&Link::new(&world, 0)),
        _ => Ok(()),
    };
    if let Err(error) = outcome {
        // The peer may be waiting for this rank, so finalizing could hang.
        output::complain(format_args!("{error:#}"));
        world.abort(1);
    }
    mpi.finalize()?;
    ensure!(
        last > 0 || options.fabric.pairs,
        "bench needs two ranks, and sees one; run it with no launcher, or with -n 2 under \
         one that speaks PMI-1 or PMIx"
    );
    Ok(status)
}

/// The sizes to measure, and what the reader should know about the results.
struct Plan {
    sizes: Vec<u64>,
    warnings: Vec<String>,
}

impl Plan {
    /// The sizes that `fits` accepts. The default sweep may stop early, but chosen sizes must fit.
    fn within_memory(options: &Options, fits: impl Fn(u64) -> Result<()>) -> Result<Self> {
        let mut plan = Self { sizes: Vec::new(), warnings: Vec::new() };
        for size in options.sizes() {
            match fits(size) {
                Ok(()) => plan.sizes.push(size),
                Err(error) if options.chose_sizes() || plan.sizes.is_empty() => return Err(error),
                Err(error) => {
                    plan.warnings.push(format!("the sweep stops early: {error}"));
                    break;
                }
            }
        }
        Ok(plan)
    }
}

/// Finds every reason not to start.
fn plan(options: &Options, own: &Site, peer: &Site) -> Result<Plan> {
    options.plot.as_deref().map(plot::check_writable).transpose()?;
    let mut plan = Plan::within_memory(options, |size| {
        [own, peer].iter().try_for_each(|site| site.check_room(size, [own, peer]))?;
        // Mapping touches no memory, and finds limits such as `ulimit -v`.
        Buffers::new(size, true).map(drop)
    })?;
    if cfg!(debug_assertions) {
        plan.warnings.push(DEBUG_BUILD.into());
    }
    if own.may_share_a_core_with(peer) {
        let warning = "the two ranks can share a core, which slows them; bind each to its own";
        plan.warnings.push(warning.into());
    }
    Ok(plan)
}

fn lead(link: &Link, options: &Options, settings: &Settings) -> Result<()> {
    let (own, peer): (Site, Site) = (Site::here(0), link.hear()?);
    let Plan { sizes, warnings } = plan(options, &own, &peer)?;
    warnings.iter().for_each(output::warn);
    let ranks = vec![own.placement, peer.placement];
    let mut report = Report { warnings, ..Report::new(settings, ranks, measure::clock_cost()) };

    let mut progress = Progress::new(sizes.len())?;
    // Returns whether anybody still wants the results.
    let show = |progress: &mut Progress, text: String| -> Result<bool> {
        Ok(options.json || progress.print(&text)? || options.plot.is_some())
    };
    let mut wanted = show(&mut progress, table::header(&report, link.backend()?))?;
    let contention = Contention::watch();
    for size in sizes {
        if !wanted {
            break;
        }
        let mut buffers = Buffers::new(size, true)?;
        link.tell(&Some(size))?;
        let first = report.results.len();
        for benchmark in Benchmark::ALL {
            progress.begin(size, benchmark);
            report.results.push(measure::lead(link, &mut buffers, benchmark, options.time())?);
        }
        wanted = show(&mut progress, table::line(size, &report.results[first..]))?;
    }
    link.tell(&None::<u64>)?;
    drop(progress);

    let lost = contention.percent().max(link.hear()?);
    for warning in [slow_clock(&report), busy_cores(lost)].into_iter().flatten() {
        output::warn(&warning);
        report.warnings.push(warning);
    }
    let printed = if options.json {
        output::print_json(&report)
    } else {
        output::print(&table::footer(&report)).map(drop)
    };
    options.plot.as_deref().map(|path| plot::save(&report, path)).transpose()?;
    printed
}

fn follow(link: &Link) -> Result<()> {
    link.tell(&Site::here(link.ranks()[0]))?;
    let contention = Contention::watch();
    while let Some(size) = link.hear()? {
        let mut buffers = Buffers::new(size, false)?;
        for benchmark in Benchmark::ALL {
            measure::follow(link, &mut buffers, benchmark)?;
        }
    }
    link.tell(&contention.percent())
}

fn busy_cores(percent: u32) -> Option<String> {
    (percent >= BUSY_PERCENT).then(|| {
        format!("another process had a rank's core {percent}% of the time, so the results are slow")
    })
}

/// A clock that is read through the kernel may take too long to hide behind a message.
fn slow_clock(report: &Report) -> Option<String> {
    let cost = report.clock_read_ns;
    let is_affected = report.results.iter().any(|row| row.time.median_ns < cost);
    is_affected.then(|| format!("reading the clock takes {cost:.0} ns here, and inflates latency"))
}
