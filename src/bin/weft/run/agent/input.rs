//! Rank 0's standard input, where it arrives over the link.

use std::io::{self, PipeReader, PipeWriter};

use super::hub::Hub;
use crate::run::link::{Report, write_some};

pub struct Input {
    reader: Option<PipeReader>,
    writer: Option<PipeWriter>,
    pending: Vec<u8>,
    ended: bool,
}

impl Input {
    pub fn new(hub: &Hub) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&writer, true)?;
        hub.watch_for_room(&writer, false)?;
        Ok(Self { reader: Some(reader), writer: Some(writer), pending: Vec::new(), ended: false })
    }

    /// The rank's end, once.
    pub fn take_reader(&mut self) -> Option<PipeReader> {
        self.reader.take()
    }

    /// No bytes: the input has ended.
    pub fn push(&mut self, bytes: &[u8]) {
        self.ended |= bytes.is_empty();
        self.pending.extend_from_slice(bytes);
    }

    /// Writes what the pipe takes, and asks for more if that was all.
    pub fn hand_over(&mut self, hub: &mut Hub) -> io::Result<()> {
        let Some(writer) = &self.writer else { return Ok(()) };
        if !self.pending.is_empty() {
            match write_some(writer, &mut self.pending) {
                // The rank has closed its end, so no more is asked for.
                Err(_) => self.ended = true,
                Ok(()) if self.pending.is_empty() => hub.report(&Report::InputTaken, &[]),
                Ok(()) => return hub.watch_for_room(writer, true),
            }
        }
        if self.ended {
            hub.unwatch(writer);
            self.writer = None;
        }
        Ok(())
    }
}
