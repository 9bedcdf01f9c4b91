//! Moving data through a board. The sender stages it, and each receiver copies it out.

use super::board::{BANK, Board, INLINE};
use super::copy::{stage, unstage};
use super::meeting::{Business, Meeting};
use crate::datatype::{Sink, Source};
use crate::mpi::Result;
use crate::mpi::coll::blocks::Blocks;
use crate::mpi::coll::call::Call;

/// Where a bank has less room than this for each rank, messages move large data faster.
pub const LEAST_PIECE: u64 = 2048;

/// How blocks of one length pass through a desk, a piece of each at every step. Blocks that do not
/// fit at once use the halves of the bank in turn: one is filled while the other is read.
#[derive(Clone, Copy)]
pub struct Passage {
    len: u64,
    in_slot: bool,
    /// The room for each block's piece.
    piece: u64,
    steps: u64,
}

impl Passage {
    /// `None` if there are too many blocks.
    #[inline]
    fn new(blocks: u32, len: u64) -> Option<Self> {
        let total = len.saturating_mul(blocks.into());
        if total <= BANK {
            return Some(Self { len, in_slot: total <= INLINE, piece: len, steps: 1 });
        }
        Self::room(blocks).map(|piece| Self::in_pieces(len, piece))
    }

    #[inline]
    fn single(len: u64) -> Self {
        Self::new(1, len).expect("a bank has room for one block's pieces")
    }

    fn in_pieces(len: u64, piece: u64) -> Self {
        Self { len, in_slot: false, piece, steps: len.div_ceil(piece) }
    }

    /// How many bytes of each block fit in half a bank, in whole cache lines.
    pub fn room(blocks: u32) -> Option<u64> {
        Some((BANK / 2 / u64::from(blocks)) & !63).filter(|&piece| piece >= LEAST_PIECE)
    }

    /// Where a piece lies in `rank`'s desk, and where in its block.
    #[inline]
    fn piece(&self, meeting: &Meeting<'_>, rank: u32, block: u32, step: u64) -> (Sink, u64) {
        let offset = self.len.min(step * self.piece);
        let at = step % 2 * (BANK / 2) + u64::from(block) * self.piece;
        let len = self.piece.min(self.len - offset);
        (meeting.space(rank, self.in_slot, if len == 0 { 0 } else { at }, len), offset)
    }
}

pub async fn barrier(call: &mut Call<'_>, board: &Board) -> Result<()> {
    let mut meeting = Meeting::new(call, board, Business::Barrier, 0);
    meeting.claim(true).await?;
    meeting.announce(call, 0);
    meeting.hear(call, 0..call.size(), |_| 0).await?;
    meeting.close();
    Ok(())
}

/// The root's bank is a ring of pieces, so it stages one while the others copy out earlier ones.
pub async fn bcast(call: &mut Call<'_>, board: &Board, buffer: &Sink, root: u32) -> Result<()> {
    let mut meeting = Meeting::new(call, board, Business::Bcast, root);
    let (len, in_slot) = (buffer.len(), buffer.len() <= INLINE);
    let piece = (len / 16).clamp(8 << 10, BANK / 4).next_power_of_two();
    let (steps, ring) = (len.div_ceil(piece).max(1), BANK / piece);
    let space = |meeting: &Meeting<'_>, step: u64| {
        meeting.space(root, in_slot, step % ring * piece, piece.min(len - step * piece))
    };
    if call.rank() == root {
        if !call.is_sound() {
            return Ok(());
        }
        meeting.claim(in_slot).await?;
        for step in 0..steps {
            if step >= ring {
                meeting.outwait(0..call.size(), step + 1 - ring).await?;
            }
            stage(&space(&meeting, step), &buffer.as_source(), step * piece);
            if step == 0 { meeting.announce(call, len) } else { meeting.advance(step + 1) }
        }
    } else {
        if !meeting.hear(call, root..root + 1, |_| len).await? {
            return Ok(());
        }
        for step in 0..steps {
            if step > 0 && !meeting.follow(call, root..root + 1, step + 1).await? {
                return Ok(());
            }
            unstage(&space(&meeting, step), buffer, step * piece);
            // The root needs to know only of the pieces whose room it uses again.
            if step + ring < steps {
                if step == 0 {
                    meeting.claim(true).await?;
                    meeting.announce(call, len);
                } else {
                    meeting.advance(step + 1);
                }
            }
        }
    }
    meeting.close();
    Ok(())
}

pub async fn allgather(
    call: &mut Call<'_>,
    board: &Board,
    send: Option<Source>,
    blocks: Blocks<'_>,
) -> Result<()> {
    let mut meeting = Meeting::new(call, board, Business::Allgather, 0);
    let (rank, size) = (call.rank(), call.size());
    let own = blocks.sink(rank)?;
    if let Some(send) = &send {
        call.copy(send, &own);
    }
    let steps = Passage::single((0..size).map(|rank| blocks.len(rank)).max().unwrap_or(0)).steps;
    let passage = Passage::single(own.len());
    meeting.claim(passage.in_slot).await?;
    for step in 0..steps {
        let (space, offset) = passage.piece(&meeting, rank, 0, step);
        stage(&space, &own.as_source(), offset);
        let is_sound = if step == 0 {
            meeting.announce(call, own.len());
            meeting.hear(call, 0..size, |rank| blocks.len(rank)).await?
        } else {
            meeting.advance(step + 1);
            meeting.follow(call, 0..size, step + 1).await?
        };
        if !is_sound {
            return Ok(());
        }
        for from in after(rank, size) {
            let block = blocks.sink(from)?;
            let (space, offset) = Passage::single(block.len()).piece(&meeting, from, 0, step);
            unstage(&space, &block, offset);
        }
    }
    meeting.close();
    Ok(())
}

/// Returns false, on every rank, if it is left to messages.
pub async fn alltoall(
    call: &mut Call<'_>,
    board: &Board,
    send: Option<Blocks<'_>>,
    receive: Blocks<'_>,
) -> Result<bool> {
    let mut meeting = Meeting::new(call, board, Business::Alltoall, 0);
    let (rank, size, len) = (call.rank(), call.size(), receive.len(0));
    let outgoing = send.unwrap_or(receive);
    if outgoing.len(0) != len {
        call.mismatch(call.member(rank), Some(outgoing.len(0)), len);
    }
    let Some(passage) = Passage::new(size, len).filter(|_| call.is_sound()) else {
        return decline(call, meeting, len).await;
    };
    meeting.claim(passage.in_slot).await?;
    for step in 0..passage.steps {
        for to in after(rank, size) {
            let (space, offset) = passage.piece(&meeting, rank, to, step);
            stage(&space, &outgoing.source(to)?, offset);
        }
        let is_sound = if step == 0 {
            meeting.announce(call, len);
            if send.is_some() {
                call.copy(&outgoing.source(rank)?, &receive.sink(rank)?);
            }
            meeting.hear(call, 0..size, |_| len).await?
        } else {
            meeting.advance(step + 1);
            meeting.follow(call, 0..size, step + 1).await?
        };
        if !is_sound {
            return Ok(true);
        }
        for from in after(rank, size) {
            let (space, offset) = passage.piece(&meeting, from, rank, step);
            unstage(&space, &receive.sink(from)?, offset);
        }
    }
    meeting.close();
    Ok(true)
}

/// For data that the board cannot take. Returns false if all ranks agree on that, and otherwise the
/// call has a fault.
pub async fn decline(call: &mut Call<'_>, meeting: Meeting<'_>, len: u64) -> Result<bool> {
    meeting.claim(true).await?;
    meeting.announce(call, len);
    Ok(!meeting.hear(call, 0..call.size(), |_| len).await?)
}

/// The other ranks, starting with the next, so that not all read the same desk at once.
#[inline]
pub fn after(rank: u32, size: u32) -> impl Iterator<Item = u32> {
    (rank + 1..size).chain(0..rank)
}
