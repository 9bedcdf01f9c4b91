//! Reaches the hosts of a Slurm job, by running this command in a step of that job on each.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use weft::status::{self, Sighting, reader};

use super::jobs::is_within;
use crate::output;

/// The option with which a host is asked for its part.
pub const OPTION: &str = "slurm-part";
/// Begins each line of an answer, since a site's prolog may print too.
const MARK: &str = "weft-rank ";
/// How long the step may take to start, in seconds.
const PATIENCE: &str = "--immediate=20";

/// Whether it is `JOB` or `JOB.STEP`, where `JOB` may be `ARRAY_TASK`.
pub fn is_id(text: &str) -> bool {
    let (job, step) = text.split_once('.').unwrap_or((text, "0"));
    job.splitn(2, '_').chain([step]).all(|number| number.parse::<u32>().is_ok())
}

/// The id that the ranks know, since a task of an array has one of its own.
pub fn plain_id(id: &str) -> Result<String> {
    let (job, step) = id.split_at(id.find('.').unwrap_or(id.len()));
    if !job.contains('_') {
        return Ok(id.to_owned());
    }
    let (listed, why) = run("squeue", &["--noheader", "--format=%A", "--jobs", job])?;
    let own = listed.split_whitespace().next();
    Ok(own.with_context(|| format!("Slurm has no job {job}{why}"))?.to_owned() + step)
}

/// Prints this host's ranks of a job or a step.
pub fn print_part(id: &str) -> Result<()> {
    let ranks = reader::ranks_of_this_host().filter(|rank| is_within(&rank.identity.slurm, id));
    let line = |rank| format!("{MARK}{}\n", hex::encode(status::encode(&rank)));
    output::print(&ranks.map(line).collect::<String>()).map(drop)
}

/// The ranks of a job or a step, on all its hosts.
pub fn ranks(id: &str) -> Result<Vec<Sighting>> {
    let job = id.split('.').next().unwrap_or(id);
    let (listed, why) = run("squeue", &["--noheader", "--format=%A %T %D", "--jobs", job])?;
    // The id of an array lists all its tasks.
    let own = listed.lines().find_map(|line| line.trim().strip_prefix(job)?.strip_prefix(' '));
    let (state, hosts) = own
        .and_then(|rest| rest.split_once(' '))
        .with_context(|| format!("Slurm has no job {job}{why}"))?;
    ensure!(state == "RUNNING", "Slurm's job {job} is {}", state.to_lowercase());
    let weft = std::env::current_exe().context("cannot find this program's own file")?;
    let [job, nodes, tasks] = [("jobid", job), ("nodes", hosts), ("ntasks", hosts)]
        .map(|(name, it)| format!("--{name}={it}"));
    let placing =
        [&*job, &nodes, &tasks, "--overlap", "--cpus-per-task=1", "--gres=none", PATIENCE];
    // Labels keep long lines whole.
    let manner = ["--mpi=none", "--label", "--quiet", "--job-name=weft-status", "--chdir=/", "--"];
    let command = [&*weft.to_string_lossy(), "status", &format!("--{OPTION}"), id];
    let (lines, why) = run("srun", &[&placing[..], &manner, &command].concat())?;
    let ranks = parse(&lines);
    ensure!(!ranks.is_empty(), "Slurm's job {id} has no ranks of Weft that you may look at{why}");
    Ok(ranks)
}

/// Slurm cuts a long line into pieces, each with its task's label.
fn parse(labelled: &str) -> Vec<Sighting> {
    let mut by_task = std::collections::BTreeMap::<&str, String>::new();
    for (task, piece) in labelled.lines().filter_map(|line| line.split_once(": ")) {
        by_task.entry(task).or_default().push_str(piece);
    }
    let texts = by_task.values().flat_map(|text| text.split(MARK.trim()).skip(1));
    texts.filter_map(|text| status::decode(&hex::decode(text.trim()).ok()?)).collect()
}

/// Gives the output, and the last line of errors in brackets. Any job that this one runs in is hidden.
fn run(program: &str, arguments: &[&str]) -> Result<(String, String)> {
    let mut command = Command::new(program);
    for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let is_slurms = ["SLURM_", "SRUN_", "SQUEUE_"].iter().any(|start| name.starts_with(start));
        if is_slurms && !name.starts_with("SLURM_CONF") && name != "SLURM_JWT" {
            command.env_remove(name);
        }
    }
    let output = command.args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("Slurm's {program} cannot be run"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    let why = errors.lines().last().map(|line| format!(" ({line})")).unwrap_or_default();
    Ok((String::from_utf8_lossy(&output.stdout).into_owned(), why))
}
