//! The agent's waiting and its outgoing half of the link, which never blocks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::{Errno, ioctl_fionbio};

use crate::run::link::{self, OUTPUT_WINDOW, Report, Stream};

/// Something that may have become readable.
#[derive(Clone, Copy)]
pub enum Source {
    Link,
    Signals,
    Pmi(u32),
    Output(u32, Stream),
}

impl Source {
    fn to_data(self) -> EventData {
        let (kind, rank) = match self {
            Self::Link => (0, 0),
            Self::Signals => (1, 0),
            Self::Pmi(rank) => (2, rank),
            Self::Output(rank, stream) => (3 + stream as u64, rank),
        };
        EventData::new_u64(kind << 32 | u64::from(rank))
    }

    fn from_event(event: &Event) -> Self {
        let data = event.data.u64();
        match (data >> 32, data as u32) {
            (0, _) => Self::Link,
            (1, _) => Self::Signals,
            (2, rank) => Self::Pmi(rank),
            (kind, rank) => Self::Output(rank, Stream::BOTH[kind as usize - 3]),
        }
    }
}

pub struct Hub {
    epoll: OwnedFd,
    link: BorrowedFd<'static>,
    unsent: Vec<u8>,
    link_is_full: bool,
    last_read: Vec<u8>,
}

impl Hub {
    pub fn new(link: BorrowedFd<'static>) -> io::Result<Self> {
        ioctl_fionbio(link, true)?;
        let hub = Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            link,
            unsent: Vec::new(),
            link_is_full: false,
            last_read: Vec::with_capacity(OUTPUT_WINDOW),
        };
        hub.watch(link, Source::Link)?;
        Ok(hub)
    }

    pub fn watch(&self, descriptor: impl AsFd, source: Source) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, descriptor, source.to_data(), EventFlags::IN)?)
    }

    pub fn unwatch(&self, descriptor: impl AsFd) {
        let _ = epoll::delete(&self.epoll, descriptor);
    }

    /// Sends as many reports as the link takes, and waits for something to do.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<Vec<Source>> {
        self.send()?;
        if self.link_is_full == self.unsent.is_empty() {
            self.link_is_full = !self.link_is_full;
            let mut flags = EventFlags::IN;
            flags.set(EventFlags::OUT, self.link_is_full);
            epoll::modify(&self.epoll, self.link, Source::Link.to_data(), flags)?;
        }
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        let mut events = Vec::with_capacity(64);
        match epoll::wait(&self.epoll, spare_capacity(&mut events), timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => Ok(events.iter().map(Source::from_event).collect()),
            Err(error) => Err(error.into()),
        }
    }

    pub fn read(&mut self, descriptor: impl AsFd) -> Result<&[u8], Errno> {
        self.last_read.clear();
        rustix::io::read(descriptor, spare_capacity(&mut self.last_read))?;
        Ok(&self.last_read)
    }

    pub fn report(&mut self, report: &Report, bytes: &[u8]) {
        link::encode(&mut self.unsent, report, bytes);
    }

    /// Reports the bytes that [`read`](Self::read) last returned.
    pub fn report_last_read(&mut self, report: &Report) {
        link::encode(&mut self.unsent, report, &self.last_read);
    }

    /// Sends the remaining reports, however long that takes.
    pub fn finish(&mut self) -> io::Result<()> {
        // Orders are refused from now on, so that the front end cannot be stuck giving one.
        rustix::net::shutdown(self.link, rustix::net::Shutdown::Read)?;
        ioctl_fionbio(self.link, false)?;
        self.send()
    }

    fn send(&mut self) -> io::Result<()> {
        let mut sent = 0;
        while sent < self.unsent.len() {
            match rustix::io::write(self.link, &self.unsent[sent..]) {
                Ok(count) => sent += count,
                Err(Errno::AGAIN) => break,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.unsent.drain(..sent);
        Ok(())
    }
}
