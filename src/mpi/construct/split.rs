//! Communicators of some of another's ranks, which all of its ranks make together.

use super::{Census, Draft, Resource, Roll, Side};
use crate::mpi::communicator::ContextIds;
use crate::mpi::{Communicator, Error, ErrorClass, Group, Result, Similarity};

/// The color of a rank that joins nothing.
const NONE: u64 = 0;

impl Communicator {
    /// A communicator for each `color`, whose ranks are in order of `key`, and then of their rank
    /// in this one. Every rank must call it; one with no color gets none.
    ///
    /// An intercommunicator gives intercommunicators, and none for a color that one group lacks.
    pub fn split(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let _call = self.enter(&"MPI_Comm_split");
        self.report(self.partition(color, key))
    }

    /// The communicator of `group`, for its members. Every rank must call it, and the ranks may
    /// give different groups if those do not overlap.
    ///
    /// On an intercommunicator, each side gives one subset of its own group.
    pub fn create(&self, group: &Group) -> Result<Option<Self>> {
        let _call = self.enter(&"MPI_Comm_create");
        let ranks = self.ranks_of(group);
        let first = ranks.as_ref().ok().and_then(|ranks| ranks.first());
        let color = group.rank().and(first).map(|&first| if self.is_inter() { 0 } else { first });
        let made = self.partition(color, group.rank().unwrap_or(0) as i32);
        self.report(ranks.and(made).and_then(|made| match made {
            Some(made) if made.group().compare(group) != Similarity::Identical => {
                let message = "the group's members did not all give the same group";
                Err(Error::new(ErrorClass::Group, message))
            }
            made => Ok(made),
        }))
    }

    /// Like [`split`](Self::split), with a communicator for each instance of `resource`. A rank
    /// gets none if it names no resource, or may run on more than one instance.
    ///
    /// ```
    /// use weft::mpi::{Mpi, Resource};
    ///
    /// Mpi::threads(2, |world| {
    ///     let host = world.split_type(Some(Resource::Host), 0)?;
    ///     assert_eq!(host.map(|host| host.size()), Some(2));
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn split_type(&self, resource: Option<Resource>, key: i32) -> Result<Option<Self>> {
        let _call = self.enter(&"MPI_Comm_split_type");
        // As long an entry as in `split_hardware`, which the other ranks may be calling.
        let mut colors = [NONE; Resource::HARDWARE.len()];
        colors[0] = resource.map_or(NONE, |resource| self.color_of(resource));
        self.report(Ballot::cast(self, &colors, key)).map(|ballot| ballot.join(0))
    }

    /// Like [`split_type`](Self::split_type), by the largest kind of hardware that divides the
    /// ranks, which is returned too. A rank that calls it again on each result gets none at last.
    pub fn split_hardware(&self, key: i32) -> Result<Option<(Self, Resource)>> {
        let _call = self.enter(&"MPI_Comm_split_type");
        let colors = Resource::HARDWARE.map(|resource| self.color_of(resource));
        let ballot = self.report(Ballot::cast(self, &colors, key))?;
        let level = (0..colors.len()).find(|&level| ballot.divides(level));
        Ok(level.and_then(|level| Some((ballot.join(level)?, Resource::HARDWARE[level]))))
    }

    /// [`split`](Self::split), without the error handler.
    pub(crate) fn partition(&self, color: Option<u32>, key: i32) -> Result<Option<Self>> {
        let color = color.map_or(NONE, |color| u64::from(color) + 1);
        Ok(Ballot::cast(self, &[color], key)?.join(0))
    }

    fn color_of(&self, resource: Resource) -> u64 {
        resource.instance(self).map_or(NONE, |instance| instance.max(NONE + 1))
    }
}

/// Every rank's key, and its color at each of some levels.
struct Ballot<'a> {
    comm: &'a Communicator,
    draft: Draft,
    census: Census,
}

impl<'a> Ballot<'a> {
    fn cast(comm: &'a Communicator, colors: &[u64], key: i32) -> Result<Self> {
        let draft = Draft::reserve(comm.runtime(), comm.is_inter());
        let census = Census::take_now(comm, &draft.entry(&[&[key as u64], colors].concat()))?;
        Ok(Self { comm, draft, census })
    }

    fn key(&self, entry: &[u64]) -> i32 {
        entry[self.draft.own_column() + 1] as i32
    }

    fn color(&self, entry: &[u64], level: usize) -> u64 {
        entry[self.draft.own_column() + 2 + level]
    }

    fn own_color(&self, level: usize) -> u64 {
        self.color(self.census.own.entry(self.comm.rank()), level)
    }

    fn divides(&self, level: usize) -> bool {
        let Census { own, remote } = &self.census;
        let mut entries = own.entries().chain(remote.iter().flat_map(Roll::entries));
        entries.any(|entry| self.color(entry, level) != self.own_color(level))
    }

    /// The communicator of this rank's color.
    fn join(self, level: usize) -> Option<Communicator> {
        let Self { comm, census, .. } = &self;
        let color = Some(self.own_color(level)).filter(|&color| color != NONE)?;
        let side = |group: &Group, roll: &Roll, column: usize| {
            let mut ranks: Vec<u32> = (0..group.size()).collect();
            ranks.retain(|&rank| self.color(roll.entry(rank), level) == color);
            ranks.sort_by_key(|&rank| self.key(roll.entry(rank)));
            let ids = ranks.iter().map(|&rank| roll.entry(rank)[column]).collect();
            Side { group: group.select(ranks), contexts: ContextIds::of(ids) }
        };
        let own = side(comm.group(), &census.own, self.draft.own_column());
        let remote = comm.remote_group().zip(census.remote.as_ref());
        let remote = remote.map(|(group, roll)| side(group, roll, 0));
        if remote.as_ref().is_some_and(|remote| remote.group.size() == 0) {
            return None;
        }
        Some(self.draft.finish(own.group.rank()?, own, remote).inheriting(self.comm))
    }
}
