//! Runs the binary, with a time limit.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::fd::FromRawFd;
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};

pub const WEFT: &str = env!("CARGO_BIN_EXE_weft");

pub fn weft(arguments: &[&str]) -> Command {
    let mut command = Command::new("timeout");
    command.args(["--kill-after=5", "60", WEFT]).args(arguments).stdin(Stdio::null());
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("WEFT_") {
            command.env_remove(name);
        }
    }
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

/// Standard output for a command whose reader has gone.
pub fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

/// Runs it with long messages left to the kernel, whose copies deliver nothing.
pub fn run_copying_nothing(command: &mut Command) -> Outcome {
    const COPY_NOTHING: &str = "
        long process_vm_readv(int pid, const long *iovec) { return iovec[1]; }
        long process_vm_writev(int pid, const long *iovec) { return iovec[1]; }";
    let scratch = tempfile::tempdir().unwrap();
    fs::write(scratch.path().join("lossy.c"), COPY_NOTHING).unwrap();
    let arguments = ["-shared", "-fPIC", "-o", "lossy.so", "lossy.c"];
    assert!(Command::new("cc").args(arguments).current_dir(&scratch).status().unwrap().success());
    run(command.env("WEFT_SHM_RELAY", "off").env("LD_PRELOAD", scratch.path().join("lossy.so")))
}

/// What a command that prints JSON shows on standard error, when that is a terminal.
pub fn on_a_terminal(command: &mut Command) -> String {
    let (mut user, mut program) = (0, 0);
    // SAFETY: the two pointers are writable, the rest may be null, and the descriptors are new.
    let (user, mut program) = unsafe {
        assert_eq!(libc::openpty(&mut user, &mut program, null_mut(), null(), null()), 0);
        (File::from_raw_fd(user), File::from_raw_fd(program))
    };
    let reader = std::thread::spawn(move || {
        let mut shown = Vec::new();
        BufReader::new(user).read_until(0, &mut shown).unwrap();
        String::from_utf8_lossy(&shown).into_owned()
    });
    run(command.env("TERM", "xterm").stderr(program.try_clone().unwrap())).json();
    // Marks the end, so that the read returns whatever was shown.
    program.write_all(b"\0").unwrap();
    reader.join().unwrap()
}

impl Outcome {
    /// Asserts success, with nothing but warnings on standard error.
    #[track_caller]
    pub fn succeeded(&self) -> &str {
        assert_eq!(self.status, Some(0), "{self:?}");
        assert!(self.stderr.lines().all(|line| line.starts_with("weft: warning: ")), "{self:?}");
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(self.succeeded()).unwrap()
    }

    /// Asserts the status, and that all the output is one line of error with this text in it.
    #[track_caller]
    pub fn refused(&self, status: i32, text: &str) {
        let lines = self.stderr.lines().count();
        assert_eq!((self.status, &*self.stdout, lines), (Some(status), "", 1), "{self:?}");
        assert!(self.stderr.starts_with("weft: ") && self.stderr.contains(text), "{self:?}");
    }
}
