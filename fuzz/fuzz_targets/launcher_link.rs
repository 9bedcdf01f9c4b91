//! The stream between the launcher and its helper on another host, in both directions.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/bin/weft/run/link.rs"]
mod link;

use link::{Inbox, Order, Report};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn read<T: DeserializeOwned + Serialize + PartialEq>(mut inbox: Inbox) {
    while let Ok(Some((message, _))) = inbox.take::<T>() {
        let json = serde_json::to_vec(&message).unwrap();
        assert!(serde_json::from_slice::<T>(&json).unwrap() == message);
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut greeted = Inbox::from(bytes.to_vec());
    if let Ok(Some(_)) = greeted.take_preamble() {
        read::<Report>(greeted);
    }
    // As it comes, and with lengths that let the fuzzer get at the JSON.
    let framed = [&(bytes.len() as u64).to_le_bytes(), bytes].concat();
    for stream in [bytes, &framed] {
        read::<Order>(stream.to_vec().into());
        read::<Report>(stream.to_vec().into());
    }
});
