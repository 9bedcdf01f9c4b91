//! The launcher's command line.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser};

use super::topology::Topology;
use super::{DEFAULT_KILL_AFTER, Job};

const MAX_RANKS: u32 = 1 << 20;

/// Start a program as the ranks of a job
#[derive(Parser)]
#[command(name = "weft", version, args_override_self = true)]
#[command(after_help = "Options take one dash or two, and end at PROGRAM.")]
pub struct Options {
    /// How many ranks to start [default: one for each core that this command may use]
    #[arg(short = 'n', long = "np", alias = "n", value_name = "RANKS")]
    #[arg(value_parser = parse_ranks, allow_negative_numbers = true)]
    ranks: Option<u32>,

    /// Print the CPUs of each rank on standard error
    #[arg(long)]
    report_bindings: bool,

    /// How long ranks have to end after SIGINT, SIGTERM, SIGHUP or SIGQUIT is passed on
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_KILL_AFTER.as_secs() as u32)]
    kill_after: u32,

    /// Accepted for the sake of scripts: always allowed
    #[arg(long)]
    oversubscribe: bool,

    /// Accepted for the sake of scripts: always allowed
    #[arg(long)]
    allow_run_as_root: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Options {
    /// Runs the job that these options describe.
    pub fn launch(mut self) -> ExitCode {
        let ranks = self.ranks.unwrap_or_else(|| {
            let cores = Topology::allowed_here().core_count();
            cores.max(1) as u32
        });
        let program = self.command.remove(0);
        super::launch(&Job {
            report_bindings: self.report_bindings,
            kill_after: Duration::from_secs(self.kill_after.into()),
            ..Job::new(ranks, program, self.command)
        })
    }
}

fn parse_ranks(text: &str) -> Result<u32, String> {
    match text.trim().parse() {
        Ok(ranks @ 1..=MAX_RANKS) => Ok(ranks),
        _ => Err(format!("a job has from 1 to {MAX_RANKS} ranks")),
    }
}

/// Rewrites `-np` as `--np`, and so on for each long option that comes before the program.
pub fn double_the_dashes(arguments: &mut [OsString]) {
    let definition = Options::command();
    let mut arguments = arguments.iter_mut();
    while let Some(argument) = arguments.next() {
        let option = argument.to_str().and_then(|text| text.strip_prefix('-'));
        let Some(option) = option.filter(|option| *option != "-") else {
            return;
        };
        let option = option.trim_start_matches('-').to_owned();
        let is_short = option.len() == 1 && option != "n";
        let has_joined_count = option.starts_with('n') && option[1..].parse::<i64>().is_ok();
        if !is_short && !has_joined_count {
            *argument = format!("--{option}").into();
        }
        let value_follows = definition.get_arguments().any(|known| {
            let mut names = known.get_all_aliases().unwrap_or_default();
            names.extend(known.get_long());
            names.contains(&option.as_str()) && known.get_action().takes_values()
        });
        if value_follows {
            arguments.next();
        }
    }
}
