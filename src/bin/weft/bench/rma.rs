//! `weft bench --rma`: one-sided accesses by the first rank to the last, which waits in the library.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use weft::Settings;
use weft::mpi::{Communicator, Window, ops};

use super::progress::Progress;
use super::report::{Report, Summary};
use super::site::Site;
use super::{DEBUG_BUILD, Options, Plan, measure, table};
use crate::output;

/// A sample lasts at least this long, which hides the clock.
const SAMPLE: Duration = Duration::from_micros(20);
/// Two windows and two buffers.
const COPIES: u64 = 4;
const MEMORIES: [&str; 2] = ["allocated", "own"];
const ACCESSES: [&str; 4] = ["put", "get", "accumulate", "fetch_add"];

/// One access and a flush, at one size.
#[derive(Serialize)]
struct Row {
    benchmark: &'static str,
    memory: &'static str,
    backend: &'static str,
    size_bytes: u64,
    samples: usize,
    #[serde(flatten)]
    time: Summary,
}

/// Finds every reason not to start. Sizes become whole numbers of elements.
pub fn plan(options: &Options, sites: &[&Site]) -> Result<Plan> {
    let mut plan = Plan::within_memory(options, |size| {
        let bytes = size.saturating_mul(COPIES);
        sites.iter().try_for_each(|site| site.check_bytes(size, bytes, sites.iter().copied()))
    })?;
    plan.sizes.iter_mut().for_each(|size| *size = size.next_multiple_of(8).max(8));
    plan.sizes.dedup();
    plan.warnings.extend(cfg!(debug_assertions).then(|| DEBUG_BUILD.into()));
    Ok(plan)
}

pub fn run(world: &Communicator, options: &Options, settings: &Settings) -> Result<()> {
    let sites = Site::gather(world)?.unwrap_or_default();
    let (last, leads) = (world.size() - 1, world.rank() == 0);
    let Plan { mut sizes, warnings } = match leads {
        true => plan(options, &[&sites[0], &sites[last as usize]])?,
        false => Plan { sizes: Vec::new(), warnings: Vec::new() },
    };
    warnings.iter().for_each(output::warn);
    world.broadcast_vec(&mut sizes, 0)?;

    let ranks = sites.into_iter().map(|site| site.placement).collect();
    let mut report = Report { warnings, ..Report::new(settings, ranks, measure::clock_cost()) };
    let mut progress = leads.then(Progress::with_estimate).transpose()?;
    progress.iter_mut().for_each(|progress| progress.extend(MEMORIES.len() * sizes.len()));
    for (memory, &size) in MEMORIES.into_iter().flat_map(|one| sizes.iter().map(move |s| (one, s)))
    {
        let len = if world.rank() == last { size as usize / 8 } else { 0 };
        let window = match memory {
            "own" => Window::create(world, vec![0u64; len]).map_err(|failed| failed.error)?,
            _ => Window::allocate(world, len)?,
        };
        if let Some(progress) = &mut progress {
            progress.step(format!("{memory} memory, {}", output::size(size)));
            let backend = world.backend_to(last)?;
            for (benchmark, samples) in measure_all(&window, last, size, options.time())? {
                let (samples, time) = (samples.len(), Summary::of(samples));
                let size_bytes = size;
                report.results.push(Row { benchmark, memory, backend, size_bytes, samples, time });
            }
        }
        window.free()?;
    }
    drop(progress);
    match options.json {
        _ if !leads => Ok(()),
        true => output::print_json(&report),
        false => output::print(&text(&report)).map(drop),
    }
}

/// Times each access that has this size, and checks what they leave in the window.
fn measure_all(
    window: &Window<u64>,
    to: u32,
    size: u64,
    time: Duration,
) -> Result<Vec<(&'static str, Vec<f64>)>> {
    let values: Vec<u64> = (1..=size / 8).collect();
    let (mut got, mut multiple, mut all) = (vec![0; values.len()], 1, Vec::new());
    window.lock_all()?;
    for access in ACCESSES.into_iter().filter(|&access| access != "fetch_add" || size == 8) {
        let (samples, calls) = match access {
            "put" => sample(time, || window.put(&values, (to, 0)).and(window.flush(to))),
            "get" => sample(time, || window.get(&mut got, (to, 0)).and(window.flush(to))),
            "accumulate" => {
                sample(time, || window.accumulate(&values, (to, 0), ops::Sum).and(window.flush(to)))
            }
            _ => sample(time, || window.fetch_and_op(1, (to, 0), ops::Sum).and(window.flush(to))),
        }?;
        multiple += if matches!(access, "put" | "get") { 0 } else { calls };
        window.get(&mut got, (to, 0))?;
        let is_right = got.iter().zip(&values).all(|(&got, value)| got == value * multiple);
        ensure!(is_right, "the {access} of size {} gave wrong data", output::size(size));
        all.push((access, samples));
    }
    window.unlock_all()?;
    Ok(all)
}

/// Warms up, and gives the nanoseconds of a call in each batch, and how many calls it made in all.
fn sample(
    time: Duration,
    mut call: impl FnMut() -> weft::mpi::Result<()>,
) -> Result<(Vec<f64>, u64)> {
    call()?;
    let (mut samples, mut batch, mut calls, began) = (Vec::new(), 1, 1, Instant::now());
    while samples.is_empty() || (began.elapsed() < time && samples.len() < measure::ENOUGH_SAMPLES)
    {
        let start = Instant::now();
        (0..batch).try_for_each(|_| call())?;
        let spent = start.elapsed();
        calls += batch;
        if spent < SAMPLE {
            batch *= 2;
        } else {
            samples.push(spent.as_nanos() as f64 / batch as f64);
        }
    }
    Ok((samples, calls))
}

fn text(report: &Report<Row>) -> String {
    let backend = report.results.first().map_or("", |row| row.backend);
    let mut text = format!("Weft {}, backend {backend}\n", report.weft_version);
    text += "Median time of an access and a flush (us)\n";
    for rows in report.results.chunk_by(|one, next| one.memory == next.memory) {
        text += &format!("\nIn {} memory\n{:>10}", rows[0].memory, "size");
        text.extend(ACCESSES.map(|access| format!("{:>10}", access.replace("accumulate", "sum"))));
        for line in rows.chunk_by(|one, next| one.size_bytes == next.size_bytes) {
            text += &format!("\n{:>10}", output::size(line[0].size_bytes));
            text.extend(line.iter().map(|row| table::cell(row.time.median_ns / 1e3)));
        }
        text += "\n";
    }
    text + "\nData verified at every size.\n"
}
