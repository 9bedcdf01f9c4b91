//! Which algorithm a collective uses.

use std::ops::RangeInclusive;

use super::call::Call;
use crate::settings::collectives::{Algorithm, Kind};

const K: u64 = 1 << 10;
const ANY: u32 = u32::MAX;

/// An algorithm, the numbers of ranks that it is for, the fewest bytes, and the fewest for each rank.
struct Row(Algorithm, RangeInclusive<u32>, u64, u64);

/// The last row that applies wins, and with none it is the algorithm for small data. The limits are
/// where the algorithms cost the same if a message's latency is worth about 16K.
#[inline(always)]
fn rows(kind: Kind) -> &'static [Row] {
    use Algorithm::*;
    match kind {
        Kind::Bcast => {
            const { &[Row(Binary, 8..=ANY, 1024 * K, 0), Row(Chain, 3..=ANY, 0, 256 * K)] }
        }
        Kind::Reduce => {
            const { &[Row(Binary, 2..=ANY, 512 * K, 0), Row(Chain, 2..=ANY, 0, 256 * K)] }
        }
        Kind::Gather | Kind::Scatter => {
            const { &[Row(Linear, 1..=3, 0, 0), Row(Linear, 4..=ANY, 8 * K, 0)] }
        }
        Kind::Allgather => const { &[Row(Ring, 4..=ANY, 0, 32 * K)] },
        Kind::Alltoall => const { &[Row(Pairwise, 1..=7, 0, 0), Row(Pairwise, 8..=ANY, K / 2, 0)] },
        Kind::Allreduce => {
            const { &[Row(Halving, 2..=ANY, 32 * K, 0), Row(Pairwise, 3..=ANY, 0, 64 * K)] }
        }
        Kind::ReduceScatter => {
            const { &[Row(Halving, 2..=ANY, 32 * K, 0), Row(Pairwise, 2..=ANY, 0, 8 * K)] }
        }
        Kind::Scan => {
            const { &[Row(Doubling, 2..=ANY, 512 * K, 0), Row(Chain, 2..=ANY, 0, 128 * K)] }
        }
    }
}

/// How an algorithm came to be chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// Ranks choose it, and send the same messages, whatever their sizes.
    Fixed,
    /// Ranks with more data would choose another.
    Short,
    /// It works only if every rank has the same size.
    Long,
}

/// The algorithm that the settings force.
#[inline]
pub fn forced(call: &Call<'_>, kind: Kind) -> Option<Algorithm> {
    call.comm().runtime().settings().coll_algorithm.of(kind)
}

/// The size of the pieces that large data is cut into.
#[inline]
pub fn segment(call: &Call<'_>) -> u64 {
    call.comm().runtime().settings().coll_segment.max(1)
}

/// `bytes` is the size of one block for a gather, scatter or all-to-all, and otherwise of all.
#[inline(always)]
pub fn choose(call: &Call<'_>, kind: Kind, bytes: u64) -> (Algorithm, Basis) {
    if let Some(algorithm) = forced(call, kind) {
        return (algorithm, if is_segmented(kind, algorithm) { Basis::Long } else { Basis::Fixed });
    }
    let (size, small) = (call.size(), kind.algorithms()[0]);
    let mut choice = (small, Basis::Fixed);
    for &Row(algorithm, ref ranks, least, each) in rows(kind) {
        let least = least.max(each * u64::from(size));
        choice = match choice.1 {
            _ if !ranks.contains(&size) => choice,
            _ if least == 0 => (algorithm, Basis::Fixed),
            _ if bytes >= least => (algorithm, Basis::Long),
            Basis::Long => choice,
            _ => (small, Basis::Short),
        };
    }
    choice
}

/// Whether the number of an algorithm's messages depends on the size of the data.
fn is_segmented(kind: Kind, algorithm: Algorithm) -> bool {
    use Algorithm::*;
    matches!(algorithm, Binary | Chain | Halving) || algorithm == Pairwise && kind != Kind::Alltoall
}
