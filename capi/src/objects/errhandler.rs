//! What an `MPI_Errhandler` names.

use std::cell::Cell;
use std::sync::{Mutex, MutexGuard};

use super::Object;
use crate::abi;
use crate::fault::{Result, fault};
use crate::state::lock;

/// An error handler keeps one handle for as long as the user or an object holds it.
pub struct Errhandler {
    reaction: Reaction,
    /// How many of each [`Holder`] there are, or `None` if it is predefined.
    holders: Option<Mutex<[usize; 2]>>,
}

#[derive(Clone, Copy)]
pub enum Reaction {
    Abort,
    Return,
    Call(abi::Comm_errhandler_function),
}

/// Counted apart, so that a user who frees too often cannot take a handler from an object.
#[derive(Clone, Copy)]
pub enum Holder {
    User,
    Object,
}

impl Errhandler {
    pub fn define_all() {
        for (handle, reaction) in [
            (abi::MPI_ERRORS_ARE_FATAL, Reaction::Abort),
            (abi::MPI_ERRORS_ABORT, Reaction::Abort),
            (abi::MPI_ERRORS_RETURN, Reaction::Return),
        ] {
            Self { reaction, holders: None }.define(handle);
        }
    }

    pub fn create(reaction: Reaction) -> Result<abi::Errhandler> {
        Self { reaction, holders: Some(Mutex::new([1, 0])) }.register()
    }

    pub fn reaction(handle: abi::Errhandler) -> Reaction {
        Self::try_find(handle).map_or(Reaction::Abort, |handler| handler.reaction)
    }

    pub fn hold(handle: abi::Errhandler, holder: Holder) -> Result {
        if let Some(mut holders) = Self::holders(handle)? {
            holders[holder as usize] += 1;
        }
        Ok(())
    }

    pub fn release(handle: abi::Errhandler, holder: Holder) -> Result {
        let Some(mut holders) = Self::holders(handle)? else { return Ok(()) };
        let fewer = holders[holder as usize].checked_sub(1);
        holders[holder as usize] =
            fewer.ok_or_else(|| fault!(MPI_ERR_ERRHANDLER, "errhandler has been freed"))?;
        if *holders == [0, 0] {
            drop(holders);
            Self::unregister(&Cell::new(handle), "errhandler")?;
        }
        Ok(())
    }

    fn holders<'call>(handle: abi::Errhandler) -> Result<Option<MutexGuard<'call, [usize; 2]>>> {
        Ok(Self::find(handle, "errhandler")?.holders.as_ref().map(lock))
    }
}

/// An object's hold on its error handler.
pub struct Attached(abi::Errhandler);

impl Attached {
    pub fn new(handle: abi::Errhandler) -> Result<Self> {
        Errhandler::hold(handle, Holder::Object).map(|()| Self(handle))
    }

    pub fn handle(&self) -> abi::Errhandler {
        self.0
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        // It cannot fail: this value is one of the holders.
        let _ = Errhandler::release(self.0, Holder::Object);
    }
}
