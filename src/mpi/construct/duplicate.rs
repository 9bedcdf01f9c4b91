//! Duplicates, made with or without waiting.

use super::{Census, Draft, Side};
use crate::mpi::check::{Agreement, Traffic};
use crate::mpi::communicator::ContextIds;
use crate::mpi::engine::request::RequestId;
use crate::mpi::{Communicator, Group, Result};

impl Communicator {
    /// A communicator with the same ranks and topology, whose messages are apart from this one's.
    /// Every rank must call it.
    pub fn duplicate(&self) -> Result<Self> {
        let _call = self.enter(&"MPI_Comm_dup");
        Ok(self.duplicate_bare()?.copying_attributes(self))
    }

    /// A duplicate with no attributes, for a window or a file.
    pub(crate) fn duplicate_bare(&self) -> Result<Self> {
        let draft = Draft::reserve(self.runtime(), self.is_inter());
        let census = self.report(Census::take_now(self, &draft.entry(&[])))?;
        let (own, remote) = census.ids(draft.own_column());
        Ok(self.copy(draft, ContextIds::of(own), remote.map(ContextIds::of)))
    }

    fn copy(&self, draft: Draft, own: ContextIds, remote: Option<ContextIds>) -> Self {
        let side = |(group, contexts): (&Group, _)| Side { group: group.clone(), contexts };
        let remote = self.remote_group().zip(remote).map(side);
        let copy = draft.finish(self.rank(), side((self.group(), own)), remote);
        if let Some(layout) = self.layout() {
            copy.set_layout(layout.clone());
        }
        copy.inheriting(self)
    }
}

impl Census {
    fn ids(&self, own_column: usize) -> (Vec<u64>, Option<Vec<u64>>) {
        (self.own.column(own_column), self.remote.as_ref().map(|remote| remote.column(0)))
    }
}

/// `MPI_Comm_idup`. The duplicate refuses messages until the request is complete.
pub fn idup(comm: &Communicator) -> Result<(Communicator, RequestId)> {
    let (runtime, number) = (comm.runtime(), comm.next_collective());
    let draft = Draft::reserve(runtime, comm.is_inter());
    let (entry, own_column) = (draft.entry(&[]), draft.own_column());
    let copy = comm.copy(draft, ContextIds::awaited(), Some(ContextIds::awaited()));
    let copy = copy.copying_attributes(comm);
    let (original, awaiting) = (comm.clone(), copy.clone());
    let agreement = Agreement::begin(comm, &Traffic::default());
    let learn = async move {
        Agreement::reach(agreement).await?;
        let (own, remote) = Census::take(&original, number, &entry).await?.ids(own_column);
        awaiting.local().learn_contexts(own);
        remote.into_iter().for_each(|remote| awaiting.learn_contexts(remote));
        Result::Ok(())
    };
    Ok((copy, runtime.spawn(runtime.label_of(comm), async { learn.await.into() })?))
}
