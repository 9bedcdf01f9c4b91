//! Weft moves messages of any size between processes, and is an MPI on top of that.
//!
//! | To | Start at |
//! |---|---|
//! | Write an MPI program | [`mpi::Mpi`] |
//! | Exchange messages with no MPI and no launcher | [`Endpoint`] |
//! | Send data that is scattered in memory | [`datatype`] |
//! | Carry Weft over something new | [`transport`], then [`conformance`] |
//! | Start MPI from a launcher of your own | [`boot`] |
//!
//! What these pages leave out is there for Weft's own C API and commands, and may change in any
//! release.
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
#[doc(hidden)]
pub use settings::parse_size;
pub use settings::{Algorithms, Interfaces, Ports, Setting, SettingError, Settings, TcpDriver};
/// The crate whose derives let a struct be sent. See [`mpi::Data`].
pub use zerocopy;
