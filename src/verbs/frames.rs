//! The registered buffers that frames are sent from and received into.

use std::io;
use std::sync::Arc;

use zerocopy::{FromBytes, IntoBytes};

use super::SLOT;
use super::budget::Budget;
use super::device::Pool;
use super::fabric::{Fabric, MAX_INLINE};
use super::link::{Link, Work};
use super::queues::SharedReceives;
use super::sys::{Sge, Wc};
use crate::transport::{Dwords, Header};

const HEADER: usize = size_of::<Header>();

pub struct Buffers {
    incoming: Pool,
    outgoing: Pool,
    /// Slots of `outgoing` that no link has. A loan is of the last.
    pub free: Vec<usize>,
    inline: [u8; MAX_INLINE],
    receives: Arc<SharedReceives>,
}

#[inline]
fn goes_inline(link: &Link, len: usize) -> bool {
    len <= link.connection.frames.inline.min(MAX_INLINE)
}

impl Buffers {
    pub fn new(fabric: &Fabric, budget: &Budget) -> io::Result<Self> {
        let device = &fabric.chosen.port.device;
        let mut buffers = Self {
            incoming: Pool::new(device, budget.receive_slots, SLOT)?,
            outgoing: Pool::new(device, budget.send_slots, SLOT)?,
            free: (0..budget.send_slots).collect(),
            inline: [0; MAX_INLINE],
            receives: Arc::clone(&fabric.receives),
        };
        (0..budget.receive_slots).try_for_each(|slot| buffers.post_receive(slot))?;
        Ok(buffers)
    }

    #[inline]
    pub fn lend(&mut self, link: &Link, payload: Dwords) -> Option<&mut [u8]> {
        let len = HEADER + payload.bytes();
        if goes_inline(link, len) {
            return Some(&mut self.inline[HEADER..len]);
        }
        // A link takes no more than it leaves, so that a stalled peer cannot starve the others.
        let &slot = self.free.last().filter(|_| link.slots.len() < self.free.len())?;
        // SAFETY: a free slot is not posted.
        Some(&mut unsafe { self.outgoing.bytes(slot, len) }[HEADER..])
    }

    /// Sends what was lent.
    #[inline]
    pub fn send(&mut self, link: &mut Link, header: &Header) -> io::Result<()> {
        let len = HEADER + header.payload().bytes();
        if goes_inline(link, len) {
            self.inline[..HEADER].copy_from_slice(header.as_bytes());
            let addr = self.inline.as_ptr().expose_provenance() as u64;
            // SAFETY: the bytes are readable, and are copied at once.
            return unsafe { link.send_frame(&Sge { addr, length: len as u32, lkey: 0 }, None) };
        }
        let slot = self.free.pop().expect("a commit follows a loan");
        // SAFETY: the slot was free, and the link keeps it until its send has ended.
        unsafe {
            self.outgoing.bytes(slot, HEADER).copy_from_slice(header.as_bytes());
            link.send_frame(&self.outgoing.entry(slot, len), Some(slot))
        }
    }

    /// The frame in a slot whose receive has succeeded, unless it is malformed.
    #[inline]
    pub fn received(&mut self, slot: usize, done: &Wc) -> Option<(Header, &[u8])> {
        // SAFETY: the slot has completed, and posting it again needs this borrow to end.
        let bytes = unsafe { self.incoming.bytes(slot, done.byte_len as usize) };
        let (header, rest) = Header::read_from_prefix(bytes).ok()?;
        (rest.len() == header.payload().bytes()).then(|| (header, &rest[..header.len as usize]))
    }

    #[inline]
    pub fn post_receive(&mut self, slot: usize) -> io::Result<()> {
        // SAFETY: the slot is next looked at when this receive has completed.
        unsafe { self.receives.post(Work::Receive { slot }.id(), self.incoming.entry(slot, SLOT)) }
    }
}
