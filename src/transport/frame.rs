//! The frame format: a header, then a payload padded with zeros to a whole number of dwords.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// The 24 bytes that open every frame. A backend carries them unchanged, and needs only `len`.
///
/// Its bytes are its wire format, which makes that little-endian.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout,
)]
#[repr(C)]
pub struct Header {
    /// The true length of the payload in bytes, without padding.
    pub len: u32,
    /// What the frame is for. Values from [`Header::BACKEND_KINDS`] up are never committed, so a
    /// backend may use them for frames of its own.
    pub kind: u16,
    /// Which part of the receiver handles it.
    pub channel: u16,
    /// Arguments, whose meaning depends on `kind`.
    pub words: [u64; 2],
}

const _: () = assert!(size_of::<Header>() == 24);
const _: () = assert!(cfg!(target_endian = "little"), "Weft runs on little-endian machines");
const _: () = assert!(size_of::<usize>() == 8, "Weft runs on 64-bit machines");

impl Header {
    /// The first `kind` that is reserved for backends.
    pub const BACKEND_KINDS: u16 = 0x8000;

    /// The length of the payload with its padding.
    #[inline]
    pub const fn payload(&self) -> Dwords {
        Dwords::covering(self.len)
    }

    /// Zeroes the padding of a buffer lent for this frame, and has `fill` write the rest.
    #[inline(always)]
    pub(crate) fn fill_padded(&self, buffer: &mut [u8], fill: impl FnOnce(&mut [u8])) {
        if let Some(last_dword) = buffer.last_chunk_mut::<4>() {
            *last_dword = [0; 4];
        }
        fill(&mut buffer[..self.len as usize]);
    }
}

/// A length in 4-byte words.
///
/// ```
/// use weft::transport::Dwords;
/// assert_eq!(Dwords::covering(5).bytes(), 8);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dwords(u32);

impl Dwords {
    /// The fewest dwords that hold `bytes`.
    #[inline]
    pub const fn covering(bytes: u32) -> Self {
        Self(((bytes as u64 + 3) >> 2) as u32)
    }

    /// The number of dwords.
    #[inline]
    pub const fn count(self) -> u32 {
        self.0
    }

    /// The same length in bytes.
    #[inline]
    pub const fn bytes(self) -> usize {
        self.0 as usize * 4
    }
}
