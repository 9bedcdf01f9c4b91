//! Matching and requests: all that MPI keeps behind the endpoint's lock.

mod arrival;
#[allow(unsafe_code)]
mod awaiting;
mod checking;
pub mod completion;
pub mod context;
mod giving_up;
mod indirect;
mod joining;
mod leaving;
mod matching;
pub(crate) mod observer;
pub mod point_to_point;
mod recall;
pub mod request;
pub mod runtime;
pub mod selection;
pub mod send_buffer;
pub(crate) mod service;
mod sharing;
pub mod strangers;
mod task;
#[cfg(test)]
mod task_tests;

use std::collections::{BTreeMap, VecDeque};

use super::group::Process;
use super::{Error, ErrorClass};
use crate::endpoint::{self, Peer};
use crate::support::table::{Key, Table};
use arrival::Arrival;
use context::Queues;
use request::Requests;

/// The endpoint's lock, lent for one step.
type Core = endpoint::driver::Core<Engine>;

/// The handler of MPI's messages.
#[derive(Default)]
pub(crate) struct Engine {
    contexts: Table<Queues>,
    /// Contexts whose communicator was freed while receives were posted on it.
    lingering: VecDeque<Key>,
    requests: Requests,
    tasks: task::Tasks,
    watches: awaiting::Watches,
    hook: service::Hook,
    /// Messages taken by a matched probe, with the label of their communicator.
    probed: Table<(Arrival, u32)>,
    /// Messages whose senders have asked for them back, and have yet to decide.
    aside: BTreeMap<Peer, (endpoint::messenger::Label, arrival::Kept)>,
    /// By process, for those that this rank has a link to.
    peers: Vec<Option<Peer>>,
    strangers: strangers::Strangers,
    /// Only in the job that the process was started in.
    observer: Option<Box<observer::Observer>>,
    own_rank: u32,
    size: u32,
    /// Set when a rank is lost or the library is finalized. No receive waits after that.
    failure: Option<Error>,
}

impl Engine {
    #[inline]
    fn peer(&self, process: Process) -> Option<Peer> {
        *self.peers.get(process.0 as usize)?
    }

    fn set_peer(&mut self, Process(index): Process, peer: Peer) {
        self.peers.resize(self.peers.len().max(index as usize + 1), None);
        self.peers[index as usize] = Some(peer);
    }

    /// Puts an endpoint's error in terms of ranks.
    #[cold]
    fn explain(&self, error: endpoint::Error) -> Error {
        let (peer, why) = match &error {
            endpoint::Error::Lost { peer, cause } => (*peer, cause.to_string()),
            endpoint::Error::Left(peer) => match &self.failure {
                Some(failure) => return failure.clone(),
                None => (*peer, "it has finalized".to_owned()),
            },
            _ => return error.into(),
        };
        let who = match self.peers.iter().position(|&known| known == Some(peer)) {
            Some(index) if index >= self.size as usize => "a process of another job".to_owned(),
            Some(rank) => format!("rank {rank}"),
            None => "a peer".to_owned(),
        };
        Error::new(
            ErrorClass::ProcAborted,
            format_args!("rank {} lost {who}: {why}", self.own_rank),
        )
    }

    /// Ends every posted receive, since what it waits for may never come.
    fn fail(&mut self, error: Error) {
        let failure = self.failure.get_or_insert(error).clone();
        if let Some(service) = self.hook.call() {
            service.fail(&failure);
        }
        self.end_posted(&failure);
    }

    fn end_posted(&mut self, failure: &Error) {
        for key in self.contexts.keys_where(|_| true) {
            for request in self.contexts.get_mut(key).into_iter().flat_map(Queues::take_posted) {
                self.requests.complete(request, Err(failure.clone()));
            }
        }
    }
}
