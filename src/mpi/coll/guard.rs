//! Ranks that disagree on the size may choose different algorithms, and would wait for each other
//! for ever.
//!
//! So a rank with long data first sends *ballots* that hold its size, to just the ranks that the
//! short algorithm would send to. A rank with short data sees a wrong length, and has a fault. Where
//! the short algorithm does not make every rank depend on every other, ballots then go back the way
//! they came; a rank with a fault sends empty ones and waits for none. Long data moves only if
//! every ballot agrees, and short data costs nothing extra.

use smallvec::SmallVec;

use super::call::Call;
use super::everyone::{distances, neighbours};
use super::reductions::Seat;
use super::scratch::Scratch;
use super::table::{self, Basis};
use super::tree::Tree;
use crate::datatype::Source;
use crate::mpi::{ErrorClass, Result};
use crate::settings::collectives::{Algorithm, Kind};

/// The length of a ballot: a prime, which fits one cache line with its header. Data of this length
/// is guarded too, so that a ballot is not taken for it.
const BALLOT: u64 = 29;

/// Who sends to whom in a short algorithm.
#[derive(Clone, Copy)]
pub enum Pattern {
    FromRoot(u32),
    ToRoot(u32),
    Prefixes { exclusive: bool },
    Dissemination,
    Butterfly,
}

/// The rank to send to, and the one to receive from meanwhile.
type Step = (Option<u32>, Option<u32>);
type Pass = SmallVec<[Step; 16]>;

/// The algorithm for a call.
pub struct Choice {
    pub algorithm: Algorithm,
    /// The most bytes to work on at once.
    pub segment: u64,
    basis: Basis,
    pattern: Pattern,
    bytes: u64,
}

impl Choice {
    #[inline(always)]
    pub fn new(call: &Call<'_>, kind: Kind, pattern: Pattern, bytes: u64) -> Self {
        let (algorithm, basis) = table::choose(call, kind, bytes);
        let segment = if basis == Basis::Long { table::segment(call) } else { u64::MAX };
        let basis = if basis == Basis::Short && bytes == BALLOT { Basis::Long } else { basis };
        Self { algorithm, segment, basis, pattern, bytes }
    }

    /// Whether the algorithm may run. `detail` is whatever else the ranks must agree on.
    #[inline]
    pub async fn open(&self, call: &mut Call<'_>, detail: u64) -> Result<bool> {
        if self.basis != Basis::Long {
            return Ok(true);
        }
        Box::pin(self.vote(call, detail)).await?;
        Ok(call.is_sound())
    }

    /// After the algorithm, releases the ranks that may be waiting for a ballot.
    #[inline]
    pub async fn close(&self, call: &mut Call<'_>) -> Result<()> {
        if self.basis != Basis::Short || call.is_sound() {
            return Ok(());
        }
        Box::pin(async {
            let steps = self.pattern.passes(call).into_iter().skip(1).flatten();
            let mut round = call.round();
            steps.filter_map(|step| step.0).try_for_each(|to| round.send(to, &Source::empty()))?;
            round.complete().await
        })
        .await
    }

    async fn vote(&self, call: &mut Call<'_>, detail: u64) -> Result<()> {
        let (bytes, was_sound) = (self.bytes, call.is_sound());
        let (mut own, mut theirs) = ([0; BALLOT as usize], [0; BALLOT as usize]);
        own[..24]
            .copy_from_slice([bytes, detail, self.segment].map(u64::to_le_bytes).as_flattened());
        let scratch = Scratch::new(2 * BALLOT)?;
        let (outgoing, incoming) = (scratch.part(0..BALLOT), scratch.part(BALLOT..2 * BALLOT));
        outgoing.write(0, &own);
        for (number, pass) in self.pattern.passes(call).into_iter().enumerate() {
            for (to, from) in pass {
                let from = from.filter(|_| number == 0 || call.is_sound());
                let mut round = call.round();
                to.map(|to| round.send(to, &outgoing.as_source())).transpose()?;
                from.map(|from| round.receive(from, incoming.clone())).transpose()?;
                round.complete().await?;
                drop(round);
                if from.is_some() && call.is_sound() {
                    incoming.as_source().read(0, &mut theirs);
                    if theirs != own {
                        call.fault(ErrorClass::Count, "");
                    }
                }
            }
        }
        if was_sound && !call.is_sound() {
            let why = format_args!(
                "it has {bytes} bytes, but not every rank has; \
                 check that their counts, datatypes and WEFT_COLL_SEGMENT agree"
            );
            call.restate_fault(ErrorClass::Count, why);
        }
        Ok(())
    }
}

impl Pattern {
    /// The first is the short algorithm's own.
    fn passes(self, call: &Call<'_>) -> Vec<Pass> {
        let (rank, size) = (call.rank(), call.size());
        let back = |pass: &Pass| pass.iter().rev().map(|&(to, from)| (from, to)).collect::<Pass>();
        let down = |root| {
            let tree = Tree::new(rank, size, root);
            let sends = tree.children.iter().map(|child| (Some(child.start), None));
            [(None, tree.parent)].into_iter().chain(sends).collect::<Pass>()
        };
        match self {
            Self::FromRoot(root) => vec![down(root), back(&down(root)), down(root)],
            Self::ToRoot(root) => vec![back(&down(root)), down(root)],
            Self::Prefixes { exclusive } => {
                let step = |distance, first| {
                    let to = Some(rank + distance).filter(|&to| rank >= first && to < size);
                    (to, rank.checked_sub(distance).filter(|&from| from >= first))
                };
                let first = u32::from(exclusive);
                let rounds = distances(size - first).map(|distance| step(distance, first));
                let pass: Pass = exclusive.then(|| step(1, 0)).into_iter().chain(rounds).collect();
                let back = back(&pass);
                vec![pass, back]
            }
            Self::Dissemination => {
                let step = |(before, after)| (Some(before), Some(after));
                vec![distances(size).map(|distance| step(neighbours(call, distance))).collect()]
            }
            Self::Butterfly => {
                let seat = Seat::new(call);
                let (give, take) = ((seat.pair, None), (None, seat.pair));
                let swaps = seat.peers().map(|peer| (Some(peer), Some(peer)));
                vec![match seat.is_taken {
                    true => [take].into_iter().chain(swaps).chain([give]).collect(),
                    false => [give, take].into_iter().collect(),
                }]
            }
        }
    }
}
