//! Weft moves messages of any size between processes, and is an MPI on top of that.
#![deny(unsafe_code)]

pub mod boot;
pub mod conformance;
pub mod datatype;
pub mod endpoint;
mod ip;
mod memory;
pub mod mpi;
mod psm;
mod settings;
mod shm;
#[doc(hidden)]
pub mod status;
mod support;
mod tcp;
pub mod transport;
mod verbs;

pub use endpoint::Endpoint;
pub use settings::{
    Algorithms, Interfaces, Ports, Setting, SettingError, Settings, TcpDriver, parse_size,
};
/// The crate whose derives let a struct be sent. See [`mpi::Data`].
pub use zerocopy;
