//! Which threads of another process may yet call MPI.
//!
//! The thread level is no guide, since Weft lets any thread call at any level. What counts is
//! whether a thread is *parked*: asleep with no time limit, where only another of its process can
//! wake it. That is how pools rest, and how `pthread_join` waits.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use super::reader::Task;
use super::record::Threads;

/// These never call MPI of their own accord, and wake no thread that could.
const OWN_THREADS: [&str; 4] = ["weft-pmix", "weft-psm", "weft-verbs", "weft-timeout"];
const PROGRESS_THREAD: &str = "weft-progress";
/// The kernel's flag for the threads that serve io_uring.
const IO_WORKER: u64 = 0x10;
/// A handler may wake a parked thread, but those that languages and the C library install do not.
const INERT_SIGNALS: [i32; 14] = {
    use libc::*;
    [
        SIGINT, SIGQUIT, SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV, SIGPIPE, SIGXCPU,
        SIGXFSZ, SIGSYS, 32, 33,
    ]
};

/// Unless `is_waiting`, it does not trouble to find the parked ones, and counts them as lively.
pub(super) fn census(pid: u32, is_waiting: bool) -> Option<Threads> {
    let (mut threads, mut parked) = (Threads::default(), DefaultHasher::new());
    for entry in fs::read_dir(format!("/proc/{pid}/task")).ok()? {
        let (directory, id) = entry.map(|entry| (entry.path(), entry.file_name())).ok()?;
        let Some(task) = Task::at(&directory) else { continue };
        threads.is_stopped |= matches!(task.state, 'T' | 't');
        // The first thread has the program's name, which may be anything.
        let name = if id == *pid.to_string() { "" } else { &task.name };
        if OWN_THREADS.contains(&name) || task.flags & IO_WORKER != 0 || task.state == 'Z' {
            continue;
        }
        if name == PROGRESS_THREAD {
            threads.for_progress += 1;
        } else if is_waiting && let Some(switches) = switches_if_parked(&directory) {
            (id, switches).hash(&mut parked);
        } else {
            threads.lively += 1;
        }
    }
    Some(Threads { parked: parked.finish(), ..threads })
}

/// How often a parked thread has left its CPU. `None` also if the kernel does not tell.
fn switches_if_parked(directory: &Path) -> Option<u64> {
    let read =
        |name| Some(String::from_utf8_lossy(&fs::read(directory.join(name)).ok()?).into_owned());
    let (word, is_private) = endless_futex(&read("syscall")?)?;
    if !is_private && !is_anonymous_and_private(&read("maps")?, word) {
        return None;
    }
    let status = read("status")?;
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let count = |name| field(name)?.parse::<u64>().ok();
    let inert = INERT_SIGNALS.iter().fold(0u64, |set, signal| set | 1 << (signal - 1));
    hexadecimal(field("SigCgt:")?).filter(|caught| caught & !inert == 0)?;
    Some(count("voluntary_ctxt_switches:")? + count("nonvoluntary_ctxt_switches:")?)
}

/// If a `syscall` file shows a wait for a futex with no timeout: its address, and whether the
/// operation is private to the process.
fn endless_futex(call: &str) -> Option<(u64, bool)> {
    let mut fields = call.split_whitespace();
    fields.next().filter(|number| number.parse() == Ok(libc::SYS_futex))?;
    let mut argument = || hexadecimal(fields.next()?.strip_prefix("0x")?);
    let (word, operation, _, timeout) = (argument()?, argument()? as i32, argument()?, argument()?);
    let command = operation & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let waits = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET].contains(&command);
    (waits && timeout == 0).then_some((word, operation & libc::FUTEX_PRIVATE_FLAG != 0))
}

fn is_anonymous_and_private(maps: &str, address: u64) -> bool {
    let holds_it = |line: &str| {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let is_own = fields.next()?.ends_with('p') && fields.nth(2)? == "0";
        (hexadecimal(start)?..hexadecimal(end)?).contains(&address).then_some(is_own)
    };
    maps.lines().find_map(holds_it) == Some(true)
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}
