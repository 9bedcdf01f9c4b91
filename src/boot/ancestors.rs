//! The processes between this one and its launcher.
//!
//! A launcher's variables reach all descendants of a rank. Only the ancestors can tell whether they
//! were meant for this process.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{env, fs};

use rustix::process::{PTracer, Pid, getppid, set_ptracer};

#[derive(Clone, Copy)]
pub(super) struct Ancestor(pub Pid);

/// The parent, its parent, and so on.
pub(super) fn all() -> impl Iterator<Item = Ancestor> {
    let parent = |child: &Ancestor| Pid::from_raw(child.field("status", "PPid:")?.parse().ok()?);
    std::iter::successors(getppid().map(Ancestor), move |child| parent(child).map(Ancestor))
}

/// The nearest ancestors, for as long as they were started with this process's values of these.
pub(super) fn sharing(variables: &[&str]) -> impl Iterator<Item = Ancestor> {
    all().take_while(|ancestor| ancestor.shares(variables))
}

/// The ancestor that gave these variables their values.
pub(super) fn that_set(variables: &[&str]) -> Option<Ancestor> {
    all().find(|ancestor| !ancestor.shares(variables))
}

impl Ancestor {
    pub(super) fn path(self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.0.as_raw_pid()).into()
    }

    /// One of its files in `/proc`, which is empty if it is hidden.
    pub(super) fn read(self, file: &str) -> Vec<u8> {
        fs::read(self.path(file)).unwrap_or_default()
    }

    pub(super) fn field(self, file: &str, name: &str) -> Option<String> {
        let text = String::from_utf8_lossy(&self.read(file)).into_owned();
        Some(text.lines().find_map(|line| line.strip_prefix(name))?.trim().to_owned())
    }

    /// Has Yama let its other descendants, the other ranks, copy from this process.
    pub(super) fn trust_as_launcher(self) {
        // Without Yama the call fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(self.0));
    }

    fn shares(self, variables: &[&str]) -> bool {
        let environment = self.read("environ");
        variables.iter().all(|name| {
            let value = env::var_os(name).unwrap_or_default();
            let wanted = [name.as_bytes(), b"=", value.as_bytes()].concat();
            environment.split(|&byte| byte == 0).any(|entry| entry == wanted)
        })
    }
}
