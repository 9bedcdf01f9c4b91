//! One rank's messages of one size: where they lie, what they hold, and whether they arrived.

use anyhow::{Context, Result, bail};
use memmap2::MmapMut;

use super::pattern::{self, Mismatch, Pattern};
use super::report::Benchmark;
use crate::output;

/// The most messages in flight each way, and the most bytes if there are several.
const MAX_WINDOW: u64 = 64;
const MAX_WINDOW_BYTES: u64 = 8 << 20;
/// Above this, a rank has room for one message only.
const MAX_SEPARATE: u64 = 512 << 20;
const PAGE: u64 = 4096;

/// Ordinary private memory, as a program's own buffers are.
pub struct Buffers {
    memory: MmapMut,
    size: u64,
    pub leads: bool,
    /// Lowers the number of messages in a window.
    pub max_window: u64,
}

/// The messages of one benchmark, as one rank sees them.
pub struct Messages<'a> {
    pub len: usize,
    pub window: usize,
    /// A window of messages end to end. `None`: the rank sends from `inbox`.
    pub outbox: Option<&'a mut [u8]>,
    pub inbox: &'a mut [u8],
    pub size: u64,
    pub benchmark: Benchmark,
    leads: bool,
}

/// The bytes that each rank needs for messages of `size`.
pub fn footprint(size: u64) -> u64 {
    if size > MAX_SEPARATE { size } else { 2 * (size * window(size)).next_multiple_of(PAGE) }
}

fn window(size: u64) -> u64 {
    (MAX_WINDOW_BYTES / size.max(1)).clamp(1, MAX_WINDOW)
}

impl Buffers {
    pub fn new(size: u64, leads: bool) -> Result<Self> {
        let memory = MmapMut::map_anon(usize::try_from(footprint(size))?).with_context(|| {
            format!("cannot allocate memory for messages of size {}", output::size(size))
        })?;
        Ok(Self { memory, size, leads, max_window: MAX_WINDOW })
    }

    /// Lays out the messages of a benchmark, and fills those to be sent.
    pub fn prepare(&mut self, benchmark: Benchmark) -> Messages<'_> {
        let Self { size, leads, max_window, .. } = *self;
        let limit = if benchmark == Benchmark::Latency { 1 } else { max_window };
        let window = window(size).min(limit) as usize;
        let half = self.memory.len() / 2;
        let len = match benchmark {
            Benchmark::BidirectionalBandwidth => half.min(size as usize),
            _ => size as usize,
        };
        let (outbox, inbox) = if len > half {
            (None, &mut self.memory[..])
        } else {
            let (first, second) = self.memory.split_at_mut(half);
            (Some(&mut first[..len * window]), &mut second[..len * window])
        };
        let mut messages = Messages { len, window, outbox, inbox, size, benchmark, leads };
        let pattern = messages.pattern_from(leads);
        match &mut messages.outbox {
            Some(outbox) => pattern.write(outbox),
            None if leads => pattern.write(messages.inbox),
            None => {}
        }
        messages.forget_received();
        messages
    }
}

impl Messages<'_> {
    fn pattern_from(&self, leader: bool) -> Pattern {
        Pattern::new(self.size << 8 | (self.benchmark as u64) << 1 | u64::from(leader))
    }

    /// So that what [`verify`](Self::verify) sees has arrived since.
    pub fn forget_received(&mut self) {
        if self.outbox.is_some() || !self.leads {
            pattern::clear(self.inbox);
        }
    }

    pub fn verify(&self) -> Result<()> {
        if self.leads && self.benchmark == Benchmark::Bandwidth {
            return Ok(());
        }
        // With one buffer, the leader gets its own bytes back.
        let pattern = self.pattern_from(!self.leads || self.outbox.is_none());
        if let Some(Mismatch { offset, expected, found }) = pattern.first_mismatch(self.inbox) {
            bail!(
                "wrong data at size {} ({}): offset {} of message {} holds {found:#04x}, not {expected:#04x}",
                self.size,
                self.benchmark.label(),
                offset % self.len,
                offset / self.len,
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_intact_data_from_the_peer_passes() {
        let [mut leader, mut follower] =
            [true, false].map(|leads| Buffers::new(1001, leads).unwrap());
        let sent = leader.prepare(Benchmark::Bandwidth);
        let received = follower.prepare(Benchmark::Bandwidth);
        assert!(received.verify().is_err());
        received.inbox.copy_from_slice(received.outbox.as_ref().unwrap());
        assert!(received.verify().is_err());
        received.inbox.copy_from_slice(sent.outbox.unwrap());
        received.verify().unwrap();
        received.inbox[3 * 1001 + 17] ^= 1;
        let error = received.verify().unwrap_err().to_string();
        assert!(error.starts_with("wrong data at size 1001 (one way): offset 17 of message 3 "));
    }

    #[test]
    fn a_huge_size_needs_one_buffer() {
        assert_eq!(footprint((5 << 30) + 3), (5 << 30) + 3);
        assert_eq!(footprint(u64::MAX), u64::MAX);
    }
}
