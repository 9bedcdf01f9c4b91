//! How processes are named to each other. A [`Process`] means something only to its holder, so
//! every one that is sent passes through here.

use super::team::out_of_step;
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::group::Process;
use crate::mpi::{Group, Result};

impl Runtime {
    /// A process's name on the wire, which is the same whoever gives it: its rank in the job.
    pub(super) fn identity(&self, process: Process) -> u64 {
        process.0.into()
    }

    /// The same for all the processes of one job.
    pub(super) fn job_identity(&self) -> u64 {
        0
    }

    /// The group with these identities, which this process is not in.
    pub(super) fn recognise(&self, identities: &[u64]) -> Result<Group> {
        let process = |&identity: &u64| identity.try_into().map(Process).map_err(|_| out_of_step());
        identities.iter().map(process).collect::<Result<_>>().map(Group::listed)
    }
}
