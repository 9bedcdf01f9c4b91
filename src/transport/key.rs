//! A secret that peers share, and proofs of holding it.

use crate::support::random::random_u64;

/// A 256-bit secret. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone)]
pub(crate) struct Key([u8; 32]);

/// A keyed hash. Comparing two takes constant time.
pub(crate) type Proof = blake3::Hash;

impl Key {
    pub fn random() -> std::io::Result<Self> {
        Ok(Self(zerocopy::transmute!([random_u64()?, random_u64()?, random_u64()?, random_u64()?])))
    }

    /// The key for a user's secret of any length.
    pub fn from_secret(secret: &[u8]) -> Self {
        Self(blake3::derive_key("weft 2026 endpoint key", secret))
    }

    /// For handing the key to those who may have it.
    pub fn to_hex(&self) -> String {
        hex::encode(self.0)
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        hex::FromHex::from_hex(text).ok().map(Self)
    }

    /// Proves `parts` to another holder. No two purposes or lists of parts share a proof.
    pub fn prove(&self, purpose: &str, parts: &[&[u8]]) -> Proof {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        for part in std::iter::once(purpose.as_bytes()).chain(parts.iter().copied()) {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part);
        }
        hasher.finalize()
    }
}

impl std::fmt::Debug for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("Key(..)")
    }
}
