//! What a run of the suite found.

use std::fmt;

/// The verdict of each check. `Display` gives one line for each.
#[derive(Clone, Debug)]
#[must_use]
pub struct Report {
    pub(super) verdicts: Vec<(&'static str, Verdict)>,
}

/// How one check ended.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// The backend did what it must.
    Passed,
    /// The backend lacks an optional ability, as explained.
    Skipped(String),
    /// The backend broke a promise, as explained.
    Failed(String),
}

impl Report {
    /// Whether some check passed and none failed.
    pub fn passed(&self) -> bool {
        let any = |test: fn(&Verdict) -> bool| self.verdicts().any(|(_, verdict)| test(verdict));
        any(|verdict| *verdict == Verdict::Passed)
            && !any(|verdict| matches!(verdict, Verdict::Failed(_)))
    }

    /// Each check's name and verdict, in the order in which they ran.
    pub fn verdicts(&self) -> impl Iterator<Item = (&str, &Verdict)> {
        self.verdicts.iter().map(|(name, verdict)| (*name, verdict))
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.verdicts.is_empty() {
            return writeln!(formatter, "no check has such a name");
        }
        self.verdicts().try_for_each(|(name, verdict)| match verdict {
            Verdict::Passed => writeln!(formatter, "passed   {name}"),
            Verdict::Skipped(why) => writeln!(formatter, "skipped  {name}: {why}"),
            Verdict::Failed(why) => writeln!(formatter, "FAILED   {name}: {why}"),
        })
    }
}
