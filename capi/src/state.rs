//! Whether MPI may be used: from `MPI_Init` to `MPI_Finalize`, and while a session is open.

use std::ffi::c_int;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, ThreadId};

use weft::boot::{Bootstrap, SharedLink};
use weft::endpoint;
use weft::mpi::raw::{self, Job, Runtime, Started};
use weft::mpi::{Communicator, Tag};

use crate::abi::{self, Handle};
use crate::fault::{Fault, Result, fault};
use crate::objects::{Cached, Comm, Group, Op, Type};
use crate::{entry, system};

// The phases of the world model.
const FRESH: u8 = 0;
const STARTING: u8 = 1;
const RUNNING: u8 = 2;
const FINALIZING: u8 = 3;
const FINALIZED: u8 = 4;

static PHASE: AtomicU8 = AtomicU8::new(FRESH);
/// The open sessions, and one more for the world model.
static USERS: Mutex<usize> = Mutex::new(0);
/// Whether there are any.
static USABLE: AtomicBool = AtomicBool::new(false);
/// Whether there are any, and calls are neither checked nor profiled.
static UNOBSERVED: AtomicBool = AtomicBool::new(false);
static PROCESS: OnceLock<Process> = OnceLock::new();
static WORLD_MODEL: OnceLock<WorldModel> = OnceLock::new();

/// What the first `MPI_Init` or `MPI_Session_init` settles.
pub struct Process {
    pub runtime: Arc<Runtime>,
    pub world: Communicator,
    pub own: Communicator,
    pub tag_limit: c_int,
    pub app_number: c_int,
    pub universe_size: Option<c_int>,
    first_thread: ThreadId,
}

/// What `MPI_Init` settles.
struct WorldModel {
    job: &'static Job,
    thread_level: c_int,
    main_thread: ThreadId,
}

pub fn add_user(started: &Started) -> Result {
    let mut users = lock(&USERS);
    if PROCESS.get().is_none() {
        Op::define_all();
        Group::define_all();
        Type::define_all()?;
        #[allow(unsafe_code)]
        // SAFETY: this library is the C API's own, so every request in it belongs to the C caller.
        let runtime = Arc::clone(unsafe { raw::runtime(&started.world) });
        PROCESS.get_or_init(|| Process {
            tag_limit: Tag::MAX.get().map_or(c_int::MAX, |tag| tag as c_int),
            app_number: runtime.app_number() as c_int,
            universe_size: runtime.universe_size().map(|size| size as c_int),
            runtime,
            world: started.world.clone(),
            own: started.own.clone(),
            first_thread: thread::current().id(),
        });
    }
    *users += 1;
    if *users == 1 {
        set_usable(true);
    }
    Ok(())
}

pub fn remove_user() {
    let mut users = lock(&USERS);
    *users -= 1;
    if *users == 0 {
        set_usable(false);
    }
}

/// A call that finds its thread favoured, or [`is_unobserved`], asks nothing more.
fn set_usable(usable: bool) {
    // These pair with the acquires in `is_running` and `is_unobserved`.
    USABLE.store(usable, Ordering::Release);
    let is_plain = usable && !started_runtime().is_some_and(Runtime::is_observed);
    UNOBSERVED.store(is_plain, Ordering::Release);
    raw::favour(is_plain);
}

pub fn start(thread_level: c_int) -> Result {
    if !advance(FRESH, STARTING) {
        return Err(fault!(
            MPI_ERR_OTHER,
            "MPI has been initialised before, and can be only once; ask MPI_Initialized"
        ));
    }
    let job = Job::open_world(endpoint::Builder::default())?;
    add_user(&job.started)?;
    Comm::define_all(&job.started)?;
    raw::join_parents(&job.started.world)?.map_or(Ok(()), Comm::define_parent)?;
    WORLD_MODEL.get_or_init(|| WorldModel {
        job,
        thread_level,
        main_thread: thread::current().id(),
    });
    advance(STARTING, RUNNING);
    Ok(())
}

/// A delete callback's failure does not stop it, since the other ranks are waiting.
pub fn finish() -> Result {
    let Some(model) = WORLD_MODEL.get().filter(|_| advance(RUNNING, FINALIZING)) else {
        let why = if is_initialized() { "has been called before" } else { "needs an MPI_Init" };
        return Err(fault!(MPI_ERR_OTHER, "it {why}"));
    };
    let mut result = delete_attributes::<Comm>(abi::MPI_COMM_SELF)
        .and(delete_attributes::<Comm>(abi::MPI_COMM_WORLD));
    for &(datatype, _) in abi::Datatype::PREDEFINED {
        result = result.and(delete_attributes::<Type>(datatype));
    }
    model.job.close_world()?;
    Comm::withdraw_all();
    remove_user();
    advance(FINALIZING, FINALIZED);
    result
}

/// Reports a failure at once, while there is a handler to hear of it.
fn delete_attributes<O: Cached>(handle: O::Handle) -> Result {
    let deleted = O::try_find(handle).map_or(Ok(()), |found| found.attributes().discard(&handle));
    deleted.map_err(|fault| Fault::reported(entry::raise(&"MPI_Finalize", (), fault)))
}

fn advance(from: u8, to: u8) -> bool {
    PHASE.compare_exchange(from, to, Ordering::AcqRel, Ordering::Acquire).is_ok()
}

pub fn is_initialized() -> bool {
    PHASE.load(Ordering::Acquire) >= RUNNING
}

pub fn is_finalized() -> bool {
    PHASE.load(Ordering::Acquire) == FINALIZED
}

#[inline(always)]
pub fn is_running() -> bool {
    USABLE.load(Ordering::Acquire)
}

/// With sessions alone, any thread may call at any time.
pub fn thread_level() -> c_int {
    WORLD_MODEL.get().map_or(abi::MPI_THREAD_MULTIPLE, |model| model.thread_level)
}

pub fn main_thread() -> Result<ThreadId> {
    Ok(WORLD_MODEL.get().map_or(process()?.first_thread, |model| model.main_thread))
}

#[inline(always)]
pub fn is_unobserved() -> bool {
    UNOBSERVED.load(Ordering::Acquire)
}

pub fn started_runtime() -> Option<&'static Runtime> {
    Some(&PROCESS.get()?.runtime)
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
pub fn not_running() -> Fault {
    let when = if is_finalized() { "after MPI_Finalize" } else { "before MPI_Init" };
    fault!(MPI_ERR_OTHER, "it was called {when}, with no session open")
}

/// Prints one line about this process, and ends the job.
pub fn abort(code: c_int, what: &str) -> ! {
    system::flush_output();
    let host = system::host_name();
    let who = match SharedLink::joined() {
        Some(launcher) => format!("rank {} ({host})", launcher.rank()),
        None => format!("process {} ({host})", std::process::id()),
    };
    let line = format!("weft: {who} {what}");
    // One write, so that the lines of several ranks do not mix. There is nowhere to report its failure.
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
    // An exit handler may call MPI, and fail in its turn.
    static ABORTING: AtomicBool = AtomicBool::new(false);
    let is_first = !ABORTING.swap(true, Ordering::Relaxed);
    let Some(mut launcher) = SharedLink::joined().filter(|_| is_first) else { system::exit(code) };
    // Given the line, `weft run` adds none of its own.
    launcher.abort(code, &line);
    if is_running() { std::process::exit(code) } else { system::exit(code) }
}

/// Locks a mutex even if a panic, which has been reported, struck while it was held.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
