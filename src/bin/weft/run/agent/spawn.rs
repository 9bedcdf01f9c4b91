//! Starts one rank after another, each with its CPUs, its PMI socket and its output streams.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::io::{fcntl_dupfd_cloexec, ioctl_fionbio};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::{self, OptionalActions, Winsize};
use rustix::thread::CpuSet;
use weft::boot::wire::SOCKET_IDENTITY;

use super::linkage;
use super::program::{self, Refusal};
use crate::run::fork::{Program, Setup};
use crate::run::link::{App, Destination, Level, Plan};
use crate::run::topology::{Topology, format_list};
use crate::run::{binding, sys};

/// `PMI_FD` is the first free number from here: above those that wrapper scripts redirect.
const LOWEST_PMI_NUMBER: RawFd = 40;

pub struct Spawner {
    plan: Plan,
    shares: Option<Vec<Vec<usize>>>,
    /// By index into the plan's, for those that have a rank here.
    programs: HashMap<u32, (PathBuf, Program)>,
    /// For the user, once nothing else is wrong.
    pub notes: Vec<String>,
    /// The other ranks' input. It also occupies the number that every rank finds its socket at.
    null: OwnedFd,
    /// The limit that the user set. The agent raises its own, and ranks get this one.
    descriptor_limit: Rlimit,
}

/// A running rank, and the agent's ends of its connections, none of which blocks.
pub struct Started {
    pub pid: Pid,
    pub pmi: OwnedFd,
    pub outputs: Vec<OwnedFd>,
}

impl Spawner {
    pub fn new(plan: Plan) -> Result<Self, Refusal> {
        let missing = plan.directory.as_ref().and_then(|directory| {
            let error = std::env::set_current_dir(directory).err()?;
            Some(format!("cannot enter {directory:?}: {error}"))
        });
        let mut programs = HashMap::new();
        for &(_, app) in &plan.ranks {
            if let Entry::Vacant(place) = programs.entry(app) {
                let prepared = prepare(&plan, &plan.apps[app as usize]);
                place.insert(prepared.map_err(|mut refusal| {
                    refusal.message.extend(missing.iter().map(|why| format!(", and {why}")));
                    refusal
                })?);
            }
        }
        let descriptor_limit = getrlimit(Resource::Nofile);
        let maximum = descriptor_limit.maximum;
        let current = maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
        let needed = (plan.ranks.len() * (1 + plan.outputs.len()) + 2 * programs.len() + 14) as u64;
        if let Some(allowed) = maximum.filter(|&allowed| allowed < needed) {
            let message = format!(
                "{} ranks need {needed} file descriptors, and the limit is {allowed}. \
                 Start fewer ranks, or raise `ulimit -Hn`",
                plan.ranks.len()
            );
            return Err(Refusal { status: 1, message });
        }
        let null = File::open("/dev/null")
            .and_then(|null| Ok(fcntl_dupfd_cloexec(null, LOWEST_PMI_NUMBER)?))
            .map_err(|error| program::explain("/dev/null".as_ref(), &error))?;
        let shares = binding::shares(plan.binding, plan.ranks.len(), &Topology::allowed_here());
        let mut spawner =
            Self { plan, shares, programs, notes: Vec::new(), null, descriptor_limit };
        if let Some(why) = missing.filter(|_| spawner.uses_launchers_directory()) {
            let instead = std::env::current_dir().unwrap_or_default();
            let host = spawner.plan.host.as_deref().unwrap_or_default();
            spawner.notes.push(format!("warning: {host} {why}. Its ranks start in {instead:?}"));
        }
        if spawner.plan.binding.report {
            let lines: Vec<_> = (0..spawner.ranks()).map(|index| spawner.binding(index)).collect();
            spawner.notes.extend(lines);
        }
        Ok(spawner)
    }

    fn uses_launchers_directory(&self) -> bool {
        self.programs.keys().any(|&app| self.plan.apps[app as usize].directory.is_none())
    }

    /// How many ranks this host has. An `index` counts among those.
    pub fn ranks(&self) -> usize {
        self.plan.ranks.len()
    }

    /// The number in the job.
    pub fn rank(&self, index: usize) -> u32 {
        self.plan.ranks[index].0
    }

    pub fn index_of(&self, rank: u32) -> Option<usize> {
        self.plan.ranks.binary_search_by_key(&rank, |&(rank, _)| rank).ok()
    }

    /// A line of `--report-bindings`.
    fn binding(&self, index: usize) -> String {
        let how = match self.share(index) {
            Some([cpu]) => format!("bound to CPU {cpu}"),
            Some(cpus) => {
                let mut cpus = cpus.to_vec();
                cpus.sort_unstable();
                format!("bound to CPUs {}", format_list(&cpus))
            }
            None if self.plan.binding.level == Some(Level::Host) => "not bound".into(),
            None => "not bound: there are more ranks than CPUs".into(),
        };
        let host = self.plan.host.as_ref().map(|host| format!(" ({host})")).unwrap_or_default();
        format!("rank {}{host} is {how}", self.rank(index))
    }

    /// `input` is for rank 0, which otherwise inherits the agent's.
    pub fn start(&self, index: usize, input: Option<BorrowedFd<'_>>) -> Result<Started, Refusal> {
        let (path, program) = &self.programs[&self.plan.ranks[index].1];
        self.try_start(index, program, input).map_err(|error| program::explain(path, &error))
    }

    /// Why a rank that has exited never became its program, if it did not.
    pub fn failure(&self, index: usize) -> Option<Refusal> {
        let (path, program) = &self.programs[&self.plan.ranks[index].1];
        Some(program::explain(path, &program.failure()?))
    }

    fn try_start(
        &self,
        index: usize,
        program: &Program,
        input: Option<BorrowedFd<'_>>,
    ) -> io::Result<Started> {
        let (pmi, pmi_socket) = UnixStream::pair()?;
        pmi.set_nonblocking(true)?;
        let pmi_number = self.null.as_raw_fd();
        let inode = rustix::fs::fstat(&pmi_socket)?.st_ino;

        let (rank, size) = (self.rank(index), self.plan.job_size);
        let variables = [
            format!("PMI_FD={pmi_number}"),
            format!("PMI_RANK={rank}"),
            format!("PMI_SIZE={size}"),
            format!("{SOCKET_IDENTITY}={pmi_number}:{inode}"),
            format!("MPI_LOCALRANKID={index}"),
            format!("MPI_LOCALNRANKS={}", self.ranks()),
        ];

        let (mut outputs, mut their_ends) = (Vec::new(), Vec::new());
        for &destination in &self.plan.outputs {
            let (ours, theirs) = open_output(destination)?;
            ioctl_fionbio(&ours, true)?;
            outputs.push(ours);
            their_ends.push(theirs);
        }

        let pid = program.start(&Setup {
            variables: &variables,
            input: if rank == 0 { input } else { Some(self.null.as_fd()) },
            output: their_ends[0].as_fd(),
            error: their_ends[their_ends.len() - 1].as_fd(),
            pmi_socket: pmi_socket.as_fd(),
            pmi_number,
            cpus: self.share(index).map(mask_of),
            descriptor_limit: self.descriptor_limit,
        })?;
        let pmi = pmi.into();
        Ok(Started { pid, pmi, outputs })
    }

    fn share(&self, index: usize) -> Option<&[usize]> {
        Some(&self.shares.as_ref()?[index])
    }
}

/// Finds a program, and gives it its environment and directory.
fn prepare(plan: &Plan, app: &App) -> Result<(PathBuf, Program), Refusal> {
    let mut environment: BTreeMap<OsString, OsString> = BTreeMap::new();
    environment.extend(plan.fallback_variables.iter().cloned().chain(std::env::vars_os()));
    environment.extend(plan.variables.iter().chain(&app.variables).cloned());
    let enter = |path: &OsString| {
        let entered = Path::new(path).join(".").canonicalize().and_then(|path| {
            rustix::fs::access(&path, rustix::fs::Access::EXEC_OK)?;
            Ok(path)
        });
        let message = |error: io::Error| format!("cannot enter {path:?} for -wdir: {error}");
        entered.map_err(|error| Refusal { status: 1, message: message(error) })
    };
    let directory = app.directory.as_ref().map(enter).transpose()?;
    if let Some(directory) = &directory {
        environment.insert("PWD".into(), directory.into());
    }
    let search = environment.get(OsStr::new("PATH")).map(AsRef::as_ref);
    let path = program::find(&app.program, search, directory.as_deref())?;
    linkage::prepare(&path, app.preload, &mut environment)?;
    let arguments = std::iter::once(&app.program).chain(&app.arguments).map(AsRef::as_ref);
    let directory = directory.as_deref().map(Path::as_os_str);
    match Program::new(path.as_os_str(), arguments, &environment, directory) {
        Ok(program) => Ok((path, program)),
        Err(error) => Err(program::explain(&path, &error)),
    }
}

fn mask_of(cpus: &[usize]) -> CpuSet {
    let mut mask = CpuSet::new();
    cpus.iter().for_each(|&cpu| mask.set(cpu));
    mask
}

/// C's stdio flushes each line only to a terminal, so a rank gets one if the user is at one.
fn open_output(destination: Destination) -> io::Result<(OwnedFd, OwnedFd)> {
    if let Destination::Terminal { rows, columns } = destination
        && let Ok((ours, theirs)) = sys::open_terminal()
    {
        let mut settings = termios::tcgetattr(&theirs)?;
        settings.make_raw();
        termios::tcsetattr(&theirs, OptionalActions::Now, &settings)?;
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        termios::tcsetwinsize(&theirs, size)?;
        return Ok((ours, theirs));
    }
    let (ours, theirs) = io::pipe()?;
    Ok((ours.into(), theirs.into()))
}
