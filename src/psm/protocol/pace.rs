//! How long to wait for an acknowledgement, and how much to send without one.

use super::{MAX_WINDOW, Micros};

const FIRST_TIMEOUT: Micros = 10_000;
/// Added to every timeout, since the peer delays its acknowledgements.
const SLACK: Micros = 500;

/// Smoothed round trips, after RFC 6298.
#[derive(Default)]
pub struct RoundTrip {
    /// The mean and the mean deviation.
    estimate: Option<(Micros, Micros)>,
}

impl RoundTrip {
    pub fn measure(&mut self, sample: Micros) {
        self.estimate = Some(self.estimate.map_or((sample, sample / 2), |(mean, deviation)| {
            ((7 * mean + sample) / 8, (3 * deviation + mean.abs_diff(sample)) / 4)
        }));
    }

    pub fn timeout(&self) -> Micros {
        self.estimate.map_or(FIRST_TIMEOUT, |(mean, deviation)| mean + 4 * deviation + SLACK)
    }

    /// The age at which a packet that was overtaken counts as lost.
    pub fn overdue(&self) -> Micros {
        self.estimate.map_or(FIRST_TIMEOUT, |(mean, _)| mean + mean / 4)
    }
}

/// The bytes that may be in flight. It grows by a packet each round trip, and halves on loss.
pub struct Congestion {
    pub window: usize,
    /// Below this the window doubles each round trip.
    threshold: usize,
    /// Packets up to this serial left before the last cut, so their loss is old news.
    cut_at: u64,
}

impl Congestion {
    pub fn new(packet: usize) -> Self {
        Self { window: (32 * packet).min(MAX_WINDOW), threshold: MAX_WINDOW, cut_at: 0 }
    }

    pub fn arrived(&mut self, bytes: usize, packet: usize) {
        let slowly = (bytes * packet).div_ceil(self.window);
        let growth = if self.window < self.threshold { bytes } else { slowly };
        self.window = (self.window + growth).min(MAX_WINDOW);
    }

    pub fn lost(&mut self, serial: u64, latest: u64, packet: usize) {
        if serial > self.cut_at {
            self.window = (self.window / 2).max(2 * packet);
            (self.threshold, self.cut_at) = (self.window, latest);
        }
    }

    /// Starts again from little, after the peer has long been silent.
    pub fn restart(&mut self, packet: usize) {
        self.window = 2 * packet;
    }
}
