//! Checks that a backend keeps the promises of [`Transport`], and that messages cross it intact.
//!
//! Give [`Suite`] a way to start your backend, from one of your tests. Every instance must be able
//! to reach every other, within one process.
//!
//! ```
//! use weft::conformance::{Suite, built_in};
//!
//! let start = || built_in("shm", &weft::Settings::default()).unwrap();
//! let report = Suite::with_bulk(start).only("frames/").run();
//! assert!(report.passed(), "{report}");
//! ```

/// Fails the check with a formatted reason.
macro_rules! ensure {
    ($condition:expr, $($reason:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($reason)+).into());
        }
    };
}

#[allow(unsafe_code)]
mod any_backend;
#[allow(unsafe_code)]
mod bulk;
mod frames;
mod messages;
mod report;
mod side;

use std::fmt;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use crate::endpoint::backend::Backend;
use crate::transport::{Bulk, Transport};
pub use any_backend::built_in;
pub use report::{Report, Verdict};

type Factory = dyn Fn() -> Backend + Send + Sync;
type Checked<T = ()> = Result<T, Stop>;
type Check = (&'static str, fn(&Factory) -> Checked);

/// Why a check ended early.
enum Stop {
    Failed(String),
    Skipped(String),
}

impl<T: fmt::Display> From<T> for Stop {
    fn from(reason: T) -> Self {
        Self::Failed(reason.to_string())
    }
}

/// The conformance checks, for one backend.
#[must_use]
pub struct Suite {
    start: Arc<Factory>,
    only: String,
    time_limit: Duration,
}

impl Suite {
    /// The suite for a backend that `start` makes new instances of.
    pub fn new<T: Transport + 'static>(start: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self::of(Arc::new(move || Backend::Frames(Box::new(start()))))
    }

    /// Like [`new`](Self::new), and uses and checks the backend's bulk transfers too.
    pub fn with_bulk<T: Bulk + 'static>(start: impl Fn() -> T + Send + Sync + 'static) -> Self {
        Self::of(Arc::new(move || Backend::Bulk(Box::new(start()))))
    }

    fn of(start: Arc<Factory>) -> Self {
        Self { start, only: String::new(), time_limit: Duration::from_secs(60) }
    }

    /// Keeps only the checks whose name contains `text`. Names begin with `frames/`, `bulk/` or
    /// `messages/`.
    pub fn only(mut self, text: &str) -> Self {
        text.clone_into(&mut self.only);
        self
    }

    /// How long one check may take. The default is 60 s. A check that hangs fails, and its threads
    /// are left behind.
    pub fn time_limit(mut self, time: Duration) -> Self {
        self.time_limit = time;
        self
    }

    /// Runs the checks one after another. A panic in the backend fails its check.
    pub fn run(&self) -> Report {
        let checks = [frames::CHECKS, bulk::CHECKS, messages::CHECKS].concat().into_iter();
        let chosen = checks.filter(|(name, _)| name.contains(&self.only));
        Report { verdicts: chosen.map(|check| (check.0, self.judge(check))).collect() }
    }

    fn judge(&self, (name, check): Check) -> Verdict {
        let (start, (alive, ended)) = (Arc::clone(&self.start), mpsc::channel::<()>());
        let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || {
            let _alive = alive;
            check(&*start)
        });
        if ended.recv_timeout(self.time_limit) == Err(mpsc::RecvTimeoutError::Timeout) {
            return Verdict::Failed(format!("it did not end within {:?}", self.time_limit));
        }
        match spawned.map_err(Stop::from).and_then(|thread| joined(thread.join())) {
            Ok(()) => Verdict::Passed,
            Err(Stop::Skipped(why)) => Verdict::Skipped(why),
            Err(Stop::Failed(why)) => Verdict::Failed(why),
        }
    }
}

impl fmt::Debug for Suite {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Suite").field("only", &self.only).finish_non_exhaustive()
    }
}

fn joined(result: std::thread::Result<Checked>) -> Checked {
    result.unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
        Err(format!("panic: {text}").into())
    })
}

/// Bytes that differ with `seed`, and that show any shift.
fn pattern(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len.next_multiple_of(8)];
    let mut state = seed;
    for word in bytes.chunks_exact_mut(8) {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(0x1405_7b7e_f767_814f);
        word.copy_from_slice(&(state ^ (state >> 29)).to_le_bytes());
    }
    bytes.truncate(len);
    bytes
}

fn compare(what: impl fmt::Display, got: &[u8], expected: &[u8]) -> Checked {
    ensure!(got.len() == expected.len(), "{what} has {} bytes, not {}", got.len(), expected.len());
    ensure!(
        got == expected,
        "{what}, of {} bytes, is wrong from byte {}",
        got.len(),
        std::iter::zip(got, expected).take_while(|(a, b)| a == b).count()
    );
    Ok(())
}

/// Room at an odd alignment, between bytes that must not change.
struct Guarded {
    memory: Vec<u8>,
    start: usize,
    len: usize,
}

impl Guarded {
    const FILL: u8 = 0xee;

    fn new(len: usize, misalignment: usize) -> Self {
        Self { memory: vec![Self::FILL; len + misalignment + 128], start: 64 + misalignment, len }
    }

    fn room(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..][..self.len]
    }

    /// Checks that the room begins with `expected`, and that nothing else was written.
    fn holds(&self, what: &str, expected: &[u8]) -> Checked {
        let (before, rest) = self.memory.split_at(self.start);
        let (got, after) = rest.split_at(expected.len());
        let untouched = before.iter().chain(after).all(|&byte| byte == Self::FILL);
        ensure!(untouched, "{what}, of {} bytes, was written outside its place", expected.len());
        compare(what, got, expected)
    }
}
