//! Ordered sets of processes.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use super::engine::send_buffer::SendBuffer;
use super::{Error, ErrorClass, Rank, Result};

/// A process that this one knows of. Those of its own job have their rank in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process(pub u32);

/// Processes in order of rank. Groups are cheap to clone, and working with them sends nothing.
///
/// ```
/// let mpi = weft::mpi::Mpi::init()?;
/// let world = mpi.world();
/// let even = world.group().include((0..world.size()).step_by(2))?;
/// let odd = world.group().difference(&even);
/// assert_eq!(odd.rank().is_some(), world.rank() % 2 == 1);
/// # Ok::<(), weft::mpi::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    rank: Option<u32>,
    members: Members,
    /// The buffer of the session that it comes from, which its communicators use.
    session: Option<SendBuffer>,
}

#[derive(Clone, Debug)]
enum Members {
    /// Consecutive processes from this one on, which takes no memory however many there are.
    From(u32),
    /// With each one's rank, which is worked out on first need.
    Listed(Arc<[Process]>, Arc<OnceLock<FxHashMap<Process, u32>>>),
}

/// How alike two groups or two communicators are, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Similarity {
    /// The same communicator, or groups with the same processes in the same order.
    Identical,
    /// Different communicators with identical groups.
    Congruent,
    /// The same processes in another order.
    Similar,
    /// Other processes.
    Unequal,
}

impl Group {
    /// The group of no processes.
    pub const EMPTY: Self = Self::consecutive(Process(0), 0);

    /// A group without this process, until [`with_rank`](Self::with_rank) says otherwise.
    pub(crate) const fn consecutive(first: Process, size: u32) -> Self {
        Self { size, rank: None, members: Members::From(first.0), session: None }
    }

    /// Like [`consecutive`](Self::consecutive), for any processes.
    pub(crate) fn listed(members: Vec<Process>) -> Self {
        let size = members.len() as u32;
        let Some(&first) = members.first() else { return Self::EMPTY };
        if members.iter().zip(first.0..).all(|(member, next)| member.0 == next) {
            return Self::consecutive(first, size);
        }
        Self {
            size,
            rank: None,
            members: Members::Listed(members.into(), Arc::default()),
            session: None,
        }
    }

    pub(crate) fn with_rank(self, rank: Option<u32>) -> Self {
        Self { rank, ..self }
    }

    pub(crate) fn with_session(self, session: Option<&SendBuffer>) -> Self {
        Self { session: session.cloned(), ..self }
    }

    pub(crate) fn session(&self) -> Option<&SendBuffer> {
        self.session.as_ref()
    }

    /// How many processes it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// This process's rank, if it is a member.
    pub fn rank(&self) -> Option<u32> {
        self.rank
    }

    /// The rank in `other` of the process that has `rank` here, if it is a member of both.
    pub fn translate(&self, rank: impl Into<Rank>, other: &Self) -> Result<Option<u32>> {
        Ok(other.rank_of(self.process(self.member(rank.into())?)))
    }

    /// Groups are never [congruent](Similarity::Congruent).
    pub fn compare(&self, other: &Self) -> Similarity {
        if self.size != other.size {
            Similarity::Unequal
        } else if self.processes().eq(other.processes()) {
            Similarity::Identical
        } else if self.processes().all(|process| other.has(process)) {
            Similarity::Similar
        } else {
            Similarity::Unequal
        }
    }

    /// These processes, and then those that only `other` has.
    pub fn union(&self, other: &Self) -> Self {
        let rest = other.difference(self);
        Self::listed(self.processes().chain(rest.processes()).collect())
            .with_rank(self.rank.or(rest.rank.map(|rank| self.size + rank)))
            .with_session(self.session().or(other.session()))
    }

    /// The processes that `other` has too, in this group's order.
    pub fn intersection(&self, other: &Self) -> Self {
        self.select((0..self.size).filter(|&rank| other.has(self.process(rank))))
    }

    /// The processes that `other` lacks, in this group's order.
    pub fn difference(&self, other: &Self) -> Self {
        self.select((0..self.size).filter(|&rank| !other.has(self.process(rank))))
    }

    /// The processes with these ranks, in the order given. None may be named twice.
    pub fn include(&self, ranks: impl IntoIterator<Item: Into<Rank>>) -> Result<Self> {
        Ok(self.select(self.distinct(ranks)?.0))
    }

    /// All processes but those with these ranks. None may be named twice.
    pub fn exclude(&self, ranks: impl IntoIterator<Item: Into<Rank>>) -> Result<Self> {
        let (_, named) = self.distinct(ranks)?;
        Ok(self.select((0..self.size).filter(|&rank| !named[rank as usize])))
    }

    /// The process with a rank below the group's size.
    #[inline]
    pub(crate) fn process(&self, rank: u32) -> Process {
        match &self.members {
            Members::From(first) => Process(first + rank),
            Members::Listed(members, _) => members[rank as usize],
        }
    }

    pub(crate) fn processes(&self) -> impl Iterator<Item = Process> {
        (0..self.size).map(|rank| self.process(rank))
    }

    pub(crate) fn rank_of(&self, process: Process) -> Option<u32> {
        match &self.members {
            Members::From(first) => process.0.checked_sub(*first).filter(|&rank| rank < self.size),
            Members::Listed(_, ranks) => {
                ranks.get_or_init(|| self.processes().zip(0..).collect()).get(&process).copied()
            }
        }
    }

    /// The group of these ranks, which are distinct and below the size.
    pub(crate) fn select(&self, ranks: impl IntoIterator<Item = u32>) -> Self {
        let members: Vec<_> = ranks.into_iter().map(|rank| self.process(rank)).collect();
        let own = self.rank.map(|rank| self.process(rank));
        let rank = own.and_then(|own| members.iter().position(|&member| member == own));
        Self::listed(members).with_rank(rank.map(|rank| rank as u32)).with_session(self.session())
    }

    fn has(&self, process: Process) -> bool {
        self.rank_of(process).is_some()
    }

    /// The ranks, and for each of the group's whether it is among them.
    fn distinct(
        &self,
        ranks: impl IntoIterator<Item: Into<Rank>>,
    ) -> Result<(Vec<u32>, Vec<bool>)> {
        let (mut list, mut named) = (Vec::new(), vec![false; self.size as usize]);
        for rank in ranks {
            let rank = self.member(rank.into())?;
            if std::mem::replace(&mut named[rank as usize], true) {
                let message =
                    format_args!("rank {rank} is named twice, but ranks must be distinct");
                return Err(Error::new(ErrorClass::Rank, message));
            }
            list.push(rank);
        }
        Ok((list, named))
    }

    fn member(&self, rank: Rank) -> Result<u32> {
        rank.get().filter(|&rank| rank < self.size).ok_or_else(|| {
            let message = format_args!("there is no rank {rank} in a group of {}", self.size);
            Error::new(ErrorClass::Rank, message)
        })
    }
}

/// The ranks that triples of first, last and stride stand for, as in `MPI_Group_range_incl`.
pub fn ranks_in_ranges(ranges: &[[i32; 3]]) -> Result<impl Iterator<Item = i32>> {
    let leads_away = |&&[first, last, stride]: &&[i32; 3]| {
        stride == 0 || (first != last && (first < last) != (stride > 0))
    };
    if let Some([first, last, stride]) = ranges.iter().find(leads_away) {
        let message =
            format_args!("a stride of {stride} does not lead from rank {first} to {last}");
        return Err(Error::new(ErrorClass::Arg, message));
    }
    Ok(ranges.iter().flat_map(|range| {
        let [first, last, stride] = range.map(i64::from);
        (0..=(last - first) / stride).map(move |step| (first + step * stride) as i32)
    }))
}
