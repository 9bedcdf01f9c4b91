//! Contexts: the matching queues of one communicator on one rank.

use std::sync::Arc;

use super::Core;
use super::arrival::Arrival;
use super::matching::{Posted, Unexpected};
use super::runtime::Runtime;
use crate::mpi::Group;
use crate::support::table::Key;

/// Keeps a communicator's collectives apart from its user's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    PointToPoint = 0,
    Collective = 1,
    /// Making communicators, under tags that are not sequence numbers of this one.
    Construction = 2,
    /// Pairing partitioned sends with their receives.
    Partitioned = 3,
}

#[derive(Default)]
pub struct Queues {
    /// By channel.
    pub matchers: [Matcher; 4],
    pub label: u32,
    /// Its peers, if some are of another job.
    pub connected: Option<Box<Group>>,
}

#[derive(Default)]
pub struct Matcher {
    /// Receive requests.
    pub posted: Posted<Key>,
    pub unexpected: Unexpected<Arrival>,
}

impl Queues {
    pub fn take_posted(&mut self) -> Vec<Key> {
        self.matchers.iter_mut().flat_map(|matcher| matcher.posted.take_all()).collect()
    }
}

/// Owns a context. Dropping it uses the engine, so it must not be dropped during a step.
pub struct Context {
    runtime: Arc<Runtime>,
    key: Key,
}

impl Context {
    /// A context that accepts messages from now on.
    pub fn reserve(runtime: &Arc<Runtime>) -> Self {
        let key = runtime.driver.with(|core| core.handler.contexts.insert(Queues::default()));
        Self { runtime: Arc::clone(runtime), key }
    }

    /// What a sender puts on messages for this context.
    pub fn id(&self) -> u64 {
        self.key.to_bits()
    }

    #[inline]
    pub(super) fn key(&self) -> Key {
        self.key
    }

    #[inline]
    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.runtime
    }

    pub fn set_label(&self, label: u32) {
        self.runtime.driver.with(|core| {
            core.handler.contexts.get_mut(self.key).map(|queues| queues.label = label)
        });
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.runtime.driver.with(|core| {
            // Receives that were posted still complete, so a context outlives them. Looking at two
            // earlier ones each time drains them faster than they can come.
            let lingering = &mut core.handler.lingering;
            let keys = [lingering.pop_front(), lingering.pop_front(), Some(self.key)];
            for key in keys.into_iter().flatten() {
                if !remove_if_unused(core, key) {
                    core.handler.lingering.push_back(key);
                }
            }
        });
    }
}

fn remove_if_unused(core: &mut Core, key: Key) -> bool {
    let unused = |queues: &Queues| queues.matchers.iter().all(|matcher| matcher.posted.is_empty());
    if !core.handler.contexts.get(key).is_none_or(unused) {
        return false;
    }
    core.handler.observer.iter_mut().for_each(|observer| observer.forget(key));
    for mut matcher in
        core.handler.contexts.remove(key).into_iter().flat_map(|queues| queues.matchers)
    {
        matcher.unexpected.take_all().for_each(|arrival| arrival.discard(&mut core.messenger));
    }
    true
}
