//! The signals that the launcher passes on, and what to call them.

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

use super::sys;

/// Those that ask for the job to end.
pub const TERMINATING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// All that are passed on. Under `nohup`, SIGHUP is not.
pub fn passed_on() -> Vec<i32> {
    let others = [SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGCONT];
    let all = TERMINATING.into_iter().chain(others);
    all.filter(|&signal| signal != SIGHUP || !sys::is_ignored(signal)).collect()
}

/// For example `signal 9 (SIGKILL)`.
pub fn describe(signal: i32) -> String {
    macro_rules! name_among {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => format!("signal {signal} ({})", stringify!($name)),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    name_among!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
        SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGIO SIGPWR SIGSYS
    )
}

/// The status that a shell gives to a command that this signal ended.
pub fn exit_status(signal: i32) -> u8 {
    (128 + signal) as u8
}
