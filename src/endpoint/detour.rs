//! Notices that a job runs over TCP although its host should have something faster.

use std::fmt;

use crate::transport::preamble::Preamble;

/// The backends that need an adapter, and the one that is left without them.
const ADAPTERS: [&str; 2] = ["psm2", "verbs"];
pub(super) const FALLBACK: &str = "tcp";

/// A backend that did not start, or did not reach a peer.
pub(super) struct PassedOver {
    pub backend: &'static str,
    pub why: String,
}

impl PassedOver {
    pub fn list<'a>(all: impl IntoIterator<Item = &'a Self>) -> String {
        all.into_iter().map(Self::to_string).collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for PassedOver {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.backend, self.why)
    }
}

/// Gives one warning at most. The default gives none.
#[derive(Default)]
pub(crate) struct Detour {
    /// The best running backend that has an adapter, until there has been a warning.
    adapter: Option<&'static str>,
    warning: Option<String>,
}

impl Detour {
    /// For backends that were chosen automatically, which are tried only if their adapter is there.
    pub(super) fn after_start(started: &[&'static str], failed: &[PassedOver]) -> Self {
        let adapter = started.iter().copied().find(|name| ADAPTERS.contains(name));
        let mut detour = Self { adapter, warning: None };
        if !started.contains(&FALLBACK) {
            return detour;
        }
        if let Some(cause) = failed.iter().find(|one| one.backend == "shm") {
            detour.warning = Some(format!(
                "{} has no shared memory, and its ranks use the network, which is slower ({cause}). \
                 See `weft info`, or choose TCP with WEFT_TRANSPORT=tcp",
                Preamble::own().host()
            ));
        } else if adapter.is_none() {
            detour.warn(failed);
        }
        detour
    }

    /// A peer is being called on `chosen`, since the better backends do not reach it.
    pub(super) fn after_dial(&mut self, chosen: &str, better: &[PassedOver]) {
        if self.adapter.is_some() && chosen == FALLBACK {
            self.warn(better);
        }
    }

    /// A peer has called on `chosen`. It may have no adapter, and so nothing to warn of.
    pub(super) fn after_answer(&mut self, chosen: &str) {
        if let Some(backend) = self.adapter {
            let why = "a peer that called does not use it".to_owned();
            self.after_dial(chosen, &[PassedOver { backend, why }]);
        }
    }

    fn warn(&mut self, causes: &[PassedOver]) {
        let causes = PassedOver::list(causes.iter().filter(|one| ADAPTERS.contains(&one.backend)));
        if !causes.is_empty() {
            self.adapter = None;
            self.warning = Some(format!(
                "{} has a network adapter but is using TCP, which is slower ({causes}). \
                 See `weft info`, or choose TCP with WEFT_TRANSPORT=shm,tcp",
                Preamble::own().host()
            ));
        }
    }

    pub(super) fn take_warning(&mut self) -> Option<String> {
        self.warning.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passed_over(backend: &'static str, why: &str) -> PassedOver {
        PassedOver { backend, why: why.to_owned() }
    }

    #[test]
    fn an_adapter_that_cannot_start_is_named_with_the_host() {
        let failed = [passed_over("verbs", "no port is active")];
        let warning = Detour::after_start(&["shm", "tcp"], &failed).take_warning().unwrap();
        assert!(warning.starts_with(&Preamble::own().host()), "{warning}");
        assert!(warning.contains("(verbs: no port is active)"), "{warning}");
        assert_eq!(Detour::after_start(&["shm", "tcp"], &[]).take_warning(), None);
        assert_eq!(Detour::after_start(&["shm", "psm2", "tcp"], &failed).take_warning(), None);
    }

    #[test]
    fn a_peer_without_the_adapter_is_mentioned_once() {
        let better = [
            passed_over("shm", "it is not on this host"),
            passed_over("verbs", "the peer does not use it"),
        ];
        let mut detour = Detour::after_start(&["shm", "verbs", "tcp"], &[]);
        detour.after_dial("verbs", &better[..1]);
        detour.after_answer("shm");
        assert_eq!(detour.take_warning(), None);
        detour.after_dial("tcp", &better);
        assert!(detour.take_warning().unwrap().contains("(verbs: the peer does not use it)"));
        detour.after_dial("tcp", &better);
        detour.after_answer("tcp");
        assert_eq!(detour.take_warning(), None);

        let mut by_request = Detour::default();
        by_request.after_dial("tcp", &better);
        assert_eq!(by_request.take_warning(), None);
    }
}
