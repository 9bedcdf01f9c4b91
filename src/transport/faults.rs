//! What a [`Faulty`](super::Faulty) backend is to do wrong.

use super::{Dwords, Profile};

/// The limits and faults of a [`Faulty`](super::Faulty) backend. Chances run from 0 to 1. The default has none.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Faults {
    /// Fixes the series of random choices.
    pub seed: u64,
    /// Lowers [`Profile::max_payload`].
    pub max_payload: Dwords,
    /// Lowers [`Profile::max_bulk`].
    pub max_bulk: usize,
    /// The chance that a link with room says that it is full.
    pub full: f64,
    /// The chance that a frame is [held](super::Departure::Held) until a later poll.
    pub hold: f64,
    /// The chance that a region is not exposed.
    pub refuse_exposure: f64,
    /// The chance that a bulk read fails, at its start or at its end.
    pub fail_read: f64,
    /// Cuts each link once this many frames have been committed to it.
    pub cut_after: Option<u64>,
}

impl Default for Faults {
    fn default() -> Self {
        Self {
            seed: 0,
            max_payload: Dwords::covering(u32::MAX),
            max_bulk: usize::MAX,
            full: 0.0,
            hold: 0.0,
            refuse_exposure: 0.0,
            fail_read: 0.0,
            cut_after: None,
        }
    }
}

impl Faults {
    /// Frames of 64 bytes and bulk transfers of 1001, so that short messages take many of each.
    pub fn tiny() -> Self {
        Self { max_payload: Profile::MIN_PAYLOAD, max_bulk: 1001, ..Self::default() }
    }

    /// The [tiny](Self::tiny) limits, and every fault that loses no data.
    pub fn rough(seed: u64) -> Self {
        Self { seed, full: 0.1, hold: 0.2, refuse_exposure: 0.1, fail_read: 0.02, ..Self::tiny() }
    }
}
