//! A group of processes, and a space for their messages that no other communicator shares.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use super::api::HandlerSlot;
use super::coll::Site;
use super::engine::context::Context;
use super::engine::runtime::Runtime;
use super::group::{Group, Process, Similarity};
use super::topology::Layout;

/// A set of ranks that exchange messages. A clone is the same communicator.
///
/// An *intercommunicator* joins two groups. Its [`rank`](Self::rank) and [`size`](Self::size) are
/// those of this process's own group, and the ranks that its messages name are of the remote one.
#[derive(Clone)]
pub struct Communicator(Arc<Shared>);

struct Shared {
    context: Context,
    rank: u32,
    group: Group,
    /// Whom messages go to: `group`, or an intercommunicator's remote group.
    peers: Group,
    /// Those of `peers`.
    contexts: ContextIds,
    /// For an intercommunicator, one that spans `group`.
    local: Option<Communicator>,
    layout: OnceLock<Arc<Layout>>,
    collectives: AtomicU32,
    site: Site,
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
        let group = group.with_rank(Some(rank));
        Self::assemble_with(context, rank, group, contexts, None)
    }

    /// With `local`, an intercommunicator between its ranks and `peers`.
    pub(crate) fn assemble_with(
        context: Context,
        rank: u32,
        peers: Group,
        contexts: ContextIds,
        local: Option<Self>,
    ) -> Self {
        Self(Arc::new(Shared {
            context,
            rank,
            group: local.as_ref().map_or(&peers, Self::group).clone(),
            peers,
            contexts,
            local,
            layout: OnceLock::new(),
            collectives: AtomicU32::new(0),
            site: Site::default(),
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

    /// Whether this is an intercommunicator.
    #[inline]
    pub fn is_inter(&self) -> bool {
        self.0.local.is_some()
    }

    /// The other group of an intercommunicator.
    pub fn remote_group(&self) -> Option<&Group> {
        self.is_inter().then_some(&self.0.peers)
    }

    /// How many ranks a message can name: those of an intercommunicator's other group, and
    /// otherwise [`size`](Self::size).
    #[inline]
    pub fn remote_size(&self) -> u32 {
        self.0.peers.size()
    }

    /// How alike two communicators are. For intercommunicators, both groups count.
    pub fn compare(&self, other: &Self) -> Similarity {
        if Arc::ptr_eq(&self.0, &other.0) {
            return Similarity::Identical;
        }
        let groups = self.group().compare(other.group()).max(self.0.peers.compare(&other.0.peers));
        groups.max(Similarity::Congruent)
    }

    /// The intracommunicator of this process's own group. An intercommunicator keeps one for the
    /// library's use, with a context and sequence numbers of its own.
    #[inline]
    #[allow(dead_code)]
    pub(crate) fn local(&self) -> &Self {
        self.0.local.as_ref().unwrap_or(self)
    }

    pub(crate) fn layout(&self) -> Option<&Arc<Layout>> {
        self.0.layout.get()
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

    #[inline]
    pub(crate) fn site(&self) -> &Site {
        &self.0.site
    }

    pub(crate) fn handler_slot(&self) -> &HandlerSlot {
        &self.0.handler
    }

    /// The process and the context id of a rank below the [remote size](Self::remote_size).
    #[inline]
    pub(crate) fn destination(&self, rank: u32) -> (Process, u64) {
        let context = match &self.0.contexts {
            ContextIds::Same(id) => *id,
            ContextIds::ByRank(ids) => ids[rank as usize],
        };
        (self.0.peers.process(rank), context)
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
