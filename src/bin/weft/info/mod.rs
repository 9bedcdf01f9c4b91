//! `weft info`: what works on this host, and the settings in force.

mod job;
#[allow(unsafe_code)]
pub mod probe;

use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use weft::Settings;
use weft::endpoint::{self, Availability};

use crate::output;

/// Rises only if a field is removed or changes its meaning.
const FORMAT_VERSION: u32 = 1;
const HELP_WIDTH: usize = 74;

#[derive(clap::Args)]
pub struct Options {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Info {
    format: &'static str,
    format_version: u32,
    weft_version: &'static str,
    debug_build: bool,
    /// This host's, or rank 0's in a job.
    #[serde(flatten)]
    host: Host,
    /// In a job, every host's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    hosts: Vec<NamedHost>,
    settings: Vec<Setting>,
    warnings: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Host {
    backends: Vec<Backend>,
    ports: Vec<String>,
    single_copy: Verdict,
}

#[derive(Serialize)]
struct NamedHost {
    name: String,
    #[serde(flatten)]
    host: Host,
}

#[derive(Clone, Serialize, Deserialize)]
struct Backend {
    name: String,
    #[serde(flatten)]
    verdict: Verdict,
    details: Vec<Detail>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Detail {
    name: String,
    value: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Verdict {
    usable: bool,
    /// Why not.
    reason: Option<String>,
}

#[derive(Serialize)]
struct Setting {
    name: &'static str,
    value: String,
    default: &'static str,
    help: &'static str,
}

pub fn run(options: &Options) -> Result<()> {
    let settings = Settings::from_env()?;
    let mut warnings: Vec<_> = Settings::unknown_in_env().iter().map(|e| e.to_string()).collect();
    let (host, hosts) = if weft::boot::has_launcher() {
        let describe = || {
            let host = Host::here(&settings, endpoint::available_backends(&settings));
            serde_json::json!(host).to_string()
        };
        let Some(reports) = job::survey(&settings, describe)? else { return Ok(()) };
        let read = |(name, report): (String, String)| {
            Ok(NamedHost { name, host: serde_json::from_str(&report)? })
        };
        let hosts = reports.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        (hosts[0].host.clone(), hosts)
    } else {
        let backends = endpoint::available_backends(&settings);
        match check_choice(&settings, &backends) {
            // The list of backends is what the user needs to see then.
            Err(error @ endpoint::Error::Backend { .. }) => warnings.push(error.to_string()),
            other => other?,
        }
        warnings.iter().for_each(output::warn);
        (Host::here(&settings, backends), Vec::new())
    };
    let info = Info {
        format: "weft-info",
        format_version: FORMAT_VERSION,
        weft_version: env!("CARGO_PKG_VERSION"),
        debug_build: cfg!(debug_assertions),
        host,
        hosts,
        settings: (settings.list().into_iter())
            .map(|weft::Setting { name, value, default, help, .. }| Setting {
                name,
                value,
                default,
                help,
            })
            .collect(),
        warnings,
    };
    if options.json {
        output::print_json(&info)
    } else {
        output::print(&info.to_string()).map(drop)
    }
}

/// Fails as a rank would, if `settings` name a backend that is unknown or cannot start.
pub fn check_choice(settings: &Settings, backends: &[Availability]) -> Result<(), endpoint::Error> {
    for name in &settings.transport {
        let Some(backend) = backends.iter().find(|backend| backend.name == name) else {
            let known: Vec<_> = backends.iter().map(|backend| backend.name).collect();
            let (name, known) = (name.clone(), known.join(", "));
            return Err(endpoint::Error::UnknownBackend { name, known });
        };
        if let Err(cause) = &backend.profile {
            return Err(endpoint::Error::Backend { name: backend.name, cause: cause.clone() });
        }
    }
    Ok(())
}

impl Host {
    fn here(settings: &Settings, backends: Vec<Availability>) -> Self {
        let single_copy = if settings.shm_single_copy {
            probe::try_single_copy().map_err(|error| format!("{error:#}"))
        } else {
            Err("WEFT_SHM_SINGLE_COPY is off".to_owned())
        };
        let backends = backends.into_iter().map(Backend::from).collect();
        Self { backends, ports: endpoint::adapter_ports(), single_copy: single_copy.into() }
    }
}

impl From<Availability> for Backend {
    fn from(Availability { name, profile, .. }: Availability) -> Self {
        let details = profile.iter().flat_map(|profile| profile.details.clone());
        let details =
            details.map(|(name, value)| Detail { name: name.to_owned(), value }).collect();
        Self { name: name.to_owned(), verdict: profile.into(), details }
    }
}

impl<T, E: ToString> From<Result<T, E>> for Verdict {
    fn from(result: Result<T, E>) -> Self {
        Self { usable: result.is_ok(), reason: result.err().map(|error| error.to_string()) }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.reason {
            None => write!(out, "usable"),
            Some(reason) => write!(out, "not usable: {reason}"),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "Backends")?;
        for Backend { name, verdict, details } in &self.backends {
            writeln!(out, "  {name:<7}{verdict}")?;
            for Detail { name, value } in details {
                writeln!(out, "         {name}: {value}")?;
            }
        }
        if !self.ports.is_empty() {
            writeln!(out, "\nAdapter ports\n  {}", self.ports.join("\n  "))?;
        }
        writeln!(out, "\nSingle-copy transfers between the ranks of this host")?;
        writeln!(out, "  {}", self.single_copy)
    }
}

impl fmt::Display for Info {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let build = if self.debug_build { " (debug build)" } else { "" };
        writeln!(out, "Weft {}{build}\n", self.weft_version)?;
        if self.hosts.is_empty() {
            writeln!(out, "{}", self.host)?;
        }
        for NamedHost { name, host } in &self.hosts {
            writeln!(out, "== {name}\n\n{host}")?;
        }
        writeln!(out, "Settings")?;
        for Setting { name, value, default, help } in &self.settings {
            let default = if default.is_empty() { "empty" } else { default };
            writeln!(out, "  {name}={value}  (default: {default})")?;
            wrap(help).iter().try_for_each(|line| writeln!(out, "      {line}"))?;
        }
        Ok(())
    }
}

fn wrap(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| line.len() + word.len() < HELP_WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.to_owned()),
        }
    }
    lines
}
