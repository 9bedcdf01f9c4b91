//! Bulk reads over the stream: the reader asks, and the owner writes from the user's memory.

use super::Tcp;
use super::wire::Own;
use crate::transport::{Bulk, BulkKey, Error, LinkId, Read, Region};

// SAFETY: regions are touched only during a call into the backend, by the link's inbox and outbox.
// The outbox looks a region up before every write, the inbox forgets a destination before it
// reports the read, and both are dropped when the link is closed or disconnected.
unsafe impl Bulk for Tcp {
    unsafe fn expose(&mut self, link: LinkId, region: Region) -> Option<BulkKey> {
        let link = self.links.get_mut(link.0 as usize)?.open()?;
        // SAFETY: the caller promises the same.
        Some(BulkKey([unsafe { link.outbox.expose(region) }, 0, 0, 0]))
    }

    fn revoke(&mut self, link: LinkId, key: &BulkKey) {
        if let Some(link) = self.open(link.0 as usize) {
            link.outbox.revoke(key.0[0]);
        }
    }

    fn revokes_at_once(&self) -> bool {
        true
    }

    fn release_destination(&mut self, link: LinkId, id: u64) -> bool {
        self.open(link.0 as usize).is_some_and(|link| link.inbox.release(id))
    }

    unsafe fn read(&mut self, id: LinkId, read: Read) -> Result<(), Error> {
        let link = self.links.get_mut(id.0 as usize).and_then(|slot| slot.open());
        let link = link.ok_or(Error::Closed)?;
        // SAFETY: the caller promises the same.
        if !unsafe { link.inbox.expect(read.id, read.destination) } {
            return Err(Error::Failed("too many reads at once".to_owned()));
        }
        let request = Own::Read { region: read.key.0[0], len: read.destination.len as u64 };
        link.outbox.lend(0, &mut self.spares);
        link.outbox.commit(&request.header());
        link.write(&mut self.spares);
        self.attend(id.0 as usize);
        self.leave_ring(id.0 as usize);
        Ok(())
    }
}
