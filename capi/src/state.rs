//! Where the process stands between `MPI_Init` and `MPI_Finalize`.

use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use weft::boot::Bootstrap;
use weft::endpoint;
use weft::mpi::raw::{self, Runtime};
use weft::mpi::{Communicator, Tag};

use crate::fault::{Fault, Result, fault};
use crate::launcher::Launcher;
use crate::objects::{Comm, Errhandler, Group, Op, Type};
use crate::system;

const FRESH: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZED: u8 = 3;

static PHASE: AtomicU8 = AtomicU8::new(FRESH);
static PROCESS: OnceLock<Process> = OnceLock::new();

/// What `MPI_Init` settles.
pub struct Process {
    runtime: Arc<Runtime>,
    pub world: Communicator,
    pub tag_limit: c_int,
    pub app_number: c_int,
    pub thread_level: c_int,
    pub main_thread: ThreadId,
}

pub fn start(thread_level: c_int) -> Result {
    if PHASE.compare_exchange(FRESH, STARTING, Ordering::Relaxed, Ordering::Relaxed).is_err() {
        return Err(fault!(
            MPI_ERR_OTHER,
            "MPI has been initialised before, and can be only once; ask MPI_Initialized"
        ));
    }
    let launcher = Launcher::join().map_err(weft::mpi::Error::from)?;
    let started = Runtime::join(endpoint::Builder::default(), Box::new(launcher))?;
    Errhandler::define_all();
    Op::define_all();
    Group::define_all();
    Type::define_all()?;
    Comm::define_all(&started)?;
    #[allow(unsafe_code)]
    // SAFETY: this library is the C API's own, so every request in it belongs to the C caller.
    let runtime = Arc::clone(unsafe { raw::runtime(&started.world) });
    PROCESS.get_or_init(|| Process {
        tag_limit: Tag::MAX.get().map_or(c_int::MAX, |tag| tag as c_int),
        app_number: runtime.app_number() as c_int,
        runtime,
        world: started.world,
        thread_level,
        main_thread: thread::current().id(),
    });
    // Pairs with the acquire in `phase`.
    PHASE.store(RUNNING, Ordering::Release);
    Ok(())
}

pub fn finish() -> Result {
    let Process { runtime, world, .. } = process()?;
    runtime.finalize(world)?;
    PHASE.store(FINALIZED, Ordering::Release);
    Ok(())
}

#[inline(always)]
fn phase() -> u8 {
    PHASE.load(Ordering::Acquire)
}

pub fn is_initialized() -> bool {
    phase() >= RUNNING
}

#[inline(always)]
pub fn is_running() -> bool {
    phase() == RUNNING
}

pub fn is_finalized() -> bool {
    phase() == FINALIZED
}

#[inline(always)]
pub fn require_running() -> Result {
    if is_running() { Ok(()) } else { Err(not_running()) }
}

#[inline(always)]
pub fn process() -> Result<&'static Process> {
    PROCESS.get().ok_or_else(not_running)
}

#[inline(always)]
pub fn runtime() -> Result<&'static Runtime> {
    Ok(&process()?.runtime)
}

#[cold]
#[inline(never)]
fn not_running() -> Fault {
    let when = if is_finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
    fault!(MPI_ERR_OTHER, "it was called {when}")
}

/// Prints one line about this process, and ends the job.
pub fn abort(code: c_int, what: &str) -> ! {
    system::flush_output();
    let host = system::host_name();
    let who = match Launcher::joined() {
        Some(launcher) => format!("rank {} ({host})", launcher.rank()),
        None => format!("process {} ({host})", std::process::id()),
    };
    let line = format!("weft: {who} {what}");
    // One write, so that the lines of several ranks do not mix. There is nowhere to report its failure.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    // An exit handler may call MPI, and fail in its turn.
    static ABORTING: AtomicBool = AtomicBool::new(false);
    let is_first = !is_finalized() && !ABORTING.swap(true, Ordering::Relaxed);
    let Some(mut launcher) = Launcher::joined().filter(|_| is_first) else { system::exit(code) };
    // Given the line, `weft run` adds none of its own.
    launcher.abort(code, &line);
    if is_running() { std::process::exit(code) } else { system::exit(code) }
}

/// Locks a mutex even if a panic, which has been reported, struck while it was held.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
