//! Reductions. All of them combine neighbouring ranges of ranks, the lower on the left, so no
//! operation needs to commute, and the bracketing never depends on timing.

use std::ops::Range;

use smallvec::SmallVec;

use super::call::Call;
use super::everyone::{distances, neighbours};
use super::fold::Partials;
use super::operands::{Reducer, Reduction, Vector};
use super::scratch::Scratch;
use super::tree::{Links, Tree};
use crate::datatype::Source;
use crate::mpi::Result;

/// A message to send during a step, and the rank that it is for.
type Outgoing = Option<(u32, Source)>;

pub async fn reduce_tree(call: &mut Call<'_>, reducer: &Reducer<'_>, root: u32) -> Result<()> {
    let tree = Tree::new(call.rank(), call.size(), root);
    let mut reduction = reducer.window(0..reducer.units);
    let (all, mut partial) = (reduction.all(), reduction.input()?);
    for child in tree.children.iter().rev() {
        partial = absorb(call, &mut reduction, partial, child.start, &all, None).await?;
    }
    match tree.parent {
        Some(parent) => call.send(parent, &reduction.source(partial, &all)?).await,
        None => deliver(call, &reduction, partial),
    }
}

/// A rank passes on one segment while it receives the next. Its own result is what it passes on,
/// or if `exclusive` what it receives, so along a chain this is a scan too.
pub async fn pipelined(
    call: &mut Call<'_>,
    reducer: &Reducer<'_>,
    links: Links,
    exclusive: bool,
    segment: u64,
) -> Result<()> {
    let (mut _last, mut outgoing): (Option<Reduction<'_>>, Outgoing) = (None, None);
    for mut reduction in reducer.windows(segment) {
        let (all, mut partial) = (reduction.all(), reduction.input()?);
        let mut result = partial;
        for child in links.children.into_iter().flatten() {
            if exclusive {
                let (own, sum) = (partial, reduction.extra()?);
                (result, partial) = (reduction.landing(own, false)?, sum);
                take(call, &reduction, result, child, &all, outgoing.take()).await?;
                if call.is_sound() && links.parent.is_some() {
                    reduction.combine(result, own, sum, &all)?;
                }
            } else {
                partial =
                    absorb(call, &mut reduction, partial, child, &all, outgoing.take()).await?;
                result = partial;
            }
        }
        give(call, outgoing).await?;
        deliver(call, &reduction, result)?;
        outgoing = links.parent.zip(Some(reduction.source(partial, &all)?));
        _last = Some(reduction);
    }
    give(call, outgoing).await
}

/// A rank's place in a butterfly. The first ranks pair up, which leaves a power of two of seats.
pub struct Seat {
    pub pair: Option<u32>,
    /// Of a pair, the odd rank takes the seat.
    pub is_taken: bool,
    number: u32,
    seats: u32,
    pairs: u32,
}

impl Seat {
    #[inline]
    pub fn new(call: &Call<'_>) -> Self {
        let (rank, seats) = (call.rank(), 1 << call.size().ilog2());
        let pairs = call.size() - seats;
        let pair = (rank < 2 * pairs).then_some(rank ^ 1);
        let number = if pair.is_some() { rank / 2 } else { rank - pairs };
        Self { pair, is_taken: pair.is_none_or(|pair| pair < rank), number, seats, pairs }
    }

    /// The rank that each round swaps with.
    #[inline]
    pub fn peers(&self) -> impl Iterator<Item = u32> {
        let other = |distance| self.number ^ distance;
        distances(self.seats).map(other).map(|seat| seat + self.pairs.min(seat + 1))
    }
}

/// Recursive doubling, or with `halving` Rabenseifner's algorithm: a reduce-scatter by halves, and
/// an allgather that retraces it. Both bracket the operands alike.
pub async fn butterfly(
    call: &mut Call<'_>,
    reduction: &mut Reduction<'_>,
    halving: bool,
) -> Result<()> {
    let (rank, seat, all) = (call.rank(), Seat::new(call), reduction.all());
    let (mut partial, output) = (reduction.input()?, reduction.output()?);
    if let Some(pair) = seat.pair {
        if !seat.is_taken {
            call.send(pair, &reduction.source(partial, &all)?).await?;
            call.receive(pair, reduction.sink(output, &all)?).await?;
            return deliver(call, reduction, output);
        }
        partial = absorb(call, reduction, partial, pair, &all, None).await?;
    }

    let mut kept = all.clone();
    let mut halves = SmallVec::<[(u32, Range<u64>, Range<u64>); 4]>::new();
    for peer in seat.peers() {
        let mut given = kept.clone();
        if halving {
            let middle = kept.start.midpoint(kept.end);
            let (low, high) = (kept.start..middle, middle..kept.end);
            (kept, given) = if rank < peer { (low, high) } else { (high, low) };
            halves.push((peer, kept.clone(), given.clone()));
        }
        let outgoing = Some((peer, reduction.source(partial, &given)?));
        partial = absorb(call, reduction, partial, peer, &kept, outgoing).await?;
    }
    while let Some((peer, kept, given)) = halves.pop() {
        let outgoing = Some((peer, reduction.source(output, &kept)?));
        take(call, reduction, output, peer, &given, outgoing).await?;
    }

    if let Some(pair) = seat.pair {
        call.send(pair, &reduction.source(partial, &all)?).await?;
    }
    deliver(call, reduction, partial)
}

/// Rank `r` reduces the units from `bounds[r]` to `bounds[r + 1]`, which every other rank sends
/// straight to it, a segment at a time. With `share`, it then sends all of them the result.
pub async fn pairwise(
    call: &mut Call<'_>,
    reducer: &Reducer<'_>,
    bounds: Vec<u64>,
    share: bool,
    segment: u64,
) -> Result<()> {
    let (rank, size, step) = (call.rank(), call.size(), reducer.units_in(segment));
    let longest = bounds.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
    for done in (0..longest).step_by(step as usize) {
        let window_of = |rank: u32| {
            let (start, end) = (bounds[rank as usize] + done, bounds[rank as usize + 1]);
            reducer.window(start.min(end)..start.saturating_add(step).min(end))
        };
        let mut own = window_of(rank);
        let (all, input, output) = (own.all(), own.input()?, own.output()?);
        let (mut partials, input) =
            (Partials::new(reducer, size, all.end), own.source(input, &all)?);
        partials.add(rank, Scratch::copy_of(&input, 0..input.len())?)?;
        for distance in 1..size {
            let (before, after) = neighbours(call, distance);
            let (mut theirs, operand) = (window_of(after), Scratch::new(input.len())?);
            let given = theirs.input()?;
            call.exchange(after, &theirs.source(given, &theirs.all())?, before, operand.whole())
                .await?;
            if call.is_sound() {
                partials.add(before, operand)?;
            }
        }
        if let Some(result) = partials.whole() {
            own.sink(output, &all)?.copy_from(&result.as_source());
        }
        deliver(call, &own, output)?;
        for distance in (1..size).filter(|_| share) {
            let (before, after) = neighbours(call, distance);
            let mut theirs = window_of(before);
            let (result, outgoing) = (theirs.output()?, Some((after, own.source(output, &all)?)));
            take(call, &theirs, result, before, &theirs.all(), outgoing).await?;
            deliver(call, &theirs, result)?;
        }
    }
    Ok(())
}

/// A scan in which each round doubles the ranks that a partial result covers. If `exclusive`, every
/// operand first moves one rank up, and the ranks from 1 on scan those.
pub async fn prefixes(
    call: &mut Call<'_>,
    reduction: &mut Reduction<'_>,
    exclusive: bool,
) -> Result<()> {
    let (rank, size, all) = (call.rank(), call.size(), reduction.all());
    let onward = |reduction: &Reduction<'_>, vector, distance: u32| -> Result<Outgoing> {
        Ok(Some((rank + distance, reduction.source(vector, &all)?)).filter(|(to, _)| *to < size))
    };
    let (mut partial, first) = (reduction.input()?, u32::from(exclusive));
    if exclusive {
        let outgoing = onward(reduction, partial, 1)?;
        if rank == 0 {
            return give(call, outgoing).await;
        }
        let landing = reduction.landing(partial, false)?;
        take(call, reduction, landing, rank - 1, &all, outgoing).await?;
        partial = reduction.output()?;
        if call.is_sound() {
            reduction.copy(landing, partial, &all)?;
        }
    }
    for distance in distances(size - first) {
        let outgoing = onward(reduction, partial, distance)?;
        if rank >= first + distance {
            partial = absorb(call, reduction, partial, rank - distance, &all, outgoing).await?;
        } else {
            give(call, outgoing).await?;
        }
    }
    deliver(call, reduction, partial)
}

/// Combines a part of `own` with that of rank `from`, and gives the vector that holds the result.
async fn absorb(
    call: &mut Call<'_>,
    reduction: &mut Reduction<'_>,
    own: Vector,
    from: u32,
    part: &Range<u64>,
    outgoing: Outgoing,
) -> Result<Vector> {
    let is_left = from < call.rank();
    let (theirs, output) = (reduction.landing(own, is_left)?, reduction.output()?);
    take(call, reduction, theirs, from, part, outgoing).await?;
    let (left, right) = if is_left { (theirs, own) } else { (own, theirs) };
    combine(call, reduction, [left, right, output], part)?;
    Ok(output)
}

/// Receives a part of `vector`.
#[inline]
async fn take(
    call: &mut Call<'_>,
    reduction: &Reduction<'_>,
    vector: Vector,
    from: u32,
    part: &Range<u64>,
    outgoing: Outgoing,
) -> Result<()> {
    let mut round = call.round();
    if let Some((to, source)) = outgoing {
        round.send(to, &source)?;
    }
    round.receive(from, reduction.sink(vector, part)?)?;
    round.complete().await
}

async fn give(call: &mut Call<'_>, outgoing: Outgoing) -> Result<()> {
    let Some((to, source)) = outgoing else { return Ok(()) };
    call.send(to, &source).await
}

#[inline]
fn combine(
    call: &Call<'_>,
    reduction: &Reduction<'_>,
    [left, right, out]: [Vector; 3],
    part: &Range<u64>,
) -> Result<()> {
    if call.is_sound() { reduction.combine(left, right, out, part) } else { Ok(()) }
}

#[inline]
fn deliver(call: &Call<'_>, reduction: &Reduction<'_>, result: Vector) -> Result<()> {
    if call.is_sound() { reduction.deliver(result) } else { Ok(()) }
}
