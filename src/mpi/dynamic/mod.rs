//! Joining other jobs: ports, their published names, and spawning.
//!
//! The two roots meet at a port, which gives them a communicator of just the two. Over that bridge
//! the groups make an intercommunicator as any others do.

mod line;
pub mod names;
pub mod port;
pub mod spawn;

use std::time::Duration;

use super::construct::intercomm_create;
use super::{Communicator, Error, ErrorClass, Rank, Result};
use line::Meeting;

/// The longest sleep between two looks at something that no message announces.
const LONGEST_NAP: Duration = Duration::from_millis(10);

/// Joins `comm` to the group whose root its own `root` meets. If that fails, the other ranks get an
/// error of the class `class`.
fn join_groups(
    comm: &Communicator,
    root: Rank,
    class: ErrorClass,
    meet: impl FnOnce() -> Result<Meeting>,
) -> Result<Communicator> {
    comm.require_intra("an intercommunicator")?;
    if root.get().is_none_or(|root| root >= comm.size()) {
        let message = format_args!("the root is {root}, but must be from 0 to {}", comm.size() - 1);
        return Err(Error::new(ErrorClass::Root, message));
    }
    let meeting = if root == comm.rank() { meet() } else { Err(missing_arguments()) };
    let bridge = meeting.as_ref().map(|meeting| (&meeting.bridge, 0.into(), 0.into()));
    intercomm_create(comm, root, bridge.map_err(Error::clone)).map_err(|error| {
        match error.class() {
            ErrorClass::Other => Error::new(class, error),
            _ => error,
        }
    })
}

fn missing_arguments() -> Error {
    Error::new(ErrorClass::Arg, "the root gave no valid arguments")
}

/// Repeats `attempt`, which makes progress, with ever longer sleeps.
fn patiently<T>(mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let mut nap = Duration::from_micros(20);
    loop {
        if let Some(outcome) = attempt()? {
            return Ok(outcome);
        }
        std::thread::sleep(nap);
        nap = (nap + nap / 4).min(LONGEST_NAP);
    }
}
