//! Who gets in: keys, builds, addresses and strangers.

use std::env;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener, UnixStream};
use std::process::{Command, Stdio};

use weft::endpoint::{Address, Endpoint, Error, Event, Filter, Peer};
use weft::transport::preamble::Preamble;
use weft::zerocopy::IntoBytes;

use crate::harness::{BACKENDS, LONG, MOMENT, builder, builder_on, isolated, timed_tests};

fn unix_address(name: &str) -> net::SocketAddr {
    net::SocketAddr::from_abstract_name(format!("weft-{name}")).unwrap()
}

/// Calls `server` and exchanges a long message, which must work. Gives each one's peer.
fn visit(client: &Endpoint, address: &Address, server: &Endpoint) -> (Peer, Peer) {
    let to_server = client.connect(address).unwrap();
    let send = client.start_send(to_server, 5, vec![3u8; LONG]);
    let receive = server.start_recv(Filter::ANY.tag(5), vec![0u8; LONG]);
    while !(send.is_done() & receive.is_done()) {}
    let (result, buffer) = receive.wait();
    assert!(send.wait().0.is_ok() && buffer == [3; LONG]);
    (to_server, result.unwrap().peer)
}

/// Calls `server`, which must fail. Gives the cause that the event and the send agree on.
fn refusal(client: &Endpoint, address: &Address, meanwhile: impl Fn()) -> String {
    let peer = client.connect(address).unwrap();
    let send = client.start_send(peer, 0, vec![1u8; LONG]);
    while !send.is_done() {
        meanwhile();
    }
    let mut events = std::iter::from_fn(|| client.try_event().unwrap());
    let cause = events.find_map(|event| match event {
        Event::Lost { peer: lost, cause, .. } if lost == peer => Some(cause),
        _ => None,
    });
    let cause = cause.expect("no event told of it");
    let (Err(Error::Lost { peer: lost, cause: why, .. }), buffer) = send.wait() else {
        panic!("the send did not report the loss");
    };
    assert!((lost, &why) == (peer, &cause) && buffer == vec![1; LONG]);
    cause.to_string()
}

timed_tests! {
    fn a_wrong_key_is_named_and_harms_nobody() {
        for backend in BACKENDS {
            let server = builder_on(backend).build().unwrap();
            let stranger = builder_on(backend).key("another").build().unwrap();
            let cause = refusal(&stranger, server.address(), || _ = server.progress());
            assert!(cause.contains("key"), "{backend}: {cause}");
            assert_eq!((server.try_event(), server.try_recv(Filter::ANY)), (Ok(None), Ok(None)));
            visit(&builder_on(backend).build().unwrap(), server.address(), &server);
        }
    }

    fn a_restart_at_the_same_port_is_a_new_peer() {
        let free_port = builder_on("tcp").build().unwrap().address().port().unwrap();
        let place = SocketAddr::from(([127, 0, 0, 1], free_port));
        let old = builder_on("tcp").listen(place).build().unwrap();
        let client = builder_on("tcp").build().unwrap();
        let (first, _) = visit(&client, &place.into(), &old);
        old.close().unwrap();
        assert_eq!(client.event(), Ok(Event::Left(first)));

        let new = builder_on("tcp").listen(place).build().unwrap();
        let by_name = format!("localhost:{}", place.port()).parse().unwrap();
        assert_ne!(visit(&client, &by_name, &new).0, first);
        assert_eq!(client.send(first, 0, b"late"), Err(Error::Left(first)));
        refusal(&client, old.address(), || _ = new.progress());
        assert_eq!(new.peers().len(), 1);
    }

    fn an_address_keeps_its_secret() {
        let address = builder_on("tcp").build().unwrap().address().clone();
        let text = address.to_string();
        let secret = text.split(|c: char| !c.is_ascii_hexdigit()).max_by_key(|word| word.len());
        let errors = [format!("{text};oops"), format!("{text} oops"), text.replace('=', ":")];
        let errors = errors.map(|text| text.parse::<Address>().unwrap_err().to_string());
        for shown in errors.into_iter().chain([format!("{address:?}")]) {
            assert!(!shown.contains(&secret.unwrap()[..8]), "{shown}");
        }
        assert_eq!(" [::1]:80\r\n".parse::<Address>().unwrap().port(), Some(80));
        assert!("node7".parse::<Address>().unwrap_err().to_string().contains("\"node7\""));
    }

    fn another_wire_version_is_named_to_the_caller() {
        let name = format!("test{}", std::process::id());
        let listener = UnixListener::bind_addr(&unix_address(&name)).unwrap();
        let future_release = std::thread::spawn(move || {
            let (mut socket, mut preamble) = (listener.accept().unwrap().0, [0; Preamble::LEN]);
            socket.read_exact(&mut preamble).unwrap();
            preamble[8] = 99;
            socket.write_all(&preamble).unwrap();
        });
        let address = format!("shm={name}").parse().unwrap();
        let cause = refusal(&builder().build().unwrap(), &address, || ());
        assert!(cause.contains("wire 99") && cause.contains(&Preamble::own().to_string()), "{cause}");
        future_release.join().unwrap();
    }

    fn strangers_on_the_unix_socket_are_dropped() {
        let server = builder_on("shm").connect_timeout(5 * MOMENT).build().unwrap();
        let text = server.address().to_string();
        let call = || UnixStream::connect_addr(&unix_address(text.split("shm=").nth(1).unwrap()));
        let mut other_wire = Preamble::own().as_bytes().to_vec();
        other_wire[8] = 99;
        let openings: [&[u8]; 3] = [b"", b"GET / HTTP/1.1\r\n\r\n", &other_wire];
        let strangers = std::thread::scope(|threads| {
            let strangers = openings.map(|opening| {
                threads.spawn(move || {
                    let (mut socket, mut answer) = (call().unwrap(), Vec::new());
                    socket.write_all(opening).unwrap();
                    socket.read_to_end(&mut answer).map(|_| answer).unwrap()
                })
            });
            while !strangers.iter().all(|stranger| stranger.is_finished()) {
                assert_eq!(server.event_timeout(MOMENT), Ok(None));
            }
            strangers.map(|stranger| stranger.join().unwrap())
        });
        assert!(strangers.iter().all(|answer| answer == Preamble::own().as_bytes()));
        visit(&builder_on("shm").build().unwrap(), server.address(), &server);
    }
}

#[test]
fn silent_callers_are_bounded_in_number() {
    isolated(|| {
        let server = builder_on("shm").build().unwrap();
        let text = server.address().to_string();
        let address = unix_address(text.split("shm=").nth(1).unwrap());
        let call = |_| (UnixStream::connect_addr(&address).unwrap(), server.progress()).0;
        let callers: Vec<UnixStream> = (0..300).map(call).collect();
        visit(&builder_on("shm").build().unwrap(), server.address(), &server);
        let is_held = |mut socket: &UnixStream| {
            socket.set_nonblocking(true).unwrap();
            socket.read_to_end(&mut Vec::new()).is_err()
        };
        assert!((1..=256).contains(&callers.iter().filter(|socket| is_held(socket)).count()));
    });
}

/// The other build is a copy of this program in which the fingerprint has been changed.
#[test]
fn builds_with_one_wire_version_interoperate() {
    isolated(|| {
        let preamble = Preamble::own().as_bytes().to_vec();
        let fingerprint = str::from_utf8(&preamble[12..28]).unwrap();
        if let Ok(parent) = env::var("TEST_PARENT") {
            let (backend, address) = parent.split_once(' ').unwrap();
            let endpoint = builder_on(backend).build().unwrap();
            let parent = endpoint.connect(&address.parse().unwrap()).unwrap();
            return endpoint.send(parent, 0, fingerprint.repeat(LONG).as_bytes()).unwrap();
        }
        let (directory, other) = (tempfile::tempdir().unwrap(), "0".repeat(16));
        let copy = directory.path().join("other-build");
        let mut patch = Command::new("sh");
        patch.args(["-c", r#"LC_ALL=C sed "s/$1/$2/g" "$3" >"$4" && chmod +x "$4""#, "sh"]);
        patch.args([fingerprint, &other]).arg(env::current_exe().unwrap()).arg(&copy);
        assert!(patch.status().unwrap().success());
        for backend in BACKENDS {
            let endpoint = builder_on(backend).build().unwrap();
            let mut command = Command::new(&copy);
            command.env("TEST_PARENT", format!("{backend} {}", endpoint.address()));
            let mut child =
                command.args(env::args().skip(1)).stdout(Stdio::null()).spawn().unwrap();
            assert!(*endpoint.recv(Filter::ANY).unwrap() == *other.repeat(LONG).as_bytes());
            while child.try_wait().unwrap().is_none() {
                endpoint.event_timeout(MOMENT).unwrap();
            }
            assert!(child.wait().unwrap().success());
        }
    });
}
