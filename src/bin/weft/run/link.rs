//! What the front end and an agent say to each other, over any byte stream.
//!
//! Each side opens with its [`Preamble`]. After that, a frame is two little-endian 32-bit lengths, a
//! message in JSON, and raw bytes. Neither side blocks on the stream. Output has a window for each
//! rank and stream, so a slow reader holds back the ranks that print, and never the link.
//!
//! This file uses nothing else of the command, so that a fuzz target can include it.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::io::{Errno, retry_on_intr};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weft::transport::preamble::Preamble;
use zerocopy::IntoBytes;

/// An agent stops reading a stream of a rank while this many of its bytes are unwritten.
pub const OUTPUT_WINDOW: usize = 64 * 1024;

/// Above the longest command line that the kernel allows, as JSON.
const MAX_FRAME: usize = 64 << 20;

/// How much a login may print before the agent starts.
const MAX_BANNER: usize = 1 << 20;

/// A name and a value in the environment.
pub type Variable = (OsString, OsString);

/// From the front end to an agent. Ranks go by their numbers in the job.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// The first order, given once.
    Prepare(Box<Plan>),
    /// Every host is ready: start the ranks.
    Start,
    /// A heartbeat, which [`Report::Alive`] answers.
    Ping,
    /// The front end is being suspended: expect no heartbeat until it sends `SIGCONT`.
    Pause,
    /// The frame's bytes are for rank 0 to read. No bytes: its input ends.
    Input,
    /// The frame's bytes are a reply for this rank's PMI socket.
    Reply { rank: u32 },
    /// This much more of a rank's output has been written, which reopens its window.
    Written { rank: u32, stream: Stream, bytes: usize },
    /// The stream cannot be written any more: let the ranks find that out.
    Close(Stream),
    /// Read the ranks' pages. With `only_if_stuck`, none is wanted if any rank may go on.
    Survey { number: u64, only_if_stuck: bool },
    /// Pass this signal on.
    Signal(i32),
    /// Start no more ranks and send this signal to the rest, but for one that is leaving already.
    /// `Kill` follows if they stay.
    Terminate { signal: i32, spared: Option<u32> },
    /// Kill every process of the job.
    Kill,
}

/// The ranks that an agent is to start.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The host's name in messages, if the job needs to tell hosts apart.
    pub host: Option<String>,
    pub job_size: u32,
    /// Each rank of this host in ascending order, and its index into `apps`.
    pub ranks: Vec<(u32, u32)>,
    pub apps: Vec<App>,
    /// For every rank, over the agent's own.
    pub variables: Vec<Variable>,
    /// For every rank, where the agent has no such variable.
    pub fallback_variables: Vec<Variable>,
    /// The launcher's directory, for an agent that does not inherit it.
    pub directory: Option<OsString>,
    /// How long the front end may be silent, if a network lies between.
    pub timeout: Option<Duration>,
    pub binding: Binding,
    /// Where standard output goes, then standard error unless it goes to the same place.
    pub outputs: Vec<Destination>,
}

/// One of the job's programs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct App {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Vec<Variable>,
    pub directory: Option<OsString>,
    /// Whether Weft's library is loaded in place of the one that the program would find.
    pub preload: bool,
}

/// How a host's CPUs are shared out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// What each rank is bound to. `None`: an equal share.
    pub level: Option<Level>,
    /// Successive ranks go to different ones of these.
    pub spread_over: Option<Level>,
    pub cores_each: Option<u32>,
    pub report: bool,
}

/// A part of a host.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Level {
    Thread,
    Core,
    Numa,
    Socket,
    Host,
}

/// What a rank should see when it looks at one of its output streams.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Destination {
    Pipe,
    Terminal { rows: u16, columns: u16 },
}

/// An index into [`Plan::outputs`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    Output,
    Error,
}

impl Stream {
    pub const BOTH: [Self; 2] = [Self::Output, Self::Error];
}

/// From an agent to the front end.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Report {
    /// The programs and directories of the plan are there.
    Ready,
    /// The answer to [`Order::Ping`].
    Alive,
    /// Rank 0 has been handed all input so far.
    InputTaken,
    /// The agent has given up on the front end, for this reason.
    Quitting(String),
    /// A line for the user.
    Note(String),
    /// The frame's bytes are a line from this rank's PMI socket.
    Request { rank: u32 },
    /// The rank's end of its PMI socket has closed.
    Disconnected { rank: u32 },
    /// The frame's bytes are output. No bytes: the stream has ended in the middle of a line.
    Output { rank: u32, stream: Stream },
    /// Sent after everything that the rank asked.
    Ended { rank: u32, ending: Ending },
    /// The answer to [`Order::Survey`]. The frame's bytes are what was seen.
    Survey { number: u64 },
    /// The job cannot be started.
    Failed { status: u8, message: String },
    /// Somebody told the agent, and not the front end, to stop.
    Signalled(i32),
    /// The last report: no process is left, and all output has been sent.
    Finished,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Ending {
    Exited(u8),
    Killed(i32),
}

/// What has yet to be written to a link.
pub struct Outbox(Vec<u8>);

impl Outbox {
    pub fn starting_with_preamble() -> Self {
        Self(Preamble::own().as_bytes().to_vec())
    }

    pub fn push(&mut self, message: &impl Serialize, bytes: &[u8]) {
        let json = serde_json::to_vec(message).expect("orders and reports are plain data");
        for part in [&json, bytes] {
            self.0.extend((part.len() as u32).to_le_bytes());
        }
        self.0.extend_from_slice(&json);
        self.0.extend_from_slice(bytes);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes as much as the stream takes. After an error, nothing is left.
    pub fn send(&mut self, stream: impl AsFd) -> io::Result<()> {
        write_some(stream, &mut self.0)
    }
}

/// Moves bytes to a nonblocking stream until it is full. An error discards them.
pub fn write_some(stream: impl AsFd, bytes: &mut Vec<u8>) -> io::Result<()> {
    let mut sent = 0;
    while sent < bytes.len() {
        match retry_on_intr(|| rustix::io::write(&stream, &bytes[sent..])) {
            Ok(count) => sent += count,
            Err(Errno::AGAIN) => break,
            Err(error) => {
                bytes.clear();
                return Err(error.into());
            }
        }
    }
    bytes.drain(..sent);
    Ok(())
}

/// Cuts a byte stream into frames.
#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    taken: usize,
    skipped: usize,
}

impl From<Vec<u8>> for Inbox {
    fn from(buffer: Vec<u8>) -> Self {
        Self { buffer, taken: 0, skipped: 0 }
    }
}

impl Inbox {
    /// Reads once. Returns false at the end of the stream.
    pub fn fill(&mut self, stream: impl AsFd) -> bool {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        self.buffer.reserve(2 * OUTPUT_WINDOW);
        let read = retry_on_intr(|| rustix::io::read(&stream, spare_capacity(&mut self.buffer)));
        matches!(read, Ok(1..) | Err(Errno::AGAIN))
    }

    /// The preamble, if it has arrived. Whatever a login printed before it is skipped.
    pub fn take_preamble(&mut self) -> io::Result<Option<Preamble>> {
        while !Preamble::may_start_with(&self.buffer[self.taken..]) {
            self.taken += 1;
            self.skipped += 1;
            if self.skipped > MAX_BANNER {
                let why = format!("the login printed over {} MiB of other text", MAX_BANNER >> 20);
                return Err(io::Error::other(why));
            }
        }
        let preamble = self.buffer[self.taken..].get(..Preamble::LEN).and_then(Preamble::parse);
        self.taken += preamble.as_ref().map_or(0, |_| Preamble::LEN);
        Ok(preamble)
    }

    /// The next whole frame, if it has arrived.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, &[u8])>> {
        let Some((lengths, rest)) = self.buffer[self.taken..].split_first_chunk::<8>() else {
            return Ok(None);
        };
        let lengths = u64::from_le_bytes(*lengths);
        let (json, bytes) = (lengths as u32 as usize, (lengths >> 32) as usize);
        if json.saturating_add(bytes) > MAX_FRAME {
            let start = self.buffer[self.taken..].split(|&byte| byte == b'\n').next();
            let start = start.map_or(&[][..], |line| &line[..line.len().min(60)]).escape_ascii();
            return Err(io::Error::other(format!("something else wrote \"{start}\" to the link")));
        }
        let Some(frame) = rest.get(..json + bytes) else {
            return Ok(None);
        };
        self.taken += 8 + frame.len();
        Ok(Some((serde_json::from_slice(&frame[..json])?, &frame[json..])))
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_is_refused_at_once() {
        let mut inbox = Inbox::from(b"Welcome to this host".to_vec());
        assert!(inbox.take::<Report>().unwrap_err().to_string().contains("Welcome"));
    }

    #[test]
    fn a_banner_may_not_be_endless() {
        assert!(Inbox::from(vec![b'y'; MAX_BANNER]).take_preamble().unwrap().is_none());
        assert!(Inbox::from(vec![b'y'; MAX_BANNER + 1]).take_preamble().is_err());
    }

    fn stream_of(banner: &str, payloads: &[Vec<u8>]) -> Vec<u8> {
        let mut outbox = Outbox::starting_with_preamble();
        for (rank, bytes) in (0..).zip(payloads) {
            outbox.push(&Report::Request { rank }, bytes);
        }
        [banner.as_bytes(), &outbox.0].concat()
    }

    /// The payloads that come out when the stream arrives in pieces.
    fn read(stream: &[u8], piece: usize) -> io::Result<Vec<Vec<u8>>> {
        let (mut inbox, mut greeted, mut payloads) = (Inbox::default(), false, Vec::new());
        for piece in stream.chunks(piece) {
            inbox.buffer.extend(piece);
            greeted = greeted || inbox.take_preamble()?.is_some();
            while greeted && let Some((_, bytes)) = inbox.take::<Report>()? {
                payloads.push(bytes.to_vec());
            }
            assert!(inbox.buffer.capacity() <= 2 * stream.len());
        }
        Ok(payloads)
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn frames_survive_any_banner_and_any_cuts(
            banner in "(W|WEFT|WEFTLIN |[a-z\n])*",
            payloads in vec(vec(any::<u8>(), 0..50), 0..5),
            piece in 1..500usize,
        ) {
            prop_assert_eq!(read(&stream_of(&banner, &payloads), piece).unwrap(), payloads);
        }

        #[test]
        fn damage_causes_no_panic_and_no_allocation(
            payloads in vec(vec(any::<u8>(), 0..9), 1..5),
            damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
        ) {
            let mut stream = stream_of("", &payloads);
            for (place, byte) in damage {
                *place.get_mut(&mut stream[Preamble::LEN..]) = byte;
            }
            prop_assert!(read(&stream, 7).unwrap_or_default().len() <= payloads.len());
        }
    }
}
