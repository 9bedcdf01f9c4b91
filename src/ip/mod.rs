//! What the backends that run over IP share: their addresses, and the choice of interfaces.

mod address;
mod network;

pub use address::{Address, MAX_CANDIDATES, NOT_LISTENING};
pub use network::{Network, host_name};
