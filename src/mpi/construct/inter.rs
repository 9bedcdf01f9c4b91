//! Joining two groups in an intercommunicator, and merging them.

use std::sync::Arc;

use super::{Census, Draft, Roll, Side, Team};
use crate::mpi::check::Agreement;
use crate::mpi::communicator::ContextIds;
use crate::mpi::engine::point_to_point::check_tag;
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::group::Process;
use crate::mpi::{Communicator, Error, ErrorClass, Group, Rank, Result, Tag};

impl Communicator {
    /// An intercommunicator between this communicator's ranks and those of another, with none in
    /// common. Every rank of both must call it.
    ///
    /// Each side has a `leader`. The two meet in `bridge` under `tag`, where the other has the rank
    /// `remote_leader`. Only the leaders use those three arguments.
    ///
    /// ```
    /// weft::mpi::Mpi::threads(4, |world| {
    ///     let side = world.rank() % 2;
    ///     let half = world.split(Some(side), 0)?.unwrap();
    ///     let inter = half.create_inter(0, world, 1 - side, 7)?;
    ///     let mut partner = 0u32;
    ///     inter.send(&world.rank(), inter.rank(), 0)?;
    ///     inter.recv(&mut partner, inter.rank(), 0)?;
    ///     assert_eq!(partner, world.rank() ^ 1);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn create_inter(
        &self,
        leader: impl Into<Rank>,
        bridge: &Self,
        remote_leader: impl Into<Rank>,
        tag: impl Into<Tag>,
    ) -> Result<Self> {
        let _call = self.enter(&"MPI_Intercomm_create");
        let bridge = Ok((bridge, remote_leader.into(), tag.into()));
        self.report(intercomm_create(self, leader.into(), bridge))
    }

    /// The communicator of both groups of an intercommunicator. The group that says `high` comes
    /// second; if both say the same, they still agree on an order. Every rank must call it.
    pub fn merge(&self, high: bool) -> Result<Self> {
        let _call = self.enter(&"MPI_Intercomm_merge");
        self.report(self.unite(high))
    }

    fn unite(&self, high: bool) -> Result<Self> {
        let refusal = || Error::new(ErrorClass::Comm, "only an intercommunicator can be merged");
        let remote_group = self.remote_group().ok_or_else(refusal)?;
        let draft = Draft::reserve(self.runtime(), false);
        let Census { own, remote } = Census::take_now(self, &draft.entry(&[high.into()]))?;
        let mut sides = [(self.group(), own), (remote_group, remote.ok_or_else(refusal)?)];
        sides.sort_by_key(|(group, roll)| {
            (roll.entry(0)[1], self.runtime().identity(group.process(0)))
        });
        let [(first, low), (second, high)] = sides;
        let rank = first.rank().unwrap_or(first.size() + self.rank());
        let group = Group::listed(first.processes().chain(second.processes()).collect())
            .with_session(self.group().session());
        let contexts = ContextIds::of([low.column(0), high.column(0)].concat());
        Ok(draft.finish(rank, Side { group, contexts }, None).inheriting(self))
    }
}

/// `MPI_Intercomm_create`. `bridge` holds the communicator, the other leader's rank there and the
/// tag. If it is an error, that counts only at the leader.
pub fn intercomm_create(
    local: &Communicator,
    leader: Rank,
    bridge: Result<(&Communicator, Rank, Tag)>,
) -> Result<Communicator> {
    local.require_intra("an intercommunicator")?;
    let team = Team::collective(local, local.next_collective());
    Agreement::on_call(local)?;
    let bridge = || bridge.and_then(|(comm, rank, tag)| Bridge::new(comm, rank, tag));
    Ok(connect(local.runtime(), team, local.group(), leader, bridge)?.inheriting(local))
}

/// The way from one leader to the other.
pub(super) struct Bridge<'a> {
    team: Team<'a>,
    rank: u32,
    process: Process,
}

impl<'a> Bridge<'a> {
    pub fn new(comm: &'a Communicator, leader: Rank, tag: Tag) -> Result<Self> {
        check_tag(tag)?;
        let rank = leader_in(comm.remote_size(), leader)?;
        Ok(Self { team: Team::tagged(comm, tag), rank, process: comm.destination(rank).0 })
    }

    /// To the `leader` of a group, which may be of any job.
    pub fn to_group(
        world: &'a Communicator,
        group: &'a Group,
        leader: Rank,
        tag: Tag,
    ) -> Result<Self> {
        let rank = leader_in(group.size(), leader)?;
        let process = group.process(rank);
        match world.group().rank_of(process) {
            Some(rank) => Self::new(world, rank.into(), tag),
            None => Ok(Self { team: Team::tagged(world, tag).across(group, 0), rank, process }),
        }
    }

    /// Trades the groups' identities and context ids, and between jobs their cards. It gives the
    /// other group's size and those three.
    async fn cross(self, runtime: &Runtime, group: &Group, ids: Vec<u64>) -> Result<Vec<u64>> {
        if group.rank_of(self.process).is_some() {
            return Err(overlap());
        }
        let identities = group.processes().map(|process| runtime.identity(process));
        let words: Vec<_> = identities.chain(ids).collect();
        let heard = self.team.exchange_any(self.rank, &words, self.rank).await?;
        let size = heard.len() / 2;
        let mut identities = words[..words.len() / 2].iter().chain(&heard[..size]);
        let mut cards = Vec::new();
        if identities.any(|&identity| runtime.own_process(identity).is_none()) {
            cards =
                self.team.exchange_any(self.rank, &runtime.introduce(group)?, self.rank).await?;
        }
        Ok([vec![size as u64], heard, cards].concat())
    }
}

/// Joins `group`, which `team` spans, to the one whose leader is across the bridge.
pub(super) fn connect<'a>(
    runtime: &Arc<Runtime>,
    team: Team<'_>,
    group: &Group,
    leader: Rank,
    bridge: impl FnOnce() -> Result<Bridge<'a>>,
) -> Result<Communicator> {
    let leader = leader_in(group.size(), leader)?;
    let draft = Draft::reserve(runtime, true);
    let (roll, words) = runtime.block_on(async {
        let roll = Roll::call(team, &draft.entry(&[])).await?;
        let heard = match (team.place() == leader).then(bridge) {
            None => Ok(Vec::new()),
            Some(Ok(bridge)) => bridge.cross(runtime, group, roll.column(0)).await,
            Some(Err(error)) => Err(error),
        };
        // A leader that failed spreads nothing, so that its group fails too instead of waiting.
        let words = team.spread_any(leader, heard.clone().unwrap_or_default()).await;
        heard.and(words).map(|words| (roll, words))
    })?;
    if words.is_empty() {
        let message = format_args!(
            "the leader, rank {leader}, could not reach the other group; see the error that it got"
        );
        return Err(Error::new(ErrorClass::Other, message));
    }
    let (identities, rest) = words[1..].split_at(words[0] as usize);
    let (ids, cards) = rest.split_at(identities.len());
    let remote = runtime.recognise(identities, cards)?.with_session(group.session());
    if remote.intersection(group).size() > 0 {
        return Err(overlap());
    }
    let contexts = ContextIds::of(roll.column(draft.own_column()));
    let remote = Side { group: remote, contexts: ContextIds::of(ids.into()) };
    Ok(draft.finish(team.place(), Side { group: group.clone(), contexts }, Some(remote)))
}

pub(super) fn leader_in(size: u32, leader: Rank) -> Result<u32> {
    leader.get().filter(|&rank| rank < size).ok_or_else(|| {
        let message = format_args!("a leader is rank {leader}, but must be from 0 to {}", size - 1);
        Error::new(ErrorClass::Rank, message)
    })
}

fn overlap() -> Error {
    let message = "the two groups of an intercommunicator must have no process in common";
    Error::new(ErrorClass::Comm, message)
}
