//! The optional ability to move bytes from one process's buffer to another's without frames.

use super::{Error, LinkId, Transport};

/// Asynchronous transfer between user buffers: the sender exposes, and the receiver reads.
///
/// # Safety
///
/// The endpoint gives buffers back to safe code on the word of this trait. Neither the backend
/// nor any device, kernel or peer acting for it may:
///
/// - write to an exposed region, or read it within this process after [`revoke`](Self::revoke);
/// - touch a read's destination outside its bounds, or after
///   [`Events::read_done`](super::Events::read_done) has reported that read or
///   [`release_destination`](Self::release_destination) has said yes;
/// - do either after [`Transport::disconnect`] of the link has
///   returned, or after the backend is dropped.
///
/// A read of a region that was revoked early must fail, or else be reported only after every
/// frame that had departed from its owner by then.
pub unsafe trait Bulk: Transport {
    /// Lets the peer on `link` read `region`. `None` makes the endpoint send it in frames.
    ///
    /// # Safety
    ///
    /// The region stays readable and unchanged until it is revoked or the link is disconnected.
    unsafe fn expose(&mut self, link: LinkId, region: Region) -> Option<BulkKey>;

    /// Ends an exposure.
    fn revoke(&mut self, link: LinkId, key: &BulkKey);

    /// Like [`revoke`](Self::revoke), when the peer has said that it reads no more. So a backend
    /// need not shut it out.
    fn conclude(&mut self, link: LinkId, key: &BulkKey) {
        self.revoke(link, key);
    }

    /// Starts to fill a buffer from the start of a region that the peer on `link` has exposed.
    /// The key comes from the peer, and may be nonsense. After `Ok`, exactly one
    /// [`Events::read_done`](super::Events::read_done) follows, unless the link closes first.
    ///
    /// # Safety
    ///
    /// The destination stays writable, and otherwise unused, until the read is reported or the
    /// link is disconnected.
    unsafe fn read(&mut self, link: LinkId, read: Read) -> Result<(), Error>;

    /// Stops touching a read's destination at once, if it can, and says whether it has. The read is
    /// still reported. This lets a receiver abandon a transfer whose sender has stalled.
    fn release_destination(&mut self, _link: LinkId, _id: u64) -> bool {
        false
    }

    /// Whether a read that succeeds never holds bytes from after a [`revoke`](Self::revoke). This
    /// lets a sender abandon a transfer while its link is full.
    fn revokes_at_once(&self) -> bool {
        false
    }
}

/// A run of this process's memory, never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The address of its first byte, with its provenance exposed.
    pub address: usize,
    /// Its length in bytes, of any parity.
    pub len: usize,
}

/// What a peer needs in order to read an exposed region. Only the backend gives it meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BulkKey(pub [u64; 4]);

/// A transfer for [`Bulk::read`] to start.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    /// Names the read in [`Events::read_done`](super::Events::read_done).
    pub id: u64,
    /// The peer's region.
    pub key: BulkKey,
    /// Where the bytes go. It may be shorter than the peer's region.
    pub destination: Region,
}
