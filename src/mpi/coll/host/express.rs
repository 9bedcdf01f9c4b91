//! A shortcut to a board for a blocking barrier or small allreduce, whose time is all overhead.
//!
//! It holds the same meeting as the general way, so ranks need not agree on taking it. Whatever it
//! declines, with `None`, it has not begun.

use std::mem::MaybeUninit;

use super::board::{Board, INLINE};
use super::meeting::{Business, Meeting};
use super::reduction;
use crate::datatype::{Sink, Source};
use crate::mpi::coll::call::{Call, Form};
use crate::mpi::coll::fold::Fold;
use crate::mpi::coll::operands::{Operands, Reducer};
use crate::mpi::op::Op;
use crate::mpi::{Communicator, Result};
use crate::settings::collectives::Kind;

pub fn barrier(comm: &Communicator, name: &'static str) -> Option<Result<()>> {
    let board = free_board(comm)?;
    let mut call = Call::start(comm, name);
    let meeting = Meeting::new(&call, board, Business::Barrier, 0);
    let ended = hold(&mut call, board, meeting, &Source::empty(), || (), |_| Ok(()));
    Some(call.finish(ended))
}

#[allow(unsafe_code)]
pub fn allreduce(
    comm: &Communicator,
    name: &'static str,
    operands: Operands<'_>,
    op: Op<'_>,
) -> Option<Result<()>> {
    let board = free_board(comm)?;
    let reducer = Reducer::new(operands, op).ok()?;
    let len = reducer.bytes();
    if len > INLINE || comm.runtime().settings().coll_algorithm.of(Kind::Allreduce).is_some() {
        return None;
    }
    let (own, result) = (reducer.contribution().ok()?, reducer.result().ok()?);
    result.contiguous()?;
    let mut call = Call::start(comm, name);
    let meeting = reduction::meeting(&call, board, &reducer, None);
    // Once a peer has read this rank's slot, some processors no longer have it in this one's cache.
    let mut room = MaybeUninit::<[u8; INLINE as usize]>::uninit();
    // SAFETY: `len` is at most its size. It outlives the sink, and is read only once it is written.
    let kept = unsafe { Sink::bytes(room.as_mut_ptr().cast(), len as usize) };
    let ended = hold(
        &mut call,
        board,
        meeting,
        &own.as_source(),
        || kept.copy_from(&own.as_source()),
        |meeting| {
            let units = if len == 0 { 0 } else { reducer.units };
            let operand = |rank| {
                if rank == board.rank { kept.clone() } else { meeting.space(rank, true, 0, len) }
            };
            Fold::new(&reducer, comm.size(), len)?.all(&operand, units, &result)
        },
    );
    Some(call.finish(ended))
}

/// The communicator's board, if a meeting there can begin without waiting.
#[inline(always)]
fn free_board(comm: &Communicator) -> Option<&Board> {
    let board = comm.site(Form::Blocking).idle_board().filter(|board| board.has_free_slot())?;
    comm.runtime().is_at_ease().then_some(board)
}

/// Shows `own` to all, and once all have shown as much, lets `read` at their slots.
#[inline(always)]
fn hold(
    call: &mut Call<'_>,
    board: &Board,
    mut meeting: Meeting<'_>,
    own: &Source,
    meanwhile: impl FnOnce(),
    read: impl FnOnce(&Meeting<'_>) -> Result<()>,
) -> Result<()> {
    let (runtime, all) = (call.comm().runtime(), 0..call.size());
    if !own.is_empty() {
        meeting.space(board.rank, true, 0, own.len()).copy_from(own);
    }
    meeting.announce(call, own.len());
    meanwhile();
    runtime.serve_in_passing();
    if !meeting.all_come_soon() {
        wait_for_all(call, &meeting)?;
    }
    if meeting.check(call, all, |_| own.len()) {
        read(&meeting)?;
    }
    meeting.close();
    Ok(())
}

#[inline(never)]
fn wait_for_all(call: &Call<'_>, meeting: &Meeting<'_>) -> Result<()> {
    call.comm().runtime().block_on(meeting.outwait(0..call.size(), 1))
}
