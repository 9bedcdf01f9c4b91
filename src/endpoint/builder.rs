//! Chooses the settings and backends of an endpoint.

use std::time::Duration;

use super::api::Limits;
use super::backend::{self, Backend};
use super::driver::Driver;
use super::messenger::{Handler, Messenger};
use super::{Endpoint, Error};
use crate::transport::{Bulk, Key, Setup, Transport};
use crate::{SettingError, Settings};

/// The settings and backends for an endpoint. Mistakes are reported when it is built.
#[must_use]
pub struct Builder {
    settings: Result<Settings, SettingError>,
    added: Vec<Backend>,
    limits: Limits,
    pub(crate) setup: Setup,
}

impl Default for Builder {
    /// Starts from the settings in the environment.
    fn default() -> Self {
        Self {
            settings: Settings::from_env(),
            added: Vec::new(),
            limits: Limits::default(),
            setup: Setup::default(),
        }
    }
}

impl std::fmt::Debug for Builder {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Builder").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl Builder {
    /// Replaces all settings, so that the environment plays no part.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = Ok(settings);
        self
    }

    /// Changes one setting, given as it would be in the environment.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.settings = self.settings.and_then(|mut settings| {
            settings.set(name, value)?;
            Ok(settings)
        });
        self
    }

    /// Adds a backend of your own. Unless `WEFT_TRANSPORT` gives an order, it is preferred to the
    /// built-in ones.
    pub fn transport(mut self, transport: impl Transport + 'static) -> Self {
        self.added.push(Backend::Frames(Box::new(transport)));
        self
    }

    /// Like [`transport`](Self::transport), and uses the backend's bulk transfers too.
    pub fn bulk_transport(mut self, transport: impl Bulk + 'static) -> Self {
        self.added.push(Backend::Bulk(Box::new(transport)));
        self
    }

    /// Accepts peers from other hosts at this address. Port 0 takes any free one.
    pub fn listen(mut self, address: std::net::SocketAddr) -> Self {
        self.setup.listen = Some(address);
        self
    }

    /// Talks only to endpoints that were given the same secret. Make it long and random: whoever
    /// sees the traffic can test guesses at it.
    pub fn key(mut self, secret: impl AsRef<[u8]>) -> Self {
        self.setup.key = Some(Key::from_secret(secret.as_ref()));
        self
    }

    /// How long reaching a peer may take before it counts as lost: `WEFT_CONNECT_TIMEOUT`.
    pub fn connect_timeout(self, time: Duration) -> Self {
        self.adjust(|settings| settings.connect_timeout = time)
    }

    /// How long a peer's host may stay silent before the peer counts as lost: `WEFT_PEER_TIMEOUT`.
    /// A peer that is only busy is not silent.
    pub fn peer_timeout(self, time: Duration) -> Self {
        self.adjust(|settings| settings.peer_timeout = time)
    }

    fn adjust(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        if let Ok(settings) = &mut self.settings {
            change(settings);
        }
        self
    }

    /// The longest message, in bytes, that [`Endpoint::recv`] allocates memory for. It discards a
    /// longer one, reports [`Error::TooLarge`] and tells the sender. By default only memory sets a
    /// limit.
    pub fn max_message(mut self, bytes: usize) -> Self {
        self.limits.max_message = bytes;
        self
    }

    /// How long closing the endpoint, or leaving a [`Scope`](super::Scope) early, waits for peers
    /// before it cuts them off. The default is 5 s.
    pub fn linger(mut self, time: Duration) -> Self {
        self.limits.linger = time;
        self
    }

    /// Starts the endpoint. Peers can call it from now on.
    pub fn build(self) -> Result<Endpoint, Error> {
        let limits = self.limits;
        Endpoint::start(self, limits)
    }

    pub(crate) fn backend(mut self, backend: Backend) -> Self {
        self.added.push(backend);
        self
    }

    /// Starts one built-in backend on its own.
    pub(crate) fn built_in(name: &str, settings: &Settings) -> Result<Backend, Error> {
        let mut settings = settings.clone();
        settings.transport = vec![name.to_owned()];
        Ok(backend::start(&settings, &Setup::default(), Vec::new())?.0.remove(0))
    }

    pub(crate) fn job_timeout(&self) -> Option<Duration> {
        self.settings.as_ref().ok()?.timeout
    }

    /// Starts the backends, with `handler` to take what arrives.
    pub(crate) fn start<H: Handler>(self, handler: H) -> Result<(Driver<H>, Settings), Error> {
        let settings = self.settings?;
        let (backends, detour) = backend::start(&settings, &self.setup, self.added)?;
        let mut messenger = Messenger::new(backends, &settings)?;
        messenger.detour = detour;
        messenger.admit(self.setup.key, None);
        Ok((Driver::new(messenger, handler, settings.spin), settings))
    }
}
