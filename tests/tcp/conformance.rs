use weft::Settings;
use weft::conformance::{Suite, built_in};

#[test]
fn sockets() {
    let report = Suite::with_bulk(|| built_in("tcp", &Settings::default()).unwrap()).run();
    print!("{report}");
    assert!(report.passed(), "{report}");
}
