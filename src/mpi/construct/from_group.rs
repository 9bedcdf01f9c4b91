//! Communicators that only their own members make.

use super::inter::{Bridge, connect, leader_in};
use super::{Draft, Roll, Side, Team};
use crate::mpi::communicator::ContextIds;
use crate::mpi::engine::point_to_point::check_tag;
use crate::mpi::{Communicator, Error, ErrorClass, Group, Rank, Result, Tag};

impl Communicator {
    /// Like [`create`](Self::create), but only the members of `group` need to call it. Others that
    /// do get none. `tag` tells apart the calls that threads make at the same time, and does not
    /// meet the tags of messages.
    pub fn create_group(&self, group: &Group, tag: impl Into<Tag>) -> Result<Option<Self>> {
        let _call = self.enter(&"MPI_Comm_create_group");
        let made = self.report(self.gather_members(group, tag.into()))?;
        Ok(made.map(|made| made.inheriting(self)))
    }

    fn gather_members(&self, group: &Group, tag: Tag) -> Result<Option<Self>> {
        self.require_intra("a group's communicator")?;
        check_tag(tag)?;
        let ranks = self.ranks_of(group)?;
        let Some(rank) = group.rank() else { return Ok(None) };
        let team = Team::tagged(self, tag).among(&ranks, rank);
        let draft = Draft::reserve(self.runtime(), false);
        let roll = self.runtime().block_on(Roll::call(team, &draft.entry(&[])))?;
        let own = Side { group: group.clone(), contexts: ContextIds::of(roll.words) };
        Ok(Some(draft.finish(rank, own, None)))
    }
}

/// `MPI_Comm_create_from_group`. The empty group gives none.
pub fn comm_from_group(
    world: &Communicator,
    group: &Group,
    name: &[u8],
) -> Result<Option<Communicator>> {
    if group.size() > 0 {
        own_rank(group)?;
    }
    world.gather_members(group, tag_of(name))
}

/// `MPI_Intercomm_create_from_groups`, where each group comes with its leader. An empty group gives
/// none.
pub fn intercomm_from_groups(
    world: &Communicator,
    (local, local_leader): (&Group, Rank),
    (remote, remote_leader): (&Group, Rank),
    name: &[u8],
) -> Result<Option<Communicator>> {
    if local.size() == 0 || remote.size() == 0 {
        return Ok(None);
    }
    let (ranks, tag) = (world.ranks_of(local)?, tag_of(name));
    let team = Team::tagged(world, tag).among(&ranks, own_rank(local)?);
    let bridge = || {
        let leader = world.ranks_of(remote)?[leader_in(remote.size(), remote_leader)? as usize];
        Bridge::new(world, leader.into(), tag)
    };
    connect(world.runtime(), team, local, local_leader, bridge).map(Some)
}

fn own_rank(group: &Group) -> Result<u32> {
    let message = "this process is not in the group, whose members alone may make the call";
    group.rank().ok_or_else(|| Error::new(ErrorClass::Group, message))
}

fn tag_of(name: &[u8]) -> Tag {
    let hash = blake3::hash(name);
    (u32::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) >> 1).into()
}
