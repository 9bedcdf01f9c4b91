//! The first bytes on every link: which build of Weft is speaking, and where it is.
//!
//! This layout never changes, so any two releases can tell each other why they cannot talk.

use std::fmt;
use std::sync::OnceLock;

use zerocopy::little_endian::U32;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Changes whenever two builds would misunderstand each other.
pub const WIRE_VERSION: u32 = 2;
const MAGIC: [u8; 8] = *b"WEFTLINK";

/// Its bytes are its wire format. Text is UTF-8, padded with zeros.
#[derive(Clone, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Preamble {
    magic: [u8; 8],
    wire: U32,
    /// A hash of the source and of the features that affect the library, in hexadecimal.
    fingerprint: [u8; 16],
    release: [u8; 36],
    host: [u8; 64],
    /// The file that holds the code. A longer path loses its beginning.
    path: [u8; 256],
}

const _: () = assert!(size_of::<Preamble>() == Preamble::LEN);

/// How alike two builds must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Likeness {
    /// They speak one wire version.
    Wire,
    /// They were built from the same source, too.
    Build,
}

impl Preamble {
    /// Its length in bytes.
    pub const LEN: usize = 384;

    /// This process's.
    pub fn own() -> &'static Self {
        static OWN: OnceLock<Preamble> = OnceLock::new();
        OWN.get_or_init(|| Self {
            magic: MAGIC,
            wire: WIRE_VERSION.into(),
            fingerprint: field(env!("SOURCE_FINGERPRINT")),
            release: field(env!("CARGO_PKG_VERSION")),
            host: field(&rustix::system::uname().nodename().to_string_lossy()),
            path: field(&crate::support::own_file::path().to_string_lossy()),
        })
    }

    /// `None` unless `bytes` are exactly a preamble.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        Self::read_from_bytes(bytes).ok().filter(|preamble| preamble.magic == MAGIC)
    }

    /// Whether `bytes` could be the start of a preamble.
    pub fn may_start_with(bytes: &[u8]) -> bool {
        bytes.iter().zip(MAGIC).all(|(byte, expected)| *byte == expected)
    }

    /// The name of its host.
    pub fn host(&self) -> String {
        text(&self.host)
    }

    /// Compares a peer's preamble with this process's. The error names both builds and says what
    /// to do.
    pub fn check(&self, likeness: Likeness) -> Result<(), String> {
        let own = Self::own();
        let advice = if self.wire != own.wire {
            "Install the same release on both"
        } else if likeness == Likeness::Build && self.fingerprint != own.fingerprint {
            "Install the same build on both, or set WEFT_SAME_BUILD=off"
        } else {
            return Ok(());
        };
        Err(format!("the installs differ: {self}, but {own}. {advice}"))
    }
}

impl fmt::Display for Preamble {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { wire, fingerprint, release, host, path, .. } = self;
        let [fingerprint, release, host, path] = [&fingerprint[..], release, host, path].map(text);
        write!(formatter, "{host} has Weft {release} (build {fingerprint}, wire {wire}) in {path}")
    }
}

fn field<const N: usize>(text: &str) -> [u8; N] {
    let kept = &text.as_bytes()[text.len().saturating_sub(N)..];
    std::array::from_fn(|index| kept.get(index).copied().unwrap_or(0))
}

/// A peer's text, made safe to print.
fn text(field: &[u8]) -> String {
    String::from_utf8_lossy(field).trim_end_matches('\0').replace(char::is_control, "?")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Another build's preamble, written by offset so that a change of layout fails here.
    fn other(wire: u8) -> Preamble {
        let mut bytes = [0; 384];
        let fields: [(usize, &[u8]); 6] = [
            (0, b"WEFTLINK"),
            (8, &[wire]),
            (12, b"0123456789abcdef"),
            (28, b"7.1.0"),
            (64, b"no\nde9"),
            (128, b"/opt/weft"),
        ];
        for (offset, field) in fields {
            bytes[offset..][..field.len()].copy_from_slice(field);
        }
        Preamble::parse(&bytes).unwrap()
    }

    #[test]
    fn a_mismatch_names_both_installs() {
        assert_eq!(other(WIRE_VERSION as u8).check(Likeness::Wire), Ok(()));
        assert!(
            other(WIRE_VERSION as u8)
                .check(Likeness::Build)
                .unwrap_err()
                .contains("WEFT_SAME_BUILD")
        );
        let message = other(99).check(Likeness::Wire).unwrap_err();
        assert!(
            message
                .contains("no?de9 has Weft 7.1.0 (build 0123456789abcdef, wire 99) in /opt/weft")
        );
        assert!(message.contains(std::env::current_exe().unwrap().to_str().unwrap()), "{message}");
        assert_eq!(Preamble::own().check(Likeness::Build), Ok(()));
    }
}
