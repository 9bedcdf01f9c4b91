//! The psm2 backend. Tests that need a device are ignored without one: `hw-ci/psm2` runs them.

#[allow(dead_code)]
#[path = "../../src/psm/psm2/abi.rs"]
mod abi;
mod headers;
mod peers;

use std::path::Path;
use std::time::{Duration, Instant};

use libtest_mimic::{Arguments, Trial};
use weft::conformance::{Suite, Verdict, built_in};
use weft::{Endpoint, Settings};

fn main() {
    if let Ok(role) = std::env::var(peers::ROLE) {
        return peers::play(&role);
    }
    let device = Path::new("/dev/hfi1_0").exists();
    let headers = Path::new("/usr/include/psm2.h").exists();
    if !device {
        eprintln!("most psm2 tests are not run: there is no /dev/hfi1_0; see hw-ci/psm2");
    }
    let trials = [
        ("declarations_match_the_headers", headers, headers::agree as fn()),
        ("a_missing_device_is_named_at_once", !device, missing_device),
        ("a_broken_library_is_named", device, peers::broken_library),
        ("conforms", device, conforms),
        ("the_process_is_left_as_it_was", device, peers::left_as_it_was),
        ("a_busy_peer_is_not_lost", device, peers::busy),
        ("a_peer_killed_when_idle", device, peers::killed_when_idle),
        ("a_peer_killed_under_a_flood", device, peers::killed_under_a_flood),
        ("a_peer_killed_while_sending", device, peers::killed_while_sending),
        ("a_peer_killed_while_receiving", device, peers::killed_while_receiving),
    ];
    let trials = trials.map(|(name, runs, test)| {
        let trial = Trial::test(name, move || {
            test();
            Ok(())
        });
        trial.with_ignored_flag(!runs)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.into()).exit();
}

fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.set("WEFT_TRANSPORT", "psm2").unwrap();
    settings
}

fn start() -> Result<Endpoint, weft::endpoint::Error> {
    Endpoint::builder().settings(settings()).build()
}

fn missing_device() {
    let began = Instant::now();
    let error = start().unwrap_err().to_string();
    assert!(error.contains("psm2") && error.contains("/dev/hfi1_0 is missing"), "{error}");
    assert!(began.elapsed() < Duration::from_secs(10));
}

fn conforms() {
    let report = Suite::with_bulk(|| built_in("psm2", &settings()).unwrap()).run();
    let all_ran = report.verdicts().all(|(_, verdict)| *verdict == Verdict::Passed);
    assert!(report.passed() && all_ran, "{report}");
}
