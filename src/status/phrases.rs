//! What one rank is doing, in words.

use super::grouping::Part;
use super::lists::{list, named};
use super::record::{Comm, Glimpse, Kind, Need, Phase, Role, Sighting, Wait};

/// A rank that was seen in MPI within this many milliseconds is making calls.
const RECENT: u64 = 1000;
/// How many of a call's operations a line names.
const MOST_OPERATIONS: usize = 2;
/// More ranks than this are not put in terms of the one that waits for them.
const MOST_RELATIVE: usize = 6;

/// What a rank is doing, in a word.
pub fn state(rank: &Sighting) -> &'static str {
    let is_recent = |glimpse: &Glimpse| rank.age(glimpse.at) < RECENT;
    match rank.identity.phase {
        Phase::Unknown => "unknown",
        Phase::Exited => "exited",
        _ if rank.threads.is_stopped => "stopped",
        Phase::Outside => "uninitialised",
        Phase::Starting => "starting",
        Phase::Finalized => "finalized",
        _ if rank.on_disk.is_some() => "file",
        _ if !rank.account.waits.is_empty() => "blocked",
        _ if rank.polling().is_some() => "polling",
        _ if rank.glimpse.as_ref().is_some_and(is_recent) => "running",
        _ => "outside",
    }
}

/// One line about a rank of a job of `size`.
pub struct Line<'a> {
    rank: &'a Sighting,
    size: u32,
    parts: Vec<Part>,
}

impl<'a> Line<'a> {
    pub fn new(rank: &'a Sighting, size: u32) -> Self {
        let mut line = Self { rank, size, parts: Vec::new() };
        if rank.threads.is_stopped {
            line.text("stopped").place().text("; ");
        }
        line
    }

    /// For a rank that neither waits nor polls.
    pub fn otherwise(mut self) -> Vec<Part> {
        let rank = self.rank;
        let glimpse = rank.glimpse.as_ref().filter(|glimpse| !glimpse.call.is_empty());
        match (rank.identity.phase, &rank.on_disk) {
            (Phase::Unknown, _) => self.text("not seen"),
            (Phase::Exited, _) => self.text("exited"),
            (Phase::Outside, _) => self.text("not in Weft's MPI, or before MPI_Init"),
            (Phase::Starting, _) => self.text("MPI_Init"),
            (Phase::Finalized, _) => self.text("finalized, and still running"),
            (_, Some(Glimpse { call, file, at })) => {
                self.text(call).text("(").file(file).text("), ").time(*at);
                self.text("; in the file system")
            }
            _ if state(rank) == "running" => {
                self.text("running, and making MPI calls");
                let call = glimpse.map(|glimpse| format!(" such as {}", glimpse.call));
                self.value(call.unwrap_or_default(), None, "")
            }
            _ => {
                self.text(if rank.threads.is_stopped {
                    "not waiting in MPI"
                } else {
                    "outside MPI"
                });
                if let Some(Glimpse { call, at, .. }) = glimpse {
                    self.text("; last seen ").time(*at).text(" ago");
                    self.value(format!(", in {call}"), None, "");
                }
                &mut self
            }
        };
        if !rank.threads.is_stopped {
            self.place();
        }
        self.parts
    }

    pub fn waiting(mut self, wait: &Wait, awaited: &[u32]) -> Vec<Part> {
        let is_polling = self.rank.account.waits.is_empty();
        let call = &wait.call.call;
        if self.rank.identity.phase == Phase::Exiting {
            self.text("exit");
        } else {
            self.text(if is_polling && call != "await" { "polling with " } else { "" }).text(call);
        }
        let comm = wait.needs.first().map(|need| &need.comm);
        let comm = comm.filter(|&comm| wait.needs.iter().all(|need| need.comm == *comm));
        let file =
            comm.filter(|comm| comm.role == Role::File).map_or(&wait.call.file, |it| &it.name);
        let said_whom = if file.is_empty() {
            self.arguments(wait)
        } else {
            self.text("(").file(file).text(")");
            false
        };
        if let Some(comm) = comm {
            self.on(comm);
        }
        self.text(", ").time(wait.call.at);
        if !(awaited.is_empty() || said_whom && comm.is_some_and(Comm::is_numbered_as_job)) {
            self.text("; waiting for ").ranks(awaited);
        }
        self.unmatched(comm);
        self.parts
    }

    /// Returns whether that named all the ranks that it waits for.
    fn arguments(&mut self, wait: &Wait) -> bool {
        let is_message = |need: &Need| {
            matches!(need.kind, Kind::Receive | Kind::Send | Kind::Probe | Kind::Arrival)
        };
        let call = wait.call.call.to_ascii_lowercase();
        let takes_requests = ["wait", "test", "status"].iter().any(|word| call.contains(word))
            && !call.contains("win");
        let is_told = |need: &&Need| match need.kind {
            Kind::Collective => takes_requests,
            Kind::SharedLock | Kind::ExclusiveLock | Kind::Post => true,
            _ => is_message(need),
        };
        let told: Vec<&Need> = wait.needs.iter().filter(is_told).collect();
        for (index, need) in told.iter().take(MOST_OPERATIONS).enumerate() {
            self.text(if index == 0 { "(" } else { "; " }).operation(need);
        }
        let more = wait.untold.saturating_add(told.len().saturating_sub(MOST_OPERATIONS) as u64);
        if !told.is_empty() {
            if more > 0 {
                self.text("; ").value(format!("{more} more"), None, "more");
            }
            self.text(")");
        }
        more == 0 && wait.needs.iter().all(is_message)
    }

    fn operation(&mut self, need: &Need) {
        self.text(match need.kind {
            Kind::Collective => "a collective",
            Kind::Send => "dest ",
            Kind::SharedLock => "shared, target ",
            Kind::ExclusiveLock => "exclusive, target ",
            Kind::Post => "not posted by target ",
            _ => "source ",
        });
        if need.kind != Kind::Collective {
            self.peer(need.peers.first().copied(), &need.comm, "any");
        }
        match need.kind {
            Kind::Receive | Kind::Probe => self.text(", ").tag(need.tag, &need.comm),
            Kind::Send => self.text(", ").tag(need.tag, &need.comm).bytes(need.bytes),
            Kind::Arrival => {
                self.text(", ").tag(need.tag, &need.comm).bytes(need.bytes).text(" arriving")
            }
            _ => self,
        };
    }

    /// `said` is the communicator that the line is about.
    fn unmatched(&mut self, said: Option<&Comm>) {
        let account = &self.rank.account;
        // One on the same communicator is the likeliest to have been meant.
        let alike = account.unmatched.iter().find(|message| Some(&message.comm) == said);
        let Some(message) = alike.or(account.unmatched.first()) else { return };
        self.text("; unmatched from ").peer(Some(message.source), &message.comm, "").text(": ");
        self.tag(Some(message.tag), &message.comm).bytes(message.bytes);
        if alike.is_none() {
            self.on(&message.comm);
        }
        if account.unmatched_count > 1 {
            self.text(", and ").value(
                format!("{} more", account.unmatched_count - 1),
                None,
                "more",
            );
        }
    }

    fn on(&mut self, comm: &Comm) {
        let (noun, plural) = match comm.role {
            _ if comm.members.is_empty() => return,
            Role::File | Role::Internal => return,
            Role::Communicator => ("communicator", "several communicators"),
            Role::Window => ("window", "several windows"),
        };
        let name = if comm.name.starts_with("MPI_COMM_") {
            comm.name.clone()
        } else if !comm.name.is_empty() {
            format!("{noun} {:?}", comm.name)
        } else {
            let mut members: Vec<u32> = comm.members_below(self.size).collect();
            members.sort_unstable();
            match members.len() as u32 == comm.size() {
                true => format!("a {noun} with {}", named(&members)),
                false => format!("a {noun} with another job"),
            }
        };
        self.text(" on ").value(name, None, plural);
    }

    fn peer(&mut self, peer: Option<u32>, comm: &Comm, none: &str) -> &mut Self {
        let Some(peer) = peer else { return self.text(none) };
        let relative = (comm.size() > 0).then(|| relative(peer, comm.own_rank, comm.size()));
        self.value(peer.to_string(), relative, "varies")
    }

    fn ranks(&mut self, ranks: &[u32]) {
        let (own, size) = (self.rank.identity.rank, self.size);
        let relative = (ranks.len() <= MOST_RELATIVE).then(|| {
            let mut each: Vec<_> = ranks.iter().map(|&rank| relative(rank, own, size)).collect();
            each.sort();
            each.join(", ")
        });
        let noun = if ranks.len() == 1 { "rank" } else { "ranks" };
        self.value(format!("{noun} {}", list(ranks)), relative, "various ranks");
    }

    fn tag(&mut self, tag: Option<u32>, comm: &Comm) -> &mut Self {
        let Some(tag) = tag else { return self.text("any tag") };
        let relative = offset(i64::from(tag) - i64::from(comm.own_rank));
        self.text("tag ").value(tag.to_string(), Some(relative), "varies")
    }

    fn bytes(&mut self, bytes: u64) -> &mut Self {
        self.value(format!(", {bytes} byte{}", if bytes == 1 { "" } else { "s" }), None, "")
    }

    fn file(&mut self, name: &str) -> &mut Self {
        self.value(format!("{name:?}"), None, "various files")
    }

    /// Where to attach a debugger.
    fn place(&mut self) -> &mut Self {
        let host = &self.rank.identity.host;
        let (place, of_several) = match self.rank.pid {
            _ if host.is_empty() => return self,
            0 => (format!(" (on {host})"), None),
            pid => (format!(" (pid {pid} on {host})"), Some(format!(" (on {host})"))),
        };
        self.value(place, of_several, "")
    }

    fn time(&mut self, since: u64) -> &mut Self {
        self.parts.push(Part::Time(self.rank.age(since)));
        self
    }

    fn text(&mut self, text: &str) -> &mut Self {
        self.parts.push(Part::Text(text.into()));
        self
    }

    fn value(&mut self, exact: String, relative: Option<String>, vague: &'static str) -> &mut Self {
        self.parts.push(Part::Value { exact, relative, vague });
        self
    }
}

/// The nearer way round a ring of `size`.
fn relative(rank: u32, own: u32, size: u32) -> String {
    let (size, ahead) = (i64::from(size), i64::from(rank) - i64::from(own));
    let ahead = ahead.rem_euclid(size);
    offset(if ahead <= size / 2 { ahead } else { ahead - size })
}

fn offset(offset: i64) -> String {
    if offset == 0 { "rank".into() } else { format!("rank{offset:+}") }
}
