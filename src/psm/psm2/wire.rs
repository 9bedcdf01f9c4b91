//! What the backend says for itself. None of it has a payload.

use super::mail::Mailbox;
use crate::transport::Header;

/// Frames that a link may have sent and its peer not yet taken.
///
/// The library spins while a peer's shared-memory queue is full, even a dead peer's. That queue
/// has 256 places for frames and 256 for 8 KiB of a piece, so these limits suit 14 senders.
pub const WINDOW: u64 = 16;
/// Pieces that a link may have asked for and not yet got.
pub const PIECES: usize = 2;
/// The most bytes in a piece.
pub const PIECE: usize = 64 << 10;

/// An active message.
#[derive(Clone, Copy)]
pub enum Own {
    /// So many frames have been taken.
    Credit(u64),
    /// Asks for a piece of an exposed region. Questions are answered in order.
    Ask { region: u64, offset: u32, len: u32 },
    /// The piece is in the matched queue, under this tag.
    Sent(u64),
    /// The region is unknown, or too short.
    Refused,
}

impl Own {
    pub fn header(self) -> Header {
        let (kind, words) = match self {
            Self::Credit(frames) => (0, [frames, 0]),
            Self::Ask { region, offset, len } => (1, [region, zerocopy::transmute!([offset, len])]),
            Self::Sent(tag) => (2, [tag, 0]),
            Self::Refused => (3, [0, 0]),
        };
        Header { len: 0, kind: Header::BACKEND_KINDS + kind, channel: 0, words }
    }

    pub fn parse(header: &Header) -> Option<Self> {
        let [first, second] = header.words;
        let [offset, len]: [u32; 2] = zerocopy::transmute!(second);
        match header.kind.checked_sub(Header::BACKEND_KINDS)? {
            0 => Some(Self::Credit(first)),
            1 => Some(Self::Ask { region: first, offset, len }),
            2 => Some(Self::Sent(first)),
            3 => Some(Self::Refused),
            _ => None,
        }
    }
}

/// The only frame on a lifeline. It also shows that its sender was polling a moment ago.
#[derive(Clone, Copy)]
pub struct Hello {
    pub epid: u64,
    pub mailbox: Mailbox,
    /// The sender's library has connected to the receiver's.
    pub connected: bool,
    pub wants_answer: bool,
}

impl Hello {
    pub fn header(self) -> Header {
        let (kind, channel) = (self.connected.into(), self.wants_answer.into());
        Header { len: 0, kind, channel, words: [self.epid, self.mailbox] }
    }

    pub fn parse(header: &Header) -> Self {
        let [epid, mailbox] = header.words;
        Self { epid, mailbox, connected: header.kind != 0, wants_answer: header.channel != 0 }
    }
}
