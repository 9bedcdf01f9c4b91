use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use weft::Settings;
use weft::endpoint::{Builder, Endpoint, Peer};

/// Too long to be buffered at its receiver.
pub const LONG: usize = 100_000;
pub const BACKENDS: [&str; 2] = ["shm", "tcp"];
pub const MOMENT: Duration = Duration::from_millis(20);
const TIME_LIMIT: Duration = Duration::from_secs(180);

pub fn builder() -> Builder {
    Endpoint::builder().settings(Settings::default()).set("WEFT_SPIN", "50us")
}

/// For endpoints that talk over this built-in backend and no other.
pub fn builder_on(backend: &str) -> Builder {
    let builder = builder().set("WEFT_TRANSPORT", backend).key("the tests' key");
    if backend == "tcp" { builder.listen(([127, 0, 0, 1], 0).into()) } else { builder }
}

/// Two endpoints that know each other, each with its name for the other.
pub fn pair_from(builder: impl Fn() -> Builder) -> [(Endpoint, Peer); 2] {
    let (a, b) = (builder().build().unwrap(), builder().build().unwrap());
    let to_b = a.connect(b.address()).unwrap();
    while b.peers().is_empty() {
        a.progress();
        b.progress();
    }
    let to_a = b.peers()[0];
    [(a, to_b), (b, to_a)]
}

pub fn pair() -> [(Endpoint, Peer); 2] {
    pair_from(builder)
}

pub fn timed(test: impl FnOnce() + Send + 'static) {
    let (alive, ended) = channel::<()>();
    let thread = std::thread::spawn(move || {
        let _alive = alive;
        test();
    });
    assert_ne!(ended.recv_timeout(TIME_LIMIT), Err(RecvTimeoutError::Timeout), "it hangs");
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// Declares tests that have a time limit.
macro_rules! timed_tests {
    ($(fn $name:ident() $body:block)+) => {
        $(#[test] fn $name() { crate::harness::timed(|| $body) })+
    };
}
pub(crate) use timed_tests;

/// Runs `test` in a process that runs no other, and gives what it printed. In that process, and in
/// any that it starts with its own arguments, the answer is `None`.
pub fn isolated(test: impl FnOnce() + Send + 'static) -> Option<String> {
    isolated_with(&[], test)
}

/// Like [`isolated`], with further variables in that process's environment.
pub fn isolated_with(
    variables: &[(&str, &str)],
    test: impl FnOnce() + Send + 'static,
) -> Option<String> {
    if std::env::var_os("TEST_IS_ISOLATED").is_some() {
        timed(test);
        return None;
    }
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .env("TEST_IS_ISOLATED", "1")
        .envs(variables.iter().copied())
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    Some(text)
}
