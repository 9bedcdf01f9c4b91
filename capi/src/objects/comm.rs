//! What an `MPI_Comm` names.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use weft::mpi::Communicator;
use weft::mpi::raw::Started;

use super::Object;
use super::errhandler::{Attached, Errhandler, Reaction};
use super::name::Name;
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::fault::Result;
use crate::state::lock;

/// Whether the program has given `MPI_COMM_SELF` an error handler.
static SELF_HAS_HANDLER: AtomicBool = AtomicBool::new(false);

/// The error handlers of the communicators that were freed last, newest first.
static FREED: Mutex<VecDeque<(abi::Comm, Mutex<Attached>)>> = Mutex::new(VecDeque::new());
const REMEMBERED: usize = 1024;

pub struct Comm {
    communicator: Communicator,
    handle: abi::Comm,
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
        Self::adopt(communicator, self.errhandler())
    }

    /// Gives a handle to a communicator that starts with this error handler.
    pub fn adopt(communicator: Communicator, errhandler: abi::Errhandler) -> Result<abi::Comm> {
        let errhandler = Attached::new(errhandler)?;
        Self::register_with(|handle| Self::new(communicator, handle, errhandler))
    }

    /// Frees a handle. Requests that outlive it still get its error handler.
    pub fn free(place: Out<abi::Comm>) -> Result {
        let Self { handle, errhandler, .. } = Self::unregister(place, "comm")?;
        let mut freed = lock(&FREED);
        freed.truncate(REMEMBERED - 1);
        freed.push_front((handle, errhandler));
        Ok(())
    }

    /// Who hears of an error, and how it reacts. That is the communicator of the failed request, or
    /// else the call's. Errors on none belong to `MPI_COMM_SELF` since MPI 4.0, but older programs
    /// set only the world's handler.
    pub fn responsible(
        of_request: Option<abi::Comm>,
        of_call: Option<abi::Comm>,
    ) -> Option<(abi::Comm, Reaction)> {
        let reaction =
            |errhandler: &Mutex<Attached>| Errhandler::reaction(lock(errhandler).handle());
        let live = |handle| Some((handle, reaction(&Self::try_find(handle)?.errhandler)));
        let freed = |handle| {
            Some((handle, reaction(&lock(&FREED).iter().find(|freed| freed.0 == handle)?.1)))
        };
        let own = SELF_HAS_HANDLER.load(Ordering::Relaxed);
        of_request
            .and_then(|handle| live(handle).or_else(|| freed(handle)))
            .or_else(|| of_call.and_then(live))
            .or_else(|| live(if own { abi::MPI_COMM_SELF } else { abi::MPI_COMM_WORLD }))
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
