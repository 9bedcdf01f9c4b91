//! Starts one rank after another, each with its CPUs, its PMI socket and its output streams.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use rustix::io::{fcntl_dupfd_cloexec, ioctl_fionbio};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::termios::{self, OptionalActions, Winsize};
use rustix::thread::CpuSet;
use weft::boot::wire::SOCKET_IDENTITY;

use super::program::{self, Refusal};
use crate::run::link::{Destination, Plan};
use crate::run::sys::{self, RankSetup};
use crate::run::topology::{Topology, format_list};

/// `PMI_FD` is the first free number from here: above those that wrapper scripts redirect.
const LOWEST_PMI_NUMBER: RawFd = 40;

pub struct Spawner {
    plan: Plan,
    path: PathBuf,
    shares: Option<Vec<Vec<usize>>>,
    /// Occupies the number that every rank finds its socket at.
    placeholder: OwnedFd,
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
        let placeholder = fcntl_dupfd_cloexec(io::stderr(), LOWEST_PMI_NUMBER)
            .map_err(|error| program::explain(&path, 0, &error.into()))?;
        Ok(Self {
            shares: Topology::allowed_here().divide(plan.ranks as usize),
            plan,
            path,
            placeholder,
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
        started.map_err(|error| program::explain(&self.path, rank, &error))
    }

    fn try_start(&self, rank: u32) -> io::Result<Started> {
        let (pmi, pmi_socket) = UnixStream::pair()?;
        pmi.set_nonblocking(true)?;
        let pmi_number = self.placeholder.as_raw_fd();
        let inode = rustix::fs::fstat(&pmi_socket)?.st_ino;

        let mut command = Command::new(&self.path);
        command
            .arg0(&self.plan.program)
            .args(&self.plan.arguments)
            .env("PMI_FD", pmi_number.to_string())
            .env("PMI_RANK", rank.to_string())
            .env("PMI_SIZE", self.plan.ranks.to_string())
            .env(SOCKET_IDENTITY, format!("{pmi_number}:{inode}"))
            .env("MPI_LOCALRANKID", rank.to_string())
            .env("MPI_LOCALNRANKS", self.plan.ranks.to_string())
            // So that a signal reaches a wrapper script and the program under it alike.
            .process_group(0);
        if rank != 0 {
            command.stdin(Stdio::null());
        }

        let mut outputs = Vec::new();
        for &destination in &self.plan.outputs {
            let (ours, theirs) = open_output(destination)?;
            ioctl_fionbio(&ours, true)?;
            if outputs.is_empty() {
                command.stdout(theirs.try_clone()?);
            }
            command.stderr(theirs);
            outputs.push(ours);
        }

        let setup = RankSetup {
            pmi_socket: pmi_socket.into(),
            pmi_number,
            cpus: self.share(rank).map(mask_of),
            descriptor_limit: self.descriptor_limit,
        };
        setup.attach_to(&mut command);
        let pid = Pid::from_child(&command.spawn()?);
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
        let size = Winsize {
            ws_row: rows,
            ws_col: columns,
            ws_xpixel: 0,
            ws_ypixel: 0,
        };
        termios::tcsetwinsize(&theirs, size)?;
        return Ok((ours, theirs));
    }
    let (ours, theirs) = io::pipe()?;
    Ok((ours.into(), theirs.into()))
}
