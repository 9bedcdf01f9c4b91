//! What a receive asks for, and what it gets.

use std::fmt;
use std::ops::{Deref, DerefMut};

use zerocopy::FromBytes;

use crate::endpoint::Peer;

/// Which messages a receive takes. A [`Peer`] converts into the filter for all of its messages.
///
/// ```
/// # use weft::endpoint::{Filter, Peer};
/// # fn filters(server: Peer) {
/// let replies = Filter::from(server).tag(2);
/// let requests = Filter::ANY.tag(1);
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Filter {
    pub(super) peer: Option<Peer>,
    pub(super) tag: Option<u64>,
}

impl Filter {
    /// Any message from any peer.
    pub const ANY: Self = Self { peer: None, tag: None };

    /// Narrows the filter to one tag.
    #[must_use]
    pub const fn tag(self, tag: u64) -> Self {
        Self { tag: Some(tag), ..self }
    }

    pub(super) fn admits(&self, envelope: &Envelope) -> bool {
        self.peer.is_none_or(|peer| peer == envelope.peer)
            && self.tag.is_none_or(|tag| tag == envelope.tag)
    }
}

impl From<Peer> for Filter {
    fn from(peer: Peer) -> Self {
        Self { peer: Some(peer), tag: None }
    }
}

/// A message's sender, tag and size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Envelope {
    /// Who sent it.
    pub peer: Peer,
    /// The tag that it was sent with.
    pub tag: u64,
    /// Its length in bytes.
    pub len: usize,
}

impl fmt::Display for Envelope {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { peer, tag, len } = self;
        write!(formatter, "the message of {len} bytes from {peer} with tag {tag}")
    }
}

/// A received message. It owns its bytes, and dereferences to them.
#[derive(Clone, PartialEq, Eq)]
pub struct Message {
    pub(super) peer: Peer,
    pub(super) tag: u64,
    pub(super) bytes: Vec<u8>,
}

impl Message {
    /// Who sent it.
    pub fn peer(&self) -> Peer {
        self.peer
    }

    /// The tag that it was sent with.
    pub fn tag(&self) -> u64 {
        self.tag
    }

    /// Its bytes, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    /// A copy of it as one value. `None` if it has another size.
    pub fn value<T: FromBytes>(&self) -> Option<T> {
        T::read_from_bytes(&self.bytes).ok()
    }

    /// A copy of it as values. `None` if it is not a whole number of them, or they have no size.
    pub fn values<T: FromBytes>(&self) -> Option<Vec<T>> {
        (self.bytes.len().checked_rem(size_of::<T>())? == 0).then_some(())?;
        self.bytes.chunks_exact(size_of::<T>()).map(|one| T::read_from_bytes(one).ok()).collect()
    }
}

impl Deref for Message {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl DerefMut for Message {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = formatter.debug_struct("Message");
        fields.field("peer", &self.peer).field("tag", &self.tag).field("len", &self.len()).finish()
    }
}
