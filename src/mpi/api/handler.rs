//! Error handlers.

use std::cell::Cell;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::mpi::calls::call_back;
use crate::mpi::{Communicator, Error, Result};
use crate::support::lock;

type Handler = Arc<dyn Fn(&Communicator, &Error) + Send + Sync>;

/// Where a communicator keeps its handler.
#[derive(Default)]
pub(crate) struct HandlerSlot(Mutex<Option<Handler>>);

thread_local! {
    static IN_HANDLER: Cell<bool> = const { Cell::new(false) };
}

impl Communicator {
    /// Has `handler` called with each error of this communicator and its requests, before the call
    /// returns that error as usual. It may call MPI; errors of those calls are only returned.
    /// Communicators that are made from this one later start with the same handler.
    ///
    /// ```
    /// let mpi = weft::mpi::Mpi::init()?;
    /// mpi.world().set_error_handler(|comm, error| {
    ///     eprintln!("rank {}: {error}", comm.rank());
    ///     comm.abort(1)
    /// });
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn set_error_handler(&self, handler: impl Fn(&Self, &Error) + Send + Sync + 'static) {
        self.replace_handler(Some(Arc::new(handler)));
    }

    /// Goes back to only returning errors.
    pub fn clear_error_handler(&self) {
        self.replace_handler(None);
    }

    /// This communicator, with the handler of the one that it was made from.
    pub(crate) fn inheriting(self, parent: &Self) -> Self {
        let handler = parent.handler().clone();
        self.replace_handler(handler);
        self
    }

    /// Shows an error to the handler. No buffer may be in use, since the handler may panic.
    #[inline(always)]
    pub(crate) fn report<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.call_handler(error))
    }

    #[cold]
    fn call_handler(&self, error: Error) -> Error {
        struct Leave;
        impl Drop for Leave {
            fn drop(&mut self) {
                IN_HANDLER.set(false);
            }
        }
        let handler = self.handler().clone();
        // A handler whose own call failed in the same way would otherwise recurse for ever.
        if let Some(handler) = handler
            && !IN_HANDLER.replace(true)
        {
            let _leave = Leave;
            call_back(|| handler(self, &error));
        }
        error
    }

    fn replace_handler(&self, handler: Option<Handler>) {
        // The old one is dropped after the lock is released, since that may run the user's code.
        let _old = std::mem::replace(&mut *self.handler(), handler);
    }

    fn handler(&self) -> MutexGuard<'_, Option<Handler>> {
        lock(&self.handler_slot().0)
    }
}
