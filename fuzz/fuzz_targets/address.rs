//! An endpoint's address, and an IP backend's part of it. Nothing is looked up or called.
#![no_main]

mod private;

use private::{ip, support, transport};
use weft::endpoint::Address;

libfuzzer_sys::fuzz_target!(|text: &str| {
    match text.parse::<Address>() {
        Ok(address) => {
            assert_eq!(address.to_string().parse().as_ref(), Ok(&address), "{address:?}");
            let _ = address.port();
        }
        Err(error) => assert!(error.to_string().len() < 2000),
    }
    if let Some(written) = ip::address::Address::parse(text).map(|address| address.to_text()) {
        assert_eq!(ip::address::Address::parse(&written).unwrap().to_text(), written);
    }
});
