//! Bulk transfers: what a key means, and which link's copier does the work.

use super::Shm;
use crate::transport::{Bulk, BulkKey, Error, LinkId, Read, Region};

/// The words of a key.
#[derive(Clone, Copy)]
pub struct Exposure {
    pub address: u64,
    /// The owner's index for it.
    pub ticket: u64,
    pub granted: Granted,
}

/// The granted memory that a buffer lies in. All zeros means none.
#[derive(Clone, Copy, Default)]
pub struct Granted {
    pub key: u64,
    /// The address at which its owner has it.
    pub base: u64,
}

impl From<BulkKey> for Exposure {
    fn from(BulkKey([address, ticket, key, base]): BulkKey) -> Self {
        Self { address, ticket, granted: Granted { key, base } }
    }
}

impl From<Exposure> for BulkKey {
    fn from(Exposure { address, ticket, granted }: Exposure) -> Self {
        Self([address, ticket, granted.key, granted.base])
    }
}

impl Shm {
    /// The key for what lies `offset` bytes into an exposed region.
    pub fn key_at(key: BulkKey, offset: u64) -> BulkKey {
        let exposure = Exposure::from(key);
        Exposure { address: exposure.address.wrapping_add(offset), ..exposure }.into()
    }

    /// Whether an exposed region can be read even if the kernel refuses to copy.
    pub fn is_mapped(key: BulkKey) -> bool {
        Exposure::from(key).granted.key != 0
    }
}

// SAFETY: exposed regions are only read: by the kernel, through a peer's own mapping, or by
// `Helper::help` while they are exposed. A destination is written by the `Copier` and by the
// peer's claimed chunks, and both a finished read and `Link::close` wait for those.
// `Link::advance_reads` covers regions that were revoked early.
unsafe impl Bulk for Shm {
    unsafe fn expose(&mut self, id: LinkId, region: Region) -> Option<BulkKey> {
        let link = self.links.get_mut(id.0 as usize).filter(|link| link.is_open())?;
        let granted = link.grant_around(region);
        if granted.key == 0 && !self.copying.by_kernel {
            return None;
        }
        // SAFETY: this method's caller makes the same promise.
        let ticket = unsafe { link.expose(region) };
        self.exposures += 1;
        self.watch(id.0 as usize);
        Some(Exposure { address: region.address as u64, ticket, granted }.into())
    }

    fn revoke(&mut self, id: LinkId, key: &BulkKey) {
        let ticket = Exposure::from(*key).ticket;
        if self.links.get_mut(id.0 as usize).is_some_and(|link| link.revoke(ticket)) {
            self.exposures -= 1;
        }
    }

    unsafe fn read(&mut self, id: LinkId, read: Read) -> Result<(), Error> {
        let possible = self.copying.by_kernel || Self::is_mapped(read.key);
        let link = self.links.get_mut(id.0 as usize).filter(|link| possible && link.is_open());
        // SAFETY: this method's caller makes the same promise.
        unsafe { link.ok_or(Error::Closed)?.start_read(read, self.exposures > 0) };
        self.reads += 1;
        self.watch(id.0 as usize);
        Ok(())
    }
}
