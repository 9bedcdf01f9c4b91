//! Messages of any size between processes, with no MPI and no launcher. Start at [`Endpoint`].

mod address;
mod api;
pub(crate) mod backend;
mod builder;
mod detour;
pub(crate) mod driver;
mod error;
#[allow(unsafe_code)]
mod loopback;
pub(crate) mod messenger;
mod patience;

pub use address::Address;
pub use api::{Endpoint, Envelope, Event, Filter, Message, Request, Scope, ScopedRequest};
#[doc(hidden)]
pub use backend::adapter_ports;
pub use backend::{Availability, available_backends};
pub use builder::Builder;
pub use error::{Error, Refusal};
pub use messenger::Peer;
