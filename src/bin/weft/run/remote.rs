//! How an agent is started on another host, and which variables follow it there.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use weft::Settings;

use super::agent;
use super::link::Variable;
use super::slurm::Allocation;

/// Variables that describe a host or a login, and would be false on another. `*` is any ending.
const NOT_SENT: &str = "_ DBUS_SESSION_BUS_ADDRESS DISPLAY HOME HOST HOSTNAME KRB5CCNAME LOGNAME \
    MAIL OLDPWD PMI_* PMIX_* SHELL SHLVL SSH_* USER WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR \
    XDG_SESSION_*";

pub struct Remote {
    /// Its input and output become the link.
    command: Command,
    pub through_slurm: bool,
    /// The `weft` that it starts.
    pub weft: PathBuf,
    pub settings: Settings,
    whole_environment: bool,
}

impl Remote {
    /// `variables` are the job's, and may hold settings.
    pub fn new(
        host: &str,
        allocation: Option<&Allocation>,
        prefix: Option<&Path>,
        variables: &[Variable],
        whole_environment: bool,
    ) -> Result<Self> {
        let mut settings = Settings::from_env()?;
        for (name, value) in variables {
            let known = settings.list().into_iter().find(|setting| name == setting.name);
            if let Some(setting) = known.filter(|_| !value.is_empty()) {
                settings.set(setting.name, &value.to_string_lossy())?;
            }
        }
        let weft = match prefix {
            // A relative path would mean another place there, and ssh could take it for an option.
            Some(prefix) => std::path::absolute(prefix.join("bin/weft")).context("--prefix")?,
            None => std::env::current_exe().context("cannot find this program's own file")?,
        };
        let mut command = match allocation {
            Some(allocation) => {
                let mut srun = allocation.command(host);
                srun.arg(&weft);
                srun
            }
            None => ssh(&settings.ssh, host, &weft)?,
        };
        if !weft.file_stem().is_some_and(|name| name == "mpiexec" || name == "mpirun") {
            command.arg("run");
        }
        command.arg(format!("--{}", agent::NAME));
        Ok(Self { command, through_slurm: allocation.is_some(), weft, settings, whole_environment })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.command.get_program());
        command.args(self.command.get_args());
        for (name, value) in self.command.get_envs() {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command
    }

    /// The launcher's variables that the host's ranks get.
    pub fn environment(&self) -> Vec<Variable> {
        let is_sent = |name: &[u8]| {
            let matches = |pattern: &str| match pattern.strip_suffix('*') {
                Some(start) => name.starts_with(start.as_bytes()),
                None => name == pattern.as_bytes(),
            };
            matches("WEFT_*") || (self.whole_environment && !NOT_SENT.split(' ').any(matches))
        };
        std::env::vars_os().filter(|(name, _)| is_sent(name.as_bytes())).collect()
    }
}

/// The path is the only text that the remote shell sees.
fn ssh(setting: &str, host: &str, weft: &Path) -> Result<Command> {
    let words = shlex::split(setting).unwrap_or_default();
    let (program, options) = words.split_first().with_context(|| {
        format!("WEFT_SSH={setting:?} is not a command: it is empty, or a quote is not closed")
    })?;
    let quoted = shlex::bytes::try_quote(weft.as_os_str().as_bytes())?;
    let mut command = Command::new(program);
    command.args(options).arg(host).arg(OsStr::from_bytes(&quoted));
    Ok(command)
}
