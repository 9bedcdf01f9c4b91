//! The steps of a poll that go through the [`Ring`], when that is the driver.

use rustix::event::epoll::{self, EventFlags};

use super::connection::{Context, Owner};
use super::link::{Reader, total};
use super::poll::WARMTH;
use super::uring::{BATCH, Ring};
use super::{Slot, Tcp};
use crate::TcpDriver;
use crate::transport::{Error, Events};

const RECEIPTS_PER_POLL: usize = 256;
/// A tag is a link's index, under a serial number that tells it from earlier links there.
const INDEX_BITS: u32 = 24;

/// The ring, if `driver` calls for one. It is not the default, since it adds latency.
pub fn start(driver: TcpDriver, context: &Context) -> Result<Option<Ring>, Error> {
    let start = || {
        let ring = Ring::new()?;
        epoll::add(&context.epoll, ring.descriptor(), Owner::Nobody.data(), EventFlags::IN)?;
        Ok(ring)
    };
    (driver == TcpDriver::Uring).then(start).transpose().map_err(|error: std::io::Error| {
        Error::Unavailable(format!(
            "io_uring does not work here: {error}. Allow it, or unset WEFT_TCP_DRIVER"
        ))
    })
}

impl Tcp {
    /// Has the ring read a link, unless a bulk read is due on it.
    pub(super) fn enter_ring(&mut self, index: usize, events: &mut dyn Events) {
        let (Some(ring), Slot::Open(link)) = (&mut self.ring, &mut self.links[index]) else {
            return;
        };
        if link.reader == Reader::Epoll && !link.inbox.is_reading() {
            self.receives += 1;
            let tag = (self.receives << INDEX_BITS | index as u64) & (u64::MAX >> 2);
            ring.receive(&link.connection.socket, tag);
            link.reader = Reader::Ring { tag, leaving: false };
        }
        if let Err(cause) = link.watch() {
            self.close(index, cause, events);
        }
    }

    /// Ends the ring's receive on a link. Epoll takes over after its last receipt.
    pub(super) fn leave_ring(&mut self, index: usize) {
        if let (Some(ring), Some(Slot::Open(link))) = (&mut self.ring, self.links.get_mut(index))
            && let Reader::Ring { tag, leaving: false } = link.reader
        {
            ring.cancel(tag);
            link.reader = Reader::Ring { tag, leaving: true };
        }
    }

    /// Handles what the ring has received. Returns whether there was anything.
    pub(super) fn reap(&mut self, events: &mut dyn Events) -> bool {
        for count in 0..RECEIPTS_PER_POLL {
            let Some(ring) = &mut self.ring else { return false };
            let Some(receipt) = ring.next_receipt() else { return count > 0 };
            let (index, last) = (receipt.tag as usize % (1 << INDEX_BITS), receipt.last);
            let link = self.links.get_mut(index).and_then(Slot::open).filter(
                |link| matches!(link.reader, Reader::Ring { tag, .. } if tag == receipt.tag),
            );
            let Some(link) = link else {
                ring.recycle(receipt);
                continue;
            };
            let outcome = match &receipt.result {
                Ok(0) => Err(link.ended()),
                Ok(_) => link.feed(ring.bytes(&receipt), events),
                // The kernel also cancels when the thread that began the receive exits.
                Err(error) => match error.raw_os_error() {
                    Some(libc::ENOBUFS | libc::ECANCELED) => Ok(()),
                    _ => Err(link.explain(error)),
                },
            };
            ring.recycle(receipt);
            if last {
                link.reader = Reader::Epoll;
            }
            self.warmth = WARMTH;
            if link.can_write() {
                self.attend(index);
            }
            match outcome {
                Err(cause) => self.close(index, cause, events),
                Ok(()) if last => self.enter_ring(index, events),
                Ok(()) => {}
            }
        }
        true
    }

    /// Writes once for each of several links. Returns false, and does nothing, without a ring.
    pub(super) fn write_together(&mut self, indices: &[usize]) -> bool {
        let Some(ring) = self.ring.as_mut().filter(|_| indices.len() > 1) else { return false };
        for batch in indices.chunks(BATCH) {
            let writable = |&index: &usize| match &self.links[index] {
                Slot::Open(link) if link.can_write() => {
                    let slices = link.outbox.slices();
                    Some(((index, total(&slices)), (&link.connection.socket, slices)))
                }
                _ => None,
            };
            let (offers, writes): (Vec<_>, Vec<_>) = batch.iter().filter_map(writable).unzip();
            let results = ring.write(&writes);
            drop(writes);
            for ((index, offered), result) in offers.into_iter().zip(results) {
                if let Some(link) = self.links[index].open() {
                    link.wrote(offered, result, &mut self.spares);
                }
            }
        }
        true
    }
}
