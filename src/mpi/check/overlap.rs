//! The memory that pending receives will write.

use std::collections::BTreeMap;

use crate::datatype::Sink;
use crate::support::table::Key;

/// Of one buffer, only this many runs of bytes are looked at.
const MOST_RUNS: usize = 1 << 16;

/// Runs that do not overlap, by their first address: where each ends, and whose it is.
#[derive(Default)]
pub(super) struct Claims(BTreeMap<usize, (usize, Key)>);

/// The first addresses of a receive's runs.
#[derive(Default)]
pub(super) struct Claim(Vec<usize>);

impl Claims {
    /// Takes the runs that are free. Also gives another receive that has any of the rest.
    pub fn take(&mut self, sink: &Sink, owner: Key) -> (Claim, Option<Key>) {
        let (mut claim, mut rival) = (Claim::default(), None);
        for run in sink.runs().take(MOST_RUNS) {
            let last_before_end = self.0.range(..run.end).next_back();
            match last_before_end.filter(|(_, (end, _))| *end > run.start) {
                Some((_, &(_, holder))) => rival = rival.or((holder != owner).then_some(holder)),
                None => {
                    self.0.insert(run.start, (run.end, owner));
                    claim.0.push(run.start);
                }
            }
        }
        (claim, rival)
    }

    pub fn release(&mut self, claim: &Claim) {
        for start in &claim.0 {
            self.0.remove(start);
        }
    }
}
