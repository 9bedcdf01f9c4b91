use weft::conformance::{Suite, built_in};

use crate::harness::settings;

fn conforms(driver: &str) {
    let settings = settings(&[("WEFT_TCP_DRIVER", driver)]);
    let report = Suite::with_bulk(move || built_in("tcp", &settings).unwrap()).run();
    print!("{report}");
    assert!(report.passed(), "{report}");
}

#[test]
fn sockets() {
    conforms("sockets");
}

#[test]
fn uring() {
    match built_in("tcp", &settings(&[("WEFT_TCP_DRIVER", "uring")])) {
        Ok(_) => conforms("uring"),
        Err(error) => {
            assert!(error.to_string().contains("unset WEFT_TCP_DRIVER"), "{error}");
            eprintln!("not tested: {error}");
        }
    }
}
