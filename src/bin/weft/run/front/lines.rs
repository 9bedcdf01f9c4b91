//! Merges the ranks' output into one stream of whole lines, adding and dropping nothing. No I/O.
//!
//! Text with no newline must get out too: a prompt, a progress bar, a line too long to hold. The
//! rank that wrote it then *has the floor*, and the others wait for it to finish its line, but
//! not for ever, since it may be waiting for them.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::run::link::OUTPUT_WINDOW;

/// How long the start of a line waits for its end.
const HOLD: Duration = Duration::from_millis(100);
/// The floor is lost after this much silence, or this long after it was taken.
const MAX_SILENCE: Duration = Duration::from_secs(2);
const MAX_FLOOR: Duration = Duration::from_secs(10);

/// Together these stay within the window, or a rank could be stopped with nothing left to do.
const MAX_HELD: usize = OUTPUT_WINDOW / 2;
const ACKNOWLEDGE_EVERY: usize = OUTPUT_WINDOW / 4;

/// C's stdio writes to a pipe in blocks of this size, wherever the lines end.
const STDIO_BLOCK: usize = 4096;

/// Times are measured from any fixed moment.
pub struct Merger {
    sources: Vec<Source>,
    /// The ranks that hold bytes.
    holding: BTreeSet<usize>,
    floor: Option<Floor>,
    /// Whether the output so far ends within a line.
    mid_line: bool,
    /// The stream's name, if lines are tagged.
    tag: Option<&'static str>,
    /// The rank that wrote last.
    latest: usize,
    /// Ready to be written.
    pub merged: Vec<u8>,
    /// Ranks and how many more of their bytes have been merged.
    pub acknowledgements: Vec<(u32, usize)>,
}

#[derive(Clone, Default)]
struct Source {
    held: Vec<u8>,
    /// How much of `held` is whole lines.
    whole: usize,
    /// When the rest goes out, finished or not.
    release_at: Option<Duration>,
    unacknowledged: usize,
    ended: bool,
    /// Its line has been interrupted already, so nobody waits for the rest of it.
    lost_floor: bool,
}

#[derive(Clone, Copy)]
struct Floor {
    rank: usize,
    taken: Duration,
    last_used: Duration,
}

impl Floor {
    fn expiry(self) -> Duration {
        (self.last_used + MAX_SILENCE).min(self.taken + MAX_FLOOR)
    }
}

impl Source {
    /// When it has something to write, if nobody has the floor.
    fn ready_at(&self) -> Option<Duration> {
        if self.whole > 0 || self.held.len() >= MAX_HELD {
            return Some(Duration::ZERO);
        }
        self.release_at
    }
}

impl Merger {
    pub fn new(ranks: u32, tag: Option<&'static str>) -> Self {
        Self {
            sources: vec![Source::default(); ranks as usize],
            holding: BTreeSet::new(),
            floor: None,
            mid_line: false,
            tag,
            latest: 0,
            merged: Vec::new(),
            acknowledgements: Vec::new(),
        }
    }

    /// Takes what one read of a rank's stream gave. No bytes: the stream has ended.
    pub fn push(&mut self, rank: u32, bytes: &[u8], now: Duration) {
        let alone = self.sources.len() == 1;
        let source = &mut self.sources[rank as usize];
        let newline = bytes.iter().rposition(|&byte| byte == b'\n');
        if let Some(newline) = newline {
            source.whole = source.held.len() + newline + 1;
            source.release_at = None;
        }
        source.held.extend_from_slice(bytes);
        source.ended = bytes.is_empty();
        // The rest of such a line sits in the rank's own buffer, perhaps for hours.
        let cut_by_stdio =
            newline.is_some() && bytes.len().is_multiple_of(STDIO_BLOCK) && !bytes.contains(&0);
        if source.held.len() > source.whole {
            if alone {
                source.release_at = Some(now);
            } else if !cut_by_stdio {
                source.release_at.get_or_insert(now + HOLD);
            }
        }
        if !source.held.is_empty() {
            self.holding.insert(rank as usize);
        }
    }

    /// Merges all that may go out now, and returns when to call again if nothing arrives.
    pub fn advance(&mut self, now: Duration) -> Option<Duration> {
        loop {
            self.continue_open_line(now);
            // Whole lines sort first.
            let holding = self.holding.iter();
            let (ready_at, rank) =
                holding.filter_map(|&rank| Some((self.sources[rank].ready_at()?, rank))).min()?;
            let due = ready_at.max(self.floor.map_or(Duration::ZERO, Floor::expiry));
            if due > now {
                return Some(due);
            }
            if let Some(floor) = self.floor.take() {
                self.sources[floor.rank].lost_floor = true;
            }
            if !self.release(rank) && !self.sources[rank].lost_floor {
                let (taken, last_used) = (now, now);
                self.floor = Some(Floor { rank, taken, last_used });
            }
        }
    }

    fn continue_open_line(&mut self, now: Duration) {
        let Some(floor) = self.floor else { return };
        let mut finished = false;
        if self.holding.contains(&floor.rank) {
            self.floor = Some(Floor { last_used: now, ..floor });
            finished = self.release(floor.rank);
        }
        if finished || self.sources[floor.rank].ended {
            self.floor = None;
        }
    }

    /// Merges a rank's whole lines and returns true or, if it has none, merges what it has.
    fn release(&mut self, rank: usize) -> bool {
        let source = &mut self.sources[rank];
        let whole = std::mem::take(&mut source.whole);
        let length = if whole > 0 { whole } else { source.held.len() };
        if let Some(stream) = self.tag {
            // No line may pass for another rank's.
            if std::mem::replace(&mut self.latest, rank) != rank
                && std::mem::take(&mut self.mid_line)
            {
                self.merged.push(b'\n');
            }
            for line in source.held[..length].split_inclusive(|&byte| byte == b'\n') {
                if !std::mem::take(&mut self.mid_line) {
                    self.merged.extend_from_slice(format!("[1,{rank}]<{stream}>: ").as_bytes());
                }
                self.merged.extend_from_slice(line);
            }
        } else {
            self.merged.extend_from_slice(&source.held[..length]);
        }
        source.held = source.held[length..].to_vec();
        self.mid_line = whole == 0;
        source.lost_floor &= self.mid_line;
        if source.held.is_empty() {
            source.release_at = None;
            self.holding.remove(&rank);
        }
        source.unacknowledged += length;
        if source.unacknowledged >= ACKNOWLEDGE_EVERY {
            let bytes = std::mem::take(&mut source.unacknowledged);
            self.acknowledgements.push((rank as u32, bytes));
        }
        whole > 0
    }

    /// Merges everything that is held, unfinished lines last.
    pub fn finish(&mut self, now: Duration) {
        for source in &mut self.sources {
            source.ended = true;
        }
        self.advance(now);
        while let Some(&rank) = self.holding.first() {
            self.release(rank);
        }
    }

    /// Adds a line of the launcher's own.
    pub fn note(&mut self, line: &str) {
        if std::mem::take(&mut self.mid_line) {
            self.merged.push(b'\n');
        }
        self.merged.extend_from_slice(format!("weft: {line}\n").as_bytes());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pushes `text` at `milliseconds`, and returns what comes out.
    fn feed(merger: &mut Merger, milliseconds: u64, rank: u32, text: &str) -> String {
        merger.push(rank, text.as_bytes(), Duration::from_millis(milliseconds));
        at(merger, milliseconds)
    }

    fn at(merger: &mut Merger, milliseconds: u64) -> String {
        merger.advance(Duration::from_millis(milliseconds));
        String::from_utf8(std::mem::take(&mut merger.merged)).unwrap()
    }

    #[test]
    fn a_prompt_gets_out_and_others_wait_for_its_end() {
        let merger = &mut Merger::new(2, None);
        assert_eq!(feed(merger, 0, 0, "one\nname? "), "one\n");
        assert_eq!(feed(merger, 1, 1, "two\n"), "two\n");
        assert_eq!(at(merger, 100), "name? ");
        assert_eq!(feed(merger, 200, 1, "three\n"), "");
        assert_eq!(feed(merger, 900, 0, "ok\n"), "ok\nthree\n");
    }

    #[test]
    fn an_endless_line_delays_the_others_only_once() {
        let merger = &mut Merger::new(2, None);
        feed(merger, 0, 0, ".");
        assert_eq!(at(merger, 100), ".");
        assert_eq!(feed(merger, 200, 1, "a\n"), "");
        assert_eq!(at(merger, 2100), "a\n");
        feed(merger, 2200, 0, ".");
        assert_eq!(at(merger, 2300), ".");
        assert_eq!(feed(merger, 2301, 1, "b\n"), "b\n");
    }

    #[test]
    fn a_line_that_stdio_cut_waits_for_its_end() {
        let merger = &mut Merger::new(2, None);
        let lines = "x".repeat(STDIO_BLOCK - 4) + "\n";
        assert_eq!(feed(merger, 0, 0, &format!("{lines}sta")), lines);
        assert_eq!(at(merger, 3_600_000), "");
        assert_eq!(feed(merger, 3_600_001, 0, "rt\n"), "start\n");
    }

    #[test]
    fn unfinished_lines_come_last_and_a_note_starts_its_own() {
        let merger = &mut Merger::new(2, None);
        merger.push(0, b"unfinished", Duration::ZERO);
        merger.push(1, b"whole\n", Duration::ZERO);
        merger.finish(Duration::ZERO);
        merger.note("done");
        assert_eq!(at(merger, 0), "whole\nunfinished\nweft: done\n");
    }
}
