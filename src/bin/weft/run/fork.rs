//! Starts processes by `fork`, where `std::process::Command` would make a job slow to start.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString, c_char};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{io, ptr};

use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{self, Pid, Resource, Rlimit, Signal};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::thread::{CpuSet, sched_setaffinity};

use super::sys::{block, check, unblock_all};

/// Makes a copy of this process that goes by another name, runs `child`, and exits with its result.
/// Returns `None` if there are other threads, whose locks the copy could not get.
pub fn copy_of_self(name: &str, child: impl FnOnce() -> bool) -> io::Result<Option<Pid>> {
    // A directory has two links, and one for each directory in it.
    if !rustix::fs::stat("/proc/self/task").is_ok_and(|tasks| tasks.st_nlink == 3) {
        return Ok(None);
    }
    // SAFETY: this is the only thread, so the child may do anything.
    if let Some(pid) = Pid::from_raw(check(unsafe { libc::fork() })?) {
        return Ok(Some(pid));
    }
    retitle(name);
    let succeeded = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child)).unwrap_or(false);
    // SAFETY: always safe. It skips the exit handlers, which are the parent's to run.
    unsafe { libc::_exit(i32::from(!succeeded)) }
}

/// Replaces the command line that `ps` shows. Call it with no other thread running.
fn retitle(name: &str) {
    unsafe extern "C" {
        static program_invocation_name: *mut u8;
    }
    let length: usize = std::env::args_os().map(|word| word.len() + 1).sum();
    // SAFETY: the C library points it at `argv[0]`, and the kernel lays the arguments out one after
    // another in writable memory. The last byte stays zero, so each is still a C string.
    unsafe {
        ptr::write_bytes(program_invocation_name, 0, length);
        let shown = name.len().min(length.saturating_sub(1));
        ptr::copy_nonoverlapping(name.as_ptr(), program_invocation_name, shown);
    }
}

/// Makes a command die with this thread, and start with exactly these signals blocked.
pub fn tether(command: &mut Command, blocked: &'static [i32]) {
    let prepare = move || {
        unblock_all();
        blocked.iter().copied().for_each(block);
        Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
    };
    // SAFETY: it makes only system calls: it neither allocates nor takes a lock.
    unsafe { command.pre_exec(prepare) };
}

/// A program that is started many times, without waiting for each `exec`.
pub struct Program {
    path: CString,
    arguments: Vec<CString>,
    environment: Vec<CString>,
    directory: Option<CString>,
    /// A child that cannot become the program writes its `errno` here.
    failures: (OwnedFd, OwnedFd),
}

/// What one process of a [`Program`] has of its own.
pub struct Setup<'a> {
    /// `NAME=value`, replacing what is inherited.
    pub variables: &'a [String],
    /// `None` to inherit it.
    pub input: Option<BorrowedFd<'a>>,
    pub output: BorrowedFd<'a>,
    pub error: BorrowedFd<'a>,
    pub pmi_socket: BorrowedFd<'a>,
    /// The number that the socket gets. The parent keeps it occupied, so nothing needed is there.
    pub pmi_number: RawFd,
    pub cpus: Option<CpuSet>,
    pub descriptor_limit: Rlimit,
}

impl Program {
    /// `arguments` starts with the program's name.
    pub fn new<'a>(
        path: &OsStr,
        arguments: impl Iterator<Item = &'a OsStr>,
        environment: &BTreeMap<OsString, OsString>,
        directory: Option<&OsStr>,
    ) -> io::Result<Self> {
        let arguments = arguments.map(|word| CString::new(word.as_bytes()));
        let environment = environment
            .iter()
            .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()));
        Ok(Self {
            path: CString::new(path.as_bytes())?,
            arguments: arguments.collect::<Result<_, _>>()?,
            environment: environment.collect::<Result<_, _>>()?,
            directory: directory.map(|path| CString::new(path.as_bytes())).transpose()?,
            failures: pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?,
        })
    }

    /// Starts a process that leads its own group. If `exec` fails, it exits, and
    /// [`failure`](Self::failure) says why.
    pub fn start(&self, setup: &Setup<'_>) -> io::Result<Pid> {
        let own = setup.variables.iter().map(|entry| CString::new(&**entry));
        let own: Vec<CString> = own.collect::<Result<_, _>>()?;
        let replaced = |entry: &CString| own.iter().any(|new| name_of(new) == name_of(entry));
        let inherited = self.environment.iter().filter(|entry| !replaced(entry));
        let environment = pointers(inherited.chain(&own));
        let arguments = pointers(self.arguments.iter());
        let parent = process::getpid();

        // SAFETY: the child makes only system calls: it neither allocates nor takes a lock.
        if let Some(pid) = Pid::from_raw(check(unsafe { libc::fork() })?) {
            // The child does the same: the group must exist before either goes on.
            let _ = process::setpgid(Some(pid), Some(pid));
            return Ok(pid);
        }
        let enter = |()| Ok(self.directory.as_deref().map_or(Ok(()), process::chdir)?);
        let error = setup.apply(parent).and_then(enter).err().unwrap_or_else(|| {
            // SAFETY: both arrays end with a null and point to live C strings. The path has a
            // slash, so this differs from `execve` only in giving a script with no #! to the shell.
            unsafe { libc::execvpe(self.path.as_ptr(), arguments.as_ptr(), environment.as_ptr()) };
            io::Error::last_os_error()
        });
        let errno = error.raw_os_error().unwrap_or(libc::EIO);
        let _ = rustix::io::write(&self.failures.1, &errno.to_ne_bytes());
        // SAFETY: always safe.
        unsafe { libc::_exit(127) }
    }

    /// Why a process that has exited did not become the program, if one did not.
    pub fn failure(&self) -> Option<io::Error> {
        let mut errno = [0; 4];
        rustix::io::read(&self.failures.0, &mut errno).ok()?;
        Some(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)))
    }
}

impl Setup<'_> {
    fn apply(&self, parent: Pid) -> io::Result<()> {
        // For when the front end and the agent are killed together.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
        if process::getppid() != Some(parent) {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        process::setpgid(None, None)?;
        if let Some(cpus) = &self.cpus {
            // Where a sandbox forbids binding, the job is only slower.
            let _ = sched_setaffinity(None, cpus);
        }
        self.input.map(dup2_stdin).transpose()?;
        dup2_stdout(self.output)?;
        dup2_stderr(self.error)?;
        // SAFETY: this replaces the child's copy of a placeholder, which it never uses.
        check(unsafe { libc::dup2(self.pmi_socket.as_raw_fd(), self.pmi_number) })?;
        process::setrlimit(Resource::Nofile, self.descriptor_limit)?;
        // SAFETY: the default action runs no code of ours. Rust's runtime had it ignored.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        unblock_all();
        Ok(())
    }
}

fn name_of(variable: &CString) -> Option<&[u8]> {
    variable.as_bytes().split(|&byte| byte == b'=').next()
}

fn pointers<'a>(strings: impl Iterator<Item = &'a CString>) -> Vec<*const c_char> {
    let pointers = strings.map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}
