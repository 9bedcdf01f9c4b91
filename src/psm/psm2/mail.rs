//! Sorts what the library's callbacks report into the queue of the backend that it is meant for.
//!
//! Any backend's poll may bring in another's messages, since the process has one library endpoint.

use std::sync::{Arc, LazyLock, Mutex};

use rustc_hash::FxHashMap;

use crate::support::lock;
use crate::transport::Header;

/// The random name of one end of a link. Only the peer is told it, so it also keeps strangers out.
pub type Mailbox = u64;

pub enum Arrival {
    /// An active message, with its padding.
    Message(Header, Vec<u8>),
    /// The oldest frame sent needs its sender no longer.
    Departed,
    /// A receive from the matched queue has ended, with its bytes unless it failed.
    Piece { tag: u64, bytes: Option<Vec<u8>> },
}

pub struct Letter {
    pub link: usize,
    /// Tells the link from an earlier one with the same index.
    pub mailbox: Mailbox,
    pub arrival: Arrival,
}

/// One backend's letters.
#[derive(Clone, Default)]
pub struct Queue(Arc<Mutex<Vec<Letter>>>);

static ROUTES: LazyLock<Mutex<FxHashMap<Mailbox, (Queue, usize)>>> = LazyLock::new(Mutex::default);

impl Queue {
    /// Exchanges the letters for an empty list.
    pub fn take(&self, empty: &mut Vec<Letter>) {
        std::mem::swap(&mut *lock(&self.0), empty);
    }

    /// Removes the newest letter if it tells of a departure from `mailbox`.
    pub fn take_departure(&self, mailbox: Mailbox) -> bool {
        let is_it = |last: &mut Letter| {
            last.mailbox == mailbox && matches!(last.arrival, Arrival::Departed)
        };
        lock(&self.0).pop_if(is_it).is_some()
    }
}

/// Has a mailbox's arrivals go to a queue until it is dropped.
pub struct Route(Mailbox);

impl Route {
    pub fn new(mailbox: Mailbox, queue: &Queue, link: usize) -> Self {
        lock(&ROUTES).insert(mailbox, (queue.clone(), link));
        Self(mailbox)
    }

    pub fn mailbox(&self) -> Mailbox {
        self.0
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        lock(&ROUTES).remove(&self.0);
    }
}

/// What comes for an unknown mailbox is dropped.
pub fn deliver(mailbox: Mailbox, arrival: Arrival) {
    if let Some((queue, link)) = lock(&ROUTES).get(&mailbox) {
        lock(&queue.0).push(Letter { link: *link, mailbox, arrival });
    }
}
