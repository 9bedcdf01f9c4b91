//! MPI over any backend.

mod coll;
mod communicator;
mod engine;
mod envelope;
mod error;
mod group;
pub mod raw;

pub use communicator::Communicator;
pub use envelope::{Rank, Status, Tag};
pub use error::{Error, ErrorClass, Result};
pub use group::Group;
