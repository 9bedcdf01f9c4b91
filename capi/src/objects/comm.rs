//! What an `MPI_Comm` names.

use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use weft::mpi::raw::Started;
use weft::mpi::{Communicator, Rank};

use super::Object;
use super::errhandler::Attached;
use super::name::Name;
use crate::abi::{self, Handle};
use crate::fault::Result;
use crate::state::lock;

/// Whether the program has given `MPI_COMM_SELF` an error handler.
static SELF_HAS_HANDLER: AtomicBool = AtomicBool::new(false);

pub struct Comm {
    communicator: Communicator,
    pub handle: abi::Comm,
    errhandler: Mutex<Attached>,
    pub name: Name,
}

impl Comm {
    fn new(communicator: Communicator, handle: abi::Comm, errhandler: Attached) -> Self {
        communicator.set_label(handle.bits() as u32);
        let name = Name::new(handle.name().unwrap_or_default());
        Self { communicator, handle, errhandler: Mutex::new(errhandler), name }
    }

    pub fn define_all(started: &Started) -> Result {
        for (handle, communicator) in
            [(abi::MPI_COMM_WORLD, &started.world), (abi::MPI_COMM_SELF, &started.own)]
        {
            Self::new(communicator.clone(), handle, Attached::new(abi::MPI_ERRORS_ARE_FATAL)?)
                .define(handle);
        }
        Ok(())
    }

    /// Gives a handle to a communicator made from this one, whose error handler it inherits.
    pub fn derive(&self, communicator: Communicator) -> Result<abi::Comm> {
        let errhandler = Attached::new(lock(&self.errhandler).handle())?;
        Self::register_with(|handle| Self::new(communicator, handle, errhandler))
    }

    /// The communicator whose handler hears of an error on `handle`. Errors on none belong to
    /// `MPI_COMM_SELF` since MPI 4.0, but older programs set only the world's handler.
    pub fn responsible<'call>(handle: Option<abi::Comm>) -> Option<&'call Self> {
        let fallback = if SELF_HAS_HANDLER.load(Ordering::Relaxed) {
            abi::MPI_COMM_SELF
        } else {
            abi::MPI_COMM_WORLD
        };
        handle.and_then(Self::try_find).or_else(|| Self::try_find(fallback))
    }

    /// Whether this process is `rank`.
    #[inline]
    pub fn is(&self, rank: Rank) -> bool {
        rank.get() == Some(self.rank())
    }

    pub fn errhandler(&self) -> abi::Errhandler {
        lock(&self.errhandler).handle()
    }

    pub fn set_errhandler(&self, errhandler: abi::Errhandler) -> Result {
        *lock(&self.errhandler) = Attached::new(errhandler)?;
        SELF_HAS_HANDLER.fetch_or(self.handle == abi::MPI_COMM_SELF, Ordering::Relaxed);
        Ok(())
    }
}

impl Deref for Comm {
    type Target = Communicator;

    #[inline(always)]
    fn deref(&self) -> &Communicator {
        &self.communicator
    }
}
