//! Tells from the environment what started this process.

use std::env;

use super::{Error, ancestors, pmix};

#[derive(Clone, Copy)]
pub(super) enum Launcher {
    /// It serves PMI-1 on an inherited socket.
    Pmi,
    Pmix,
    /// It serves PMI-1 on a TCP port.
    PmiPort,
    /// It started several tasks, and offers them no way to find each other.
    Silent(&'static Silent, u32),
}

/// The variables that announce each protocol. Of two from one launcher, the first is used.
const PROTOCOLS: [(Launcher, &[&str]); 3] = [
    (Launcher::Pmi, &["PMI_FD"]),
    (Launcher::Pmix, &pmix::VARIABLES),
    (Launcher::PmiPort, &["PMI_PORT"]),
];

pub(super) struct Silent {
    /// Holds the number of tasks.
    variable: &'static str,
    name: &'static str,
    remedy: &'static str,
}

const USE_MPIEXEC: &str = "Start it with Weft's `mpiexec`";

/// Those that can run inside another's allocation come first.
static SILENT: [Silent; 5] = [
    Silent { variable: "OMPI_COMM_WORLD_SIZE", name: "Open MPI's mpirun", remedy: USE_MPIEXEC },
    Silent { variable: "MV2_COMM_WORLD_SIZE", name: "MVAPICH's launcher", remedy: USE_MPIEXEC },
    Silent { variable: "FLUX_JOB_SIZE", name: "Flux", remedy: "Use `flux run -o pmi=simple`" },
    Silent {
        variable: "SLURM_STEP_NUM_TASKS",
        name: "srun",
        remedy: "Use `srun --mpi=pmi2` or `srun --mpi=pmix`",
    },
    Silent { variable: "PMI_SIZE", name: "a launcher", remedy: USE_MPIEXEC },
];

pub(super) fn detect() -> Option<Launcher> {
    let mut offered = PROTOCOLS.to_vec();
    offered.retain(|(_, variables)| variables.iter().all(|name| env::var_os(name).is_some()));
    // One launcher may run under another, and the nearer started this process.
    offered.sort_by_cached_key(|(_, variables)| ancestors::sharing(variables).count());
    offered.first().map(|&(launcher, _)| launcher).or_else(silent)
}

fn silent() -> Option<Launcher> {
    let found = SILENT.iter().find_map(|launcher| {
        let tasks = env::var(launcher.variable).ok()?.parse().ok()?;
        (tasks > 1).then_some((launcher, tasks))
    });
    let (launcher, tasks) = found?;
    let is_stale = launcher.name == "srun" && is_in_batch_script();
    (!is_stale).then_some(Launcher::Silent(launcher, tasks))
}

/// A batch script inherits the variables of the step that it was submitted from.
fn is_in_batch_script() -> bool {
    let mut titles = ancestors::all().map(|ancestor| ancestor.field("cmdline", "slurmstepd:"));
    titles.find_map(|title| title).is_some_and(|step| step.contains(".batch]"))
}

impl Silent {
    pub(super) fn refuse(&self, tasks: u32) -> Error {
        let Self { variable, name, remedy } = self;
        Error::Environment(format!(
            "{name} started {tasks} tasks with neither PMI_FD nor PMIx, so they cannot find each \
             other. {remedy}, or unset {variable} to run each as a job of one rank"
        ))
    }
}

pub(super) fn refuse_port() -> Error {
    Error::Environment(
        "the launcher offers PMI on a network port (PMI_PORT), and Weft needs it on a descriptor \
         (PMI_FD). Leave out `-pmi-port`, or start the program with Weft's `mpiexec`"
            .to_owned(),
    )
}
