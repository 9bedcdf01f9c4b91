//! Reductions through a board. They bracket the operands as an allreduce by messages does, so the
//! bits do not depend on whether a communicator has a board.

use super::board::{Board, INLINE};
use super::copy::{stage, unstage};
use super::meeting::{Business, Meeting};
use super::movement::{Passage, after, decline};
use crate::datatype::Sink;
use crate::mpi::Result;
use crate::mpi::coll::call::Call;
use crate::mpi::coll::fold::Fold;
use crate::mpi::coll::operands::Reducer;
use crate::mpi::coll::scratch::Scratch;
use crate::support::vectors::strings_beat_vectors;

/// Up to this many bytes from all ranks together, whoever wants the result computes all of it,
/// which saves a wait.
const UNSHARED: u64 = 16 << 10;

/// A meeting at which the ranks must agree on the root and on the number of units.
#[inline(always)]
pub fn meeting<'a, 'c: 'a>(
    call: &Call<'c>,
    board: &'a Board,
    reducer: &Reducer<'_>,
    root: Option<u32>,
) -> Meeting<'a> {
    let detail = root.map_or(0, |root| root + 1) ^ (reducer.units as u32) << 12;
    Meeting::new(call, board, Business::Reduce, detail)
}

/// With no `root`, every rank receives. Returns false, on every rank, if it is left to messages.
pub async fn reduce(
    call: &mut Call<'_>,
    board: &Board,
    reducer: &Reducer<'_>,
    root: Option<u32>,
) -> Result<bool> {
    let (rank, size, len) = (call.rank(), call.size(), reducer.bytes());
    let mut meeting = meeting(call, board, reducer, root);
    let result = root.is_none_or(|root| root == rank).then(|| reducer.result()).transpose()?;
    if len > INLINE && len > UNSHARED / u64::from(size) {
        return Box::pin(shared_out(call, meeting, reducer, result)).await;
    }
    let in_slot = len <= INLINE;
    meeting.claim(in_slot).await?;
    stage(&meeting.space(rank, in_slot, 0, len), &reducer.contribution()?.as_source(), 0);
    meeting.announce(call, len);
    if let Some(result) = result
        && meeting.hear(call, 0..size, |_| len).await?
        && len > 0
    {
        let (fold, operand) =
            (Fold::new(reducer, size, len)?, |r| meeting.space(r, in_slot, 0, len));
        if result.contiguous().is_some() {
            fold.all(&operand, reducer.units, &result)?;
        } else {
            let packed = Scratch::new(len)?;
            fold.all(&operand, reducer.units, &packed.whole())?;
            unstage(&packed.whole(), &result, 0);
        }
    }
    meeting.close();
    Ok(true)
}

/// The data is cut into rows, and each rank reduces one piece of every row. In each step a rank
/// stages the others' pieces of one row, reduces its own piece of the row before, and collects the
/// results of the row before that. A result lies where its rank has nothing to stage.
async fn shared_out(
    call: &mut Call<'_>,
    mut meeting: Meeting<'_>,
    reducer: &Reducer<'_>,
    result: Option<Sink>,
) -> Result<bool> {
    let (rank, size, len) = (call.rank(), call.size(), reducer.bytes());
    let (unit, ranks) = (len / reducer.units, u64::from(size));
    let Some(room) = Passage::room(size).filter(|&room| unit <= room) else {
        return decline(call, meeting, len).await;
    };
    let piece = (room / unit).min(reducer.units.div_ceil(ranks).next_multiple_of(16)) * unit;
    let rows = len.div_ceil(piece * ranks);
    // Where a row's piece for `owner` lies in `desk`, and where in the data.
    let place = |meeting: &Meeting<'_>, desk: u32, row: u64, owner: u32| {
        let offset = len.min((row * ranks + u64::from(owner)) * piece);
        let at = (row % 2 * ranks + u64::from(owner)) * room;
        (meeting.space(desk, false, at, piece.min(len - offset)), offset)
    };
    let (input, fold) = (reducer.contribution()?, Fold::new(reducer, size, piece)?);
    let packed = input.contiguous().is_none().then(|| Scratch::new(piece)).transpose()?;
    let is_direct = result
        .as_ref()
        .and_then(Sink::contiguous)
        .is_some_and(|result| input.contiguous() != Some(result));
    let detour = (!is_direct && strings_beat_vectors()).then(|| Scratch::new(piece)).transpose()?;

    meeting.claim(false).await?;
    for step in 0..rows + 2 {
        if let (Some(row), Some(result)) = (step.checked_sub(2), &result) {
            for owner in after(rank, size) {
                let (space, offset) = place(&meeting, owner, row, owner);
                unstage(&space, result, offset);
            }
        }
        if let Some(row) = step.checked_sub(1).filter(|&row| row < rows) {
            let (out, offset) = place(&meeting, rank, row, rank);
            let own = input.run_at(offset, out.len()).unwrap_or_else(|| {
                let own = packed.as_ref().map_or(Sink::empty(), |it| it.part(0..out.len()));
                stage(&own, &input.as_source(), offset);
                own
            });
            let operand = |r| if r == rank { own.clone() } else { place(&meeting, r, row, rank).0 };
            // Where it is cheap, the arithmetic stays off the lines that others hold.
            let target = match (&result, &detour) {
                (Some(result), _) if is_direct => result.run_at(offset, out.len()),
                (_, detour) => detour.as_ref().map(|detour| detour.part(0..out.len())),
            };
            let reduced = target.as_ref().unwrap_or(&out);
            fold.all(&operand, out.len() / unit, reduced)?;
            target.iter().for_each(|target| stage(&out, &target.as_source(), 0));
            result
                .iter()
                .filter(|_| !is_direct)
                .for_each(|result| unstage(reduced, result, offset));
        }
        for owner in after(rank, size).filter(|_| step < rows) {
            let (space, offset) = place(&meeting, rank, step, owner);
            stage(&space, &input.as_source(), offset);
        }
        let is_sound = if step == 0 {
            meeting.announce(call, len);
            meeting.hear(call, 0..size, |_| len).await?
        } else if step <= rows {
            meeting.advance(step + 1);
            meeting.follow(call, 0..size, step + 1).await?
        } else {
            true
        };
        if !is_sound {
            return Ok(true);
        }
    }
    meeting.close();
    Ok(true)
}
