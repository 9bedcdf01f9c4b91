//! Making communicators. Each rank reserves a context, and then tells the others its id.

use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::blocks::Blocks;
use super::call::Call;
use super::scratch::Scratch;
use super::{dispatch, run};
use crate::mpi::communicator::ContextIds;
use crate::mpi::engine::context::Context;
use crate::mpi::{Communicator, Group, Result};

/// What a rank tells the others in a split.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Application {
    context: u64,
    /// Negative for a rank that joins nothing.
    color: i64,
    key: i64,
}

impl Communicator {
    /// A communicator with the same ranks, whose messages are apart from this one's. Every rank
    /// must call it.
    pub fn duplicate(&self) -> Result<Self> {
        let (context, mut ids) = (Context::reserve(self.runtime()), Vec::new());
        self.report(run!(self, "duplication of a communicator", share, context.id(), &mut ids))?;
        Ok(Self::assemble(context, self.rank(), self.group().clone(), ContextIds::of(ids))
            .inheriting(self))
    }

    /// A communicator for each `color`, whose ranks are in order of `key`, and then of their rank
    /// in this one. Every rank must call it; one with no color gets none.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let (context, mut all) = (Context::reserve(self.runtime()), Vec::new());
        let own = Application {
            context: context.id(),
            color: color.map_or(-1, i64::from),
            key: key.into(),
        };
        self.report(run!(self, "split of a communicator", share, own, &mut all))?;
        if color.is_none() {
            return Ok(None);
        }
        let place = |rank: u32| (all[rank as usize].key, rank);
        let mut members: Vec<u32> =
            (0..self.size()).filter(|&rank| all[rank as usize].color == own.color).collect();
        members.sort_unstable_by_key(|&rank| place(rank));
        let rank = members.partition_point(|&rank| place(rank) < place(self.rank())) as u32;
        let group = Group::listed(members.iter().map(|&rank| self.group().process(rank)).collect());
        let ids = members.iter().map(|&rank| all[rank as usize].context).collect();
        Ok(Some(Self::assemble(context, rank, group, ContextIds::of(ids)).inheriting(self)))
    }
}

/// Fills `all` with every rank's value.
async fn share<T: FromBytes + Immutable + IntoBytes>(
    call: &mut Call<'_>,
    own: T,
    all: &mut Vec<T>,
) -> Result<()> {
    let (len, size) = (size_of::<T>() as u64, call.size());
    let scratch = Scratch::new(len * u64::from(size))?;
    scratch.whole().write(len * u64::from(call.rank()), own.as_bytes());
    dispatch::allgather(call, None, Blocks::dividing(&scratch, size)).await?;
    if call.is_sound() {
        all.resize_with(size as usize, FromZeros::new_zeroed);
        scratch.whole().as_source().read(0, all.as_mut_bytes());
    }
    Ok(())
}
