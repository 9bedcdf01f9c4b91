//! What a built-in backend is told when it starts, besides the settings.

use std::net::SocketAddr;

use super::Key;

#[derive(Clone, Debug, Default)]
pub(crate) struct Setup {
    pub company: Company,
    /// This process gives the warnings that are the same for all on its host.
    pub speaks_for_host: bool,
    /// The key that the endpoint's builder was given.
    pub key: Option<Key>,
    /// Where the endpoint's builder was told to listen.
    pub listen: Option<SocketAddr>,
}

/// Where an endpoint's peers are, which decides whether it opens a network port unasked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Company {
    /// No launcher has said. It can call anyone, and listens only if asked to.
    #[default]
    Unknown,
    /// A job on one host. It starts no network backend unless asked to or without shared memory,
    /// and then on loopback.
    OneHost,
    /// A job on several hosts.
    ManyHosts,
}
