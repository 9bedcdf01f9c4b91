//! Starts jobs, each with a time limit.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

pub const WEFT: &str = env!("CARGO_BIN_EXE_weft");

/// Ranks that must be ended sleep for longer than this.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Just enough of a PMI client for a script to stand in for an MPI program.
pub const PRELUDE: &str = r#"
pmi() { echo "cmd=$*" >&"$PMI_FD"; read -r -u "$PMI_FD" reply; }
init() { pmi init pmi_version=1 pmi_subversion=1; }
barrier() { pmi barrier_in; }
finalize() { pmi finalize; }
rank() { [ "$PMI_RANK" = "$1" ]; }
"#;

pub fn piped(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command.process_group(0);
    command
}

pub fn weft_run(arguments: &[&str]) -> Command {
    let mut command = piped(WEFT);
    command.arg("run").args(arguments);
    command
}

/// A job whose ranks run a bash script.
pub fn script(ranks: u32, text: &str) -> Command {
    let text = format!("{PRELUDE}{text}");
    weft_run(&["-n", &ranks.to_string(), "bash", "-c", &text])
}

/// A shell command, in which `$WEFT` is the binary.
pub fn shell(text: &str) -> Command {
    let mut command = piped("bash");
    command.args(["-c", text]).env("WEFT", WEFT);
    command
}

pub fn run(command: &mut Command) -> Outcome {
    Job::start(command).finish()
}

pub struct Job {
    pub child: Child,
    pub stdout: Option<BufReader<ChildStdout>>,
    _watchdog: Sender<()>,
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let group = Pid::from_child(&child);
        let (watchdog, dropped) = mpsc::channel();
        thread::spawn(move || {
            if dropped.recv_timeout(TIME_LIMIT) == Err(RecvTimeoutError::Timeout) {
                let _ = kill_process_group(group, Signal::KILL);
            }
        });
        Self { stdout: child.stdout.take().map(BufReader::new), child, _watchdog: watchdog }
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        self.stdout.as_mut().unwrap().read_line(&mut line).unwrap();
        assert!(line.ends_with('\n'), "the output ended with {line:?}");
        line.trim_end().to_owned()
    }

    /// The process ids on the next `lines` lines.
    pub fn pids(&mut self, lines: usize) -> Vec<Pid> {
        let lines: Vec<_> = (0..lines).map(|_| self.line()).collect();
        parse_pids(&lines.join(" "))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        let stderr = self.child.stderr.take();
        let stderr = thread::spawn(|| read_all(stderr));
        Outcome {
            stdout: read_all(self.stdout.take()),
            stderr: stderr.join().unwrap(),
            status: self.child.wait().unwrap().code(),
        }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn read_all(stream: Option<impl Read>) -> String {
    let mut text = String::new();
    if let Some(mut stream) = stream {
        stream.read_to_string(&mut text).unwrap();
    }
    text
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self) -> String {
        assert_eq!((self.status, &*self.stderr), (Some(0), ""), "{self:?}");
        self.stdout
    }

    /// Asserts the status, and that standard error is one line with this text in it.
    #[track_caller]
    pub fn failed(self, status: i32, text: &str) -> String {
        assert_eq!(self.status, Some(status), "{self:?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:?}");
        assert!(self.stderr.starts_with("weft: "), "{self:?}");
        assert!(self.stderr.contains(text), "{self:?}");
        self.stdout
    }
}

pub fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

pub fn parse_pids(text: &str) -> Vec<Pid> {
    let pid = |word: &str| Pid::from_raw(word.parse().unwrap()).unwrap();
    text.split_whitespace().map(pid).collect()
}

/// The letter that `ps` would show, if the process exists.
pub fn state(pid: Pid) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    stat.rsplit(") ").next()?.chars().next()
}

pub fn all_gone(pids: &[Pid]) -> bool {
    assert!(!pids.is_empty());
    pids.iter().all(|&pid| matches!(state(pid), None | Some('Z')))
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TIME_LIMIT / 2, "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}
