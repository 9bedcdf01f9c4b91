//! Denies system calls with seccomp, and finds out by trying whether they are denied.

use std::io;

use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    Read,
    Write,
    Barrier,
}

impl Call {
    fn number(self) -> libc::c_long {
        match self {
            Self::Read => libc::SYS_process_vm_readv,
            Self::Write => libc::SYS_process_vm_writev,
            Self::Barrier => libc::SYS_membarrier,
        }
    }

    /// Makes the call in a form that asks for nothing, which only a filter refuses.
    fn is_denied(self) -> bool {
        // SAFETY: these are copies of no vectors, and a query. None touches memory.
        let status = unsafe { libc::syscall(self.number(), 0u64, 0u64, 0u64, 0u64, 0u64, 0u64) };
        status == -1 && io::Error::last_os_error().raw_os_error() == Some(ERRNO)
    }
}

/// Not the usual EPERM, so that a container's own filter is not taken for this one.
const ERRNO: i32 = libc::EACCES;

/// For this thread and those that it starts.
pub fn deny(calls: &[Call]) {
    answer(calls, SeccompAction::Errno(ERRNO as u32));
}

pub fn kill_at(calls: &[Call]) {
    answer(calls, SeccompAction::KillProcess);
}

fn answer(calls: &[Call], action: SeccompAction) {
    if calls.is_empty() {
        return;
    }
    let filter = SeccompFilter::new(
        calls.iter().map(|call| (call.number(), Vec::new())).collect(),
        SeccompAction::Allow,
        action,
        std::env::consts::ARCH.try_into().unwrap(),
    );
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

#[track_caller]
pub fn assert_denies_just(calls: &[Call]) {
    for call in [Call::Read, Call::Write, Call::Barrier] {
        assert_eq!(call.is_denied(), calls.contains(&call), "whether {call:?} is denied");
    }
}
