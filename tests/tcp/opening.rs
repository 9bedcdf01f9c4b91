use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use weft::Settings;
use weft::conformance::built_in;

use crate::harness::{Side, settings, until};

#[test]
fn strangers_get_no_link_and_no_answer_and_keep_nobody_out() {
    let (mut a, mut b) = (Side::new(&[]), Side::new(&[]));
    let mut garbage = TcpStream::connect(b.socket()).unwrap();
    garbage.write_all(b"GET / HTTP/1.1\r\n\r\n").unwrap();
    let mut silent: Vec<_> = (0..200).map(|_| TcpStream::connect(b.socket()).unwrap()).collect();
    let address = b.tcp.profile().address;
    a.call(&mut b, &address);
    assert_eq!(b.log.opened.len(), 1);
    for stranger in [&mut garbage, &mut silent[0]] {
        stranger.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
        assert_eq!(stranger.read(&mut [0; 8]).unwrap(), 0);
    }
}

#[test]
fn only_the_handshake_picks_among_addresses() {
    let (mut a, mut b, mut other) = (Side::new(&[]), Side::new(&[]), Side::new(&[]));
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = b.address_at(&[mute.local_addr().unwrap(), other.socket(), b.socket()]);
    let link = a.tcp.connect(&address).unwrap();
    until(&mut a, &mut b, |a, _| {
        other.poll();
        a.send(link, 8).is_some()
    });
    assert_eq!((b.log.opened.len(), other.log.opened.len()), (1, 0));
}

#[test]
fn a_wrong_address_is_named_and_the_token_is_not() {
    let (mut a, b, mut other) = (Side::new(&[]), Side::new(&[]), Side::new(&[]));
    let address = b.address_at(&[other.socket()]);
    a.tcp.connect(&address).unwrap();
    until(&mut a, &mut other, |a, _| !a.log.closed.is_empty());
    let cause = &a.log.closed[0];
    assert!(cause.contains(&format!("{} belongs to another endpoint", other.socket())), "{cause}");
    assert!(!cause.contains(address.rsplit('/').next().unwrap()), "{cause}");
    let keyless = a.tcp.connect(&b.socket().to_string()).unwrap_err().to_string();
    assert!(keyless.contains("only with a key"), "{keyless}");
}

#[test]
fn bad_settings_are_named() {
    for (name, value) in
        [("WEFT_TCP_PORTS", "9-3"), ("WEFT_IFACE", "10.0.0.0/33"), ("WEFT_TCP_DRIVER", "fast")]
    {
        assert!(Settings::default().set(name, value).is_err(), "{name}");
    }
    let failure = |values| built_in("tcp", &settings(values)).err().unwrap().to_string();
    assert!(failure(&[("WEFT_IFACE", "nonesuch0")]).contains("lo 127.0.0.1/8"));
    let taken = Side::new(&[("WEFT_IFACE", "127.0.0.0/8")]);
    let port = taken.socket().port().to_string();
    assert!(failure(&[("WEFT_TCP_PORTS", &port)]).contains("is taken"));
}
