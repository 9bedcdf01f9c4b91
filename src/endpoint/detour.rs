//! Notices that a job runs over TCP although its host has a faster adapter.

use crate::transport::preamble::Preamble;

/// The backends that need an adapter, and the one that is left without them.
const ADAPTERS: [&str; 2] = ["psm2", "verbs"];
const FALLBACK: &str = "tcp";

/// Gives one warning at most. The default gives none.
#[derive(Default)]
pub(crate) struct Detour {
    watching: bool,
    warning: Option<String>,
}

impl Detour {
    /// For backends that were chosen automatically. `failures` are those of backends whose adapter
    /// is present, each as `name: cause`.
    pub(super) fn after_start(started: &[&str], failures: &[String]) -> Self {
        let mut detour = Self { watching: true, warning: None };
        if started.contains(&FALLBACK) && !started.iter().any(|name| ADAPTERS.contains(name)) {
            detour.after_dial(FALLBACK, failures);
        }
        detour
    }

    /// `passed_over` are the better backends that did not reach the peer, each as `name: cause`.
    pub(super) fn after_dial(&mut self, chosen: &str, passed_over: &[String]) {
        let of_adapter = |reason: &&String| {
            reason.split(':').next().is_some_and(|name| ADAPTERS.contains(&name))
        };
        let causes: Vec<&str> = passed_over.iter().filter(of_adapter).map(String::as_str).collect();
        if self.watching && chosen == FALLBACK && !causes.is_empty() {
            let (host, causes) = (Preamble::own().host(), causes.join("; "));
            self.watching = false;
            self.warning = Some(format!(
                "{host} has a network adapter but is using TCP, which is slower ({causes}). \
                 See `weft info`, or choose TCP with WEFT_TRANSPORT=shm,tcp"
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

    #[test]
    fn an_adapter_that_cannot_start_is_named_with_the_host() {
        let failures = ["verbs: libibverbs.so.1 is missing".to_owned()];
        let warning = Detour::after_start(&["shm", "tcp"], &failures).take_warning().unwrap();
        assert!(
            warning.starts_with(&Preamble::own().host()) && warning.contains(&failures[0]),
            "{warning}"
        );
        assert_eq!(Detour::after_start(&["shm", "tcp"], &[]).take_warning(), None);
        assert_eq!(Detour::after_start(&["shm", "psm2", "tcp"], &failures).take_warning(), None);
    }

    #[test]
    fn a_peer_without_the_adapter_is_mentioned_once() {
        let passed_over = [
            "shm: it is not on this host".to_owned(),
            "verbs: the peer does not use it".to_owned(),
        ];
        let mut detour = Detour::after_start(&["shm", "verbs", "tcp"], &[]);
        detour.after_dial("verbs", &passed_over[..1]);
        detour.after_dial("tcp", &passed_over[..1]);
        assert_eq!(detour.take_warning(), None);
        detour.after_dial("tcp", &passed_over);
        assert!(detour.take_warning().unwrap().contains("(verbs: the peer does not use it)"));
        detour.after_dial("tcp", &passed_over);
        assert_eq!(detour.take_warning(), None);

        let mut by_request = Detour::default();
        by_request.after_dial("tcp", &passed_over);
        assert_eq!(by_request.take_warning(), None);
    }
}
