//! Writes the job's timeline in Chrome's JSON trace format.
//!
//! Rank 0 asks one rank after another for its text, which comes in pieces.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write as _};

use super::clocks::{self, Reading};
use super::timeline::{Event, Timeline};
use super::{host_name, tell};
use crate::boot::Bootstrap;
use crate::mpi::construct::{Team, text_of, words_of};
use crate::mpi::{Communicator, Error, ErrorClass, Result};

const EVENTS_PER_PIECE: usize = 4096;

/// Where rank 0 puts the trace.
pub(crate) struct Output {
    /// `None` if the launcher writes it.
    file: Option<File>,
    path: String,
    /// The first failure, after which nothing is written.
    outcome: io::Result<()>,
}

impl Output {
    /// Makes the file now, so that a job does not run only to find that it cannot.
    pub fn create(path: &str, launcher: &mut dyn Bootstrap) -> Result<Self> {
        if launcher.write_trace("").is_some() {
            return Ok(Self { file: None, path: path.into(), outcome: Ok(()) });
        }
        // A job that was spawned has its parent's settings.
        let path =
            launcher.parent().map_or(path.into(), |_| format!("{path}.{}", std::process::id()));
        let file = File::create(&path).map_err(|error| {
            let message = format_args!(
                "cannot write {path:?} on {}: {error}; change WEFT_TRACE",
                host_name()
            );
            Error::new(ErrorClass::Other, message)
        })?;
        Ok(Self { file: Some(file), path, outcome: Ok(()) })
    }

    fn write(&mut self, world: &Communicator, text: &str) {
        if self.outcome.is_ok() {
            self.outcome = match &mut self.file {
                Some(file) => file.write_all(text.as_bytes()),
                None => world.runtime().bootstrap().write_trace(text).unwrap_or(Ok(())),
            };
        }
    }
}

/// Every rank must call it, with the time and its clock's reading at its start.
pub(super) async fn write(
    world: &Communicator,
    timeline: &Timeline,
    (start, first): (u64, Reading),
    output: Option<Output>,
) -> Result<()> {
    let last = clocks::read(world).await?;
    let team = Team::collective(world, world.next_collective());
    let all = team.gather(&[clocks::aligned(start, first, last), timeline.dropped]).await?;
    let all = all.as_chunks::<2>().0;
    let origin = all.iter().map(|rank| rank[0]).min().unwrap_or(0);
    let writer = Writer {
        world,
        since_origin: |time| clocks::aligned(time, first, last).saturating_sub(origin),
    };
    let events = timeline.events.chunks(EVENTS_PER_PIECE).map(|events| writer.events(events));
    let pieces = std::iter::once(writer.headings(timeline)).chain(events);

    let Some(mut output) = output else {
        team.exchange(None, &[], Some(0), 0).await?;
        for piece in pieces.chain([String::new()]) {
            team.exchange_any(0, &words_of(&piece), 0).await?;
        }
        return Ok(());
    };
    output.write(world, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
    pieces.for_each(|piece| output.write(world, &piece));
    for rank in 1..world.size() {
        team.exchange(Some(rank), &[], None, 0).await?;
        while let piece @ [_, ..] = &team.exchange_any(rank, &[], rank).await?[..] {
            output.write(world, &text_of(piece));
        }
    }
    output.write(world, "\n]}\n");

    let (full, dropped) = (
        all.iter().filter(|rank| rank[1] > 0).count(),
        all.iter().map(|rank| rank[1]).sum::<u64>(),
    );
    if let Err(error) = &output.outcome {
        tell(&format!("weft: warning: the trace in {:?} is incomplete: {error}\n", output.path));
    } else if full > 0 {
        tell(&format!(
            "weft: warning: the trace lacks the last {dropped} calls of {full} of the ranks; raise WEFT_TRACE_LIMIT\n"
        ));
    }
    Ok(())
}

/// Writes one rank's events, each but the job's first after a comma.
struct Writer<'a, F> {
    world: &'a Communicator,
    since_origin: F,
}

impl<F: Fn(u64) -> u64> Writer<'_, F> {
    /// A rank is a process. No two threads of the job have one number, and none has 0.
    fn ids(&self, thread: u32) -> String {
        let process = u64::from(self.world.rank()) + 1;
        format!(
            "\"pid\":{process},\"tid\":{}",
            process + u64::from(thread) * u64::from(self.world.size())
        )
    }

    fn headings(&self, timeline: &Timeline) -> String {
        let (rank, ids) = (self.world.rank(), self.ids(0));
        let name = format!("rank {rank} ({})", host_name());
        let mut lines = vec![
            format!(
                r#"{{"ph":"M","name":"process_name",{ids},"args":{{"name":{}}}}}"#,
                Quoted(&name)
            ),
            format!(
                r#"{{"ph":"M","name":"process_sort_index",{ids},"args":{{"sort_index":{rank}}}}}"#
            ),
        ];
        lines.extend((0..timeline.threads()).map(|thread| {
            format!(
                r#"{{"ph":"M","name":"thread_name",{},"args":{{"name":"thread {thread}"}}}}"#,
                self.ids(thread)
            )
        }));
        if let Some(last) = timeline.events.last().filter(|_| timeline.dropped > 0) {
            lines.push(format!(
                r#"{{"ph":"i","s":"p","name":"WEFT_TRACE_LIMIT reached",{ids},"ts":{},"args":{{"calls left out":{}}}}}"#,
                Micros((self.since_origin)(last.time.end)),
                timeline.dropped
            ));
        }
        format!("{}\n{}", if rank == 0 { "" } else { "," }, lines.join(",\n"))
    }

    fn events(&self, events: &[Event]) -> String {
        let mut text = String::new();
        for event in events {
            let [start, end] = [event.time.start, event.time.end].map(&self.since_origin);
            let numbers = [
                ("peer", event.peer.map(u64::from)),
                ("tag", event.tag.map(u64::from)),
                ("bytes sent", Some(event.sent).filter(|&bytes| bytes > 0)),
                ("bytes received", Some(event.received).filter(|&bytes| bytes > 0)),
                ("calls", Some(event.calls.into()).filter(|&calls| calls > 1)),
            ];
            let numbers = numbers
                .into_iter()
                .filter_map(|(key, number)| Some(format!("\"{key}\":{}", number?)));
            let comm = event.comm.iter().map(|comm| format!("\"communicator\":{}", Quoted(comm)));
            text += &format!(
                ",\n{{\"ph\":\"X\",\"name\":\"{}\",{},\"ts\":{},\"dur\":{},\"args\":{{{}}}}}",
                event.name,
                self.ids(event.thread),
                Micros(start),
                Micros(end.saturating_sub(start)),
                comm.chain(numbers).collect::<Vec<_>>().join(",")
            );
        }
        text
    }
}

/// Nanoseconds, written as the format's microseconds.
struct Micros(u64);

impl fmt::Display for Micros {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Text, as a JSON string.
struct Quoted<'a>(&'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_char('"')?;
        for letter in self.0.chars() {
            match letter {
                // Perfetto shows the numeric form as it stands.
                '"' | '\\' => write!(formatter, "\\{letter}")?,
                '\0'..' ' => write!(formatter, "\\u{:04x}", u32::from(letter))?,
                _ => formatter.write_char(letter)?,
            }
        }
        formatter.write_char('"')
    }
}
