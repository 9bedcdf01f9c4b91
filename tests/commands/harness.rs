//! Runs the binary, with a time limit.

use std::process::{Command, Stdio};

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
