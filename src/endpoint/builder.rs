//! Chooses the settings and backends of an endpoint.

use super::Error;
use super::backend::{self, Backend};
use super::driver::Driver;
use super::messenger::{Handler, Messenger};
use crate::transport::{Bulk, Transport};
use crate::{SettingError, Settings};

/// The settings and backends for an endpoint. Mistakes are reported when it is built.
#[must_use]
pub struct Builder {
    settings: Result<Settings, SettingError>,
    added: Vec<Backend>,
}

impl Default for Builder {
    /// Starts from the settings in the environment.
    fn default() -> Self {
        Self { settings: Settings::from_env(), added: Vec::new() }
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

    /// Starts the backends, with `handler` to take what arrives.
    pub(crate) fn start<H: Handler>(self, handler: H) -> Result<(Driver<H>, Settings), Error> {
        let settings = self.settings?;
        let backends = backend::start(&settings, self.added)?;
        let messenger = Messenger::new(backends, &settings)?;
        Ok((Driver::new(messenger, handler, settings.spin), settings))
    }
}
