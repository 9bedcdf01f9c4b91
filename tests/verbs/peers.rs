//! Endpoints on verbs alone, in threads and in processes.

use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{env, thread};

use rustix::process::{Resource, Rlimit, setrlimit};
use rustix::thread::{CapabilitySet, capabilities, set_capabilities};
use weft::conformance::built_in;
use weft::endpoint::{Builder, Endpoint, Error, Filter, Peer};

use crate::spy::{Seen, Spy};
use crate::{registrations, settings};

const PATIENCE: Duration = Duration::from_secs(60);
/// Soft-RoCE's largest message, which it does not enforce.
const MAX_MESSAGE: usize = 8 << 20;

/// Whether this process was started for a part in a test, which it has now played.
pub fn play_part() -> bool {
    match env::var("VERBS_TEST_PART").unwrap_or_default().split_once(' ') {
        Some(("echo", address)) => echo(address),
        Some(("limit", kib)) => under_limit(kib.parse().unwrap()),
        Some(("registrations", "unlimited")) => registrations::unlimited(),
        Some(("registrations", "limited")) => registrations::limited(),
        _ => return false,
    }
    true
}

/// It is killed with this value.
pub struct Process(Child);

impl Process {
    pub fn succeeds(mut self) -> bool {
        self.0.wait().unwrap().success()
    }

    pub fn start(part: String) -> Self {
        let mut command = Command::new(env::current_exe().unwrap());
        Self(command.env("VERBS_TEST_PART", part).stdin(Stdio::null()).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn builder() -> Builder {
    Endpoint::builder().settings(settings())
}

/// Sends a message between two endpoints, checks it, and says how it went.
fn transfer(len: usize) -> Seen {
    let seen = Arc::new(Mutex::new(Seen::default()));
    let [sender, receiver] = [(); 2].map(|()| {
        let spy = Spy(built_in("verbs", &settings()).unwrap(), Arc::clone(&seen));
        builder().bulk_transport(spy).build().unwrap()
    });
    // Its length is odd, so a piece in the wrong place would show.
    let block: Vec<u8> = (0..65_521u32).map(|index| (index % 251) as u8).collect();
    let mut message = block.repeat(len.div_ceil(block.len()));
    message.truncate(len);
    let mut arrived = vec![0u8; len];
    let peer = sender.connect(receiver.address()).unwrap();
    thread::scope(|threads| {
        threads.spawn(move || sender.send(peer, 1, &message).unwrap());
        receiver.recv_into(Filter::ANY, &mut arrived).unwrap();
        drop(receiver);
    });
    assert!(arrived.chunks(block.len()).all(|part| *part == block[..part.len()]));
    std::mem::take(&mut *seen.lock().unwrap())
}

pub fn long_message() {
    let size = env::var("VERBS_TEST_BYTES").ok();
    let len = size.map_or(256 << 20, |text| weft::parse_size(&text).unwrap() as usize) + 3;
    let seen = transfer(len);
    assert!(seen.read >= len - 3 && seen.framed < len / 1000, "{seen:?}");
    assert!(seen.longest_read <= MAX_MESSAGE && seen.warnings.is_empty(), "{seen:?}");
}

pub fn low_memory_limit() {
    for kib in [64, 1024, 8192] {
        assert!(Process::start(format!("limit {kib}")).succeeds(), "{kib} KiB");
    }
}

pub fn limit_locked_memory(bytes: Option<u64>) {
    setrlimit(Resource::Memlock, Rlimit { current: bytes, maximum: bytes }).unwrap();
    let mut powers = capabilities(None).unwrap();
    powers.effective.remove(CapabilitySet::IPC_LOCK);
    set_capabilities(None, powers).unwrap();
}

fn under_limit(kib: u64) {
    limit_locked_memory(Some(kib << 10));
    let advises = |text: &str| text.contains("ulimit -l") && text.contains(&format!("{kib} KiB"));
    if kib == 64 {
        let message = builder().build().expect_err("its buffers cannot fit").to_string();
        return assert!(advises(&message), "{message}");
    }
    // The two endpoints share the limit, which leaves too little for the pieces of both.
    let seen = transfer((8 << 20) + 3);
    assert!(seen.framed > 64 << 10, "{seen:?}");
    assert!(matches!(&seen.warnings[..], [only] if advises(only)), "{seen:?}");
}

fn echo(address: &str) {
    let endpoint = builder().build().unwrap();
    let peer = endpoint.connect(&address.parse().unwrap()).unwrap();
    endpoint.send::<u8>(peer, 0, &[]).unwrap();
    while let Ok(message) = endpoint.recv(peer) {
        endpoint.send(peer, 0, &message.into_bytes()).unwrap();
    }
}

fn assert_lost<T: std::fmt::Debug>(result: Result<T, Error>, who: Peer) {
    assert!(matches!(result, Err(Error::Lost { peer, .. }) if peer == who), "{result:?}");
}

pub fn killed_peer() {
    let endpoint = builder().build().unwrap();
    let [(first, idle), (second, sent_to), (_third, survivor)] = [(); 3].map(|()| {
        let process = Process::start(format!("echo {}", endpoint.address()));
        (process, endpoint.recv_timeout(Filter::ANY, PATIENCE).unwrap().unwrap().peer())
    });
    drop(first);
    assert_lost(endpoint.recv_timeout(idle, PATIENCE), idle);
    drop(second);
    let long = vec![7u8; 1 << 20];
    assert_lost(endpoint.send(sent_to, 0, &long), sent_to);
    endpoint.send(survivor, 0, &long).unwrap();
    assert!(endpoint.recv_timeout(survivor, PATIENCE).unwrap().unwrap().into_bytes() == long);
}

/// The callee stays outside the library for longer than either timeout.
pub fn busy_peer() {
    let [caller, callee] = [(); 2].map(|()| builder().build().unwrap());
    let peer = caller.connect(callee.address()).unwrap();
    thread::scope(|threads| {
        threads.spawn(move || {
            thread::sleep(settings().peer_timeout + Duration::from_secs(2));
            let message = callee.recv_timeout(Filter::ANY, PATIENCE).unwrap().unwrap();
            callee.send(message.peer(), 0, &[2u8]).unwrap();
        });
        caller.send(peer, 0, &[1u8]).unwrap();
        assert_eq!(caller.recv_timeout(peer, PATIENCE).unwrap().unwrap().into_bytes(), [2]);
    });
}

pub fn wrong_secrets() {
    let callee = builder().key("right").build().unwrap();
    let failure = |key: &str, address: &str| {
        let caller = builder().key(key).build().unwrap();
        let peer = caller.connect(&address.parse().unwrap());
        peer.and_then(|peer| caller.recv_timeout(peer, PATIENCE)).unwrap_err().to_string()
    };
    let address = callee.address().to_string();
    let message = failure("wrong", &address);
    assert!(message.contains("its key differs"), "{message}");
    let (place, token) = address.rsplit_once('/').unwrap();
    let message = failure("right", &format!("{place}/{}{}", "0".repeat(64), &token[64..]));
    assert!(message.contains("nothing answered"), "{message}");
    assert_eq!(callee.try_event().unwrap(), None);
}
