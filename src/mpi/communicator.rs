//! A group of processes, and a space for their messages that no other communicator shares.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use super::api::HandlerSlot;
use super::attributes::{Attributes, Untyped};
use super::coll::{Form, Site};
use super::engine::context::Context;
use super::engine::runtime::Runtime;
use super::engine::send_buffer::SendBuffer;
use super::group::{Group, Process, Similarity};
use super::hints::Hints;
use super::topology::Layout;
use crate::status::record::Role;
use crate::status::{Page, Seat};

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
    /// The size of `peers`, once `contexts` are known.
    reach: AtomicU32,
    /// For an intercommunicator, one that spans `group`.
    local: Option<Communicator>,
    layout: OnceLock<Arc<Layout>>,
    /// Nonblocking collectives are counted apart, and have the second site, since some programs start
    /// one before a blocking collective on one rank and after it on another.
    collectives: [AtomicU32; 2],
    /// Where its collectives and locks are seen from outside.
    seat: Option<Seat>,
    sites: [Site; 2],
    /// Counts the collectives of every form that have been checked.
    agreements: AtomicU32,
    handler: HandlerSlot,
    attributes: Attributes<Untyped>,
    hints: Hints,
    send_buffer: OnceLock<SendBuffer>,
}

/// The id under which each rank receives. Every rank chooses its own, so making a communicator
/// needs no agreement.
pub(crate) enum ContextIds {
    Same(u64),
    /// Empty until they are known. A single one stands for all.
    ByRank(OnceLock<Box<[u64]>>),
}

impl ContextIds {
    /// Ranks that make their communicators in the same order choose the same id, which is kept once.
    pub(crate) fn of(ids: Vec<u64>) -> Self {
        let ids = Self::compact(ids);
        if let [id] = *ids { Self::Same(id) } else { Self::ByRank(ids.into()) }
    }

    /// To be [learnt](Communicator::learn_contexts) later.
    pub(crate) fn awaited() -> Self {
        Self::ByRank(OnceLock::new())
    }

    fn compact(ids: Vec<u64>) -> Box<[u64]> {
        match ids[..] {
            [first, ref rest @ ..] if rest.iter().all(|&id| id == first) => [first].into(),
            _ => ids.into(),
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

    /// The library's own, between two processes that know each other as rank 0.
    pub(crate) fn pair(context: Context, other: Process, its_context: u64) -> Self {
        let ids = ContextIds::Same(its_context);
        let pair = Self::assemble(context, 0, Group::consecutive(other, 1), ids);
        pair.seat().inspect(|seat| seat.set_identity(0));
        pair.describe(Role::Internal, "");
        pair
    }

    /// With `local`, an intercommunicator between its ranks and `peers`.
    pub(crate) fn assemble_with(
        context: Context,
        rank: u32,
        peers: Group,
        contexts: ContextIds,
        local: Option<Self>,
    ) -> Self {
        context.connect_to(&peers);
        let known = !matches!(&contexts, ContextIds::ByRank(ids) if ids.get().is_none());
        let comm = Self(Arc::new(Shared {
            seat: context.runtime().page.and_then(Page::seat),
            context,
            rank,
            group: local.as_ref().map_or(&peers, Self::group).clone(),
            reach: AtomicU32::new(if known { peers.size() } else { 0 }),
            peers,
            contexts,
            local,
            layout: OnceLock::new(),
            collectives: Default::default(),
            sites: Default::default(),
            agreements: AtomicU32::new(0),
            handler: HandlerSlot::default(),
            attributes: Attributes::default(),
            hints: Hints::default(),
            send_buffer: OnceLock::new(),
        }));
        comm.introduce();
        comm
    }

    /// Makes it known to reports. Its first rank's context identifies an intracommunicator.
    fn introduce(&self) {
        let has_identity = self.reach() > 0 && !self.is_inter();
        let first = has_identity.then(|| self.destination(0));
        let identity = first.map_or(0, |(process, context)| {
            context.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(process.0.into())
        });
        self.seat().inspect(|seat| seat.set_identity(identity));
        self.0.context.introduce(identity, self.rank(), &self.0.peers);
    }

    /// Sets what reports call it.
    pub(crate) fn describe(&self, role: Role, name: &str) {
        self.0.context.describe(role, name);
    }

    #[inline]
    pub(crate) fn seat(&self) -> Option<&Seat> {
        self.0.seat.as_ref()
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
    pub(crate) fn local(&self) -> &Self {
        self.0.local.as_ref().unwrap_or(self)
    }

    pub(crate) fn layout(&self) -> Option<&Arc<Layout>> {
        self.0.layout.get()
    }

    /// For a communicator that is being made.
    pub(crate) fn set_layout(&self, layout: Arc<Layout>) {
        self.0.layout.get_or_init(|| layout);
    }

    /// Completes a communicator whose ids were [awaited](ContextIds::awaited).
    pub(crate) fn learn_contexts(&self, ids: Vec<u64>) {
        if let ContextIds::ByRank(place) = &self.0.contexts {
            place.get_or_init(|| ContextIds::compact(ids));
        }
        // Whoever uses it next has seen its request complete, under the engine's lock.
        self.0.reach.store(self.remote_size(), Ordering::Relaxed);
        self.introduce();
    }

    /// The [remote size](Self::remote_size), or 0 while the communicator is still being made.
    #[inline]
    pub(crate) fn reach(&self) -> u32 {
        self.0.reach.load(Ordering::Relaxed)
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
    pub(crate) fn site(&self, form: Form) -> &Site {
        &self.0.sites[usize::from(form == Form::Nonblocking)]
    }

    pub(crate) fn attributes(&self) -> &Attributes<Untyped> {
        &self.0.attributes
    }

    pub(crate) fn hints(&self) -> &Hints {
        &self.0.hints
    }

    pub(crate) fn own_send_buffer(&self) -> &OnceLock<SendBuffer> {
        &self.0.send_buffer
    }

    pub(crate) fn handler_slot(&self) -> &HandlerSlot {
        &self.0.handler
    }

    /// The process and the context id of a rank below the [remote size](Self::remote_size).
    #[inline]
    pub(crate) fn destination(&self, rank: u32) -> (Process, u64) {
        let context = match &self.0.contexts {
            ContextIds::Same(id) => *id,
            ContextIds::ByRank(ids) => {
                let ids = ids.get().map_or(&[][..], |ids| ids);
                ids.get(rank as usize).or(ids.first()).map_or(0, |&id| id)
            }
        };
        (self.0.peers.process(rank), context)
    }

    /// The number of the collective being started, which is the same on every rank. It is a valid
    /// tag, which no collective of another form has.
    #[inline]
    pub(crate) fn next_collective_as(&self, form: Form) -> u32 {
        let nonblocking = form == Form::Nonblocking;
        let number = self.0.collectives[usize::from(nonblocking)].fetch_add(1, Ordering::Relaxed);
        self.seat().inspect(|seat| seat.set_collectives(nonblocking, number.wrapping_add(1)));
        (number % (1 << 29)) | (form as u32) << 29
    }

    /// The tag of the check of the collective being started, which no collective has.
    pub(crate) fn next_agreement(&self) -> u32 {
        (self.0.agreements.fetch_add(1, Ordering::Relaxed) % (1 << 29)) | 3 << 29
    }

    /// The number of a blocking collective.
    pub(crate) fn next_collective(&self) -> u32 {
        self.next_collective_as(Form::Blocking)
    }
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Communicator(rank {} of {})", self.rank(), self.size())
    }
}
