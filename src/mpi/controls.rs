//! The settings as the control variables of the tool interface.

use std::sync::{LazyLock, Mutex};

use crate::support::lock;
use crate::{Setting, SettingError, Settings, endpoint};

/// A group of control variables.
pub struct Category {
    /// Unique among categories.
    pub name: &'static str,
    /// What its variables are about.
    pub help: &'static str,
    /// Whether the ranks' values must fit each other.
    pub needs_agreement: bool,
    /// How the names of its variables begin. Each belongs to the last category that fits.
    prefixes: &'static [&'static str],
}

/// Every category.
pub const CATEGORIES: &[Category] = &[
    Category {
        name: "general",
        help: "Backends, buffering, waiting and launching.",
        needs_agreement: false,
        prefixes: &[],
    },
    Category {
        name: "shared_memory",
        help: "Messages within a host.",
        needs_agreement: false,
        prefixes: &["WEFT_SHM_"],
    },
    Category {
        name: "collectives",
        help: "The algorithms of collectives, and their memory.",
        needs_agreement: true,
        prefixes: &["WEFT_COLL_"],
    },
    Category {
        name: "network",
        help: "Messages between hosts.",
        needs_agreement: false,
        prefixes: &[
            "WEFT_IFACE",
            "WEFT_TCP_",
            "WEFT_VERBS_",
            "WEFT_PSM_",
            "WEFT_CONNECT_",
            "WEFT_PEER_",
        ],
    },
];

/// A setting, seen by a tool.
pub struct Control {
    /// That of its environment variable.
    pub name: &'static str,
    /// What it does.
    pub help: &'static str,
    /// An index into [`CATEGORIES`].
    pub category: usize,
}

/// Why a control variable was not written.
pub enum Unwritten {
    /// The process has joined its job, with the values that it had then.
    TooLate,
    /// It cannot take the value.
    Invalid,
}

/// Every control variable.
pub static CONTROLS: LazyLock<Vec<Control>> = LazyLock::new(|| {
    let control = |Setting { name, help, .. }| {
        let fits =
            |category: &Category| category.prefixes.iter().any(|start| name.starts_with(start));
        Control { name, help, category: CATEGORIES.iter().rposition(fits).unwrap_or(0) }
    };
    Settings::default().list().into_iter().map(control).collect()
});

static VALUES: Mutex<Values> =
    Mutex::new(Values { written: Vec::new(), closed: false, used: None });

struct Values {
    written: Vec<(&'static str, String)>,
    closed: bool,
    used: Option<Settings>,
}

impl Control {
    /// The value in force, or that would be. It fails if the environment has a bad one.
    pub fn read(&self) -> Result<String, SettingError> {
        let values = lock(&VALUES);
        let mut settings = values.used.clone().map_or_else(Settings::from_env, Ok)?;
        values.written.iter().try_for_each(|(name, value)| settings.set(name, value))?;
        let own = settings.list().into_iter().find(|setting| setting.name == self.name);
        Ok(own.map(|setting| setting.value).unwrap_or_default())
    }

    /// Overrides the environment, for when this process joins its job.
    pub fn write(&self, value: &str) -> Result<(), Unwritten> {
        let mut values = lock(&VALUES);
        if values.closed {
            return Err(Unwritten::TooLate);
        }
        Settings::default().set(self.name, value).map_err(|_| Unwritten::Invalid)?;
        values.written.retain(|(name, _)| *name != self.name);
        values.written.push((self.name, value.into()));
        Ok(())
    }
}

/// Gives `endpoint` the values that were written. No more can be.
pub(super) fn apply(endpoint: endpoint::Builder) -> endpoint::Builder {
    let mut values = lock(&VALUES);
    values.closed = true;
    values.written.iter().fold(endpoint, |endpoint, (name, value)| endpoint.set(name, value))
}

/// From now on these are read, whatever becomes of the environment.
pub(super) fn record(used: &Settings) {
    let mut values = lock(&VALUES);
    values.used = Some(used.clone());
    values.written.clear();
}
