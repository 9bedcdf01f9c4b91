//! What an `MPI_Errhandler` names, and how objects hold one.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use super::Object;
use crate::abi::{self, Handle};
use crate::fault::{Result, fault};
use crate::state::lock;

/// A user's error handler keeps one handle for as long as the user or an object holds it. The
/// predefined ones are not in the table, since they are needed before anything has been started.
pub struct Errhandler {
    callback: Callback,
    /// The C type of the objects that it is for.
    kind: &'static str,
    /// How many of each [`Holder`] there are.
    holders: Mutex<[usize; 2]>,
}

pub type HandlerFunction<H> = unsafe extern "C-unwind" fn(*mut H, *mut c_int, ...);

/// Calls a user's function, in its language, with an object's handle and an error code, which it
/// may replace.
type Callback = Arc<dyn Fn(u32, &mut c_int) + Send + Sync>;

/// What is to be done about an error.
pub enum Reaction {
    Abort,
    Return,
    Call(Callback, u32),
}

/// Counted apart, so that a user who frees too often cannot take a handler from an object.
#[derive(Clone, Copy)]
pub enum Holder {
    User,
    Object,
}

impl Errhandler {
    pub fn create<H: Handle>(function: HandlerFunction<H>) -> Result<abi::Errhandler> {
        // SAFETY: the user registered it as a handler for this kind of object.
        Self::calling::<H>(move |bits, code| unsafe { function(&mut H::from_bits(bits), code) })
    }

    /// A handler for objects whose handles are `H`, which gives `call` a handle's bits and a code.
    pub fn calling<H: Handle>(
        call: impl Fn(u32, &mut c_int) + Send + Sync + 'static,
    ) -> Result<abi::Errhandler> {
        Self { callback: Arc::new(call), kind: H::TYPE, holders: Mutex::new([1, 0]) }.register()
    }

    /// How `handle` reacts to an error of `object`, if it is a handler for that kind.
    pub fn reaction<H: Handle>(handle: abi::Errhandler, object: H) -> Option<Reaction> {
        Some(match Self::of_user(handle).ok()? {
            Some(handler) if handler.kind != H::TYPE => return None,
            Some(handler) => Reaction::Call(Arc::clone(&handler.callback), object.bits() as u32),
            None if abi::returns_errors(handle) => Reaction::Return,
            None => Reaction::Abort,
        })
    }

    pub fn hold(handle: abi::Errhandler, holder: Holder) -> Result {
        if let Some(handler) = Self::of_user(handle)? {
            lock(&handler.holders)[holder as usize] += 1;
        }
        Ok(())
    }

    pub fn release(handle: abi::Errhandler, holder: Holder) -> Result {
        let Some(handler) = Self::of_user(handle)? else { return Ok(()) };
        let mut holders = lock(&handler.holders);
        let fewer = holders[holder as usize].checked_sub(1);
        holders[holder as usize] =
            fewer.ok_or_else(|| fault!(MPI_ERR_ERRHANDLER, "errhandler has been freed"))?;
        if *holders == [0, 0] {
            drop(holders);
            Self::unregister(&Cell::new(handle), "errhandler")?;
        }
        Ok(())
    }

    /// `None` if it is predefined.
    fn of_user<'call>(handle: abi::Errhandler) -> Result<Option<&'call Self>> {
        let is_predefined = handle != Handle::NULL && handle.name().is_some();
        if is_predefined { Ok(None) } else { Self::find(handle, "errhandler").map(Some) }
    }
}

/// An object's hold on its error handler.
pub struct Attached(Mutex<abi::Errhandler>);

impl Attached {
    /// Refuses a handler that was made for objects whose handles are not `H`.
    pub fn new<H: Handle>(handle: abi::Errhandler) -> Result<Self> {
        if let Some(Errhandler { kind, .. }) = Errhandler::of_user(handle)?
            && *kind != H::TYPE
        {
            return Err(fault!(MPI_ERR_ARG, "errhandler is for an {kind}, not an {}", H::TYPE));
        }
        Errhandler::hold(handle, Holder::Object).map(|()| Self(Mutex::new(handle)))
    }

    /// Another hold on the same handler.
    pub fn share(&self) -> Result<Self> {
        self.hand_to(Holder::Object).map(|handle| Self(Mutex::new(handle)))
    }

    pub fn hand_to(&self, holder: Holder) -> Result<abi::Errhandler> {
        let handle = lock(&self.0);
        Errhandler::hold(*handle, holder).map(|()| *handle)
    }

    pub fn replace(&self, new: Self) {
        std::mem::swap(&mut *lock(&self.0), &mut *lock(&new.0));
    }

    pub fn reaction(&self, object: impl Handle) -> Option<Reaction> {
        Errhandler::reaction(*lock(&self.0), object)
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        // It cannot fail: this value is one of the holders.
        let _ = Errhandler::release(*lock(&self.0), Holder::Object);
    }
}

/// The handle of a kind of object that has error handlers.
pub trait Handled: Handle {
    /// Where the object keeps its handler.
    fn handler<'call>(self) -> Result<&'call Attached>;

    /// Whose handler hears of the errors of a call on this handle.
    fn for_errors(self) -> Self {
        self
    }

    fn set_handler(self, errhandler: abi::Errhandler) -> Result {
        self.handler()?.replace(Attached::new::<Self>(errhandler)?);
        Ok(())
    }
}
