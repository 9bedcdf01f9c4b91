//! Tells when the other end of a link has been silent for too long.

use std::time::{Duration, Instant};

/// Counts only time in which this process ran: a job that was suspended whole has lost nobody.
pub struct Silence {
    timeout: Duration,
    counted: Duration,
    last_look: Instant,
}

impl Silence {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, counted: Duration::ZERO, last_look: Instant::now() }
    }

    /// How often to send a heartbeat, and to call [`is_too_long`](Self::is_too_long).
    pub fn interval(&self) -> Duration {
        (self.timeout / 16).clamp(Duration::from_millis(1), Duration::from_millis(500))
    }

    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    pub fn broken(&mut self) {
        *self = Self::new(self.timeout);
    }

    /// True a little before the timeout, so that the job has ended by then.
    pub fn is_too_long(&mut self) -> bool {
        let now = Instant::now();
        self.counted +=
            (now - std::mem::replace(&mut self.last_look, now)).min(2 * self.interval());
        self.counted + 2 * self.interval() >= self.timeout
    }
}
