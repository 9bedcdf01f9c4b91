//! Communicators that only their own members make.

use super::inter::{Bridge, connect};
use super::team::tag_from;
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
        self.assemble_team(Team::tagged(self, tag).among(&ranks, rank), group).map(Some)
    }

    fn assemble_team(&self, team: Team<'_>, group: &Group) -> Result<Self> {
        let draft = Draft::reserve(self.runtime(), false);
        let roll = self.runtime().block_on(Roll::call(team, &draft.entry(&[])))?;
        let own = Side { group: group.clone(), contexts: ContextIds::of(roll.words) };
        Ok(draft.finish(team.place(), own, None))
    }
}

/// `MPI_Comm_create_from_group`. The empty group gives none.
pub fn comm_from_group(
    world: &Communicator,
    group: &Group,
    name: &[u8],
) -> Result<Option<Communicator>> {
    if group.size() == 0 {
        return Ok(None);
    }
    with_team(world, group, tag_from(name), |team| world.assemble_team(team, group))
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
    let tag = tag_from(name);
    let bridge = || Bridge::to_group(world, remote, remote_leader, tag);
    with_team(world, local, tag, |team| connect(world.runtime(), team, local, local_leader, bridge))
}

/// Has the processes of `group`, which may be of several jobs, make a communicator.
fn with_team(
    world: &Communicator,
    group: &Group,
    tag: Tag,
    make: impl FnOnce(Team<'_>) -> Result<Communicator>,
) -> Result<Option<Communicator>> {
    let message = "this process is not in the group, whose members alone may make the call";
    let place = group.rank().ok_or_else(|| Error::new(ErrorClass::Group, message))?;
    let team = Team::tagged(world, tag);
    let made = match world.ranks_of(group) {
        Ok(ranks) => make(team.among(&ranks, place)),
        Err(_) => make(team.across(group, place)),
    };
    made.map(Some)
}
