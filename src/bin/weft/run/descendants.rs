//! Ends every process that a job started, however it detached itself.

use std::{fs, io};

use rustix::process::{self, Pid, Signal, WaitOptions, WaitStatus};

/// Makes orphaned descendants children of this process, where [`kill_all`] finds them.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(process::set_child_subreaper(Some(process::getpid()))?)
}

/// Kills and reaps this process's children, then theirs as it inherits them, sparing one session.
///
/// Only children are signalled, because only a child's id cannot be reused behind our back.
pub fn kill_all(spared_session: Option<Pid>, mut reaped: impl FnMut(Pid, WaitStatus)) {
    loop {
        let mut doomed = children(spared_session);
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
fn children(spared_session: Option<Pid>) -> Vec<Pid> {
    let this = process::getpid();
    let child = |entry: fs::DirEntry| {
        let pid = parse_pid(entry.file_name().to_str()?)?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The name comes first, in brackets, and may hold anything.
        let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
        let fields: Vec<&str> = after_name.split_whitespace().take(4).collect();
        let [_state, parent, _group, session] = fields[..] else {
            return None;
        };
        let spared = spared_session.is_some() && parse_pid(session) == spared_session;
        (parse_pid(parent) == Some(this) && !spared).then_some(pid)
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(child).collect()
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse::<i32>().ok()?.max(0))
}
