//! MPI over any backend. Start from [`Mpi`]; most calls are methods of [`Communicator`].

mod api;
mod attributes;
mod calls;
mod check;
mod coll;
mod communicator;
mod construct;
mod controls;
mod dynamic;
mod engine;
mod envelope;
mod error;
mod generalised;
mod group;
mod hints;
mod info;
mod io;
mod memory;
mod op;
mod profile;
pub mod raw;
mod rma;
mod session;
mod topology;

pub use api::{
    Buffer, Builder, Collective, Data, Failed, File, Memory, Message, Mpi, Pending, Persistent,
    Request, Scope, Target, View, Waitable, Window, ops, test_all, test_any, test_some, wait_all,
    wait_any, wait_some,
};
pub use attributes::AttributeKey;
pub use communicator::Communicator;
pub use construct::Resource;
pub use envelope::{Rank, Status, Tag};
pub use error::{Error, ErrorClass, Result};
pub use group::{Group, Similarity};
pub use info::Info;
pub use io::{At, Encoding, Mode};
pub(crate) use op::Operation;
pub use session::Session;
pub use topology::{Cartesian, DistributedGraph, Graph, Neighbors, Topology};
