//! Finds the pages of other processes through `/proc`, and reads them. The processes take no part.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use zerocopy::IntoBytes;

use super::codec::{Plain, decode};
use super::page::{self, FIRST_LOCK, Note, SEAT_WORDS, SEATS};
use super::record::{Account, Identity, Phase, Sighting, Tally};
use super::threads;

/// How often a record is read again because it was being written. A process may stop in mid-write.
const ATTEMPTS: usize = 8;
/// Far above any job, and small enough for a list of its ranks.
const MAX_SIZE: u32 = 1 << 22;

/// A process or a thread, as its `stat` file shows it.
pub struct Task {
    pub name: String,
    pub parent: u32,
    pub(super) state: char,
    pub(super) flags: u64,
}

impl Task {
    pub fn of(pid: u32) -> Option<Self> {
        Self::at(format!("/proc/{pid}").as_ref())
    }

    pub(super) fn at(directory: &Path) -> Option<Self> {
        let stat = fs::read(directory.join("stat")).ok()?;
        // The name is in brackets, and may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_whitespace();
        Some(Self {
            name: name.into(),
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
            flags: fields.nth(4)?.parse().ok()?,
        })
    }
}

/// Every process that this one can see.
pub fn processes() -> impl Iterator<Item = u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Those in this network namespace, which is what Weft takes for a host.
pub fn processes_of_this_host() -> impl Iterator<Item = u32> {
    let network = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
    let own = network("self");
    processes().filter(move |pid| network(&pid.to_string()) == own)
}

/// A memfd that another process holds.
pub struct Memfd {
    path: PathBuf,
    target: PathBuf,
}

impl Memfd {
    /// `None` also if the process is another user's.
    pub fn find(pid: u32, name: &str) -> Option<Self> {
        let target = PathBuf::from(format!("/memfd:{name} (deleted)"));
        let mut paths = fs::read_dir(format!("/proc/{pid}/fd")).ok()?.flatten().map(|it| it.path());
        let path = paths.find(|path| fs::read_link(path).is_ok_and(|found| found == target))?;
        Some(Self { path, target })
    }

    /// The number may have come to mean anything since it was found.
    pub fn open(&self) -> Option<File> {
        fs::read_link(&self.path).ok().filter(|found| *found == self.target)?;
        let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
        File::options().read(true).custom_flags(flags).open(&self.path).ok()
    }
}

/// A process that is a rank of some job.
pub struct Rank {
    pid: u32,
    page: Memfd,
}

impl Rank {
    /// `None` also for a rank's forked child, which holds the same page.
    pub fn of(pid: u32) -> Option<Self> {
        let page = Memfd::find(pid, page::NAME)?;
        let identity: Identity = read(&page.open()?, page::IDENTITY)?;
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().find_map(|line| line.strip_prefix("NSpid:"));
        let innermost = ids.and_then(|ids| ids.split_whitespace().last()?.parse().ok());
        (identity.pid == innermost.unwrap_or(pid)).then_some(Self { pid, page })
    }

    /// `None` once the process has ended.
    pub fn sight(&self) -> Option<Sighting> {
        let file = self.page.open()?;
        let identity: Identity = read(&file, page::IDENTITY)?;
        let account: Account = read(&file, page::ACCOUNT).unwrap_or_default();
        let pulse = read(&file, page::PULSE).unwrap_or_default();
        // After the pulse, so that a thread that is seen parked has been so throughout those looks.
        let threads = threads::census(self.pid, !account.waits.is_empty())?;
        (identity.rank < identity.size && identity.size <= MAX_SIZE).then(|| Sighting {
            identity,
            pid: self.pid,
            threads,
            glimpse: read(&file, page::GLIMPSE).flatten(),
            on_disk: read(&file, page::ON_DISK).flatten(),
            account,
            pulse,
            tallies: tallies(&file).unwrap_or_default(),
            now: super::now(),
        })
    }
}

/// Every rank on this host that this process may look at.
pub fn ranks_of_this_host() -> impl Iterator<Item = Sighting> {
    processes_of_this_host().filter_map(|pid| Rank::of(pid)?.sight())
}

fn words(file: &File, start: usize, count: usize) -> Option<Vec<u64>> {
    let mut words = vec![0u64; count];
    file.read_exact_at(words.as_mut_bytes(), start as u64 * 8).ok().map(|()| words)
}

fn read<T: Plain>(file: &File, note: Note) -> Option<T> {
    for _ in 0..ATTEMPTS {
        let version = words(file, note.start, 1)?[0];
        let len = (words(file, note.start + 1, 1)?[0] as usize).min(note.room());
        let body = words(file, note.start + 2, len.div_ceil(8))?;
        if version % 2 == 0 && words(file, note.start, 1)?[0] == version {
            return decode(&body.as_bytes()[..len]);
        }
        std::thread::yield_now();
    }
    None
}

fn tallies(file: &File) -> Option<Vec<Tally>> {
    let used = (words(file, SEATS.start, 1)?[0] as usize).min(SEATS.words / SEAT_WORDS - 1);
    let seats = words(file, SEATS.start + SEAT_WORDS, used * SEAT_WORDS)?;
    let tally = |seat: &[u64]| Tally {
        identity: seat[0],
        blocking: seat[1] as u32,
        nonblocking: seat[2] as u32,
        locks: seat[FIRST_LOCK..].iter().map(|&it| it as u32).filter(|&it| it != 0).collect(),
    };
    Some(seats.chunks(SEAT_WORDS).filter(|seat| seat[0] != 0).map(tally).collect())
}

pub(crate) fn own_identity(rank: u32, size: u32) -> Identity {
    let short = |text: &str| text.chars().take(64).collect::<String>();
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    let slurm = ["SLURM_JOB_ID", "SLURM_STEP_ID"].iter().map_while(|it| std::env::var(it).ok());
    Identity {
        rank,
        size,
        pid: std::process::id(),
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        program: short(&program.file_name().unwrap_or_default().to_string_lossy()),
        slurm: short(&slurm.collect::<Vec<_>>().join(".")),
        phase: Phase::Starting,
        ..Identity::default()
    }
}
