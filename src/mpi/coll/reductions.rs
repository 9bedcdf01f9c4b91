//! Reductions. All of them combine neighbouring ranges of ranks, the lower on the left.

use std::ops::Range;

use smallvec::SmallVec;

use super::call::Call;
use super::everyone::distances;
use super::operands::{Ballot, Operands, Reduction, Vector};
use super::tree::Tree;
use crate::mpi::op::{Op, Operation};
use crate::mpi::{ErrorClass, Rank, Result};

/// From this many bytes on, an allreduce shares the arithmetic out among the ranks.
const HALVING_FROM: u64 = 32 << 10;

pub async fn reduce(
    call: &mut Call<'_>,
    mut operands: Operands<'_>,
    op: Op<'_>,
    root: Rank,
) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), call.root(root)?);
    if tree.parent.is_some() && operands.is_in_place() {
        call.misplaced_in_place();
        operands = operands.emptied();
    }
    let mut reduction = Reduction::new(operands, op, tree.parent.is_none())?;
    let (all, mut partial) = (reduction.all(), reduction.input);
    for child in tree.children.iter().rev() {
        partial = absorb(call, &mut reduction, partial, child.start, &all, None).await?;
    }
    match tree.parent {
        Some(parent) => call.send(parent, &reduction.source(partial, &all)?).await,
        None => deliver(call, &reduction, partial),
    }
}

pub async fn allreduce(call: &mut Call<'_>, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    let mut reduction = Reduction::new(operands, op, true)?;
    let halving = reduction.bytes() >= HALVING_FROM && call.size() > 1;
    if halving {
        Box::pin(agree_on_size(call, reduction.bytes())).await?;
        if !call.is_sound() {
            return Ok(());
        }
    }
    butterfly(call, &mut reduction, halving).await
}

/// Ranks that disagree on the size may choose different algorithms, and would wait for each other
/// for ever. So the long one starts with a short one, of a length that programs hardly use.
async fn agree_on_size(call: &mut Call<'_>, bytes: u64) -> Result<()> {
    let mut own = [0; 17];
    own[..8].copy_from_slice(&bytes.to_le_bytes());
    own[9..].copy_from_slice(&(!bytes).to_le_bytes());
    let ballot = Ballot::new(own)?;
    let mut reduction = Reduction::new(ballot.operands(), Operation::BitAnd.into(), true)?;
    butterfly(call, &mut reduction, false).await?;
    if !call.is_sound() || ballot.bytes() != own {
        let why = format_args!(
            "it has {bytes} bytes, but not every rank has; check that their counts and datatypes agree"
        );
        call.restate_fault(ErrorClass::Count, why);
    }
    Ok(())
}

/// Recursive doubling, or with `halving` Rabenseifner's algorithm: a reduce-scatter by halves, and
/// an allgather that retraces it. Both bracket the operands alike.
async fn butterfly(
    call: &mut Call<'_>,
    reduction: &mut Reduction<'_>,
    halving: bool,
) -> Result<()> {
    // The first ranks pair up, which leaves a power of two of seats. An odd rank takes its pair's.
    let (rank, seats) = (call.rank(), 1 << call.size().ilog2());
    let pairs = call.size() - seats;
    let paired = rank < 2 * pairs;
    let seat = if paired { rank / 2 } else { rank - pairs };
    let peer_at = |distance: u32| (seat ^ distance) + pairs.min((seat ^ distance) + 1);

    let (all, output, mut partial) = (reduction.all(), reduction.output()?, reduction.input);
    if paired && rank % 2 == 0 {
        call.send(rank + 1, &reduction.source(partial, &all)?).await?;
        call.receive(rank + 1, reduction.sink(output, &all)?).await?;
        return deliver(call, reduction, output);
    }
    if paired {
        partial = absorb(call, reduction, partial, rank - 1, &all, None).await?;
    }

    let mut kept = all.clone();
    let mut halves = SmallVec::<[(u32, Range<u64>, Range<u64>); 4]>::new();
    for peer in distances(seats).map(peer_at) {
        let mut given = kept.clone();
        if halving {
            let middle = kept.start.midpoint(kept.end);
            let (low, high) = (kept.start..middle, middle..kept.end);
            (kept, given) = if rank < peer { (low, high) } else { (high, low) };
            halves.push((peer, kept.clone(), given.clone()));
        }
        partial = absorb(call, reduction, partial, peer, &kept, Some((peer, &given))).await?;
    }
    while let Some((peer, kept, given)) = halves.pop() {
        let (source, sink) = (reduction.source(output, &kept)?, reduction.sink(output, &given)?);
        call.exchange(peer, &source, peer, sink).await?;
    }

    if paired {
        call.send(rank - 1, &reduction.source(partial, &all)?).await?;
    }
    deliver(call, reduction, partial)
}

pub async fn scan(call: &mut Call<'_>, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    let mut reduction = Reduction::new(operands, op, true)?;
    let input = reduction.input;
    prefixes(call, &mut reduction, input, 0).await
}

/// Every operand moves one rank up, and the ranks from 1 on scan those.
pub async fn exscan(call: &mut Call<'_>, operands: Operands<'_>, op: Op<'_>) -> Result<()> {
    let (rank, size) = (call.rank(), call.size());
    let mut reduction = Reduction::new(operands, op, rank > 0)?;
    let (all, input) = (reduction.all(), reduction.input);
    let landing = (rank > 0).then(|| reduction.landing(input, false)).transpose()?;
    let mut round = call.round();
    if rank + 1 < size {
        round.send(rank + 1, &reduction.source(input, &all)?)?;
    }
    let Some(landing) = landing else { return round.complete().await };
    round.receive(rank - 1, reduction.sink(landing, &all)?)?;
    round.complete().await?;
    drop(round);
    let output = reduction.output()?;
    if call.is_sound() {
        reduction.copy(landing, output, &all)?;
    }
    prefixes(call, &mut reduction, output, 1).await
}

/// A scan of the ranks from `first` on. Each round doubles the ranks that a partial result covers.
async fn prefixes(
    call: &mut Call<'_>,
    reduction: &mut Reduction<'_>,
    mut partial: Vector,
    first: u32,
) -> Result<()> {
    let (rank, size, all) = (call.rank(), call.size(), reduction.all());
    for distance in distances(size - first) {
        let onward = (rank + distance < size).then_some((rank + distance, &all));
        if rank >= first + distance {
            partial = absorb(call, reduction, partial, rank - distance, &all, onward).await?;
        } else if let Some((to, all)) = onward {
            call.send(to, &reduction.source(partial, all)?).await?;
        }
    }
    deliver(call, reduction, partial)
}

/// Combines a part of `own` with that of rank `from`, and gives the vector that holds the result.
/// Meanwhile `outgoing` sends a part of `own`, as it was, to a rank.
async fn absorb(
    call: &mut Call<'_>,
    reduction: &mut Reduction<'_>,
    own: Vector,
    from: u32,
    part: &Range<u64>,
    outgoing: Option<(u32, &Range<u64>)>,
) -> Result<Vector> {
    let is_left = from < call.rank();
    let (theirs, output) = (reduction.landing(own, is_left)?, reduction.output()?);
    let mut round = call.round();
    if let Some((to, part)) = outgoing {
        round.send(to, &reduction.source(own, part)?)?;
    }
    round.receive(from, reduction.sink(theirs, part)?)?;
    round.complete().await?;
    if round.is_sound() {
        let (left, right) = if is_left { (theirs, own) } else { (own, theirs) };
        reduction.combine(left, right, output, part)?;
    }
    Ok(output)
}

#[inline]
fn deliver(call: &Call<'_>, reduction: &Reduction<'_>, result: Vector) -> Result<()> {
    if call.is_sound() { reduction.deliver(result) } else { Ok(()) }
}
