//! What a thread sleeps on.

use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, epoll, eventfd};

/// One epoll set of every backend's descriptor, and of an eventfd that other threads ring.
pub struct Alarm {
    epoll: OwnedFd,
    bell: OwnedFd,
}

impl Alarm {
    pub fn new() -> rustix::io::Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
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
        // It fails only if the count is at its maximum, and then the sleeper is awake.
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }

    pub fn sleep(&self, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // A signal or a spurious wake-up only makes the caller look again.
        let _ =
            rustix::event::poll(&mut [PollFd::new(&self.epoll, PollFlags::IN)], timeout.as_ref());
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }
}
