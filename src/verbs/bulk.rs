//! RDMA reads between users' buffers. Each piece is registered for its own transfer alone, unless
//! Weft knows when its memory is freed: see [`cache`](super::cache).

use super::fabric::READ_DEPTH;
use super::link::{State, Work};
use super::sys::{self, SendWr, Sge};
use super::{Verbs, budget, post_failed};
use crate::transport::{Bulk, BulkKey, Error, LinkId, Read, Region};

/// The last word of a key. The others are the address, the length and the remote key.
const MARK: u64 = u64::from_le_bytes(*b"WEFTRDMA");

// SAFETY: the device reaches a user's buffer only through its registration, which allows no write
// to an exposed region. That is dropped before a revocation or a disconnection returns, and before
// a failed read is reported. Deregistering waits for the device, and any later access fails. Only a
// transfer that has ended leaves its registration to the cache.
unsafe impl Bulk for Verbs {
    unsafe fn expose(&mut self, link: LinkId, region: Region) -> Option<BulkKey> {
        let link = self.links.get_mut(link.0 as usize)?;
        if link.state != State::Open || !link.can_read || region.len > self.profile.max_bulk {
            return None;
        }
        // SAFETY: the region is readable until it is revoked or the link is disconnected.
        let registered = unsafe { self.cache.lend(region, sys::IBV_ACCESS_REMOTE_READ) };
        let registration =
            registered.inspect_err(|error| budget::note_refusal(error, &mut self.warning)).ok()?;
        let key = registration.remote_key;
        link.exposed.insert(key, registration);
        Some(BulkKey([region.address as u64, region.len as u64, key.into(), MARK]))
    }

    fn revoke(&mut self, link: LinkId, key: &BulkKey) {
        if let Some(link) = self.links.get_mut(link.0 as usize) {
            link.exposed.remove(&(key.0[2] as u32));
        }
    }

    fn conclude(&mut self, link: LinkId, key: &BulkKey) {
        let link = self.links.get_mut(link.0 as usize);
        if let Some(loan) = link.and_then(|link| link.exposed.remove(&(key.0[2] as u32))) {
            self.cache.give_back(loan);
        }
    }

    unsafe fn read(&mut self, link: LinkId, read: Read) -> Result<(), Error> {
        let refuse = |why: &str| Error::Failed(why.to_owned());
        let (index, port) = (link.0 as usize, &self.fabric.chosen.port);
        let Read { id, key: BulkKey([remote_addr, exposed, rkey, mark]), destination } = read;
        if self.links.iter().map(|(_, link)| link.reads.len()).sum::<usize>() >= self.max_reads {
            return Err(refuse("the completion queue has no room for another read"));
        }
        let link = self.links.get_mut(index);
        let link = link
            .filter(|link| link.is_ready() && link.can_read && link.reads.len() < READ_DEPTH)
            .ok_or_else(|| refuse("the link takes no read now"))?;
        if mark != MARK || destination.len as u64 > exposed {
            return Err(refuse("the key names no such region"));
        }
        if destination.len > port.facts.max_msg_sz as usize {
            return Err(refuse("the read is longer than the port's largest message"));
        }
        // SAFETY: the destination is writable until the read is reported or the link disconnected.
        let registration = unsafe { self.cache.lend(destination, sys::IBV_ACCESS_LOCAL_WRITE) }
            .inspect_err(|error| budget::note_refusal(error, &mut self.warning))
            .map_err(|error| refuse(&budget::explain(&error)))?;
        let serial = self.next_read;
        self.next_read = serial.wrapping_add(1);
        let request = SendWr {
            wr_id: Work::Read { link: index, serial }.id(),
            opcode: sys::IBV_WR_RDMA_READ,
            send_flags: sys::IBV_SEND_SIGNALED,
            remote_addr,
            rkey: rkey as u32,
            ..Default::default()
        };
        let (addr, length) = (destination.address as u64, destination.len as u32);
        let buffer = Sge { addr, length, lkey: registration.local_key };
        // SAFETY: as above.
        unsafe { link.connection.reads.send(request, Some(&buffer)) }
            .map_err(|error| post_failed(&error))?;
        link.reads.insert(serial, (id, registration));
        Ok(())
    }

    fn revokes_at_once(&self) -> bool {
        true
    }
}
