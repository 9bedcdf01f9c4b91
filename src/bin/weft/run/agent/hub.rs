//! The agent's waiting and its outgoing half of the link, which never blocks.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::io::{Errno, ioctl_fionbio};

use crate::run::link::{OUTPUT_WINDOW, Outbox, Report, Stream};

/// Something that may have become ready.
#[derive(Clone, Copy)]
pub enum Source {
    Link,
    Signals,
    /// The link or rank 0's input has room again.
    Room,
    Pmi(u32),
    Output(u32, Stream),
}

impl Source {
    fn to_data(self) -> EventData {
        let (kind, rank) = match self {
            Self::Link => (0, 0),
            Self::Signals => (1, 0),
            Self::Room => (1, 1),
            Self::Pmi(rank) => (2, rank),
            Self::Output(rank, stream) => (3 + stream as u64, rank),
        };
        EventData::new_u64(kind << 32 | u64::from(rank))
    }

    fn from_event(event: &Event) -> Self {
        let data = event.data.u64();
        match (data >> 32, data as u32) {
            (0, _) => Self::Link,
            (1, 0) => Self::Signals,
            (1, _) => Self::Room,
            (2, rank) => Self::Pmi(rank),
            (kind, rank) => Self::Output(rank, Stream::BOTH[kind as usize - 3]),
        }
    }
}

pub struct Hub {
    epoll: OwnedFd,
    reports: OwnedFd,
    unsent: Outbox,
    last_read: Vec<u8>,
}

impl Hub {
    pub fn new(orders: BorrowedFd<'_>, reports: BorrowedFd<'_>) -> io::Result<Self> {
        ioctl_fionbio(orders, true)?;
        ioctl_fionbio(reports, true)?;
        let hub = Self {
            epoll: epoll::create(CreateFlags::CLOEXEC)?,
            // A number of its own, since the two may be one socket and are watched apart.
            reports: reports.try_clone_to_owned()?,
            unsent: Outbox::starting_with_preamble(),
            last_read: Vec::with_capacity(OUTPUT_WINDOW),
        };
        hub.watch(orders, Source::Link)?;
        hub.watch_for_room(&hub.reports, false)?;
        Ok(hub)
    }

    /// Ends the next wait once `descriptor` can be written. `again`: it has been watched before.
    pub fn watch_for_room(&self, descriptor: impl AsFd, again: bool) -> io::Result<()> {
        let (data, flags) = (Source::Room.to_data(), EventFlags::OUT | EventFlags::ONESHOT);
        Ok(match again {
            true => epoll::modify(&self.epoll, descriptor, data, flags),
            false => epoll::add(&self.epoll, descriptor, data, flags),
        }?)
    }

    pub fn watch(&self, descriptor: impl AsFd, source: Source) -> io::Result<()> {
        Ok(epoll::add(&self.epoll, descriptor, source.to_data(), EventFlags::IN)?)
    }

    pub fn unwatch(&self, descriptor: impl AsFd) {
        let _ = epoll::delete(&self.epoll, descriptor);
    }

    /// Sends as many reports as the link takes, and waits for something to do.
    pub fn wait(&mut self, timeout: Option<Duration>) -> io::Result<Vec<Source>> {
        const DAY: Duration = Duration::from_secs(24 * 60 * 60);

        if !self.send()? {
            self.watch_for_room(&self.reports, true)?;
        }
        // A wait of weeks would need Linux 5.11.
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout.min(DAY)).ok());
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
        self.unsent.push(report, bytes);
    }

    /// Reports the bytes that [`read`](Self::read) last returned.
    pub fn report_last_read(&mut self, report: &Report) {
        self.unsent.push(report, &self.last_read);
    }

    /// Sends as many reports as the link takes, and returns whether that was all.
    pub fn send(&mut self) -> io::Result<bool> {
        self.unsent.send(&self.reports)?;
        Ok(self.unsent.is_empty())
    }
}
