//! What to start and where, worked out from the command line, host files and Slurm.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use weft::boot::{Parent, UNIVERSE_SIZE};

use super::hosts::{self, Entry};
use super::limits::Limits;
use super::link::{App, Binding, Destination, Plan, Variable};
use super::options::Options;
use super::placement::{Dealer, Dealing, Roster};
use super::remote::Remote;
use super::slurm::{self, Allocation};
use super::topology::Topology;
use super::{DEFAULT_KILL_AFTER, MAX_RANKS};

const HERE: &str = "localhost";

/// What to start.
pub struct Job {
    pub(super) apps: Vec<App>,
    /// In the order of their first ranks.
    pub(super) hosts: Vec<Host>,
    /// For each rank, an index into `hosts`, and one into `apps`.
    pub(super) host_of: Vec<usize>,
    pub(super) app_of: Vec<u32>,
    pub(super) variables: Vec<Variable>,
    pub(super) binding: Binding,
    pub(super) tag_output: bool,
    /// Where the trace goes that rank 0 sends.
    pub(super) trace: Option<File>,
    pub(super) kill_after: Duration,
    pub(super) limits: Limits,
}

pub struct Host {
    pub name: String,
    /// `None` for the launcher's own.
    pub remote: Option<Remote>,
}

impl Job {
    /// A job on this host for [`launch`](super::launch), with every option at its default.
    pub fn new(ranks: u32, program: impl Into<OsString>, arguments: Vec<OsString>) -> Self {
        let (program, mut variables) = (program.into(), parentage());
        // The ranks complain of a bad setting.
        let limits = Limits::take(None, &mut variables).unwrap_or_default();
        Self {
            apps: vec![App {
                program,
                arguments,
                variables: Vec::new(),
                directory: None,
                preload: false,
            }],
            hosts: vec![Host { name: hosts::own_name(), remote: None }],
            host_of: vec![0; ranks as usize],
            app_of: vec![0; ranks as usize],
            variables,
            limits,
            binding: Binding::default(),
            tag_output: false,
            trace: None,
            kill_after: DEFAULT_KILL_AFTER,
        }
    }

    /// That of the first program, without its directory.
    pub(super) fn program_name(&self) -> String {
        let path = std::path::Path::new(&self.apps[0].program);
        path.file_name().unwrap_or_default().to_string_lossy().chars().take(64).collect()
    }

    /// No text starts the trace afresh, since a script may run one MPI program after another.
    pub(super) fn add_to_trace(&self, text: &str) -> io::Result<()> {
        let Some(mut file) = self.trace.as_ref() else { return Ok(()) };
        if text.is_empty() && file.metadata()?.is_file() {
            file.set_len(0)?;
            file.rewind()?;
        }
        file.write_all(text.as_bytes())
    }

    pub(super) fn leaves_this_host(&self) -> bool {
        self.hosts.len() > 1 || self.hosts[0].remote.is_some()
    }

    /// What the agent of each host is to do.
    pub(super) fn plans(&self, outputs: &[Destination]) -> Vec<Plan> {
        let plan = |host: &Host| {
            let remote = host.remote.as_ref();
            let mut variables = remote.map(Remote::environment).unwrap_or_default();
            let mut fallback_variables = Vec::new();
            // Slurm passes the environment on by itself, and corrects it for each host.
            if remote.is_some_and(|remote| remote.through_slurm) {
                std::mem::swap(&mut variables, &mut fallback_variables);
            }
            variables.extend_from_slice(&self.variables);
            Plan {
                host: self.leaves_this_host().then(|| host.name.clone()),
                job_size: self.host_of.len() as u32,
                ranks: Vec::new(),
                apps: self.apps.clone(),
                variables,
                fallback_variables,
                directory: remote.and_then(|_| working_directory()).map(PathBuf::into_os_string),
                timeout: remote.map(|remote| remote.settings.peer_timeout),
                binding: self.binding,
                outputs: outputs.to_vec(),
            }
        };
        let mut plans: Vec<Plan> = self.hosts.iter().map(plan).collect();
        for (rank, (&host, &app)) in (0..).zip(self.host_of.iter().zip(&self.app_of)) {
            plans[host].ranks.push((rank, app));
        }
        plans
    }
}

/// Tells the ranks who spawned the job, and hides from them who spawned any job around it.
fn parentage() -> Vec<Variable> {
    let names = [Parent::FOR_LAUNCHER, Parent::FOR_RANKS];
    match names.map(std::env::var_os) {
        [None, None] => Vec::new(),
        [parent, _] => {
            vec![(names[0].into(), "".into()), (names[1].into(), parent.unwrap_or_default())]
        }
    }
}

/// By the name that the user knows, since its links may lead elsewhere on another host.
fn working_directory() -> Option<PathBuf> {
    let real = std::env::current_dir().ok()?;
    let known = std::env::var_os("PWD").map(PathBuf::from);
    let is_same =
        |path: &PathBuf| path.is_absolute() && path.canonicalize().is_ok_and(|it| it == real);
    Some(known.filter(is_same).unwrap_or(real))
}

/// `parts` has the options of each program. One about the whole job may be in any of them.
pub fn describe(parts: Vec<Options>) -> Result<Job> {
    let allocation = slurm::allocation()?;
    let mapping = parts.iter().find_map(|part| part.map_by).unwrap_or_default();
    let mut job = Job {
        apps: Vec::new(),
        hosts: Vec::new(),
        host_of: Vec::new(),
        app_of: Vec::new(),
        variables: parentage(),
        binding: Binding {
            level: parts.iter().find_map(|part| part.bind_to),
            spread_over: mapping.spread_over,
            cores_each: mapping.cores_each,
            report: parts.iter().any(|part| part.report_bindings),
        },
        tag_output: parts.iter().any(|part| part.tag_output),
        trace: None,
        kill_after: Duration::from_secs(parts[0].kill_after.into()),
        limits: Limits::default(),
    };
    for part in &parts {
        job.variables.extend(part.job_variables()?);
        job.apps.push(App {
            program: part.command[0].clone(),
            arguments: part.command[1..].to_vec(),
            variables: part.program_variables()?,
            directory: part.wdir.clone().map(PathBuf::into_os_string),
            preload: parts.iter().any(|part| part.preload),
        });
    }
    let timeout = parts.iter().find_map(|part| part.timeout.as_deref());
    job.limits = Limits::take(timeout, &mut job.variables)?;

    let mut roster = Roster::default();
    let places = place(&parts, mapping.dealing, allocation.as_ref(), &mut roster)?;
    // Slots never limit a job, and programs refuse to spawn in a universe that they fill.
    let room = roster.slots.max(places.len() as u32 + 1);
    // First, so that an option overrides it.
    let universe = std::env::var_os(UNIVERSE_SIZE).unwrap_or_else(|| room.to_string().into());
    job.variables.insert(0, (UNIVERSE_SIZE.into(), universe));
    let prefix = parts.iter().find_map(|part| part.prefix.as_deref());
    let whole_environment = !parts.iter().any(|part| part.genvnone);
    let mut numbers = vec![None; roster.names.len()];
    for (host, app) in places {
        if numbers[host].is_none() {
            numbers[host] = Some(job.hosts.len());
            let name = roster.names[host].clone();
            job.hosts.push(if name == HERE {
                Host { name: hosts::own_name(), remote: None }
            } else {
                let srun = allocation.as_ref().filter(|it| is_allocated(&name, it));
                let remote = Remote::new(&name, srun, prefix, &job.variables, whole_environment)?;
                Host { name, remote: Some(remote) }
            });
        }
        job.host_of.extend(numbers[host]);
        job.app_of.push(app);
    }
    if let Some(path) = parts.iter().rev().find_map(|part| part.trace.as_ref()) {
        job.trace =
            Some(File::create(path).with_context(|| format!("--trace: cannot write {path:?}"))?);
    }
    Ok(job)
}

/// The host and the program of each rank.
fn place(
    parts: &[Options],
    dealing: Dealing,
    allocation: Option<&Allocation>,
    roster: &mut Roster,
) -> Result<Vec<(usize, u32)>> {
    let mut places = Vec::new();
    let mut first = None;
    let lists = parts.iter().map(|part| named_hosts(part, allocation));
    let lists: Vec<Vec<Entry>> = lists.collect::<Result<_>>()?;
    for ((app, part), named) in (0..).zip(parts).zip(&lists) {
        let dealing = part.ppn.or(parts[0].ppn).map_or(dealing, Dealing::PerHost);
        let listed = if named.is_empty() { &lists[0] } else { named };
        let mut new_dealer = || match &listed[..] {
            [] => Dealer::new(&default_hosts(allocation), dealing, roster),
            listed => Dealer::new(listed, dealing, roster),
        };
        // A program that says nothing of hosts goes on where the first one stopped.
        let mut own = (app > 0 && (!named.is_empty() || part.ppn.is_some())).then(&mut new_dealer);
        let dealer = own.as_mut().unwrap_or_else(|| first.get_or_insert_with(new_dealer));
        let is_slurms = listed.is_empty() && !matches!(dealing, Dealing::PerHost(_));
        let ranks = part.ranks.unwrap_or_else(|| match allocation {
            _ if parts.len() > 1 && named.is_empty() && part.ppn.is_none() => 1,
            Some(allocation) if is_slurms => allocation.default_ranks,
            _ => dealer.slots(),
        });
        let total = places.len() as u64 + u64::from(ranks);
        ensure!(total <= MAX_RANKS.into(), "a job has from 1 to {MAX_RANKS} ranks, not {total}");
        for _ in 0..ranks {
            places.push((dealer.deal(roster)?, app));
        }
    }
    Ok(places)
}

/// The hosts that one program's options name, with this one called [`HERE`].
fn named_hosts(part: &Options, allocation: Option<&Allocation>) -> Result<Vec<Entry>> {
    let mut entries = part.hostfile.as_deref().map(hosts::read_file).transpose()?;
    if !part.host.is_empty() {
        let mut chosen = hosts::parse_list(&part.host.join(",")).context("--host")?;
        // Given both, the list chooses among the file's hosts.
        for (entry, file) in chosen.iter_mut().zip(entries.iter().cycle()) {
            let known = file.iter().find(|known| known.name.eq_ignore_ascii_case(&entry.name));
            let known = known.with_context(|| format!("{} is not in the host file", entry.name))?;
            (entry.slots, entry.max_slots) = (entry.slots.or(known.slots), known.max_slots);
        }
        entries = Some(chosen);
    }
    let mut entries = entries.unwrap_or_default();
    for entry in &mut entries {
        let is_slurms = allocation.is_some_and(|it| is_allocated(&entry.name, it));
        if !is_slurms && hosts::is_this_host(&entry.name) {
            entry.name = HERE.into();
        }
    }
    Ok(entries)
}

fn default_hosts(allocation: Option<&Allocation>) -> Vec<Entry> {
    let entry = |(name, slots): (String, u32)| Entry { name, slots: Some(slots), max_slots: None };
    match allocation {
        Some(allocation) => allocation.hosts.iter().cloned().map(entry).collect(),
        None => vec![entry((HERE.into(), Topology::allowed_here().core_count().max(1) as u32))],
    }
}

fn is_allocated(name: &str, allocation: &Allocation) -> bool {
    allocation.hosts.iter().any(|(known, _)| known == name)
}
