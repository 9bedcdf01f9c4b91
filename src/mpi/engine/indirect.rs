//! Requests that stand for something other than one message: persistent and promised ones.

use std::sync::Arc;

use super::completion::Completion;
use super::request::{RequestId, Starter, Work};
use super::runtime::Runtime;
use crate::mpi::check::{Watched, call_name};
use crate::mpi::{Communicator, Error, ErrorClass, Result, Status};
use crate::support::table::Key;

impl Runtime {
    /// What the errors of a communicator's requests are labelled with.
    pub fn label_of(&self, comm: &Communicator) -> u32 {
        self.driver.with(|core| core.handler.label_of(comm))
    }

    /// An inactive persistent request. Each [`start`](Self::start) calls `start`, outside the lock.
    pub fn persistent(&self, label: u32, start: Starter) -> Result<RequestId> {
        self.add_request(label, || Work::Persistent { start: Arc::clone(&start), active: None })
            .map(RequestId::from)
    }

    /// Starts a round of a persistent request.
    pub fn start(&self, id: RequestId) -> Result<()> {
        let start = self.driver.with(|core| {
            let fault = match core
                .handler
                .requests
                .find(id)
                .map(|(_, request)| (&request.work, request.label))
            {
                Ok((Work::Persistent { start, active: None }, label)) => {
                    return Ok((start.clone(), label));
                }
                Ok((Work::Persistent { .. }, label)) => {
                    ("the request is active already; wait for it first", label)
                }
                Ok((_, label)) => ("only a persistent request can be started", label),
                Err(error) => return Err(error),
            };
            Err(Error::new(ErrorClass::Request, fault.0).labelled(fault.1))
        });
        let (start, label) = start?;
        let round = start().map_err(|error| error.labelled(label))?;
        self.driver.with(|core| {
            if let Work::Persistent { active, .. } = &mut core.handler.requests.find(id)?.1.work {
                *active = Some(round);
            }
            Ok(())
        })
    }

    /// A request that is pending until [`fulfil`](Self::fulfil), even if it is freed. Cancelling it
    /// does nothing.
    pub fn promise(&self, label: u32) -> Result<RequestId> {
        self.add_request(label, || Work::Promised).map(RequestId::from)
    }

    /// Completes a [promised](Self::promise) request. Any thread may.
    pub fn fulfil(&self, id: RequestId, completion: Completion) -> Result<()> {
        self.driver.with(|core| {
            let (key, request) = core.handler.requests.find(id)?;
            if !matches!(request.work, Work::Promised) {
                let message =
                    "the request is complete already, or is not one that its user completes";
                return Err(Error::new(ErrorClass::Request, message).labelled(request.label));
            }
            core.handler.requests.settle(key, completion);
            Ok(())
        })
    }

    pub(super) fn add_request(&self, label: u32, work: impl FnOnce() -> Work) -> Result<Key> {
        self.driver.with(|core| {
            core.handler.requests.check_room()?;
            let (requests, work) = (&mut core.handler.requests, work());
            let is_active = !matches!(work, Work::Persistent { .. });
            let key = requests.add(work, Status::EMPTY, label);
            if is_active && requests.ledger.is_some() {
                requests.watch(key.into(), Watched::new(call_name().into()));
            }
            Ok(key)
        })
    }
}
