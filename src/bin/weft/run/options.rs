//! The launcher's command line.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use clap::{ArgAction, CommandFactory, Parser};

use super::link::{Level, Variable};
use super::placement::Dealing;
use super::{DEFAULT_KILL_AFTER, MAX_RANKS, agent, job};
use crate::output::complain;

/// Start a program as the ranks of a job
#[derive(Parser)]
#[command(name = "weft", version, args_override_self = true)]
#[command(after_help = "Options take one dash or two, and end at PROGRAM. \
    A colon starts another program of the same job: -n 1 ./server : -n 4 ./client")]
pub struct Options {
    /// How many ranks to start [default: one for each slot, or for each core of this host]
    #[arg(short = 'n', long = "np", alias = "n", short_alias = 'c', value_name = "RANKS")]
    #[arg(value_parser = parse_ranks, allow_negative_numbers = true)]
    pub(super) ranks: Option<u32>,

    /// The hosts to run on, with their slots: a,b:4
    #[arg(short = 'H', long, alias = "hosts", value_name = "HOSTS", allow_hyphen_values = true)]
    pub(super) host: Vec<String>,

    /// A file with one host on each line: NAME, NAME:SLOTS or NAME slots=SLOTS
    #[arg(short = 'f', long, aliases = ["machinefile", "machine"], value_name = "FILE")]
    pub(super) hostfile: Option<PathBuf>,

    /// Give each host this many ranks in turn
    #[arg(short = 'N', long, aliases = ["npernode", "perhost"], value_name = "RANKS")]
    #[arg(value_parser = parse_ranks, allow_negative_numbers = true)]
    pub(super) ppn: Option<u32>,

    /// slot, node, socket, numa, core, hwthread or ppr:N:node; add :PE=N for N cores a rank
    #[arg(long, value_name = "POLICY", value_parser = parse_mapping)]
    pub(super) map_by: Option<Mapping>,

    /// none, hwthread, core, numa or socket [default: an equal share of the host's CPUs]
    #[arg(long, value_name = "LEVEL", value_parser = parse_binding)]
    pub(super) bind_to: Option<Level>,

    /// Print the CPUs of each rank on standard error
    #[arg(long)]
    pub(super) report_bindings: bool,

    /// Set a variable for every rank, or pass on this command's
    #[arg(short = 'x', long, value_name = "NAME[=VALUE]")]
    export: Vec<OsString>,

    /// Set a variable for every rank
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    genv: Vec<OsString>,

    /// Set a variable for this program's ranks
    #[arg(long, num_args = 2, value_names = ["NAME", "VALUE"], allow_hyphen_values = true)]
    env: Vec<OsString>,

    /// What `-env NAME=VALUE` is rewritten to
    #[arg(long, hide = true)]
    env_joined: Vec<OsString>,

    /// Send other hosts only WEFT_* and the variables that options name
    #[arg(long, alias = "envnone")]
    pub(super) genvnone: bool,

    /// The directory that this program's ranks start in [default: this one]
    #[arg(long, alias = "wd", value_name = "DIRECTORY")]
    pub(super) wdir: Option<PathBuf>,

    /// Run a program built for MPICH or Intel MPI on Weft, wherever it looks for its library
    #[arg(long)]
    pub(super) preload: bool,

    /// Look for mistakes that usually pass in silence, and fail if there are any
    #[arg(long)]
    check: bool,

    /// Print the time, calls and bytes of each MPI function at the end
    #[arg(long)]
    profile: bool,

    /// Write a timeline of the job's MPI calls, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub(super) trace: Option<PathBuf>,

    /// Start each line of output with its rank and stream
    #[arg(short = 'l', long, alias = "prepend-rank")]
    pub(super) tag_output: bool,

    /// Where Weft is installed on the other hosts [default: where it is here]
    #[arg(long, value_name = "DIRECTORY")]
    pub(super) prefix: Option<PathBuf>,

    /// How long ranks have to end after SIGINT, SIGTERM, SIGHUP or SIGQUIT is passed on
    #[arg(long, value_name = "SECONDS", default_value_t = DEFAULT_KILL_AFTER.as_secs() as u32)]
    pub(super) kill_after: u32,

    /// End the job after this time, with a report of what each rank is doing and status 124
    #[arg(long, value_name = "SECONDS", value_parser = super::limits::parse_timeout)]
    #[arg(allow_negative_numbers = true)]
    pub(super) timeout: Option<String>,

    /// Accepted for the sake of scripts: always allowed
    #[arg(long)]
    oversubscribe: bool,

    /// Accepted for the sake of scripts: always allowed
    #[arg(long)]
    allow_run_as_root: bool,

    /// Accepted for the sake of scripts: the default
    #[arg(long, alias = "envall")]
    genvall: bool,

    /// Serve another host's launcher on standard input and output
    #[arg(long = agent::NAME, hide = true, exclusive = true, action = ArgAction::SetTrue)]
    agent: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
}

/// The value of `--map-by`.
#[derive(Clone, Copy, Default)]
pub struct Mapping {
    pub dealing: Dealing,
    pub spread_over: Option<Level>,
    pub cores_each: Option<u32>,
}

impl Options {
    /// Runs the job that these options describe.
    pub fn launch(self) -> ExitCode {
        if self.agent {
            return agent::serve_remotely();
        }
        match self.split_at_colons().and_then(job::describe) {
            Ok(job) => super::launch(&job),
            Err(error) => {
                complain(format_args!("{error:#}"));
                ExitCode::from(crate::USAGE)
            }
        }
    }

    /// The options of each program.
    fn split_at_colons(mut self) -> Result<Vec<Self>> {
        let words = std::mem::take(&mut self.command);
        let mut pieces = words.split(|word| word == ":");
        self.command = pieces.next().unwrap_or_default().to_vec();
        ensure!(!self.command.is_empty(), "no program comes before the colon");
        let mut parts = vec![self];
        for piece in pieces {
            let mut piece = piece.to_vec();
            double_the_dashes(&mut piece);
            let part = Self::try_parse_from(std::iter::once("weft".into()).chain(piece));
            let part = part.map_err(|error| {
                let text = error.to_string();
                let mistake = text.trim_start_matches("error: ").split("\n\n").next();
                let words: Vec<&str> = mistake.unwrap_or_default().split_whitespace().collect();
                anyhow!("after colon {}: {} (see --help)", parts.len(), words.join(" "))
            })?;
            ensure!(!part.command.is_empty(), "no program comes after the colon");
            parts.push(part);
        }
        Ok(parts)
    }

    /// What `-x` and `-genv` set, and the options that stand for settings.
    pub(super) fn job_variables(&self) -> Result<Vec<Variable>> {
        let mut all = variables(&self.export, &self.genv)?;
        let switches = [("WEFT_CHECK", self.check), ("WEFT_PROFILE", self.profile)];
        all.extend(switches.into_iter().filter(|it| it.1).map(|it| (it.0.into(), "on".into())));
        if let Some(path) = &self.trace {
            all.push(("WEFT_TRACE".into(), std::path::absolute(path)?.into()));
        }
        Ok(all)
    }

    /// What `-env` sets.
    pub(super) fn program_variables(&self) -> Result<Vec<Variable>> {
        variables(&self.env_joined, &self.env)
    }
}

fn variables(joined: &[OsString], pairs: &[OsString]) -> Result<Vec<Variable>> {
    let mut all = Vec::new();
    for word in joined {
        let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=').map(OsStr::from_bytes);
        let name = halves.next().unwrap_or_default();
        match halves.next().map(OsString::from).or_else(|| std::env::var_os(name)) {
            Some(value) => all.push((name.to_owned(), value)),
            None => crate::output::warn(format_args!("-x {name:?}: there is no such variable")),
        }
    }
    all.extend(pairs.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())));
    for (name, _) in &all {
        let is_name = !name.is_empty() && !name.as_bytes().contains(&b'=');
        ensure!(is_name, "{name:?} cannot be the name of a variable");
    }
    Ok(all)
}

fn parse_ranks(text: &str) -> Result<u32, String> {
    match text.trim().parse() {
        Ok(ranks @ 1..=MAX_RANKS) => Ok(ranks),
        _ => Err(format!("a job has from 1 to {MAX_RANKS} ranks")),
    }
}

fn parse_mapping(text: &str) -> Result<Mapping, String> {
    let text = text.to_ascii_lowercase();
    let mut words = text.split([':', ',']);
    let mut mapping = Mapping::default();
    match words.next().unwrap_or_default() {
        "" | "slot" | "core" | "hwthread" => {}
        "node" => mapping.dealing = Dealing::ByHost,
        "numa" => mapping.spread_over = Some(Level::Numa),
        "socket" | "package" => mapping.spread_over = Some(Level::Socket),
        "ppr" => match (words.next(), words.next()) {
            (Some(each), Some("node")) => mapping.dealing = Dealing::PerHost(parse_ranks(each)?),
            _ => return Err("ranks are counted by host: use ppr:N:node".into()),
        },
        _ => return Err("expected slot, node, socket, numa, core, hwthread or ppr:N:node".into()),
    }
    for word in words.filter(|&word| word != "oversubscribe") {
        let cores = word.strip_prefix("pe=").and_then(|count| parse_ranks(count).ok());
        mapping.cores_each = Some(cores.ok_or(format!("expected PE=N, not {word:?}"))?);
    }
    Ok(mapping)
}

fn parse_binding(text: &str) -> Result<Level, String> {
    match text.to_ascii_lowercase().trim_end_matches(":overload-allowed") {
        "none" => Ok(Level::Host),
        "hwthread" => Ok(Level::Thread),
        "core" => Ok(Level::Core),
        "numa" => Ok(Level::Numa),
        "socket" | "package" => Ok(Level::Socket),
        _ => Err("expected none, hwthread, core, numa or socket".into()),
    }
}

/// Rewrites `-np` as `--np`, and so on for each long option that comes before the program.
pub fn double_the_dashes(arguments: &mut [OsString]) {
    let definition = Options::command();
    let mut rest = arguments;
    while let Some((argument, following)) = rest.split_first_mut() {
        let option = argument.to_str().and_then(|text| text.strip_prefix('-'));
        let Some(option) = option.filter(|option| *option != "-") else {
            return;
        };
        let is_joined = following.first().is_some_and(|word| word.as_bytes().contains(&b'='));
        let option = match option.trim_start_matches('-') {
            "genv" if is_joined => "export".to_owned(),
            "env" if is_joined => "env-joined".to_owned(),
            other => other.to_owned(),
        };
        let is_short = option.len() == 1 && option != "n";
        let has_joined_count = option.starts_with('n') && option[1..].parse::<i64>().is_ok();
        if !has_joined_count {
            *argument = format!("{}{option}", if is_short { "-" } else { "--" }).into();
        }
        let known = definition.get_arguments().find(|known| {
            let mut names = known.get_all_aliases().unwrap_or_default();
            names.extend(known.get_long());
            let mut letters = known.get_all_short_aliases().unwrap_or_default();
            letters.extend(known.get_short());
            names.contains(&option.as_str()) || (is_short && option.starts_with(&letters[..]))
        });
        let values = known
            .filter(|known| known.get_action().takes_values())
            .map_or(0, |known| known.get_num_args().map_or(1, |range| range.min_values()));
        rest = following.get_mut(values..).unwrap_or_default();
    }
}
