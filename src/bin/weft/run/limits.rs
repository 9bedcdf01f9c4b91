//! When the launcher ends a job that has not failed.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;
use weft::Settings;

use super::link::Variable;

const TIMEOUT: &str = "WEFT_TIMEOUT";

#[derive(Default)]
pub struct Limits {
    pub timeout: Option<Duration>,
    pub deadlock: Option<Duration>,
}

impl Limits {
    /// Reads the settings from the job's `variables`, or else from the environment. `timeout` is
    /// the option's value.
    pub fn take(timeout: Option<&str>, variables: &mut Vec<Variable>) -> Result<Self> {
        let value = |name: &str| {
            let given = variables.iter().rfind(|(known, _)| known == name);
            let value = given.map(|(_, value)| value.clone()).or_else(|| std::env::var_os(name));
            value.filter(|value| !value.is_empty())
        };
        let mut settings = Settings::default();
        // Other launchers obey this one, and some take -1 for no limit.
        let theirs = value("MPIEXEC_TIMEOUT").unwrap_or_default();
        let _ = settings.set(TIMEOUT, &theirs.to_string_lossy());
        for name in [TIMEOUT, "WEFT_DEADLOCK"] {
            value(name).map_or(Ok(()), |value| settings.set(name, &value.to_string_lossy()))?;
        }
        timeout.map_or(Ok(()), |timeout| settings.set(TIMEOUT, timeout))?;
        // Ranks that saw it would keep the time themselves.
        if value(TIMEOUT).is_some() {
            variables.push((TIMEOUT.into(), OsString::new()));
        }
        Ok(Self { timeout: settings.timeout, deadlock: settings.deadlock })
    }
}

/// Checks the value of `--timeout`.
pub fn parse_timeout(text: &str) -> Result<String, String> {
    let expected = |_| "expected seconds, or a time such as 90s, 10min or 2h".to_owned();
    Settings::default().set(TIMEOUT, text).map(|()| text.into()).map_err(expected)
}
