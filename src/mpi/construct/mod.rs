//! Making communicators.
//!
//! Each rank reserves a context of its own choice, and then tells the others its id. Nothing has to
//! be agreed or locked, so constructors that run at the same time cannot hold each other up.

mod duplicate;
mod from_group;
mod hardware;
mod identity;
mod inter;
mod split;
mod team;

use std::sync::Arc;

use super::check::Agreement;
use super::communicator::ContextIds;
use super::engine::context::Context;
use super::engine::runtime::Runtime;
use super::{Communicator, Error, ErrorClass, Group, Result};
pub use duplicate::idup;
pub use from_group::{comm_from_group, intercomm_from_groups};
pub use hardware::{Resource, guiding_resource, hardware_info, name_resource};
pub use inter::intercomm_create;
pub(crate) use team::{Team, text_of, words_of};

/// This rank's contexts for a communicator in the making.
struct Draft {
    context: Context,
    /// For an intercommunicator, that of its [own group](Communicator::local).
    local: Option<Context>,
}

/// One group of a communicator in the making, with the ids under which its ranks receive.
struct Side {
    group: Group,
    contexts: ContextIds,
}

impl Draft {
    fn reserve(runtime: &Arc<Runtime>, inter: bool) -> Self {
        Self { context: Context::reserve(runtime), local: inter.then(|| Context::reserve(runtime)) }
    }

    /// What this rank tells the others: the ids, and then `note`.
    fn entry(&self, note: &[u64]) -> Vec<u64> {
        let ids = std::iter::once(&self.context).chain(&self.local).map(Context::id);
        ids.chain(note.iter().copied()).collect()
    }

    /// The column of an entry that holds the id for messages within the own group.
    fn own_column(&self) -> usize {
        self.local.is_some().into()
    }

    /// `rank` is this process's in `own`. An intercommunicator has a `remote` side.
    fn finish(self, rank: u32, own: Side, remote: Option<Side>) -> Communicator {
        let intra = |context| Communicator::assemble(context, rank, own.group, own.contexts);
        match self.local.zip(remote) {
            None => intra(self.context),
            Some((local, Side { group, contexts })) => {
                Communicator::assemble_with(self.context, rank, group, contexts, Some(intra(local)))
            }
        }
    }
}

/// The [entries](Draft::entry) of a group's ranks.
struct Roll {
    words: Vec<u64>,
    width: usize,
}

impl Roll {
    async fn call(team: Team<'_>, entry: &[u64]) -> Result<Self> {
        Ok(Self { words: team.gather(entry).await?, width: entry.len() })
    }

    fn entries(&self) -> impl Iterator<Item = &[u64]> {
        self.words.chunks(self.width)
    }

    fn entry(&self, rank: u32) -> &[u64] {
        &self.words[rank as usize * self.width..][..self.width]
    }

    fn column(&self, column: usize) -> Vec<u64> {
        self.entries().map(|entry| entry[column]).collect()
    }
}

/// The entries of all of a communicator's ranks.
struct Census {
    own: Roll,
    remote: Option<Roll>,
}

impl Census {
    /// Runs as `comm`'s collective with this sequence number.
    async fn take(comm: &Communicator, number: u32, entry: &[u64]) -> Result<Self> {
        let everyone = Team::collective(comm, number);
        if !comm.is_inter() {
            return Ok(Self { own: Roll::call(everyone, entry).await?, remote: None });
        }
        let team = Team::tagged(comm.local(), number.into());
        let own = Roll::call(team, entry).await?;
        let len = comm.remote_size() as usize * own.width;
        let words = match comm.rank() {
            0 => everyone.exchange(Some(0), &own.words, Some(0), len).await?,
            _ => Vec::new(),
        };
        let remote = Roll { words: team.spread(0, words, len).await?, width: own.width };
        Ok(Self { own, remote: Some(remote) })
    }

    fn take_now(comm: &Communicator, entry: &[u64]) -> Result<Self> {
        let number = comm.next_collective();
        Agreement::on_call(comm)?;
        comm.runtime().block_on(Self::take(comm, number, entry))
    }
}

/// Every rank's entry, under the tag of a collective. An intercommunicator's other group comes last.
pub(crate) async fn gather_from_all(
    comm: &Communicator,
    tag: u32,
    entry: &[u64],
) -> Result<Vec<u64>> {
    let Census { own, remote } = Census::take(comm, tag, entry).await?;
    Ok(own.words.into_iter().chain(remote.into_iter().flat_map(|roll| roll.words)).collect())
}

impl Communicator {
    /// Refuses an intercommunicator for `what`.
    pub(crate) fn require_intra(&self, what: &str) -> Result<()> {
        if self.is_inter() {
            let message = format_args!("{what} cannot be made from an intercommunicator; merge it");
            return Err(Error::new(ErrorClass::Comm, message));
        }
        Ok(())
    }

    /// The ranks that `group`'s processes have in this process's own group.
    fn ranks_of(&self, group: &Group) -> Result<Vec<u32>> {
        let rank = |(process, rank)| {
            self.group().rank_of(process).ok_or_else(|| {
                let message = format_args!("rank {rank} of the group is not in the communicator");
                Error::new(ErrorClass::Group, message)
            })
        };
        group.processes().zip(0u32..).map(rank).collect()
    }
}
