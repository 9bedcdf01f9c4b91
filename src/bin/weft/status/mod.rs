//! `weft status`: what each rank of a running job is doing.

pub mod door;
mod jobs;
mod json;
mod slurm;

use anyhow::{Context, Result, bail};
use weft::status::Report;

use self::jobs::Job;
use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// The process id of the job's launcher or of a rank, or a Slurm id: JOB, JOB.STEP or ARRAY_TASK
    /// [default: your one job on this host, or a list if there are several]
    job: Option<String>,

    /// Print JSON, with every rank
    #[arg(long)]
    json: bool,

    /// Print this host's ranks of a Slurm job, for the command on another host
    #[arg(long = slurm::OPTION, hide = true, requires = "job")]
    slurm_part: bool,
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(id) = options.job.as_deref().filter(|_| options.slurm_part) {
        return slurm::print_part(id);
    }
    let mut jobs = jobs::on_this_host();
    if let Some(name) = &options.job {
        jobs = named(jobs, name)?;
    }
    match &mut jobs[..] {
        [] => bail!("no job of yours is running on this host; for one under Slurm, give its id"),
        [job] => show(job, options.json),
        several if options.json => {
            output::print_json(&serde_json::json!({"format": json::FORMAT, "jobs": several}))
        }
        several => list(several),
    }
}

/// A number is a process here if any fits, and otherwise Slurm's.
fn named(mut jobs: Vec<Job>, name: &str) -> Result<Vec<Job>> {
    if let Some(index) = jobs.iter().position(|job| job.has_process(name)) {
        return Ok(vec![jobs.swap_remove(index)]);
    }
    let unknown = format!("{name} is not the launcher or a rank of a job of yours on this host");
    if !slurm::is_id(name) {
        bail!("{unknown}, nor a Slurm id");
    }
    let name = &slurm::plain_id(name)?;
    jobs.retain(|job| jobs::is_within(&job.slurm, name));
    if !jobs.is_empty() && !jobs.iter().any(Job::needs_slurm) {
        return Ok(jobs);
    }
    match slurm::ranks(name) {
        Ok(ranks) => Ok(jobs::of_ranks(ranks)),
        Err(error) if jobs.is_empty() => Err(error).context(unknown),
        // The reason is told if one of them is shown.
        Err(_) => Ok(jobs),
    }
}

fn show(job: &mut Job, as_json: bool) -> Result<()> {
    if job.needs_slurm() {
        let id = job.slurm.split('.').next().unwrap_or_default();
        match slurm::ranks(id).map(jobs::of_ranks) {
            Ok(found) => found.into_iter().rfind(|it| it.is(job)).map_or((), |whole| *job = whole),
            Err(error) => output::warn(format_args!("cannot reach the other hosts: {error:#}")),
        }
    }
    let roll = job.roll();
    let report = Report::new(&roll);
    if as_json {
        return output::print_json(&json::of(job, &report));
    }
    let mut hosts: Vec<&str> = roll.iter().map(|rank| &rank.identity.host[..]).collect();
    hosts.sort_unstable();
    hosts.dedup();
    let place = match hosts[..] {
        [] | ["", ..] => String::new(),
        [host] => format!(" on {host}"),
        _ => format!(" on {} hosts", hosts.len()),
    };
    let Job { name, program, size, .. } = job;
    let ranks = if *size == 1 { "rank" } else { "ranks" };
    output::print(&format!("job {name}: {program}, {size} {ranks}{place}\n{report}")).map(drop)
}

fn list(jobs: &[Job]) -> Result<()> {
    let width = jobs.iter().map(|job| job.name.len()).fold(3, usize::max);
    let mut text = format!("{:width$}  RANKS  PROGRAM\n", "JOB");
    for Job { name, size, program, .. } in jobs {
        text += &format!("{name:width$}  {size:5}  {program}\n");
    }
    output::print(&(text + "Choose one with `weft status JOB`.\n")).map(drop)
}
