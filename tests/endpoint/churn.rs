//! Ten thousand endpoints come and go, and the one that stays does not grow.

use std::env;
use std::process::{Command, Stdio};

use weft::endpoint::{Endpoint, Error, Event, Filter, Peer};

use crate::harness::{BACKENDS, builder, builder_on, isolated};
use crate::processes::footprint;

const PROCESSES: usize = 40;
/// In each process. The last is killed in mid-transfer.
const ENDPOINTS: usize = 250;
const AT_ONCE: usize = 16;
/// Far more than the kernel buffers, or than one step moves.
const HUGE: usize = 1 << 30;
const VISIT: u64 = 0;
const DOOMED: u64 = 1;

fn visit_until_killed(parent: &str) {
    let (backend, address) = parent.split_once(' ').unwrap();
    let call = || {
        let endpoint = builder_on(backend).build().unwrap();
        let server = endpoint.connect(&address.parse().unwrap()).unwrap();
        (endpoint, server)
    };
    let visit = |number: usize| {
        let (endpoint, server) = call();
        endpoint.send(server, VISIT, &[number]).unwrap();
        assert_eq!(endpoint.recv(server).unwrap().value(), Some(number));
    };
    std::thread::scope(|threads| {
        for first in 1..=AT_ONCE {
            threads.spawn(move || (first..ENDPOINTS).step_by(AT_ONCE).for_each(visit));
        }
    });
    let (endpoint, server) = call();
    let send = endpoint.start_send(server, DOOMED, vec![0u8; HUGE]);
    while send.transferred() == 0 {
        send.is_done_within(std::time::Duration::from_micros(100));
    }
    endpoint.send(server, VISIT, b"now").unwrap();
    let _ = std::io::stdin().read_line(&mut String::new());
}

fn next_to_join(server: &Endpoint) -> Peer {
    let event = server.event();
    let Ok(Event::Joined(peer)) = event else { panic!("{event:?} came in place of a join") };
    peer
}

fn serve_one_process(server: &Endpoint, backend: &str) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(env::args().skip(1)).env("TEST_PARENT", format!("{backend} {}", server.address()));
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    for _ in 1..ENDPOINTS {
        let message = server.recv(Filter::ANY.tag(VISIT)).unwrap();
        server.send(message.peer(), VISIT, &message).unwrap();
    }
    let doomed = server.probe(Filter::ANY.tag(DOOMED)).unwrap().peer;
    assert_eq!(server.backend(doomed), Some(backend));
    let receive = server.start_recv(doomed, vec![0u8; HUGE]);
    server.recv(doomed).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    let (result, buffer) = receive.wait();
    assert!(matches!(result, Err(Error::Lost { .. })) && buffer.len() == HUGE, "{result:?}");
    assert!(matches!(server.try_recv(Filter::ANY), Err(Error::Lost { .. })));

    let (mut joined, mut left, mut lost) = (vec![next_to_join(server)], vec![], vec![]);
    while left.len() + lost.len() < ENDPOINTS {
        match server.event().unwrap() {
            Event::Joined(peer) => joined.push(peer),
            Event::Left(peer) => left.push(peer),
            Event::Lost { peer, .. } => lost.push(peer),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!((joined.len(), lost, server.peers()), (ENDPOINTS, vec![doomed], vec![]));
}

#[test]
fn ten_thousand_joins_and_leaves_leave_memory_and_descriptors_flat() {
    isolated(|| {
        if let Ok(parent) = env::var("TEST_PARENT") {
            return visit_until_killed(&parent);
        }
        let server = builder().key("the tests' key").listen(([127, 0, 0, 1], 0).into());
        let server = server.build().unwrap();
        let serve = |count| (0..count).for_each(|n| serve_one_process(&server, BACKENDS[n % 2]));
        serve(4);
        let before = footprint();
        serve(PROCESSES);
        let after = footprint();
        println!("descriptors, mappings and KiB: {before:?}, then {after:?}");
        assert_eq!((after.0, after.1), (before.0, before.1));
        // That is 26 bytes for each endpoint.
        assert!(after.2 < before.2 + 256, "{before:?} grew to {after:?}");
    })
    .inspect(|output| println!("{output}"));
}
