//! What the figures say of the fabric.

use serde::Serialize;

use super::diagnosis::{self, Finding, Rule};
use super::figures::{Figures, Matrix};
use super::limits::{Failure, Limits};

/// What `--json` prints under `pairs`. Hosts are numbered by their place in `hosts`.
#[derive(Serialize)]
pub struct Verdict {
    pub hosts: Vec<String>,
    pub slow: Vec<Finding>,
    pub failures: Vec<Failure>,
    /// `None` if no limit was given.
    pub passed: Option<bool>,
}

impl Verdict {
    pub fn new(
        hosts: Vec<String>,
        figures: &Figures,
        matrices: &[Matrix],
        rule: Rule,
        limits: &Limits,
    ) -> Self {
        let failures = limits.failures(figures);
        let passed = limits.are_given().then_some(failures.is_empty());
        Self { hosts, slow: diagnosis::diagnose(matrices, rule), failures, passed }
    }
}
