//! How a link's reads are getting on: how long each takes, whether the sender has stopped relaying,
//! and whether the program has left them alone. It holds no clock.

use std::time::{Duration, Instant};

/// After so long with nothing from the sender, the receiver of a relayed read copies by itself. A
/// program that does not poll for so long is *away*.
const STALL: Duration = Duration::from_micros(25);

pub struct Pace {
    /// When the latest read ended, or began on an idle link.
    mark: Instant,
    /// How much of the time since then the program was away.
    away: Duration,
    /// When the last poll ended. `None` once the next has begun.
    left: Option<Instant>,
    /// Since when no chunk has been relayed in either direction.
    quiet_since: Option<Instant>,
    just_back: bool,
    mostly_away: bool,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        let (away, left, quiet_since) = (Duration::ZERO, None, None);
        Self { mark: now, away, left, quiet_since, just_back: false, mostly_away: false }
    }

    /// A read begins on an idle link.
    pub fn begin(&mut self, now: Instant) {
        *self = Self { left: Some(now), mostly_away: self.mostly_away, ..Self::new(now) };
    }

    /// Comes before any work of a poll. The clock is read only the first time.
    pub fn resume(&mut self, now: impl FnOnce() -> Instant) {
        if let Some(gap) = self.left.take().map(|left| now() - left).filter(|&gap| gap >= STALL) {
            (self.away, self.just_back) = (self.away + gap, true);
        }
    }

    pub fn pause(&mut self, now: Instant) {
        (self.left, self.just_back) = (Some(now), false);
    }

    pub fn note_chunk(&mut self) {
        self.quiet_since = None;
    }

    /// Whether this poll may be the only one for a while, and should do all that it can.
    pub fn is_just_back(&self) -> bool {
        self.just_back
    }

    pub fn has_stalled(&mut self, now: Instant) -> bool {
        self.just_back || now - *self.quiet_since.get_or_insert(now) >= STALL
    }

    /// A read ends. Gives the time that it added, unless that says more about the program.
    pub fn finish(&mut self, now: Instant) -> Option<Duration> {
        let time = now - std::mem::replace(&mut self.mark, now);
        self.mostly_away = 2 * std::mem::take(&mut self.away) > time;
        (!self.mostly_away).then_some(time)
    }

    /// Whether the program was away for most of the latest read.
    pub fn was_mostly_away(&self) -> bool {
        self.mostly_away
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A read with a chunk at each of these microseconds, the last of which ends it.
    fn read(pace: &mut Pace, polls: impl IntoIterator<Item = u64>) -> (u32, Option<Duration>) {
        let (start, mut stalls) = (Instant::now(), 0);
        let mut now = start;
        pace.begin(start);
        for micros in polls {
            now = start + Duration::from_micros(micros);
            pace.resume(|| now);
            pace.note_chunk();
            stalls += u32::from(pace.has_stalled(now));
            pace.pause(now);
        }
        (stalls, pace.finish(now))
    }

    #[test]
    fn one_interruption_costs_one_stall_and_the_read_still_counts() {
        let polls = (0..100).chain(150..=200);
        let mut pace = Pace::new(Instant::now());
        assert_eq!(read(&mut pace, polls), (1, Some(Duration::from_micros(200))));
        assert!(!pace.was_mostly_away());
    }

    #[test]
    fn rare_polls_never_wait_for_the_sender_and_do_not_count() {
        let mut pace = Pace::new(Instant::now());
        assert_eq!(read(&mut pace, [100, 200, 300]), (3, None));
        assert!(pace.was_mostly_away());
        read(&mut pace, 0..10);
        assert!(!pace.was_mostly_away());
    }
}
