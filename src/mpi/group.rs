//! Ordered sets of processes.

use std::sync::Arc;

/// A process that this one knows of. Those of its own job have their rank in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process(pub u32);

/// The processes of a communicator, in order of rank.
#[derive(Clone, Debug)]
pub struct Group {
    size: u32,
    members: Members,
}

#[derive(Clone, Debug)]
enum Members {
    /// Consecutive processes from this one on, which takes no memory however many there are.
    From(u32),
    Listed(Arc<[Process]>),
}

impl Group {
    pub(crate) fn consecutive(first: Process, size: u32) -> Self {
        Self { size, members: Members::From(first.0) }
    }

    pub(crate) fn listed(members: Vec<Process>) -> Self {
        let size = members.len() as u32;
        match members.first() {
            Some(&first)
                if members.iter().zip(first.0..).all(|(member, next)| member.0 == next) =>
            {
                Self::consecutive(first, size)
            }
            _ => Self { size, members: Members::Listed(members.into()) },
        }
    }

    /// How many processes it has.
    #[inline]
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The process with a rank below the group's size.
    #[inline]
    pub(crate) fn process(&self, rank: u32) -> Process {
        match &self.members {
            Members::From(first) => Process(first + rank),
            Members::Listed(members) => members[rank as usize],
        }
    }
}
