//! Peers in other processes, which are this program again with a role.

use std::process::{Child, Command};
use std::time::Duration;

use weft::Endpoint;
use weft::endpoint::{Error, Filter, Peer};

use crate::start;

pub const ROLE: &str = "PSM2_TEST_ROLE";
const ADDRESS: &str = "PSM2_TEST_ADDRESS";
const LONG: usize = (64 << 20) + 3;
const PATIENCE: Duration = Duration::from_secs(30);

fn pattern(len: usize) -> Vec<u8> {
    let mut bytes = (0..=250).collect::<Vec<u8>>().repeat(len.div_ceil(251));
    bytes.truncate(len);
    bytes
}

pub fn play(role: &str) {
    if role == "unloadable" {
        let error = start().unwrap_err().to_string();
        return assert!(error.contains("libpsm2 cannot be loaded"), "{error}");
    }
    let before = traits();
    let endpoint = start().unwrap();
    let peer = endpoint.connect(&std::env::var(ADDRESS).unwrap().parse().unwrap()).unwrap();
    endpoint.send(peer, 0, b"here").unwrap();
    let die_once_moving = |transferred: &dyn Fn() -> bool| {
        while !transferred() {
            endpoint.progress();
        }
        rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL)
    };
    match role {
        "stall" => std::thread::sleep(PATIENCE),
        "send" => {
            let request = endpoint.start_send(peer, 1, pattern(LONG));
            die_once_moving(&|| request.transferred() > 0).unwrap();
        }
        "receive" => {
            let request = endpoint.start_recv(peer, vec![0u8; LONG]);
            die_once_moving(&|| request.transferred() > 0).unwrap();
        }
        _ => {
            if role == "busy" {
                std::thread::sleep(Duration::from_secs(3));
            }
            while let Ok(message) = endpoint.recv(peer) {
                endpoint.send(peer, 1, &message.values::<u8>().unwrap()).unwrap();
            }
            assert_eq!(traits(), before);
        }
    }
}

/// Affinity, the number of threads, and every signal's handler.
fn traits() -> (Vec<String>, Vec<usize>) {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let wanted = ["Threads:", "Cpus_allowed:", "SigBlk:"];
    let lines = status.lines().filter(|line| wanted.iter().any(|name| line.starts_with(name)));
    let lines: Vec<_> = lines.map(str::to_owned).collect();
    assert_eq!(lines.len(), wanted.len());
    // SAFETY: zeros are a valid action, and with no new action the call only reads.
    let handler = |signal| unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    };
    (lines, (1..32).map(handler).collect())
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn command(role: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env(ROLE, role);
    command
}

fn join(endpoint: &Endpoint, role: &str) -> (Process, Peer) {
    let address = endpoint.address().to_string();
    let process = Process(command(role).env(ADDRESS, address).spawn().unwrap());
    let peer = endpoint.recv_timeout(Filter::ANY, PATIENCE).unwrap().unwrap().peer();
    assert_eq!(endpoint.backend(peer), Some("psm2"));
    (process, peer)
}

/// Exchanges messages with an echoing peer, and then has it end well.
fn finish(endpoint: &Endpoint, (mut process, peer): (Process, Peer)) {
    for len in [0, 1, 8127, 8129, 65_537, (5 << 20) + 3] {
        endpoint.send(peer, 1, &pattern(len)).unwrap();
        let echo = endpoint.recv_timeout(peer, PATIENCE).unwrap().unwrap();
        assert!(echo.values::<u8>().unwrap() == pattern(len), "{len} bytes came back wrong");
    }
    endpoint.close().unwrap();
    assert!(process.0.wait().unwrap().success());
}

pub fn broken_library() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("libpsm2.so.2"), "").unwrap();
    let status = command("unloadable").env("LD_LIBRARY_PATH", directory.path()).status();
    assert!(status.unwrap().success());
}

/// The echoing peer checks itself. It would inherit a narrowed affinity, so that is checked here.
pub fn left_as_it_was() {
    let affinity = || rustix::thread::sched_getaffinity(None).unwrap();
    let before = affinity();
    let endpoint = start().unwrap();
    assert_eq!(affinity(), before);
    finish(&endpoint, join(&endpoint, "echo"));
}

pub fn busy() {
    let builder = Endpoint::builder().settings(crate::settings());
    let endpoint = builder.peer_timeout(Duration::from_secs(2)).build().unwrap();
    finish(&endpoint, join(&endpoint, "busy"));
}

/// `meet` must end in the loss of a peer with this role, and another peer must still work.
fn survives(role: &str, meet: impl FnOnce(&Endpoint, &mut Child, Peer) -> Error) {
    let endpoint = start().unwrap();
    let survivor = join(&endpoint, "echo");
    let (mut victim, peer) = join(&endpoint, role);
    let error = meet(&endpoint, &mut victim.0, peer);
    assert!(matches!(error, Error::Lost { peer: lost, .. } if lost == peer), "{error}");
    finish(&endpoint, survivor);
}

pub fn killed_when_idle() {
    survives("stall", |endpoint, victim, peer| {
        victim.kill().unwrap();
        endpoint.recv_timeout(peer, PATIENCE).unwrap_err()
    });
}

/// More is sent than the library's queue holds, so this hangs without the backend's credits.
pub fn killed_under_a_flood() {
    survives("stall", |endpoint, victim, peer| {
        let _sends: Vec<_> = (0..3000).map(|_| endpoint.start_send(peer, 1, pattern(64))).collect();
        victim.kill().unwrap();
        endpoint.send(peer, 1, &pattern(1 << 20)).unwrap_err()
    });
}

pub fn killed_while_sending() {
    survives("send", |endpoint, _, peer| endpoint.recv(peer).unwrap_err());
}

pub fn killed_while_receiving() {
    survives("receive", |endpoint, _, peer| endpoint.send(peer, 1, &pattern(LONG)).unwrap_err());
}
