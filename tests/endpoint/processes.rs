//! Peers that are real processes, and are killed.

use std::process::{Child, Command, Stdio};
use std::{env, fs};

use weft::endpoint::{Endpoint, Error, Event, Filter, Peer, Refusal};

use crate::harness::{MOMENT, builder, isolated};

/// Far more than one step moves, and too much for glibc to keep once it is freed.
const HUGE: usize = 48 << 20;
/// What a tag asks of a child.
const ECHO: u64 = 0;
const SEND_HUGE: u64 = 1;
const RECEIVE_HUGE: u64 = 2;

fn endpoint(single_copy: &str) -> Endpoint {
    builder().set("WEFT_SHM_SINGLE_COPY", single_copy).build().unwrap()
}

/// In a child, serves its parent until one of them ends.
fn serve_if_child() {
    let Ok(address) = env::var("TEST_PARENT") else { return };
    let endpoint = endpoint("on");
    let parent = endpoint.connect(&address.parse().unwrap()).unwrap();
    endpoint.send(parent, ECHO, b"here").unwrap();
    while let Ok(message) = endpoint.recv(parent) {
        let _stalled = match message.tag() {
            ECHO => {
                endpoint.send(parent, ECHO, &message).unwrap();
                continue;
            }
            SEND_HUGE => endpoint.start_send(parent, SEND_HUGE, vec![0u8; HUGE]),
            _ => {
                endpoint.probe(parent).unwrap();
                endpoint.start_recv(parent, vec![0u8; HUGE])
            }
        };
        // It stops in mid-transfer, so that the transfer cannot end before the kill.
        endpoint.send(parent, ECHO, b"started").unwrap();
        let _ = std::io::stdin().read_line(&mut String::new());
        break;
    }
    std::process::exit(0);
}

struct Worker {
    process: Child,
    peer: Peer,
}

impl Worker {
    fn start(endpoint: &Endpoint) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(env::args_os().skip(1)).env("TEST_PARENT", endpoint.address().to_string());
        let process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        let peer = endpoint.recv(Filter::ANY).unwrap().peer();
        assert_eq!(endpoint.event(), Ok(Event::Joined(peer)));
        Self { process, peer }
    }

    /// Kills it while `wait` is blocked, and checks that this ends the wait.
    fn kill_during(mut self, endpoint: &Endpoint, wait: impl FnOnce() -> Result<(), Error>) {
        let result = std::thread::scope(|threads| {
            threads.spawn(|| {
                std::thread::sleep(MOMENT / 4);
                self.process.kill().unwrap();
            });
            wait()
        });
        assert!(matches!(result, Err(Error::Lost { peer, .. }) if peer == self.peer), "{result:?}");
        assert!(matches!(endpoint.event(), Ok(Event::Lost { peer, .. }) if peer == self.peer));
        assert_eq!(endpoint.send(self.peer, ECHO, b"late"), result);
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

fn kill_in_every_state(endpoint: &Endpoint, single_copy: bool) {
    let idle = Worker::start(endpoint);
    idle.kill_during(endpoint, || endpoint.recv(Filter::ANY).map(drop));
    let idle = Worker::start(endpoint);
    idle.kill_during(endpoint, || endpoint.recv_into(Filter::ANY, &mut [0u8]).map(drop));
    assert_eq!(endpoint.try_recv(Filter::ANY), Ok(None), "a loss is reported once");

    let mut sender = Worker::start(endpoint);
    endpoint.send::<u8>(sender.peer, SEND_HUGE, &[]).unwrap();
    endpoint.recv(Filter::from(sender.peer).tag(ECHO)).unwrap();
    let receive = endpoint.start_recv(sender.peer, vec![0u8; HUGE]);
    assert!(!receive.is_done());
    if single_copy {
        // The rest could be read without its help.
        sender.process.kill().unwrap();
        sender.process.wait().unwrap();
    }
    sender.kill_during(endpoint, || {
        let (result, buffer) = receive.wait();
        assert_eq!(buffer.len(), HUGE);
        result.map(drop)
    });
    assert!(matches!(endpoint.try_recv(Filter::ANY), Err(Error::Lost { .. })));

    let receiver = Worker::start(endpoint);
    endpoint.send::<u8>(receiver.peer, RECEIVE_HUGE, &[]).unwrap();
    let send = endpoint.start_send(receiver.peer, 0, vec![0u8; HUGE]);
    endpoint.recv(receiver.peer).unwrap();
    receiver.kill_during(endpoint, || send.wait().0.map(drop));
    assert!(matches!(endpoint.try_recv(Filter::ANY), Err(Error::Lost { .. })));
}

/// Open descriptors, shared mappings, and resident memory in KiB.
pub fn footprint() -> (usize, usize, usize) {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap();
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().count();
    (descriptors, maps.matches("/memfd:").count(), resident.parse().unwrap())
}

#[test]
fn killed_peers_fail_only_their_own_operations_and_leave_nothing_behind() {
    isolated(|| {
        serve_if_child();
        let at_first = footprint();
        for single_copy in ["on", "off"] {
            let endpoint = endpoint(single_copy);
            let bystander = Worker::start(&endpoint);
            kill_in_every_state(&endpoint, single_copy == "on");
            let before = footprint();
            for round in 0..3u8 {
                kill_in_every_state(&endpoint, single_copy == "on");
                endpoint.send(bystander.peer, ECHO, &[round; 70_000]).unwrap();
                assert!(*endpoint.recv(Filter::ANY).unwrap() == [round; 70_000]);
            }
            let after = footprint();
            assert_eq!(endpoint.peers(), [bystander.peer]);
            // An endpoint opens two descriptors when it first sleeps, which may be this late.
            assert!([before.0, before.0 + 2].contains(&after.0), "{before:?} grew to {after:?}");
            assert_eq!(after.1, before.1);
            assert!(after.2 < before.2 + 2048, "{before:?} grew to {after:?}");
        }
        assert_eq!((footprint().0, footprint().1), (at_first.0, at_first.1));
    });
}

#[test]
fn a_message_that_memory_cannot_hold_is_an_error() {
    isolated(|| {
        use rustix::process::{Resource, Rlimit, setrlimit};

        let endpoint = endpoint("on");
        let me = endpoint.connect(endpoint.address()).unwrap();
        let send = endpoint.start_send(me, 0, vec![0u8; 1 << 30]);
        setrlimit(Resource::Data, Rlimit { current: Some(3 << 29), maximum: Some(3 << 29) })
            .unwrap();
        assert!(matches!(endpoint.recv(me), Err(Error::OutOfMemory(lost)) if lost.len == 1 << 30));
        assert!(matches!(send.wait().0, Err(Error::Refused { reason: Refusal::OutOfMemory, .. })));
    });
}
