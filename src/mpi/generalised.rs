//! Generalised requests, which the program completes itself, and when their callbacks run.
//!
//! The engine runs no user code. To it, such a request ends with an error of the class
//! [`Pending`](ErrorClass::Pending), whose label says whom to ask for the real outcome. So other
//! requests pay nothing for these.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::raw::{Completion, Harvest, RequestId, Runtime};
use super::{Error, ErrorClass, Result};
use crate::status::Excuse;
use crate::support::lock;

/// The callbacks of a generalised request. They run with nothing locked.
pub trait Generalised: Clone {
    /// The binding's own status.
    type Status;
    /// The binding's own error.
    type Error: From<Error>;

    /// Fills in the status of the completed request.
    fn query(&self, status: &mut Self::Status) -> Result<(), Self::Error>;
    /// Runs once, when the request is both complete and taken or freed.
    fn free(&self) -> Result<(), Self::Error>;
    /// Asks the operation to stop.
    fn cancel(&self, is_complete: bool) -> Result<(), Self::Error>;
}

/// A binding's generalised requests.
pub struct GeneralisedRequests<G>(Mutex<Open<G>>);

struct Open<G> {
    by_label: BTreeMap<u32, Entry<G>>,
    /// By request id.
    labels: BTreeMap<u32, u32>,
    last_label: u32,
}

struct Entry<G> {
    callbacks: G,
    id: RequestId,
    complete: bool,
    freed: bool,
    /// Until it is complete.
    excuse: Option<Excuse>,
}

impl<G> Open<G> {
    fn find(&mut self, id: RequestId) -> Option<(u32, &mut Entry<G>)> {
        let label = *self.labels.get(&id.0)?;
        Some((label, self.by_label.get_mut(&label)?))
    }

    fn remove(&mut self, label: u32) -> Option<G> {
        let Entry { id, callbacks, .. } = self.by_label.remove(&label)?;
        // The engine may have given the id out again.
        if self.labels.get(&id.0) == Some(&label) {
            self.labels.remove(&id.0);
        }
        Some(callbacks)
    }
}

impl<G> Default for GeneralisedRequests<G> {
    fn default() -> Self {
        Self(Mutex::new(Open { by_label: BTreeMap::new(), labels: BTreeMap::new(), last_label: 0 }))
    }
}

impl<G: Generalised> GeneralisedRequests<G> {
    /// `MPI_Grequest_start`.
    pub fn start(&self, runtime: &Runtime, callbacks: G) -> Result<RequestId> {
        let mut open = lock(&self.0);
        let mut label = open.last_label.wrapping_add(1);
        while open.by_label.contains_key(&label) {
            label = label.wrapping_add(1);
        }
        let id = runtime.promise(label)?;
        open.last_label = label;
        open.labels.insert(id.0, label);
        let excuse = Some(Excuse::generalised_request());
        open.by_label.insert(label, Entry { callbacks, id, complete: false, freed: false, excuse });
        Ok(id)
    }

    /// `MPI_Grequest_complete`, which may follow `MPI_Request_free`.
    pub fn complete(&self, runtime: &Runtime, id: RequestId) -> Result<(), G::Error> {
        let mut open = lock(&self.0);
        let Some((label, entry)) = open.find(id).filter(|(_, entry)| !entry.complete) else {
            let message = "the request is not a generalised one, or is complete already";
            return Err(Error::new(ErrorClass::Request, message).into());
        };
        entry.complete = true;
        let _excuse = entry.excuse.take();
        let ended = if entry.freed { open.remove(label) } else { None };
        drop(open);
        let ask = Error::new(ErrorClass::Pending, "a generalised request has not been queried");
        runtime.fulfil(id, Completion::failed(ask))?;
        ended.map_or(Ok(()), |callbacks| callbacks.free())
    }

    /// The real outcome of any request that a wait or a test reported with `error`.
    pub fn conclude(
        &self,
        error: Error,
        harvest: Harvest,
        status: &mut G::Status,
    ) -> Result<(), G::Error> {
        let callbacks = match harvest {
            _ if error.class() != ErrorClass::Pending => None,
            Harvest::Take => lock(&self.0).remove(error.label()),
            Harvest::Peek => {
                lock(&self.0).by_label.get(&error.label()).map(|entry| entry.callbacks.clone())
            }
        };
        let callbacks = callbacks.ok_or(error)?;
        let queried = callbacks.query(status);
        if harvest == Harvest::Take { callbacks.free().and(queried) } else { queried }
    }

    /// `MPI_Cancel`, for any request.
    pub fn cancel(&self, runtime: &Runtime, id: RequestId) -> Result<(), G::Error> {
        let found =
            lock(&self.0).find(id).map(|(_, entry)| (entry.callbacks.clone(), entry.complete));
        match found {
            Some((callbacks, is_complete)) => callbacks.cancel(is_complete),
            None => Ok(runtime.cancel(id)?),
        }
    }

    /// `MPI_Request_free`, for any request. The inner result is the callback's: the request is gone
    /// even if that failed.
    pub fn free(&self, runtime: &Runtime, id: RequestId) -> Result<Result<(), G::Error>> {
        runtime.free(id, None)?;
        let mut open = lock(&self.0);
        let Some((label, entry)) = open.find(id) else { return Ok(Ok(())) };
        entry.freed = true;
        let ended = if entry.complete { open.remove(label) } else { None };
        drop(open);
        Ok(ended.map_or(Ok(()), |callbacks| callbacks.free()))
    }
}
