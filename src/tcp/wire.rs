//! The frames that the backend adds to the stream, for bulk reads. They have no payload.
//!
//! Reads are answered in the order asked, each by any number of pieces and then an end.

use crate::transport::Header;

/// The largest payload of a frame.
pub const MAX_PAYLOAD: usize = 64 << 10;
/// Reads in flight on one link.
pub const MAX_READS: usize = 1 << 16;
pub const HEADER: usize = size_of::<Header>();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Own {
    /// Asks for the start of an exposed region.
    Read { region: u64, len: u64 },
    /// The next `len` bytes of the stream, with no padding, belong to the oldest read.
    Piece { len: u64 },
    /// The oldest read is over. It is not `whole` if the region was unknown or was revoked.
    End { whole: bool },
}

impl Own {
    pub fn header(self) -> Header {
        let (kind, words) = match self {
            Self::Read { region, len } => (0, [region, len]),
            Self::Piece { len } => (1, [len, 0]),
            Self::End { whole } => (2, [whole.into(), 0]),
        };
        Header { len: 0, kind: Header::BACKEND_KINDS + kind, channel: 0, words }
    }

    pub fn parse(header: &Header) -> Option<Self> {
        match (header.kind.checked_sub(Header::BACKEND_KINDS)?, header.len, header.words) {
            (0, 0, [region, len]) => Some(Self::Read { region, len }),
            (1, 0, [len, 0]) => Some(Self::Piece { len }),
            (2, 0, [whole @ (0 | 1), 0]) => Some(Self::End { whole: whole == 1 }),
            _ => None,
        }
    }
}
