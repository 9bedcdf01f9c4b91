//! The sender's part in its peer's reads: the regions that it exposes, and the chunks that it copies.

use std::ptr::with_exposed_provenance;

use slab::Slab;

use super::board::Task;
use super::bulk::Granted;
use super::copier::{Board, POSTINGS, RELAYED_CHUNK};
use super::reach::{self, View, through_kernel};
use super::ring::Writer;
use crate::transport::{Header, Region};

/// A frame with a relayed chunk. Its words are the posting and the chunk. If it is empty, the
/// region was no longer exposed.
pub const RELAYED: u16 = Header::BACKEND_KINDS;
/// Chunks that one claim takes for the ring. A claim waits until all earlier stores have landed.
const BATCH: u32 = 3;

pub struct Helper {
    /// The peer, while the kernel lets this side write to it.
    pid: Option<libc::pid_t>,
    may_map: bool,
    /// Regions of this side that the peer may be reading, by ticket.
    exposed: Slab<Region>,
    next: usize,
}

impl Helper {
    pub fn new(pid: Option<libc::pid_t>) -> Self {
        Self { pid, may_map: true, exposed: Slab::new(), next: 0 }
    }

    /// Returns the region's ticket.
    ///
    /// # Safety
    ///
    /// It stays readable until it is revoked, or [`stop`](Self::stop) is called.
    pub unsafe fn expose(&mut self, region: Region) -> u64 {
        self.exposed.insert(region) as u64
    }

    /// Returns whether it was exposed.
    pub fn revoke(&mut self, ticket: u64) -> bool {
        self.exposed.try_remove(ticket as usize).is_some()
    }

    pub fn exposures(&self) -> usize {
        self.exposed.len()
    }

    pub fn stop(&mut self) {
        self.exposed.clear();
    }

    /// Copies a little of one of the peer's reads. Returns whether there was any.
    pub fn help(
        &mut self,
        board: &Board,
        ring: &mut Writer,
        view: impl FnOnce(Granted) -> Option<View>,
    ) -> bool {
        // A claim must be honoured at once, and any may turn out to be for the ring.
        if self.exposed.is_empty() || !ring.takes(BATCH, RELAYED_CHUNK as u32) {
            return false;
        }
        let claim = |turn: usize| {
            let index = (self.next + turn) % POSTINGS;
            let posting = &board[index];
            let relayed = posting.seems_relayed();
            let able = relayed || self.pid.is_some() || (self.may_map && posting.seems_mapped());
            let claimed = able.then(|| posting.claim_back(if relayed { BATCH } else { 1 }))?;
            claimed.map(|(chunks, task)| (index, chunks, task))
        };
        let Some((index, chunks, task)) = (0..POSTINGS).find_map(claim) else { return false };
        self.next = index;
        if task.is_relayed() {
            let relay = |chunk: u32| {
                self.relay(&task.part(chunk..chunk + 1), ring, [index as u64, chunk.into()]);
            };
            if task.is_mirrored() { chunks.rev().for_each(relay) } else { chunks.for_each(relay) }
        } else {
            let (part, view) =
                (task.part(chunks.clone()), view(Granted { key: task.memory, base: task.base }));
            self.may_map &= view.is_some() || part.memory == 0;
            let copied = self.exposes(&part) && self.write(&part, view);
            chunks.for_each(|_| board[index].report(copied));
        }
        true
    }

    /// The send may have been abandoned, and its memory freed.
    fn exposes(&self, &Task { source, len, ticket, .. }: &Task) -> bool {
        self.exposed.get(ticket as usize).is_some_and(|region| {
            source.wrapping_sub(region.address as u64).saturating_add(len) <= region.len as u64
        })
    }

    fn relay(&self, part: &Task, ring: &mut Writer, words: [u64; 2]) {
        let fits = self.exposes(part) && part.len <= RELAYED_CHUNK;
        let len = if fits { part.len as u32 } else { 0 };
        let header = Header { len, kind: RELAYED, channel: 0, words };
        let room = ring.lend(header.payload().bytes()).expect("the ring had room for the batch");
        let source = with_exposed_provenance(part.source as usize);
        // SAFETY: unless there are none, the bytes lie in an exposed region.
        header.fill_padded(room, |to| unsafe { to.as_mut_ptr().copy_from(source, to.len()) });
        ring.commit(&header);
    }

    /// For an exposed part. Returns whether it has been copied.
    fn write(&mut self, &Task { source, destination, len, .. }: &Task, view: Option<View>) -> bool {
        if let Some(view) = view {
            // SAFETY: the source lies in an exposed region.
            return unsafe { view.write(source, destination, len) }.is_ok();
        }
        // SAFETY: this process's memory is only read.
        let result =
            unsafe { through_kernel(libc::process_vm_writev, self.pid, source, destination, len) };
        self.pid = self.pid.filter(|_| result.as_ref().err().is_none_or(reach::is_fault));
        result.is_ok()
    }
}
