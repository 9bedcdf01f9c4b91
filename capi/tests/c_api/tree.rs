//! An installed tree, and the commands in it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

pub const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

/// The debug build, installed once for all tests.
pub static INSTALLED: LazyLock<Tree> = LazyLock::new(|| {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installed");
    succeed(installer().env("PREFIX", &prefix));
    Tree(prefix)
});

pub struct Tree(pub PathBuf);

/// An executable that is deleted with this value.
pub struct Program {
    pub path: PathBuf,
    _directory: TempDir,
}

pub fn installer() -> Command {
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/dist/install"));
    command.env("PROFILE", "dev").env("CARGO", env!("CARGO")).env_remove("DESTDIR");
    command
}

impl Tree {
    /// One of the tree's commands, with a time limit and without Cargo's library path.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new("timeout");
        command.args(["-k", "5", "150"]).arg(self.0.join("bin").join(name));
        command.env("MPIEXEC", self.0.join("bin/mpiexec")).env_remove("LD_LIBRARY_PATH");
        command.current_dir(TESTS).stdin(Stdio::null());
        command
    }

    /// Runs `mpicc` on `arguments`, in which paths start at `tests/`.
    pub fn compile(&self, arguments: &[&str]) -> Program {
        self.compile_with("mpicc", arguments)
    }

    pub fn compile_with(&self, wrapper: &str, arguments: &[&str]) -> Program {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let path = directory.path().join("program");
        let flags = ["-O1", "-Wall", "-pthread", "-o"];
        succeed(self.command(wrapper).args(arguments).args(flags).arg(&path));
        Program { path, _directory: directory }
    }

    pub fn job(&self, ranks: &str, program: &Program) -> Command {
        let mut command = self.command("mpiexec");
        command.args(["-n", ranks]).arg(&program.path);
        command
    }
}

/// Runs a command that must succeed, and returns what it printed.
pub fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{errors}", output.status);
    String::from_utf8(output.stdout).unwrap()
}
