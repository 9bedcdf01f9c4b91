//! The `weft` command, which is also `mpiexec` and `mpirun` when called by those names.
#![deny(unsafe_code)]

mod bench;
mod info;
mod output;
mod run;
#[cfg(test)]
#[path = "../../support/seeded.rs"]
mod seeded;
mod status;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

/// The exit status for a mistake on the command line.
const USAGE: u8 = 2;

/// A high-performance interconnect library, with MPI on top
#[derive(Parser)]
#[command(name = "weft", version, propagate_version = true)]
struct Weft {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start a program as the ranks of a job
    Run(run::Options),
    /// Show what each rank of a running job is doing
    Status(status::Options),
    /// Measure latency, bandwidth and message rate between two ranks
    Bench(bench::Options),
    /// Show which backends work here, and the settings
    Info(info::Options),
    #[command(name = info::probe::COMMAND, hide = true, subcommand)]
    Probe(info::probe::Role),
}

fn main() -> ExitCode {
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let name = arguments.first().map(Path::new).and_then(Path::file_stem);
    let name = name.unwrap_or_default().to_string_lossy().into_owned();
    match name.as_str() {
        run::AGENT_NAME => run::serve_as_agent(),
        "mpiexec" | "mpirun" => {
            run::double_the_dashes(&mut arguments[1..]);
            let options = run::Options::try_parse_from(arguments);
            options.map_or_else(|error| refuse(&error), run::Options::launch)
        }
        _ => {
            if arguments.get(1).is_some_and(|command| command == "run") {
                run::double_the_dashes(&mut arguments[2..]);
            }
            match Weft::try_parse_from(arguments) {
                Ok(weft) => dispatch(weft.command),
                Err(error) => refuse(&error),
            }
        }
    }
}

fn dispatch(command: Command) -> ExitCode {
    let outcome = match command {
        Command::Run(options) => Ok(options.launch()),
        Command::Status(options) => status::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Bench(options) => bench::run(&options),
        Command::Info(options) => info::run(&options).map(|()| ExitCode::SUCCESS),
        Command::Probe(role) => role.play().map(|()| ExitCode::SUCCESS),
    };
    outcome.unwrap_or_else(|error| {
        output::complain(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

/// Shows help if that was asked for, and otherwise the mistake, on one line.
fn refuse(error: &clap::Error) -> ExitCode {
    if !error.use_stderr() || error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        error.exit();
    }
    let text = error.to_string();
    let paragraphs = text.trim_start_matches("error: ").split("\n\n");
    let boilerplate = ["Usage:", "For more information", "tip: to pass"];
    let mistake: Vec<String> = paragraphs
        .map(|paragraph| paragraph.split_whitespace().collect::<Vec<_>>().join(" "))
        .filter(|paragraph| !boilerplate.iter().any(|start| paragraph.starts_with(start)))
        .collect();
    let mistake = mistake.join("; ");
    output::complain(format_args!("{mistake} (see --help)"));
    ExitCode::from(USAGE)
}
