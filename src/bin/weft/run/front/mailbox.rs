//! Orders from the threads that block on input and output, for the thread that holds the links.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};

use rustix::event::{EventfdFlags, eventfd};

use crate::run::link::Order;

/// Readable when there is mail.
pub struct Mailbox {
    letters: Receiver<(Order, Vec<u8>)>,
    poster: Poster,
}

#[derive(Clone)]
pub struct Poster {
    letters: Sender<(Order, Vec<u8>)>,
    bell: Arc<OwnedFd>,
}

impl Mailbox {
    pub fn new() -> io::Result<Self> {
        let (sender, letters) = mpsc::channel();
        let bell = Arc::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
        Ok(Self { letters, poster: Poster { letters: sender, bell } })
    }

    pub fn poster(&self) -> Poster {
        self.poster.clone()
    }

    pub fn collect(&self) -> Vec<(Order, Vec<u8>)> {
        let _ = rustix::io::read(self, &mut [0; 8]);
        self.letters.try_iter().collect()
    }
}

impl AsFd for Mailbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.poster.bell.as_fd()
    }
}

impl Poster {
    pub fn post(&self, order: Order, bytes: Vec<u8>) {
        let _ = self.letters.send((order, bytes));
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}
