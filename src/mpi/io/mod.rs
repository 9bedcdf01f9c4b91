//! MPI-IO. `docs/io.md` describes how data reaches the file.
//!
//! An [`Access`] is one `async fn`, run on the caller's stack or in a request. It goes to the
//! [`disk`] either [`directly`] or through the aggregators of [`two_phase`].

mod access;
mod control;
mod directly;
#[allow(unsafe_code)]
mod disk;
mod hints;
#[allow(unsafe_code)]
mod keeper;
mod mode;
mod open;
mod post;
mod team;
mod two_phase;
mod view;

use std::future::poll_fn;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::Poll;

use super::engine::request::RequestId;
use super::{Communicator, Error, ErrorClass, Result};
use crate::support::lock;
use crate::transport::Scan;
pub use access::{Access, At, Split, Transfer};
pub use control::Whence;
use disk::Disk;
pub use disk::delete_file;
use hints::{Hints, Hosts};
use keeper::Keeper;
pub use mode::Mode;
use team::Team;
pub use view::{Encoding, FileView};

/// A file that the ranks of a communicator have opened together.
pub struct OpenFile(Arc<Shared>);

/// Each access in progress holds it too.
struct Shared {
    /// The file's own.
    comm: Communicator,
    disk: Disk,
    mode: Mode,
    hosts: Hosts,
    keeper: Keeper,
    state: Mutex<State>,
    /// The first nonblocking write to fail since the last sync.
    failed_write: Mutex<Option<Error>>,
}

struct State {
    view: Arc<FileView>,
    /// The individual pointer, in etypes.
    position: u64,
    atomic: bool,
    hints: Hints,
    split: Option<(Split, RequestId)>,
}

impl OpenFile {
    /// The file's own communicator, whose label its requests have.
    pub fn comm(&self) -> &Communicator {
        &self.0.comm
    }

    /// How it was opened.
    pub fn mode(&self) -> Mode {
        self.0.mode
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0.state)
    }

    /// Starts a collective call.
    fn team(&self) -> Team<'_> {
        let team = Team::start(self.comm());
        // It fails only if a rank is lost, which the call itself then finds.
        let _ = super::check::Agreement::on_call(self.comm());
        team
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.comm().runtime().block_on(future)
    }

    fn require_random_access(&self) -> Result<()> {
        if !self.mode().contains(Mode::SEQUENTIAL) {
            return Ok(());
        }
        let why = "is open for sequential access, which allows only the shared and ordered calls";
        Err(self.0.disk.refusal(ErrorClass::UnsupportedOperation, why))
    }

    fn require_writable(&self) -> Result<()> {
        if self.mode().contains(Mode::READ_ONLY) {
            return Err(self.0.disk.refusal(ErrorClass::ReadOnly, "is open only for reading"));
        }
        Ok(())
    }
}

impl Shared {
    fn take_failed_write(&self) -> Result<()> {
        lock(&self.failed_write).take().map_or(Ok(()), |error| {
            Err(Error::new(error.class(), format_args!("an earlier write failed: {error}")))
        })
    }

    /// Lets the file's other hosts, if any, see what this rank has written.
    fn publish(&self) -> Result<()> {
        if self.hosts.are_many() { self.disk.flush() } else { Ok(()) }
    }

    /// Lets this rank see what they have published.
    fn refresh(&self) {
        if self.hosts.are_many() {
            self.disk.forget();
        }
    }
}

/// Ends a step of I/O: moves the rank's messages, and lets other futures run.
async fn pause(comm: &Communicator) {
    comm.runtime().driver.with(|core| core.messenger.progress(&mut core.handler, Scan::All));
    let mut paused = false;
    poll_fn(|context| {
        if std::mem::replace(&mut paused, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Refuses a negative offset, displacement or size.
fn not_negative(value: i64, what: &str) -> Result<u64> {
    u64::try_from(value).map_err(|_| {
        Error::new(ErrorClass::Arg, format_args!("{what} must not be negative, but is {value}"))
    })
}
