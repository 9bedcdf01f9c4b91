//! What the front end and an agent say to each other, over any byte stream.
//!
//! A frame is two little-endian 32-bit lengths, a message in JSON, and raw bytes. The agent never
//! blocks on the stream, so the front end may. Output has a window for each rank and stream, so a
//! slow reader holds back the ranks that print, and never the link.

use std::ffi::OsString;
use std::io;
use std::os::fd::AsFd;

use rustix::buffer::spare_capacity;
use rustix::io::retry_on_intr;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// An agent stops reading a stream of a rank while this many of its bytes are unwritten.
pub const OUTPUT_WINDOW: usize = 64 * 1024;

/// Above the longest command line that the kernel allows, as JSON.
const MAX_FRAME: usize = 64 << 20;

/// From the front end to an agent.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// The first order, given once.
    Start(Plan),
    /// The frame's bytes are a reply for this rank's PMI socket.
    Reply { rank: u32 },
    /// This much more of a rank's output has been written, which reopens its window.
    Written { rank: u32, stream: Stream, bytes: usize },
    /// The stream cannot be written any more: let the ranks find that out.
    Close(Stream),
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
    pub ranks: u32,
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub report_bindings: bool,
    /// Where standard output goes, then standard error unless it goes to the same place.
    pub outputs: Vec<Destination>,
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

/// Appends one frame to `frames`.
pub fn encode(frames: &mut Vec<u8>, message: &impl Serialize, bytes: &[u8]) {
    let json = serde_json::to_vec(message).expect("orders and reports are plain data");
    for part in [&json, bytes] {
        frames.extend((part.len() as u32).to_le_bytes());
    }
    frames.extend_from_slice(&json);
    frames.extend_from_slice(bytes);
}

/// Cuts a byte stream into frames.
#[derive(Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    taken: usize,
}

impl Inbox {
    /// Reads once. Returns false at the end of the stream.
    pub fn fill(&mut self, stream: impl AsFd) -> bool {
        self.buffer.drain(..std::mem::take(&mut self.taken));
        self.buffer.reserve(2 * OUTPUT_WINDOW);
        let read = retry_on_intr(|| rustix::io::read(&stream, spare_capacity(&mut self.buffer)));
        matches!(read, Ok(1..) | Err(rustix::io::Errno::AGAIN))
    }

    /// The next whole frame, if it has arrived.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, &[u8])>> {
        let Some((lengths, rest)) = self.buffer[self.taken..].split_first_chunk::<8>() else {
            return Ok(None);
        };
        let lengths = u64::from_le_bytes(*lengths);
        let (json, bytes) = (lengths as u32 as usize, (lengths >> 32) as usize);
        if json.saturating_add(bytes) > MAX_FRAME {
            return Err(io::Error::other("the link carries something other than frames"));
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
    use super::*;

    #[test]
    fn a_frame_appears_only_when_its_last_byte_has() {
        let mut frame = Vec::new();
        encode(&mut frame, &Order::Reply { rank: 7 }, b"\0\xff");
        let mut inbox = Inbox::default();
        for byte in frame {
            assert!(inbox.take::<Order>().unwrap().is_none());
            inbox.buffer.push(byte);
        }
        let expected = (Order::Reply { rank: 7 }, &b"\0\xff"[..]);
        assert_eq!(inbox.take().unwrap(), Some(expected));
    }

    #[test]
    fn text_is_refused_at_once() {
        let buffer = b"Welcome to this host".to_vec();
        assert!(Inbox { buffer, taken: 0 }.take::<Report>().is_err());
    }
}
