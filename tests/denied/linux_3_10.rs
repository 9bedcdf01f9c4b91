//! Makes the kernel look like Linux 3.10, the oldest that Weft runs on.

use std::collections::BTreeMap;
use std::{panic, thread};

use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

/// Runs `work`, and the processes that it starts, without the system calls and options that came
/// later. Newer files of `/proc` stay.
pub fn run<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let same_name = thread::Builder::new().name(thread::current().name().unwrap().to_owned());
    let filtered = || {
        install();
        work()
    };
    thread::scope(|scope| same_name.spawn_scoped(scope, filtered).unwrap().join())
        .unwrap_or_else(|failure| panic::resume_unwind(failure))
}

fn install() {
    // On the second argument and those after it.
    let rule = |values: &[i32]| {
        let equal = |(index, &value): (u8, &i32)| {
            SeccompCondition::new(index, Dword, SeccompCmpOp::Eq, u64::from(value as u32)).unwrap()
        };
        SeccompRule::new((1..).zip(values).map(equal).collect()).unwrap()
    };
    // Calls are numbered in the order in which they came.
    let mut rules: BTreeMap<_, _> =
        (libc::SYS_sched_setattr..512).map(|call| (call, Vec::new())).collect();
    // Once it has worked in a process, glibc insists on it for each new thread.
    rules.remove(&libc::SYS_rseq);
    // A rank runs its test from the top, and so comes here again.
    rules.remove(&libc::SYS_seccomp);
    rules.insert(libc::SYS_ioctl, vec![rule(&[libc::TIOCGPTPEER as i32])]);
    rules.insert(libc::SYS_fcntl, vec![rule(&[libc::F_ADD_SEALS]), rule(&[libc::F_GET_SEALS])]);
    let tcp = (libc::TCP_NOTSENT_LOWAT..64).map(|option| rule(&[libc::SOL_TCP, option]));
    let udp = (libc::UDP_SEGMENT..=libc::UDP_GRO).map(|option| rule(&[libc::SOL_UDP, option]));
    rules.insert(libc::SYS_setsockopt, tcp.chain(udp).collect());

    let missing = SeccompAction::Errno(libc::ENOSYS as u32);
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, missing, architecture);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();

    let outcome = rustix::fs::memfd_create("test", rustix::fs::MemfdFlags::CLOEXEC);
    assert_eq!(outcome.unwrap_err(), rustix::io::Errno::NOSYS);
}
