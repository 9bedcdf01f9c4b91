//! What a process makes of the variables of other launchers. `hw-ci/slurm` runs the real ones.

use std::env;
use std::process::Command;

use weft::boot;

/// Runs a script with no launcher's variables, in which `"$@"` joins a job and says how it went.
/// That is the calling test again, which ends here.
fn outcome(script: &str) -> String {
    if env::var_os("TEST_JOINS").is_some() {
        let launched = boot::has_launcher();
        match boot::from_environment() {
            Ok(job) => println!("launcher {launched}, size {}, {}", job.size(), job.spans_hosts()),
            Err(error) => println!("launcher {launched}, {error}"),
        }
        std::process::exit(0);
    }
    let mut shell = Command::new("timeout");
    shell.env_clear().env("PATH", env::var_os("PATH").unwrap()).env("TEST_JOINS", "1");
    shell.env("WEFT", env!("CARGO_BIN_EXE_weft"));
    shell.args(["60", "sh", "-c", script, "sh"]).arg(env::current_exe().unwrap());
    shell.args(["--exact", std::thread::current().name().unwrap(), "--nocapture", "-q"]);
    String::from_utf8(shell.output().unwrap().stdout).unwrap()
}

fn expect(script: &str, parts: &[&str]) {
    let printed = outcome(&format!(r#"{script} "$@""#));
    assert!(parts.iter().all(|part| printed.contains(part)), "{script}: {printed}");
}

#[test]
fn a_script_in_an_allocation_and_a_single_task_run_alone() {
    for variables in ["", "SLURM_JOB_ID=1 SLURM_NTASKS=4 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=1"]
    {
        expect(variables, &["launcher false, size 1, false"]);
    }
}

#[test]
fn several_tasks_that_cannot_meet_are_refused_with_a_remedy() {
    for (variables, remedy) in [
        ("SLURM_STEP_NUM_TASKS=2", "--mpi=pmi2"),
        ("FLUX_JOB_SIZE=2", "pmi=simple"),
        ("SLURM_STEP_NUM_TASKS=3 OMPI_COMM_WORLD_SIZE=2", "Weft's `mpiexec`"),
        ("PMI_SIZE=2", "unset PMI_SIZE"),
    ] {
        expect(variables, &["launcher true", "started 2 tasks", remedy]);
    }
    expect("PMI_PORT=localhost:0 PMI_ID=0", &["launcher true", "-pmi-port"]);
}

#[test]
fn the_variables_of_a_pmix_launcher_that_is_gone_are_an_error() {
    expect("PMIX_NAMESPACE=gone PMIX_RANK=0", &["launcher true, cannot join the job", "PMIx"]);
}

#[test]
fn the_nearest_launcher_counts() {
    let outer = "SLURM_STEP_NUM_TASKS=3 PMIX_NAMESPACE=outer PMIX_RANK=0 PMI_PORT=localhost:0";
    expect(&format!(r#"{outer} "$WEFT" run -n 2"#), &["launcher true, size 2, false"]);
    let inner = r#""$WEFT" run -n 1 sh -c 'PMI_PORT=localhost:0 "$@"; :' sh"#;
    expect(inner, &["-pmi-port"]);
}

#[test]
fn hosts_are_counted_from_a_variable_or_else_from_the_mapping() {
    expect(r#""$WEFT" run -n 2 env MPI_LOCALNRANKS=1"#, &["size 2, true"]);
    expect(r#""$WEFT" run -n 2 env -u MPI_LOCALNRANKS"#, &["size 2, false"]);
}
