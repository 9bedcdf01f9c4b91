//! Tries a single-copy transfer between two sibling processes, set up as ranks are.
//!
//! A parent copying from its child would prove nothing: Yama allows that and forbids siblings.

use std::io::{self, BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{PTracer, getppid, set_ptracer};

use crate::output;

/// The hidden command that the two processes run.
pub const COMMAND: &str = "single-copy-probe";
const TOKEN: [u8; 16] = *b"weft single copy";

#[derive(clap::Subcommand)]
pub enum Role {
    /// Prints the address of a token, and keeps it there until standard input ends
    Hold,
    /// Reads the token and writes it back
    Copy { pid: libc::pid_t, address: usize },
}

pub fn try_single_copy() -> Result<()> {
    let program = env::current_exe().context("cannot find this program, to try it")?;
    let start = |role: &str| {
        let mut command = Command::new(&program);
        command.args([COMMAND, role]).stdin(Stdio::piped()).stdout(Stdio::piped());
        command
    };
    let mut holder = start("hold").spawn().context("cannot start a process to try it")?;
    let address = holder.stdout.take().and_then(|out| BufReader::new(out).lines().next()?.ok());
    let copier =
        start("copy").args([holder.id().to_string(), address.unwrap_or_default()]).output();
    // This closes its standard input first.
    holder.wait()?;

    let copier = copier.context("cannot start a process to try it")?;
    if copier.status.signal() == Some(libc::SIGSYS) {
        bail!("a seccomp filter kills processes that try it; set WEFT_SHM_SINGLE_COPY=off");
    }
    let complaint = String::from_utf8_lossy(&copier.stderr);
    ensure!(
        copier.status.success(),
        "{}{}; large messages are copied twice instead",
        complaint.trim().strip_prefix("weft: ").unwrap_or(&copier.status.to_string()),
        suspect()
    );
    Ok(())
}

/// What on this host is known to forbid it.
fn suspect() -> String {
    let read = |path| fs::read_to_string(path).unwrap_or_default();
    let filtered = read("/proc/self/status").lines().any(|line| line == "Seccomp:\t2");
    match read("/proc/sys/kernel/yama/ptrace_scope").trim() {
        scope @ ("2" | "3") => format!(", and kernel.yama.ptrace_scope is {scope}, not 0 or 1"),
        _ if filtered => ", under a seccomp filter (in Docker: --cap-add SYS_PTRACE)".to_owned(),
        _ => String::new(),
    }
}

impl Role {
    pub fn play(self) -> Result<()> {
        match self {
            Self::Hold => hold(),
            Self::Copy { pid, address } => copy(pid, address),
        }
    }
}

fn hold() -> Result<()> {
    if let Some(parent) = getppid() {
        // As a rank names its launcher. Without Yama the call fails, and is not needed.
        let _ = set_ptracer(PTracer::ProcessID(parent));
    }
    let mut token = TOKEN;
    output::print(&format!("{}\n", token.as_mut_ptr().expose_provenance()))?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

fn copy(pid: libc::pid_t, address: usize) -> Result<()> {
    let mut token = [0; TOKEN.len()];
    let local = libc::iovec { iov_base: token.as_mut_ptr().cast(), iov_len: token.len() };
    let remote = libc::iovec { iov_base: std::ptr::without_provenance_mut(address), ..local };
    // SAFETY: `local` describes `token`, which is writable. The kernel checks `remote`.
    if unsafe { libc::process_vm_readv(pid, &local, 1, &remote, 1, 0) } < 0 {
        bail!("process_vm_readv failed: {}", io::Error::last_os_error());
    }
    ensure!(token == TOKEN, "process_vm_readv gave the wrong bytes");
    // SAFETY: `token` is only read, and the other process gets the bytes that it already holds.
    if unsafe { libc::process_vm_writev(pid, &local, 1, &remote, 1, 0) } < 0 {
        bail!("process_vm_writev failed: {}", io::Error::last_os_error());
    }
    Ok(())
}
