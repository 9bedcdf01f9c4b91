//! Peers that are real processes, and are killed.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use weft::Settings;
use weft::endpoint::{Endpoint, Error, Filter};

const NAME: &str = "processes::a_killed_peer_is_an_error_and_the_others_go_on";

fn endpoint() -> Endpoint {
    Endpoint::builder().settings(Settings::default()).set("WEFT_TRANSPORT", "psm").build().unwrap()
}

#[test]
fn a_killed_peer_is_an_error_and_the_others_go_on() {
    let endpoint = endpoint();
    if let Ok(address) = env::var("TEST_PARENT") {
        let parent = endpoint.connect(&address.parse().unwrap()).unwrap();
        endpoint.send(parent, 0, b"here").unwrap();
        while let Ok(message) = endpoint.recv(parent) {
            endpoint.send(parent, 0, &message).unwrap();
        }
        return;
    }
    let [idle, receiving, (mut process, bystander)] = [(); 3].map(|()| {
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--exact", NAME]).env("TEST_PARENT", endpoint.address().to_string());
        (command.stdout(Stdio::null()).spawn().unwrap(), endpoint.recv(Filter::ANY).unwrap().peer())
    });
    let (long, start) = (vec![7u8; 3 << 20], Instant::now());
    for ((mut process, victim), sends) in [(idle, false), (receiving, true)] {
        process.kill().unwrap();
        process.wait().unwrap();
        let result =
            if sends { endpoint.send(victim, 0, &long) } else { endpoint.recv(victim).map(drop) };
        assert!(matches!(result, Err(Error::Lost { peer, .. }) if peer == victim), "{result:?}");
        endpoint.send(bystander, 0, &long).unwrap();
        assert!(*endpoint.recv(bystander).unwrap() == *long);
    }
    assert!(start.elapsed() < Duration::from_secs(20), "only the peer timeout noticed");
    drop(endpoint);
    assert!(process.wait().unwrap().success());
}

#[test]
fn the_timer_thread_is_named_and_takes_no_signals() {
    let _endpoint = endpoint();
    let find = |_| {
        thread::sleep(Duration::from_millis(10));
        let tasks = fs::read_dir("/proc/self/task").unwrap().flatten();
        let mut all = tasks.filter_map(|task| fs::read_to_string(task.path().join("status")).ok());
        all.find(|status| {
            status.starts_with("Name:\tweft-psm\n") && !status.contains("Threads:\t0")
        })
    };
    let status = (0..1000).find_map(find).unwrap();
    let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
    let blocked = u64::from_str_radix(blocked, 16).unwrap();
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGALRM, libc::SIGUSR1, libc::SIGPROF] {
        assert_eq!(blocked >> (signal - 1) & 1, 1, "{status}");
    }
}
