//! Writes the job's output. Each stream has a thread, the only thing that a slow reader can block.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::lines::Merger;
use super::mailbox::Poster;
use crate::run::link::{Destination, Order, Stream};

/// Where the launcher's standard output and error lead. If to one place, ranks get one stream for
/// both, which keeps their order, unless tags must tell the two apart.
pub fn destinations(tagged: bool) -> Vec<Destination> {
    let streams = &Stream::BOTH[..if streams_meet() && !tagged { 1 } else { 2 }];
    let destination = |&stream| match rustix::termios::tcgetwinsize(descriptor(stream)) {
        Ok(size) => Destination::Terminal { rows: size.ws_row, columns: size.ws_col },
        Err(_) => Destination::Pipe,
    };
    streams.iter().map(destination).collect()
}

fn streams_meet() -> bool {
    let identity = |stream| {
        let stat = rustix::fs::fstat(descriptor(stream)).ok()?;
        Some((stat.st_dev, stat.st_ino))
    };
    identity(Stream::Output) == identity(Stream::Error)
}

fn descriptor(stream: Stream) -> BorrowedFd<'static> {
    match stream {
        Stream::Output => rustix::stdio::stdout(),
        Stream::Error => rustix::stdio::stderr(),
    }
}

/// One output stream of the launcher.
pub struct Sink {
    items: Sender<Item>,
    /// Until there is something to write, which in many jobs is never.
    unstarted: Option<Writer>,
    flushed: Receiver<()>,
    failure: Arc<OnceLock<Errno>>,
}

enum Item {
    Output(u32, Vec<u8>),
    Note(String),
    Flush,
}

impl Sink {
    pub fn new(stream: Stream, ranks: u32, tagged: bool, orders: Poster) -> Self {
        let (items, inbox) = mpsc::channel();
        let (announce_flush, flushed) = mpsc::channel();
        let failure = Arc::default();
        let writer = Writer {
            stream,
            ranks,
            tagged,
            inbox,
            announce_flush,
            failure: Arc::clone(&failure),
            orders,
        };
        Self { items, unstarted: Some(writer), flushed, failure }
    }

    pub fn output(&mut self, rank: u32, bytes: &[u8]) -> io::Result<()> {
        self.send(Item::Output(rank, bytes.to_vec()))
    }

    pub fn note(&mut self, line: String) -> io::Result<()> {
        self.send(Item::Note(line))
    }

    fn send(&mut self, item: Item) -> io::Result<()> {
        let _ = self.items.send(item);
        if let Some(writer) = self.unstarted.take() {
            std::thread::Builder::new().spawn(move || writer.run())?;
        }
        Ok(())
    }

    /// Writes all that has been given, unfinished lines too, waiting for at most `patience`.
    pub fn flush(&self, patience: Duration) {
        if self.unstarted.is_none() && self.items.send(Item::Flush).is_ok() {
            let _ = self.flushed.recv_timeout(patience);
        }
    }

    /// Why the stream could not be written, if so.
    pub fn failure(&self) -> Option<Errno> {
        self.failure.get().copied()
    }
}

struct Writer {
    stream: Stream,
    ranks: u32,
    tagged: bool,
    inbox: Receiver<Item>,
    announce_flush: Sender<()>,
    failure: Arc<OnceLock<Errno>>,
    orders: Poster,
}

impl Writer {
    fn run(self) {
        let stream = self.stream;
        let tag = self.tagged.then_some(["stdout", "stderr"][stream as usize]);
        let mut merger = Merger::new(self.ranks, tag);
        let takes_turns = self.tagged && streams_meet();
        // This clock stands still during a write: a slow reader does not make a rank seem silent.
        let mut now = Duration::ZERO;
        let mut due = None;
        loop {
            let began = Instant::now();
            let timeout = due.map_or(Duration::MAX, |due: Duration| due.saturating_sub(now));
            let first = match self.inbox.recv_timeout(timeout) {
                Err(RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            now += began.elapsed();
            let mut flush = false;
            for item in first.into_iter().chain(self.inbox.try_iter()) {
                match item {
                    Item::Output(rank, bytes) => {
                        merger.push(rank, &bytes, now);
                        merger.advance(now);
                    }
                    Item::Note(line) => merger.note(&line),
                    Item::Flush => {
                        merger.finish(now);
                        flush = true;
                    }
                }
            }
            due = merger.advance(now);
            let _turn = takes_turns.then(|| io::stdout().lock());
            if let Err(error) = write_all(descriptor(stream), &merger.merged) {
                self.failure.get_or_init(|| error);
                return self.orders.post(Order::Close(stream), Vec::new());
            }
            merger.merged.clear();
            for (rank, bytes) in merger.acknowledgements.drain(..) {
                self.orders.post(Order::Written { rank, stream, bytes }, Vec::new());
            }
            if flush {
                let _ = self.announce_flush.send(());
            }
        }
    }
}

fn write_all(descriptor: BorrowedFd<'_>, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(descriptor, bytes) {
            Ok(count) => bytes = &bytes[count..],
            // Whoever shares the stream may have made it nonblocking.
            Err(Errno::AGAIN | Errno::INTR) => {
                let _ = poll(&mut [PollFd::new(&descriptor, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
