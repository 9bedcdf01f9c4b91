//! The backend from an endpoint to itself, so that nothing above treats that as a special case.

use std::collections::VecDeque;

use smallvec::SmallVec;

use crate::transport::{
    Bulk, BulkKey, Departure, Dwords, Error, Events, Header, LinkId, Profile, Read, Region, Scan,
    Sleep, Transport, Urgency,
};

const LINK: LinkId = LinkId(0);
const MAX_PAYLOAD: u32 = 16 << 10;
/// Frames queued before the link is full.
const DEPTH: usize = 64;

/// One link, whose frames come back on the same link.
#[derive(Default)]
pub(super) struct Loopback {
    lent: SmallVec<[u8; 64]>,
    frames: VecDeque<(Header, SmallVec<[u8; 64]>)>,
    finished_reads: Vec<u64>,
}

impl Transport for Loopback {
    fn profile(&self) -> Profile {
        Profile::new("self", String::new(), Dwords::covering(MAX_PAYLOAD))
    }

    fn connect(&mut self, _: &str) -> Result<LinkId, Error> {
        Ok(LINK)
    }

    fn disconnect(&mut self, _: LinkId) {
        *self = Self::default();
    }

    fn lend(&mut self, _: LinkId, payload: Dwords) -> Option<&mut [u8]> {
        (self.frames.len() < DEPTH).then(|| {
            self.lent = SmallVec::from_elem(0, payload.bytes());
            self.lent.as_mut_slice()
        })
    }

    fn commit(&mut self, _: LinkId, header: &Header, _: Urgency) -> Departure {
        self.frames.push_back((*header, std::mem::take(&mut self.lent)));
        Departure::Gone
    }

    fn poll(&mut self, _: Scan, events: &mut dyn Events) -> bool {
        let busy = !self.frames.is_empty() || !self.finished_reads.is_empty();
        while let Some((header, payload)) = self.frames.pop_front() {
            events.frame(LINK, &header, &payload[..header.len as usize]);
        }
        for id in self.finished_reads.drain(..) {
            events.read_done(LINK, id, Ok(()));
        }
        busy
    }

    fn prepare_to_sleep(&mut self) -> Sleep<'_> {
        Sleep { descriptor: None, timeout: None }
    }
}

// SAFETY: a read copies exactly its destination, before it returns. Its key was made by this
// endpoint, which reads an offer only while the send behind it is pending.
unsafe impl Bulk for Loopback {
    unsafe fn expose(&mut self, _: LinkId, region: Region) -> Option<BulkKey> {
        Some(BulkKey([region.address as u64, 0, 0, 0]))
    }

    fn revoke(&mut self, _: LinkId, _: &BulkKey) {}

    unsafe fn read(&mut self, _: LinkId, read: Read) -> Result<(), Error> {
        let from = std::ptr::with_exposed_provenance::<u8>(read.key.0[0] as usize);
        let to = std::ptr::with_exposed_provenance_mut::<u8>(read.destination.address);
        // SAFETY: the caller vouches for the destination, and `expose` for the source, which is
        // no shorter. A C program may have made them overlap.
        unsafe { std::ptr::copy(from, to, read.destination.len) };
        self.finished_reads.push(read.id);
        Ok(())
    }
}
