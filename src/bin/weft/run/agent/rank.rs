//! Turns what one rank writes, on its PMI socket and its output streams, into reports.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use weft::boot::wire::MAX_LINE;

use super::hub::{Hub, Source};
use super::spawn::Started;
use crate::run::link::{Report, Stream};

pub struct Rank {
    pub number: u32,
    /// `None` once reaped, when the id may become another process's.
    pub pid: Option<Pid>,
    pmi: Option<OwnedFd>,
    partial_request: Vec<u8>,
    outputs: [Option<Output>; 2],
}

struct Output {
    pipe: OwnedFd,
    /// Sent to the front end, and not known to be written.
    in_flight: usize,
    watched: bool,
    mid_line: bool,
}

impl Rank {
    pub fn new(number: u32, started: Started, hub: &Hub) -> io::Result<Self> {
        hub.watch(&started.pmi, Source::Pmi(number))?;
        let mut outputs = [None, None];
        for (stream, pipe) in Stream::BOTH.into_iter().zip(started.outputs) {
            hub.watch(&pipe, Source::Output(number, stream))?;
            outputs[stream as usize] =
                Some(Output { pipe, in_flight: 0, watched: true, mid_line: false });
        }
        Ok(Self {
            number,
            pid: Some(started.pid),
            pmi: Some(started.pmi),
            partial_request: Vec::new(),
            outputs,
        })
    }

    /// Whether it has ended, and has left no process behind that could join in its place.
    pub fn is_gone(&self) -> bool {
        self.pid.is_none() && self.pmi.is_none()
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.pid {
            // It fails if the rank has moved to another group.
            let _ = kill_process_group(pid, signal).or_else(|_| kill_process(pid, signal));
        }
    }

    /// Reads the PMI socket once, and reports each whole line.
    pub fn read_requests(&mut self, hub: &mut Hub) {
        let Some(socket) = &self.pmi else { return };
        let bytes = match hub.read(socket) {
            Err(Errno::AGAIN) => return,
            Ok([]) | Err(_) => return self.disconnect(hub),
            Ok(bytes) => bytes,
        };
        let received = [&self.partial_request, bytes].concat();
        self.partial_request.clear();
        for line in received.split_inclusive(|&byte| byte == b'\n') {
            // The front end refuses a line that is too long.
            if line.ends_with(b"\n") || line.len() > MAX_LINE {
                hub.report(&Report::Request { rank: self.number }, line);
            } else {
                self.partial_request = line.to_vec();
            }
        }
    }

    pub fn reply(&mut self, line: &[u8], hub: &mut Hub) {
        let Some(socket) = &self.pmi else { return };
        // A client waits for each reply, so the socket is full only if it does not speak PMI. If
        // it is closed, reading finds that out, after any last request.
        if rustix::io::write(socket, line) == Err(Errno::AGAIN) {
            self.disconnect(hub);
        }
    }

    fn disconnect(&mut self, hub: &mut Hub) {
        if let Some(socket) = self.pmi.take() {
            hub.unwatch(&socket);
            hub.report(&Report::Disconnected { rank: self.number }, &[]);
        }
    }

    /// Reads a stream once, if its window is open. Returns whether that gave anything.
    pub fn read_output(&mut self, stream: Stream, window: usize, hub: &mut Hub) -> bool {
        let rank = self.number;
        let Some(output) = &mut self.outputs[stream as usize] else {
            return false;
        };
        if output.in_flight >= window {
            if std::mem::take(&mut output.watched) {
                hub.unwatch(&output.pipe);
            }
            return false;
        }
        let report = Report::Output { rank, stream };
        match hub.read(&output.pipe) {
            Err(Errno::AGAIN) => false,
            // A terminal ends with an error.
            Ok([]) | Err(_) => {
                if output.mid_line {
                    hub.report(&report, &[]);
                }
                self.close_output(stream, hub);
                false
            }
            Ok(bytes) => {
                output.in_flight += bytes.len();
                output.mid_line = !bytes.ends_with(b"\n");
                hub.report_last_read(&report);
                true
            }
        }
    }

    /// Notes that `bytes` more have been written, and looks at the stream again.
    pub fn resume_output(&mut self, stream: Stream, bytes: usize, hub: &Hub) -> io::Result<()> {
        if let Some(output) = &mut self.outputs[stream as usize] {
            output.in_flight = output.in_flight.saturating_sub(bytes);
            if !std::mem::replace(&mut output.watched, true) {
                hub.watch(&output.pipe, Source::Output(self.number, stream))?;
            }
        }
        Ok(())
    }

    pub fn close_output(&mut self, stream: Stream, hub: &Hub) {
        if let Some(output) = self.outputs[stream as usize].take() {
            hub.unwatch(&output.pipe);
        }
    }
}
