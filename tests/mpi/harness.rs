//! Runs a test as a job: the launcher starts this binary again, with only that test selected.

use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use weft::mpi::{Communicator, Error, ErrorClass, Mpi, Result};

const TIME_LIMIT: Duration = Duration::from_secs(120);
const FINISHED: &str = "<this rank has finished>";

/// Too long to be sent before its receive is posted.
pub const LARGE: usize = 1 << 20;

pub fn is_rank() -> bool {
    std::env::var_os("MPI_TEST_RANK").is_some()
}

/// Runs the current test in each of `ranks` processes.
pub fn launch(ranks: u32) -> Output {
    launch_with(&[], ranks)
}

/// Like [`launch`], with options for the launcher.
pub fn launch_with(options: &[&str], ranks: u32) -> Output {
    let test = thread::current().name().unwrap().to_owned();
    let mut launcher = Command::new(env!("CARGO_BIN_EXE_weft"));
    launcher
        .args(["run", "-n", &ranks.to_string()])
        .args(options)
        .arg(std::env::current_exe().unwrap());
    launcher.args(["--exact", &test, "--nocapture"]).env("MPI_TEST_RANK", "1");
    let launcher = launcher.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let launcher = launcher.spawn().unwrap();
    let id = rustix::process::Pid::from_child(&launcher);
    let (_alive, ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if ended.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
            let _ = rustix::process::kill_process(id, rustix::process::Signal::TERM);
        }
    });
    launcher.wait_with_output().unwrap()
}

pub fn text(bytes: &[u8]) -> &str {
    std::str::from_utf8(bytes).unwrap()
}

pub fn processes(ranks: u32, body: fn(&Communicator) -> Result<()>) {
    in_each_process(ranks, || Mpi::run(body));
}

/// Like [`processes`], for a test that joins the job itself.
pub fn in_each_process(ranks: u32, main: impl FnOnce() -> Result<()>) {
    if is_rank() {
        main().unwrap();
        return println!("{FINISHED}");
    }
    let Output { status, stdout, stderr } = launch(ranks);
    assert!(status.success(), "{status}\n{}", text(&stderr));
    assert_eq!(text(&stdout).matches(FINISHED).count(), ranks as usize);
}

/// Runs the job as processes, and then as threads.
pub fn job(ranks: u32, body: fn(&Communicator) -> Result<()>) {
    processes(ranks, body);
    if !is_rank() {
        in_time(move || Mpi::threads(ranks, body)).unwrap();
    }
}

pub fn in_time<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, result) = mpsc::channel();
    thread::spawn(move || sender.send(work()));
    result.recv_timeout(TIME_LIMIT).expect("the job hung or panicked")
}

#[track_caller]
pub fn class<T>(result: Result<T, impl Into<Error>>) -> ErrorClass {
    result.err().expect("the call should have failed").into().class()
}

/// Bytes that differ for each seed, and repeat with a period that no buffer's size divides.
pub fn pattern(len: usize, seed: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).map(|index| ((index + seed) % 251) as u8).collect();
    let mut bytes = period.repeat(len / 251 + 1);
    bytes.truncate(len);
    bytes
}
