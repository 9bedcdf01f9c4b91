//! A line of PMI, from a launcher or from a rank, and the values in it.
#![no_main]

use weft::boot::mapping::is_one_host;
use weft::boot::wire::{Message, escape, unescape};

libfuzzer_sys::fuzz_target!(|line: &[u8]| {
    let message = Message::parse(line);
    assert_eq!(Message::parse(&message.to_line()), message);
    let value = message.field("value").unwrap_or(message.command());
    if let Some(text) = unescape(value) {
        let again = Message::parse(&Message::new("put").with("value", escape(&text)).to_line());
        assert_eq!(again.field("value").and_then(unescape), Some(text));
    }
    let _ = is_one_host(value, message.number("size").unwrap_or(4));
});
