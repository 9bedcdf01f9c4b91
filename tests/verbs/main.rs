//! The verbs backend on a real or a software device. `hw-ci/verbs` provides one.

mod peers;
mod registrations;
mod spy;

use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use weft::Settings;
use weft::conformance::{Suite, Verdict, built_in};

/// Those that need a device.
const TESTS: &[(&str, fn())] = &[
    ("conformance::frames", || conforms("frames/")),
    ("conformance::bulk", || conforms("bulk/")),
    ("conformance::messages", || conforms("messages/")),
    ("bad_settings_are_explained", bad_settings_are_explained),
    ("a_long_message_goes_by_reads_that_the_port_allows", peers::long_message),
    ("a_low_memory_limit_makes_it_copy", peers::low_memory_limit),
    ("registrations_are_kept_for_known_memory", registrations::kept_for_known_memory),
    ("registrations_are_kept_within_the_limit", registrations::kept_within_the_limit),
    ("a_killed_peer_is_an_error_and_the_others_go_on", peers::killed_peer),
    ("a_busy_peer_is_reached_and_not_lost", peers::busy_peer),
    ("a_wrong_token_or_key_opens_nothing", peers::wrong_secrets),
];

fn main() {
    if peers::play_part() {
        return;
    }
    let absence = built_in("verbs", &settings()).err().map(|error| error.to_string());
    if let Some(why) = &absence {
        eprintln!("The tests that need an RDMA device are not run: {why}");
    }
    let trial = |name: &str, test: fn(), ignored| {
        let run = move || {
            test();
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(ignored)
    };
    let mut trials: Vec<_> =
        TESTS.iter().map(|&(name, test)| trial(name, test, absence.is_some())).collect();
    trials.push(trial("a_missing_device_is_named", a_missing_device_is_named, false));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// Timeouts within the suite's patience, and the environment's choice of port.
fn settings() -> Settings {
    let mut settings = Settings::from_env().unwrap();
    settings.transport = vec!["verbs".to_owned()];
    settings.connect_timeout = Duration::from_secs(3);
    settings.peer_timeout = Duration::from_secs(4);
    settings
}

fn conforms(checks: &str) {
    let suite = Suite::with_bulk(|| built_in("verbs", &settings()).unwrap());
    let report = suite.only(checks).time_limit(Duration::from_secs(120)).run();
    println!("\n{report}");
    assert!(report.passed());
    assert!(report.verdicts().all(|(_, verdict)| *verdict == Verdict::Passed));
}

fn refusal(name: &str, value: &str) -> String {
    let mut settings = settings();
    settings.set(name, value).unwrap();
    built_in("verbs", &settings).err().expect("it must not start").to_string()
}

fn a_missing_device_is_named() {
    let message = refusal("WEFT_VERBS_DEVICE", "absent0");
    let causes = ["Install libibverbs1", "no RDMA device", "absent0 names no port", "be opened"];
    assert!(causes.iter().any(|cause| message.contains(cause)), "{message}");
}

fn bad_settings_are_explained() {
    for (name, value) in
        [("WEFT_VERBS_GID", "first"), ("WEFT_VERBS_GID", "255"), ("WEFT_VERBS_MTU", "1500")]
    {
        let message = refusal(name, value);
        assert!(message.contains(name) && message.contains(value), "{message}");
    }
}
