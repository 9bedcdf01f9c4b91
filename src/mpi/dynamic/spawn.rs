//! Spawning. The root runs Weft's launcher as its child, and the new job connects to a port.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;

use rustix::process::getppid;
use rustix::thread::{sched_getaffinity, sched_setaffinity};

use super::port::{Port, call};
use super::{join_groups, missing_arguments};
use crate::boot::{self, Parent};
use crate::mpi::{Communicator, Error, ErrorClass, Info, Rank, Result};
use crate::support::lock;

/// The launchers whose jobs have connected, and may still run.
static LAUNCHERS: Mutex<Vec<Child>> = Mutex::new(Vec::new());

/// One program of a job to be spawned.
pub struct Program {
    /// Its name, and then its arguments.
    pub words: Vec<OsString>,
    /// How many ranks run it.
    pub ranks: u32,
    /// `wdir`, `path`, `host` and `hostfile` count.
    pub hints: Info,
}

/// `MPI_Comm_spawn_multiple`. Only the root has programs. `launcher` is the `weft` command.
pub fn spawn(
    comm: &Communicator,
    root: Rank,
    programs: Option<&[Program]>,
    launcher: &Path,
) -> Result<Communicator> {
    join_groups(comm, root, ErrorClass::Spawn, || {
        let (runtime, programs) = (comm.runtime(), programs.ok_or_else(missing_arguments)?);
        let port = Port::open(runtime)?;
        let parent = Parent { port: port.name.clone(), on_network: runtime.on_network };
        let mut command = command(launcher, programs)?;
        // The new job is in this one's universe, which holds them both.
        let both = programs.iter().fold(comm.size(), |sum, it| sum.saturating_add(it.ranks));
        command
            .env(boot::UNIVERSE_SIZE, runtime.universe_size().unwrap_or(0).max(both).to_string());
        let mut child =
            start(command.env(Parent::FOR_LAUNCHER, parent.to_text())).map_err(|error| {
                refusal(format_args!("cannot run the launcher {launcher:?}: {error}"))
            })?;
        let meeting = port.line.answer(&mut || match child.try_wait() {
            Ok(None) => Ok(()),
            ended => {
                let status = ended.ok().flatten().map(|status| format!(" ({status})"));
                let (name, status) = (&programs[0].words[0], status.unwrap_or_default());
                Err(refusal(format_args!(
                    "the job of {name:?} ended{status} before it called MPI_Init"
                )))
            }
        });
        let mut launchers = lock(&LAUNCHERS);
        launchers.push(child);
        launchers.retain_mut(|child| matches!(child.try_wait(), Ok(None)));
        meeting
    })
}

/// In a job that was spawned, the intercommunicator to its parents. Every rank must call it.
pub fn join_parents(world: &Communicator) -> Result<Option<Communicator>> {
    let Some(parent) = &world.runtime().parent else { return Ok(None) };
    let meet = || call(world.runtime(), &parent.port, None);
    join_groups(world, Rank::from(0), ErrorClass::Port, meet).map(Some)
}

/// For a process that has left its job, whose own launcher would end its children with it.
pub(crate) fn await_children() {
    for mut launcher in std::mem::take(&mut *lock(&LAUNCHERS)) {
        // It says itself why its job failed. An error means that the program has reaped it.
        let _ = launcher.wait();
    }
}

fn command(launcher: &Path, programs: &[Program]) -> Result<Command> {
    let mut command = Command::new(launcher);
    command.args(["run", "--bind-to", "none"]).stdin(Stdio::null());
    let mut programs = programs.iter().filter(|program| program.ranks > 0).peekable();
    if programs.peek().is_none() {
        return Err(Error::new(ErrorClass::Arg, "there is no process to spawn"));
    }
    while let Some(Program { words, ranks, hints }) = programs.next() {
        let (name, arguments) = words.split_first().ok_or_else(missing_arguments)?;
        if words.iter().any(|word| word == ":") {
            return Err(refusal("a lone colon cannot be an argument of a spawned program"));
        }
        let directories = hints.get("path").into_iter().flat_map(std::env::split_paths);
        let mut candidates =
            directories.filter_map(|path| std::path::absolute(path.join(name)).ok());
        let program = candidates.find(|path| path.is_file()).unwrap_or_else(|| PathBuf::from(name));
        let option = |key| hints.get(key).map(|value| format!("--{key}={value}"));
        let mut places: Vec<_> = ["host", "hostfile"].into_iter().filter_map(option).collect();
        if places.is_empty() {
            places.push("--host=localhost".into());
        }
        command.arg(format!("--np={ranks}")).args(places).args(option("wdir"));
        command.arg("--").arg(program).args(arguments).args(programs.peek().map(|_| ":"));
    }
    Ok(command)
}

/// The new job gets the CPUs of this rank's launcher, and not just this rank's share.
fn start(command: &mut Command) -> io::Result<Child> {
    let wider = getppid()
        .filter(|_| boot::has_launcher())
        .and_then(|pid| sched_getaffinity(Some(pid)).ok());
    let own = sched_getaffinity(None)?;
    let widened = wider.is_some_and(|wider| sched_setaffinity(None, &wider).is_ok());
    let child = command.spawn();
    if widened {
        sched_setaffinity(None, &own)?;
    }
    child
}

fn refusal(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorClass::Spawn, message)
}
