//! A group of processes, and a space for their messages that no other communicator shares.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use super::api::HandlerSlot;
use super::engine::context::Context;
use super::engine::runtime::Runtime;
use super::group::{Group, Process};

/// A set of ranks that exchange messages. A clone is the same communicator.
#[derive(Clone)]
pub struct Communicator(Arc<Shared>);

struct Shared {
    context: Context,
    rank: u32,
    group: Group,
    contexts: ContextIds,
    collectives: AtomicU32,
    handler: HandlerSlot,
}

/// The id under which each rank receives. Every rank chooses its own, so making a communicator
/// needs no agreement.
pub(crate) enum ContextIds {
    Same(u64),
    ByRank(Box<[u64]>),
}

impl ContextIds {
    /// Ranks that make their communicators in the same order choose the same id, which is kept once.
    pub(crate) fn of(ids: Vec<u64>) -> Self {
        match ids[..] {
            [first, ref rest @ ..] if rest.iter().all(|&id| id == first) => Self::Same(first),
            _ => Self::ByRank(ids.into()),
        }
    }
}

impl Communicator {
    /// `context` is this rank's, reserved before its id was told to the others.
    pub(crate) fn assemble(
        context: Context,
        rank: u32,
        group: Group,
        contexts: ContextIds,
    ) -> Self {
        Self(Arc::new(Shared {
            context,
            rank,
            group,
            contexts,
            collectives: AtomicU32::new(0),
            handler: HandlerSlot::default(),
        }))
    }

    /// This process's rank, from 0 to `size() - 1`.
    #[inline]
    pub fn rank(&self) -> u32 {
        self.0.rank
    }

    /// How many ranks there are.
    #[inline]
    pub fn size(&self) -> u32 {
        self.0.group.size()
    }

    /// The processes behind the ranks.
    pub fn group(&self) -> &Group {
        &self.0.group
    }

    /// Sets what [`Error::label`](super::Error::label) gives for this communicator's requests.
    #[doc(hidden)]
    pub fn set_label(&self, label: u32) {
        self.0.context.set_label(label);
    }

    #[inline]
    pub(crate) fn runtime(&self) -> &Arc<Runtime> {
        self.0.context.runtime()
    }

    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.0.context
    }

    pub(crate) fn handler_slot(&self) -> &HandlerSlot {
        &self.0.handler
    }

    /// The process and the context id of a rank below the size.
    #[inline]
    pub(crate) fn destination(&self, rank: u32) -> (Process, u64) {
        let context = match &self.0.contexts {
            ContextIds::Same(id) => *id,
            ContextIds::ByRank(ids) => ids[rank as usize],
        };
        (self.0.group.process(rank), context)
    }

    /// The number of the collective being started, which is the same on every rank, and a valid tag.
    pub(crate) fn next_collective(&self) -> u32 {
        self.0.collectives.fetch_add(1, Ordering::Relaxed) & i32::MAX as u32
    }
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}
