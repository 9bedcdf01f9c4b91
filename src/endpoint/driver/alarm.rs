//! What a thread sleeps on.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, epoll};

use crate::support::bell::Bell;

/// One epoll set of every backend's descriptor, and of a bell that other threads ring.
pub struct Alarm {
    epoll: OwnedFd,
    bell: Bell,
}

impl Alarm {
    pub fn new() -> rustix::io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let bell = Bell::new()?;
        epoll::add(&epoll, &bell, epoll::EventData::new_u64(0), epoll::EventFlags::IN)?;
        Ok(Self { epoll, bell })
    }

    /// Returns whether `descriptor` is in the set.
    pub fn watch(&self, descriptor: BorrowedFd<'_>) -> bool {
        let data = epoll::EventData::new_u64(0);
        let added = epoll::add(&self.epoll, descriptor, data, epoll::EventFlags::IN);
        matches!(added, Ok(()) | Err(rustix::io::Errno::EXIST))
    }

    pub fn ring(&self) {
        self.bell.ring();
    }

    pub fn sleep(&self, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // A signal or a spurious wake-up only makes the caller look again.
        let _ =
            rustix::event::poll(&mut [PollFd::new(&self.epoll, PollFlags::IN)], timeout.as_ref());
        self.bell.silence();
    }
}
