//! The jobs that have a launcher or ranks on this host, and that this user may look at.

use std::collections::BTreeMap;

use serde::Serialize;
use weft::status::Sighting;
use weft::status::reader::{self, Task};

use super::door::Notice;
use crate::output;

#[derive(Serialize)]
pub struct Job {
    /// The process id of its launcher, or Slurm's id, or else the process id of its first rank here.
    #[serde(rename = "job")]
    pub name: String,
    pub size: u32,
    pub program: String,
    /// `JOB.STEP`, or `JOB`, or nothing.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub slurm: String,
    #[serde(skip)]
    launcher: Option<(u32, Notice)>,
    /// The ranks that have been seen.
    #[serde(skip)]
    seen: Vec<Sighting>,
}

impl Job {
    /// Whether a number is that of its launcher, or of any of its ranks here.
    pub fn has_process(&self, text: &str) -> bool {
        let launcher = self.launcher.iter().map(|&(pid, _)| pid);
        launcher.chain(self.seen.iter().map(|rank| rank.pid)).any(|pid| Ok(pid) == text.parse())
    }

    /// Whether only Slurm can reach some of its ranks.
    pub fn needs_slurm(&self) -> bool {
        self.launcher.is_none() && !self.slurm.is_empty() && self.seen.len() < self.size as usize
    }

    /// Whether `other` is the same job, seen from elsewhere.
    pub fn is(&self, other: &Self) -> bool {
        self.seen.first().map(key) == other.seen.first().map(key)
    }

    /// Every rank in its place, from the launcher if there is one.
    pub fn roll(&mut self) -> Vec<Sighting> {
        let asked = self.launcher.as_ref().and_then(|(pid, notice)| {
            let warn = |error: &_| {
                output::warn(format_args!("cannot ask the launcher, process {pid}: {error}"));
            };
            notice.ask(*pid).inspect_err(warn).ok()
        });
        asked.unwrap_or_else(|| Sighting::roll(self.size, std::mem::take(&mut self.seen)))
    }
}

/// Whether `id`, which is `JOB` or `JOB.STEP`, covers what runs in `slurm`.
pub fn is_within(slurm: &str, id: &str) -> bool {
    slurm.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

pub fn on_this_host() -> Vec<Job> {
    let launched = |pid| {
        let notice = Notice::of(pid)?;
        let (size, program, slurm) = (notice.size, notice.program.clone(), notice.slurm.clone());
        let launcher = Some((pid, notice));
        Some((pid, Job { name: pid.to_string(), size, program, slurm, launcher, seen: Vec::new() }))
    };
    let mut jobs: BTreeMap<u32, Job> =
        reader::processes_of_this_host().filter_map(launched).collect();
    let mut others = Vec::new();
    for rank in reader::ranks_of_this_host() {
        let mut ancestors =
            std::iter::successors(Some(rank.pid), |&pid| Some(Task::of(pid)?.parent));
        let launcher = ancestors.find(|pid| jobs.contains_key(pid));
        match launcher
            .and_then(|pid| jobs.get_mut(&pid))
            .filter(|job| job.size == rank.identity.size)
        {
            Some(job) => job.seen.push(rank),
            None => others.push(rank),
        }
    }
    // Those that a launcher here started through Slurm are no descendants of it.
    let is_launched = |other: &Job, job: &Job| {
        !job.slurm.is_empty() && is_within(&other.slurm, &job.slurm) && other.size == job.size
    };
    let mut others = of_ranks(others);
    others.retain(|other| !jobs.values().any(|job| is_launched(other, job)));
    jobs.into_values().chain(others).collect()
}

/// Ranks that are still starting do not know their job, and are told apart as well as can be.
fn key(rank: &Sighting) -> (u64, u32, String) {
    let identity = &rank.identity;
    let slurm = identity.slurm.split('.').next().filter(|_| identity.job == 0);
    (identity.job, identity.size, slurm.unwrap_or_default().into())
}

/// Sorts ranks into their jobs.
pub fn of_ranks(mut ranks: Vec<Sighting>) -> Vec<Job> {
    ranks.sort_by_key(|rank| (key(rank), rank.identity.rank));
    let job = |seen: &[Sighting]| {
        let Sighting { identity, pid, .. } = &seen[0];
        Job {
            name: if identity.slurm.contains('.') {
                identity.slurm.clone()
            } else {
                pid.to_string()
            },
            size: identity.size,
            program: identity.program.clone(),
            slurm: identity.slurm.clone(),
            launcher: None,
            seen: seen.to_vec(),
        }
    };
    ranks.chunk_by(|one, other| key(one) == key(other)).map(job).collect()
}
