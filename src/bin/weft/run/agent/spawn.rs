//! Starts one rank after another, each with its CPUs, its PMI socket and its output streams.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use rustix::io::{fcntl_dupfd_cloexec, ioctl_fionbio};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::{self, OptionalActions, Winsize};
use rustix::thread::CpuSet;
use weft::boot::wire::SOCKET_IDENTITY;

use super::program::{self, Refusal};
use crate::run::fork::{Program, Setup};
use crate::run::link::{Destination, Plan};
use crate::run::sys;
use crate::run::topology::{Topology, format_list};

/// `PMI_FD` is the first free number from here: above those that wrapper scripts redirect.
const LOWEST_PMI_NUMBER: RawFd = 40;

pub struct Spawner {
    plan: Plan,
    path: PathBuf,
    shares: Option<Vec<Vec<usize>>>,
    program: Program,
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
        let path = program::find(&plan.program)?;
        let descriptor_limit = getrlimit(Resource::Nofile);
        let maximum = descriptor_limit.maximum;
        let current = maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
        let needed = u64::from(plan.ranks) * (1 + plan.outputs.len() as u64) + 16;
        if let Some(allowed) = maximum.filter(|&allowed| allowed < needed) {
            let message = format!(
                "{} ranks need {needed} file descriptors, and the limit is {allowed}. \
                 Start fewer ranks, or raise `ulimit -Hn`",
                plan.ranks
            );
            return Err(Refusal { status: 1, message });
        }
        let refuse = |error: io::Error| program::explain(&path, &error);
        let arguments = std::iter::once(&plan.program).chain(&plan.arguments);
        let program =
            Program::new(path.as_os_str(), arguments.map(AsRef::as_ref)).map_err(refuse)?;
        let null = File::open("/dev/null")
            .and_then(|null| Ok(fcntl_dupfd_cloexec(null, LOWEST_PMI_NUMBER)?))
            .map_err(refuse)?;
        Ok(Self {
            shares: Topology::allowed_here().divide(plan.ranks as usize),
            plan,
            path,
            program,
            null,
            descriptor_limit,
        })
    }

    pub fn ranks(&self) -> u32 {
        self.plan.ranks
    }

    /// The lines of `--report-bindings`, if it was given.
    pub fn binding_report(&self) -> Vec<String> {
        if !self.plan.report_bindings {
            return Vec::new();
        }
        let line = |rank: u32| match self.share(rank) {
            Some([cpu]) => format!("rank {rank} is bound to CPU {cpu}"),
            Some(cpus) => format!("rank {rank} is bound to CPUs {}", format_list(cpus)),
            None => format!("rank {rank} is not bound: there are more ranks than CPUs"),
        };
        (0..self.plan.ranks).map(line).collect()
    }

    pub fn start(&self, rank: u32) -> Result<Started, Refusal> {
        let started = self.try_start(rank);
        started.map_err(|error| program::explain(&self.path, &error))
    }

    /// Why a rank that has exited never became the program, if one did not.
    pub fn failure(&self) -> Option<Refusal> {
        Some(program::explain(&self.path, &self.program.failure()?))
    }

    fn try_start(&self, rank: u32) -> io::Result<Started> {
        let (pmi, pmi_socket) = UnixStream::pair()?;
        pmi.set_nonblocking(true)?;
        let pmi_number = self.null.as_raw_fd();
        let inode = rustix::fs::fstat(&pmi_socket)?.st_ino;

        let size = self.plan.ranks;
        let variables = [
            format!("PMI_FD={pmi_number}"),
            format!("PMI_RANK={rank}"),
            format!("PMI_SIZE={size}"),
            format!("{SOCKET_IDENTITY}={pmi_number}:{inode}"),
            format!("MPI_LOCALRANKID={rank}"),
            format!("MPI_LOCALNRANKS={size}"),
        ];

        let (mut outputs, mut their_ends) = (Vec::new(), Vec::new());
        for &destination in &self.plan.outputs {
            let (ours, theirs) = open_output(destination)?;
            ioctl_fionbio(&ours, true)?;
            outputs.push(ours);
            their_ends.push(theirs);
        }

        let pid = self.program.start(&Setup {
            variables: &variables,
            input: (rank != 0).then(|| self.null.as_fd()),
            output: their_ends[0].as_fd(),
            error: their_ends[their_ends.len() - 1].as_fd(),
            pmi_socket: pmi_socket.as_fd(),
            pmi_number,
            cpus: self.share(rank).map(mask_of),
            descriptor_limit: self.descriptor_limit,
        })?;
        let pmi = pmi.into();
        Ok(Started { pid, pmi, outputs })
    }

    fn share(&self, rank: u32) -> Option<&[usize]> {
        Some(&self.shares.as_ref()?[rank as usize])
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
