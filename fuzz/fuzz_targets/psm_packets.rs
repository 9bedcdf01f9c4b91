//! The psm backend's packets, and the wrapping numbers in them.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/psm/protocol/packet.rs"]
mod packet;

use packet::{Kind, MAX_RANGES, Packet, to_position, to_sequence};
use zerocopy::IntoBytes;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(packet) = Packet::parse(bytes) else { return };
    assert_eq!([packet.head.as_bytes(), packet.body].concat(), bytes);
    assert_eq!(packet.kind as u16, packet.head.kind);
    assert_eq!(packet.body.len(), 4 * usize::from(packet.head.dwords));
    assert!(packet.kind != Kind::Ack || packet.ranges().count() <= MAX_RANGES);
    let near = 4 * ((1 << 32) + (packet.head.token >> 32));
    for sequence in packet.ranges().flatten().chain([packet.head.sequence, packet.head.ack]) {
        let position = to_position(sequence, near);
        assert_eq!(to_sequence(position), sequence);
        assert!(position.abs_diff(near) <= 4 << 31);
    }
});
