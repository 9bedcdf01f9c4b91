//! The report for programs to read. `docs/troubleshooting.md` describes its fields.

use serde_json::{Value, json};
use weft::status::record::{Comm, Kind, Message, Need, Role, Wait};
use weft::status::{Report, Sighting, list};

use super::jobs::Job;

/// Raised when a field goes, or changes its meaning.
pub const FORMAT: u32 = 1;
/// Each of many ranks may wait for as many, so only the first are listed.
const MOST_AWAITED: usize = 256;

pub fn of(job: &Job, report: &Report<'_>) -> Value {
    let size = report.roll.len() as u32;
    let groups =
        report.groups.iter().map(|group| json!({"ranks": group.ranks, "text": group.text}));
    let ranks = report.roll.iter().zip(&report.awaited).map(|(seen, awaited)| {
        let calls = seen.waits().iter().zip(awaited).map(|(wait, them)| call(seen, wait, them, size));
        let unmatched = seen.account.unmatched.iter().filter(|_| !seen.waits().is_empty());
        let last = seen.on_disk.as_ref().or(seen.glimpse.as_ref());
        json!({
            "rank": seen.identity.rank,
            "host": (!seen.identity.host.is_empty()).then_some(&seen.identity.host),
            "pid": (seen.pid != 0).then_some(seen.pid),
            "state": Report::state(seen),
            "last_seen": last.map(|it| json!({"call": it.call, "seconds": seconds(seen, it.at)})),
            "calls": calls.collect::<Vec<_>>(),
            "unmatched": unmatched.map(|it| message(it, size)).collect::<Vec<_>>(),
            "unmatched_count": if seen.waits().is_empty() { 0 } else { seen.account.unmatched_count },
        })
    });
    json!({
        "format": FORMAT,
        "job": job.name,
        "program": job.program,
        "size": size,
        "deadlock": report.hope.is_none(),
        "may_go_on_because": report.hope,
        "cycle": report.cycle,
        "groups": groups.collect::<Vec<_>>(),
        "ranks": ranks.collect::<Vec<_>>(),
    })
}

fn seconds(seen: &Sighting, since: u64) -> f64 {
    seen.age(since) as f64 / 1e3
}

fn call(seen: &Sighting, wait: &Wait, awaited: &[u32], size: u32) -> Value {
    json!({
        "call": wait.call.call,
        "file": (!wait.call.file.is_empty()).then_some(&wait.call.file),
        "seconds": seconds(seen, wait.call.at),
        "operations": wait.needs.iter().map(|it| operation(it, size)).collect::<Vec<_>>(),
        "more_operations": wait.untold,
        "waiting_for": awaited[..awaited.len().min(MOST_AWAITED)],
        "waiting_for_count": awaited.len(),
    })
}

fn operation(need: &Need, size: u32) -> Value {
    let (kind, is_message) = match need.kind {
        Kind::Receive => ("receive", true),
        Kind::Send => ("send", true),
        Kind::Probe => ("probe", true),
        Kind::Arrival => ("arrival", true),
        Kind::Collective => ("collective", false),
        Kind::SharedLock => ("shared lock", false),
        Kind::ExclusiveLock => ("exclusive lock", false),
        Kind::Post => ("post", false),
        Kind::Completion => ("completion", false),
        Kind::Answer => ("answer", false),
    };
    let has_one_peer = !matches!(need.kind, Kind::Collective | Kind::Completion);
    json!({
        "kind": kind,
        "on": on(&need.comm, size),
        "peer": need.peers.first().filter(|_| has_one_peer),
        "tag": need.tag.filter(|_| is_message),
        "bytes": matches!(need.kind, Kind::Send | Kind::Arrival).then_some(need.bytes),
    })
}

fn message(message: &Message, size: u32) -> Value {
    let Message { comm, source, tag, bytes } = message;
    json!({"on": on(comm, size), "source": source, "tag": tag, "bytes": bytes})
}

fn on(comm: &Comm, size: u32) -> Option<Value> {
    let kind = match comm.role {
        _ if comm.members.is_empty() => return None,
        Role::Internal => return None,
        Role::Communicator => "communicator",
        Role::Window => "window",
        Role::File => "file",
    };
    let mut members: Vec<u32> = comm.members_below(size).collect();
    members.sort_unstable();
    Some(json!({"kind": kind, "name": comm.name, "size": comm.size(), "members": list(&members)}))
}
