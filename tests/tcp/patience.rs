//! A peer that computes is not polled. That must never look like a fault.

use weft::transport::{Departure, Read, Region};

use crate::harness::{Side, until};

const HASTY: &[(&str, &str)] = &[("WEFT_CONNECT_TIMEOUT", "200ms"), ("WEFT_PEER_TIMEOUT", "1s")];

#[test]
fn either_side_may_compute_at_each_step_of_the_handshake() {
    let (mut a, mut b) = (Side::new(HASTY), Side::new(HASTY));
    let link = a.tcp.connect(&b.tcp.profile().address).unwrap();
    // The caller has not knocked, so it is dropped as a stranger and must redial.
    b.poll_for(700);
    for millis in [2500, 400, 400] {
        a.poll_for(millis);
        b.poll_for(400);
    }
    until(&mut a, &mut b, |a, _| a.send(link, 8).is_some());
    until(&mut a, &mut b, |_, b| b.log.frames == 1);
    assert_eq!([a.log.closed, b.log.closed].concat(), [""; 0]);
}

#[test]
fn full_buffers_outlast_every_timeout_and_a_close() {
    let (mut a, mut b) = (Side::new(HASTY), Side::new(HASTY));
    let address = b.tcp.profile().address;
    let (link, mut gone) = (a.call(&mut b, &address), 1);
    while let Some(departure) = a.send(link, 60_000) {
        gone += u64::from(departure == Departure::Gone);
    }
    a.poll_for(4000);
    assert_eq!(a.log.closed, [""; 0]);
    a.tcp.disconnect(link);
    b.send(b.log.opened[0], 8).unwrap();
    until(&mut a, &mut b, |_, b| !b.log.closed.is_empty());
    assert_eq!(b.log.frames, gone + a.log.departed);
}

#[test]
fn a_region_revoked_in_mid_piece_fails_its_read_and_spares_the_link() {
    let (mut source, mut sink) = (vec![1u8; 2 << 20], vec![0u8; 2 << 20]);
    let region = |bytes: &mut [u8]| Region {
        address: bytes.as_mut_ptr().expose_provenance(),
        len: bytes.len(),
    };
    let (mut a, mut b) = (Side::new(&[]), Side::new(&[]));
    let address = b.tcp.profile().address;
    let link = a.call(&mut b, &address);
    // SAFETY: both buffers outlive the backends, and are touched only once given back.
    let key = unsafe {
        let key = a.tcp.expose(link, region(&mut source)).unwrap();
        b.tcp.read(b.log.opened[0], Read { id: 0, key, destination: region(&mut sink) }).unwrap();
        key
    };
    a.poll_for(100);
    a.tcp.revoke(link, &key);
    source.fill(2);
    a.send(link, 8).unwrap();
    until(&mut a, &mut b, |_, b| b.log.frames == 2 && !b.log.reads.is_empty());
    assert_eq!(b.log.reads, [false]);
    assert!(sink[0] == 1 && !sink.contains(&2));
}
