//! Error handlers.

use std::sync::{Arc, Mutex};

use crate::mpi::{Communicator, Error, Result};

type Handler = Arc<dyn Fn(&Communicator, &Error) + Send + Sync>;

/// Where a communicator keeps its handler.
#[derive(Default)]
pub(crate) struct HandlerSlot(Mutex<Option<Handler>>);

impl Communicator {
    /// Shows an error to the handler. No buffer may be in use, since the handler may panic.
    #[inline(always)]
    pub(super) fn report<T>(&self, result: Result<T>) -> Result<T> {
        result
    }
}
