//! Joins a job through PMIx, as `srun --mpi=pmix` and Open MPI's `mpirun` require.

mod abi;
#[allow(unsafe_code)]
mod session;

use std::ffi::{CStr, CString, OsStr};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{env, fs};

use rustix::fs::{MemfdFlags, memfd_create};

use super::ancestors::{self, Ancestor};
use super::{Bootstrap, Error, wire};
use session::{Found, Functions, Session};

/// Together they name one rank of one job.
pub(super) const VARIABLES: [&str; 2] = ["PMIX_NAMESPACE", "PMIX_RANK"];

/// Its name in every release since 2.0.
const LIBRARY: &str = "libpmix.so.2";

/// A rank that has joined holds an empty file of this name, for the programs that it starts to see.
const BADGE: &str = "weft-pmix-rank";

pub(super) struct Client {
    session: Session,
    size: u32,
    app_number: u32,
    spans_hosts: bool,
    /// Part of each key, as a rank may keep the first value that it read for a key.
    exchanges: u32,
    finalized: bool,
}

impl Client {
    /// Joins the job, unless this process was started by a rank that has.
    pub(super) fn join() -> Result<Option<Self>, Error> {
        static WORN: OnceLock<Option<OwnedFd>> = OnceLock::new();

        if ancestors::sharing(&VARIABLES).any(wears_badge) {
            return Ok(None);
        }
        let launcher = ancestors::that_set(&VARIABLES);
        let (path, functions) = load(launcher)?;
        // Without memfd, an MPI program that this rank starts takes itself for the rank.
        let badge = memfd_create(BADGE, MemfdFlags::CLOEXEC).ok();
        WORN.set(badge).map_err(|_| Error::AlreadyJoined)?;
        let session = Session::open(functions).map_err(|error| {
            Error::Environment(format!(
                "{error}. Check that {} is the library that the launcher uses, or unset PMIX_RANK \
                 if no launcher started this program",
                path.display()
            ))
        })?;
        if let Some(launcher) = launcher {
            launcher.trust_as_launcher();
        }

        let number = |rank, key: &CStr, optional| match session.get(rank, key, optional)? {
            Found::Number(number) => Ok(number),
            _ => Err(unreadable(key)),
        };
        let size = number(abi::RANK_WILDCARD, abi::JOB_SIZE, false)?;
        let neighbours = number(abi::RANK_WILDCARD, abi::LOCAL_SIZE, true).unwrap_or(1);
        let app_number = number(session.rank(), abi::APPNUM, true).unwrap_or(0);
        let spans_hosts = neighbours != size;
        Ok(Some(Self { session, size, app_number, spans_hosts, exchanges: 0, finalized: false }))
    }

    fn key(&self) -> CString {
        escaped(&format!("weft.address.{}", self.exchanges))
    }
}

fn wears_badge(ancestor: Ancestor) -> bool {
    let descriptors = fs::read_dir(ancestor.path("fd")).into_iter().flatten().flatten();
    let mut targets = descriptors.filter_map(|entry| fs::read_link(entry.path()).ok());
    targets.any(|target| target == Path::new(&format!("/memfd:{BADGE} (deleted)")))
}

/// Loads the launcher's own copy if it can be found, since that is sure to understand it.
fn load(launcher: Option<Ancestor>) -> Result<(PathBuf, Functions), Error> {
    let beside_mpirun = env::var_os("OMPI_LIBDIR_LOC").map(|dir| Path::new(&dir).join(LIBRARY));
    let candidates = [launcher.and_then(library_of), beside_mpirun, Some(LIBRARY.into())];
    let mut failures = Vec::new();
    for path in candidates.into_iter().flatten() {
        match Functions::load(&path) {
            Ok(functions) => return Ok((path, functions)),
            Err(error) => failures.push(error.to_string()),
        }
    }
    Err(Error::Environment(format!(
        "the launcher speaks PMIx, but its library did not load ({}). Add the directory of \
         {LIBRARY} to LD_LIBRARY_PATH, or use `srun --mpi=pmi2` or Weft's `mpiexec`",
        failures.join("; ")
    )))
}

fn library_of(launcher: Ancestor) -> Option<PathBuf> {
    launcher.read("maps").split(|&byte| byte == b'\n').find_map(|line| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        let path = Path::new(OsStr::from_bytes(&line[start..]));
        path.file_name()?.to_str()?.starts_with(LIBRARY).then(|| path.to_owned())
    })
}

fn escaped(text: &str) -> CString {
    // Escaping leaves no NUL.
    CString::new(wire::escape(text)).unwrap_or_default()
}

fn unreadable(key: &CStr) -> Error {
    let request = format!("PMIx_Get {}", key.to_string_lossy());
    Error::Refused { request, reply: "a value of another type".to_owned() }
}

impl Bootstrap for Client {
    fn rank(&self) -> u32 {
        self.session.rank()
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn app_number(&self) -> u32 {
        self.app_number
    }

    fn spans_hosts(&self) -> bool {
        self.spans_hosts
    }

    fn exchange(&mut self, address: &str) -> Result<(), Error> {
        self.exchanges += 1;
        // PMIx can turn an empty string into a null pointer.
        self.session.share(&self.key(), &escaped(&format!(".{address}")))
    }

    fn address_of(&mut self, rank: u32) -> Result<String, Error> {
        if rank >= self.size || self.exchanges == 0 {
            return Err(Error::NoAddress(rank));
        }
        let key = self.key();
        let address = match self.session.get(rank, &key, false)? {
            Found::Text(text) => text.strip_prefix('.').and_then(wire::unescape),
            _ => None,
        };
        address.ok_or_else(|| unreadable(&key))
    }

    fn finalize(&mut self) -> Result<(), Error> {
        if std::mem::replace(&mut self.finalized, true) { Ok(()) } else { self.session.finalize() }
    }

    fn abort(&mut self, status: i32, reason: &str) {
        self.session.abort(status, &CString::new(reason).unwrap_or_default());
    }
}
