//! Ends every process that a job started, however it detached itself.

use std::{fs, io};

use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

/// Makes orphaned descendants children of this process, where [`kill_all`] finds them.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// The children that [`kill_all`] leaves alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spare {
    Nobody,
    OwnSession,
}

/// Kills and reaps this process's children, then theirs as it inherits them.
///
/// Only children are signalled, because only a child's id cannot be reused behind our back.
pub fn kill_all(spare: Spare, mut reaped: impl FnMut(Pid, WaitStatus)) {
    loop {
        let mut doomed = children(spare);
        doomed.retain(|&child| process::kill_process(child, Signal::KILL).is_ok());
        if doomed.is_empty() {
            return;
        }
        for child in doomed {
            if let Ok(Some((_, status))) = process::waitpid(Some(child), WaitOptions::empty()) {
                reaped(child, status);
            }
        }
    }
}

/// Reads all of `/proc`, because not every kernel has `/proc/PID/task/TID/children`.
fn children(spare: Spare) -> Vec<Pid> {
    let this = process::getpid();
    let spared = Family::of(this).filter(|_| spare == Spare::OwnSession).map(|own| own.session);
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse::<i32>().ok()?.max(0))?;
        let Family { parent, session } = Family::of(pid)?;
        (parent == this.as_raw_pid() && Some(session) != spared).then_some(pid)
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(child).collect()
}

/// Plain numbers, because one that lies outside this PID namespace is 0, which no `Pid` can be.
struct Family {
    parent: i32,
    session: i32,
}

impl Family {
    fn of(pid: Pid) -> Option<Self> {
        let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
        // The name comes first, in brackets, and may hold anything.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().take(4).collect();
        let [_state, parent, _group, session] = fields[..] else {
            return None;
        };
        Some(Self { parent: parent.parse().ok()?, session: session.parse().ok()? })
    }
}
