//! The psm backend, on loopback.

mod network;
mod processes;

use weft::Settings;
use weft::conformance::{Suite, built_in};

#[test]
fn conforms() {
    let report = Suite::new(|| built_in("psm", &Settings::default()).unwrap()).run();
    print!("{report}");
    assert!(report.passed(), "{report}");
}
