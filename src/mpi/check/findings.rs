//! Telling the user of mistakes.

use std::io::Write;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::mpi::{Error, ErrorClass, Result};
use crate::support::at_exit;

/// The exit status of a job with mistakes.
pub(super) const STATUS: i32 = 1;
/// How many a rank prints. It counts the rest.
const MOST_TOLD: usize = 10;

/// One mistake.
pub(super) struct Finding {
    pub what: &'static str,
    /// The calls concerned, each after its rank.
    pub lines: Vec<String>,
    pub advice: &'static str,
}

impl Finding {
    pub fn headline(&self) -> String {
        format!("weft: check: {}", self.what)
    }

    pub fn print(&self) {
        let text = format!(
            "{}\n    {}\n    {}\n",
            self.headline(),
            self.lines.join("\n    "),
            self.advice
        );
        // One write, so that the lines of several ranks do not mix. Its failure has nowhere to go.
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}

/// The mistakes that a rank has found, and gone on after.
#[derive(Default)]
pub(super) struct Findings {
    count: u64,
    told: FxHashSet<String>,
}

impl Findings {
    /// One that differs from an earlier one only in its numbers is only counted.
    pub fn add(&mut self, finding: Finding) {
        self.count += 1;
        let gist =
            || finding.lines.concat().replace(|it: char| it.is_ascii_digit(), "") + finding.what;
        if self.told.len() < MOST_TOLD && self.told.insert(gist()) {
            finding.print();
        }
    }

    pub fn verdict(&self, rank: u32) -> Result<()> {
        let plural = match self.count {
            0 => return Ok(()),
            1 => "",
            _ => "s",
        };
        let message = format_args!("check: rank {rank} found {} mistake{plural}", self.count);
        Err(Error::new(ErrorClass::Other, message))
    }
}

/// It is no finding, since the receiver may only be slow.
pub(crate) fn mention_held_send(rank: u32, call: &str, receiver: Option<u32>, waited: Duration) {
    let receiver = receiver.map_or("its peer".into(), |rank| format!("rank {rank}"));
    let text = format!(
        "weft: note: rank {rank} has waited {waited:?} in {call} for {receiver} to receive, since \
         --check buffers no send; if the job hangs, see `weft status`\n"
    );
    let _ = std::io::stderr().write_all(text.as_bytes());
}

/// Has a process that would exit with 0 fail instead, and say why. It works while it exits, too.
pub(crate) fn fail_at_exit(verdict: Error) {
    at_exit::call(move |status| {
        if status == 0 {
            let _ = std::io::stderr().write_all(format!("weft: {verdict}\n").as_bytes());
            at_exit::change_status(STATUS);
        }
    });
}
