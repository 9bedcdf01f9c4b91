//! A backend's address, as text: `PLACE/TOKEN`, both in hexadecimal.

use zerocopy::little_endian::{U16, U32};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use crate::transport::Key;

/// Where a backend takes datagrams. Its bytes are its wire format.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Place {
    pub gid: [u8; 16],
    pub queue_pair: U32,
    /// Zero on Ethernet.
    pub lid: U16,
}

impl Place {
    pub fn is_ethernet(&self) -> bool {
        self.lid == 0
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.is_ethernet() {
            std::net::Ipv6Addr::from(self.gid).to_canonical().fmt(formatter)
        } else {
            write!(formatter, "LID {}", self.lid)
        }
    }
}

pub fn to_text(place: &Place, token: &Key) -> String {
    format!("{}/{}", hex::encode(place.as_bytes()), token.to_hex())
}

pub fn parse(text: &str) -> Option<(Place, Key)> {
    let (place, token) = text.split_once('/')?;
    Some((Place::read_from_bytes(&hex::decode(place).ok()?).ok()?, Key::from_hex(token)?))
}
