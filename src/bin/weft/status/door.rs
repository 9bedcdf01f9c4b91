//! How `weft status` asks a launcher about all the hosts of its job.
//!
//! The launcher listens on an abstract Unix socket, and keeps a [`Notice`] of it in a memfd. So it
//! is found in the way that ranks are, and leaves no file behind. Calling is the question, and the
//! answer is the job's roll.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use weft::status::reader::Memfd;
use weft::status::{self, Sighting, peer_credentials};

/// Its number goes up with any change to the notice or the roll.
const NAME: &str = "weft-job-1";
const LONGEST_NOTICE: u64 = 4096;
/// More are turned away.
pub const MOST_CALLERS: usize = 16;
/// Longer than a launcher waits for its hosts.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
pub struct Notice {
    socket: String,
    pub size: u32,
    pub program: String,
    /// The Slurm job that the launcher runs in, or nothing.
    pub slurm: String,
}

/// The launcher's end.
pub struct Door {
    listener: UnixListener,
    _notice: File,
}

impl Door {
    pub fn open(size: u32, program: String) -> io::Result<Self> {
        let mut random = [0; 8];
        getrandom(&mut random[..], GetRandomFlags::empty())?;
        let socket = format!("{NAME}-{:x}", u64::from_le_bytes(random));
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&socket)?)?;
        listener.set_nonblocking(true)?;
        let slurm = std::env::var("SLURM_JOB_ID").unwrap_or_default();
        let text = serde_json::to_vec(&Notice { socket, size, program, slurm })?;
        // Writing past this limit would raise SIGXFSZ.
        let limit = rustix::process::getrlimit(rustix::process::Resource::Fsize).current;
        if limit.is_some_and(|limit| limit < LONGEST_NOTICE) {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut notice = File::from(memfd_create(NAME, MemfdFlags::CLOEXEC)?);
        notice.write_all(&text)?;
        Ok(Self { listener, _notice: notice })
    }

    /// Those who have called, and are this user or root.
    pub fn callers(&self) -> impl Iterator<Item = UnixStream> {
        let allowed = [0, rustix::process::geteuid().as_raw()];
        let callers = self.listener.incoming().take(MOST_CALLERS).map_while(Result::ok);
        callers.filter(move |it| {
            peer_credentials(it.as_fd()).is_ok_and(|it| allowed.contains(&it.uid))
        })
    }
}

impl AsFd for Door {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.listener.as_fd()
    }
}

/// A caller that does not read must not hold up the job, so a thread does the writing.
pub fn answer(callers: Vec<UnixStream>, roll: Vec<u8>) {
    let write = move |mut caller: UnixStream| {
        // A caller that has left has no more need of it.
        let _ = caller.set_write_timeout(Some(PATIENCE)).and_then(|()| caller.write_all(&roll));
    };
    let _ = std::thread::Builder::new().spawn(move || callers.into_iter().for_each(write));
}

impl Notice {
    /// `None` unless the process is a launcher that this one may look at.
    pub fn of(pid: u32) -> Option<Self> {
        let text = io::read_to_string(Memfd::find(pid, NAME)?.open()?.take(LONGEST_NOTICE)).ok()?;
        let notice: Self = serde_json::from_str(&text).ok()?;
        let printable = |text: &str| text.replace(char::is_control, "?");
        Some(Self {
            program: printable(&notice.program),
            slurm: printable(&notice.slurm),
            ..notice
        })
    }

    /// Asks the launcher, whose process is `pid`.
    pub fn ask(&self, pid: u32) -> io::Result<Vec<Sighting>> {
        let mut launcher =
            UnixStream::connect_addr(&SocketAddr::from_abstract_name(&self.socket)?)?;
        if peer_credentials(launcher.as_fd())?.pid as u32 != pid {
            return Err(io::Error::other("another process has its socket"));
        }
        launcher.set_read_timeout(Some(PATIENCE))?;
        let mut roll = Vec::new();
        launcher.read_to_end(&mut roll).map_err(|_| io::Error::other("it does not answer"))?;
        let roll: Vec<Sighting> = status::decode(&roll).ok_or(io::Error::other("it hung up"))?;
        Ok(Sighting::roll(roll.len() as u32, roll))
    }
}
