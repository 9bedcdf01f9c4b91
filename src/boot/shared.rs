//! The link to the launcher, kept within reach so that a rank that fails in `MPI_Init` can still
//! end its job. Slurm would otherwise leave the other ranks waiting for it.

use std::sync::{Mutex, OnceLock};

use super::{Bootstrap, Error};
use crate::support::lock;

static LINK: OnceLock<SharedLink> = OnceLock::new();

/// See the module.
pub struct SharedLink {
    rank: u32,
    link: Mutex<Box<dyn Bootstrap>>,
}

impl SharedLink {
    pub(crate) fn join() -> Result<&'static Self, Error> {
        let link = super::from_environment()?;
        Ok(LINK.get_or_init(|| Self { rank: link.rank(), link: Mutex::new(link) }))
    }

    /// The link, if this process has one.
    pub fn joined() -> Option<&'static Self> {
        LINK.get()
    }
}

impl Bootstrap for &'static SharedLink {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        lock(&self.link).size()
    }

    fn app_number(&self) -> u32 {
        lock(&self.link).app_number()
    }

    fn spans_hosts(&self) -> bool {
        lock(&self.link).spans_hosts()
    }

    fn parent(&self) -> Option<super::Parent> {
        lock(&self.link).parent()
    }

    fn exchange(&mut self, address: &str) -> Result<(), Error> {
        lock(&self.link).exchange(address)
    }

    fn address_of(&mut self, rank: u32) -> Result<String, Error> {
        lock(&self.link).address_of(rank)
    }

    fn set_resting(&mut self, resting: bool) {
        lock(&self.link).set_resting(resting);
    }

    fn write_trace(&mut self, text: &str) -> Option<std::io::Result<()>> {
        lock(&self.link).write_trace(text)
    }

    fn finalize(&mut self) -> Result<(), Error> {
        lock(&self.link).finalize()
    }

    fn abort(&mut self, status: i32, reason: &str) {
        lock(&self.link).abort(status, reason);
    }
}
