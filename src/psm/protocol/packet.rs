//! The packet format: a head of 32 bytes, then a body of whole dwords.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub const HEAD: usize = size_of::<Head>();
/// The most that one UDP datagram holds, in whole dwords.
pub const MAX_PACKET: usize = 65_504;
/// Every path is taken to carry this much, as IPv6 guarantees.
pub const MIN_PACKET: usize = 1200;
/// The most ranges in one [`Kind::Ack`].
pub const MAX_RANGES: usize = 64;

/// Its bytes are its wire format.
#[derive(Clone, Copy, Debug, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Head {
    /// Names the link. The caller draws it at random. Its lowest bit is set towards the caller.
    pub token: u64,
    pub kind: u16,
    /// The length of the body.
    pub dwords: u16,
    /// Where the body belongs in the stream. In a handshake, the largest packet of the path.
    pub sequence: u32,
    /// All before this has arrived.
    pub ack: u32,
    /// The other side may send up to here. In a handshake, how many bytes it may send at first.
    pub credit: u32,
    /// Counts packets. One that is sent again gets a new number.
    pub serial: u32,
    /// The highest serial that has arrived.
    pub echo: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Part of the stream.
    Data,
    /// The same, to be acknowledged at once. With no body it is a probe.
    Ask,
    /// Its body lists the first ranges that have arrived beyond a gap, each as a start and an end.
    Ack,
    /// The sender has finished with the link, and all that it sent was acknowledged.
    Close,
    Closed,
    /// The four messages of the handshake.
    Knock,
    Answer,
    Reply,
    Welcome,
}

#[derive(Clone, Copy, Debug)]
pub struct Packet<'a> {
    pub head: Head,
    pub kind: Kind,
    pub body: &'a [u8],
}

impl<'a> Packet<'a> {
    /// `None` unless `bytes` are exactly one packet.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        use Kind::*;
        let (head, body) = Head::read_from_prefix(bytes).ok()?;
        let kinds = [Data, Ask, Ack, Close, Closed, Knock, Answer, Reply, Welcome];
        let kind = *kinds.get(usize::from(head.kind))?;
        let fits = match kind {
            Ack => body.len().is_multiple_of(8) && body.len() <= 8 * MAX_RANGES,
            Close | Closed => body.is_empty(),
            _ => true,
        };
        (fits && body.len() == 4 * usize::from(head.dwords)).then_some(Self { head, kind, body })
    }

    /// The ranges of an acknowledgement.
    pub fn ranges(&self) -> impl Iterator<Item = [u32; 2]> {
        self.body.as_chunks::<8>().0.iter().map(|&range| zerocopy::transmute!(range))
    }
}

/// The number nearest to `near` whose low 32 bits are `wrapped`.
pub fn widen(wrapped: u32, near: u64) -> u64 {
    near.saturating_add_signed(i64::from(wrapped.wrapping_sub(near as u32) as i32))
}

/// A position in a stream, as the wire has it.
pub fn to_sequence(position: u64) -> u32 {
    (position / 4) as u32
}

/// The position nearest to `near` that has this sequence number.
pub fn to_position(sequence: u32, near: u64) -> u64 {
    widen(sequence, near / 4) * 4
}
