//! The constructors of communicators that need a request, or no parent.

use super::{Mpi, Request};
use crate::mpi::{Communicator, Group, Rank, Result, raw};

impl Communicator {
    /// Starts a [`duplicate`](Self::duplicate), which the request gives when it is complete.
    ///
    /// ```
    /// weft::mpi::Mpi::threads(2, |world| {
    ///     let (first, second) = (world.iduplicate()?, world.iduplicate()?);
    ///     second.wait()?.0.barrier()?;
    ///     first.wait()?.0.barrier()
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn iduplicate(&self) -> Result<Request<Self>> {
        let _call = self.enter(&"MPI_Comm_idup");
        let (copy, request) = self.report(raw::idup(self))?;
        Ok(Request::giving(self, request, copy))
    }
}

impl Mpi {
    /// The communicator of `group`, which all its members, and only they, must ask for. `name`
    /// tells apart the calls that threads make at the same time. The empty group gives none.
    pub fn communicator_of(&self, group: &Group, name: &str) -> Result<Option<Communicator>> {
        let _call = self.world().enter(&"MPI_Comm_create_from_group");
        raw::comm_from_group(&self.world(), group, name.as_bytes())
    }

    /// Like [`communicator_of`](Self::communicator_of), for an intercommunicator. Each group comes
    /// with the rank of its leader, and this process is in the first.
    pub fn intercommunicator_of(
        &self,
        local: (&Group, impl Into<Rank>),
        remote: (&Group, impl Into<Rank>),
        name: &str,
    ) -> Result<Option<Communicator>> {
        let _call = self.world().enter(&"MPI_Intercomm_create_from_groups");
        let (local, remote) = ((local.0, local.1.into()), (remote.0, remote.1.into()));
        raw::intercomm_from_groups(&self.world(), local, remote, name.as_bytes())
    }
}
