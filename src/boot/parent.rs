//! How a spawned job hears of the one that spawned it. Not public API.

/// Whom a spawned job connects to.
pub struct Parent {
    /// The name of its port.
    pub port: String,
    /// Some of the parents may be on other hosts, so the new job must listen on the network.
    pub on_network: bool,
}

impl Parent {
    /// The variable in which the launcher gets it. Its ranks get it in another, so that a job which
    /// one of them starts by hand has no parent.
    pub const FOR_LAUNCHER: &str = "PMI_WEFT_SPAWNED_BY";
    /// The variable in which the ranks get it.
    pub const FOR_RANKS: &str = "PMI_WEFT_PARENT";

    pub(crate) fn to_text(&self) -> String {
        format!("{}{}", if self.on_network { '+' } else { '-' }, self.port)
    }

    pub(super) fn from_env() -> Option<Self> {
        let text = std::env::var(Self::FOR_RANKS).ok()?;
        let (reach, port) = text.split_at_checked(1)?;
        Some(Self { port: port.into(), on_network: reach == "+" })
    }
}
