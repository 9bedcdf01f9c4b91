//! Processes of other jobs. They are numbered after this job's ranks, as they become known.

use std::fmt;
use std::str::FromStr;

use rustc_hash::FxHashMap;

use super::context::Context;
use super::runtime::Runtime;
use super::{Engine, joining};
use crate::endpoint::{Address, Peer};
use crate::mpi::group::Process;
use crate::mpi::{Group, Result};
use crate::transport::Key;

/// All that it takes to call a process, its job's secret key included.
#[derive(Clone)]
pub(crate) struct Card {
    pub(super) key: Key,
    rank: u32,
    pub(super) address: Address,
}

#[derive(Default)]
pub(super) struct Strangers {
    /// Each one's identity. One that has only called has no card yet.
    known: Vec<(u64, Option<Card>)>,
    by_identity: FxHashMap<u64, u32>,
}

/// The identity of the first rank of the job with this key, which the others follow. It is above
/// every rank, so that a caller's alias shows which it is.
pub(super) fn first_identity(key: &Key) -> u64 {
    let hash = key.prove("identity", &[]);
    (u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index])) >> 2) | (1 << 63)
}

impl Engine {
    pub(super) fn stranger(&mut self, identity: u64) -> Process {
        let Strangers { known, by_identity } = &mut self.strangers;
        let index = by_identity.entry(identity).or_insert_with(|| {
            known.push((identity, None));
            known.len() as u32 - 1
        });
        Process(self.size + *index)
    }

    fn as_stranger(&self, process: Process) -> Option<&(u64, Option<Card>)> {
        self.strangers.known.get(process.0.checked_sub(self.size)? as usize)
    }

    pub(super) fn card_of_stranger(&self, process: Process) -> Option<Card> {
        self.as_stranger(process)?.1.clone()
    }

    /// Whether the peer is of another job and in no communicator here, so that its loss is no failure.
    pub(super) fn is_disconnected(&self, peer: Peer) -> bool {
        let place = self.peers.iter().position(|&known| known == Some(peer));
        let Some(process) = place.map(|place| Process(place as u32)) else { return false };
        let mut groups = self.contexts.iter().filter_map(|(_, queues)| queues.connected.as_ref());
        process.0 >= self.size && groups.all(|group| group.rank_of(process).is_none())
    }
}

impl Context {
    /// From now on, the loss of another job's process in `peers` is a failure.
    pub fn connect_to(&self, peers: &Group) {
        let runtime = self.runtime();
        let size = runtime
            .driver
            .with(|core| (!core.handler.strangers.known.is_empty()).then_some(core.handler.size));
        if size.is_some_and(|size| peers.processes().any(|process| process.0 >= size)) {
            self.set_connected(Some(peers.clone()));
        }
    }

    pub fn set_connected(&self, peers: Option<Group>) {
        self.runtime().driver.with(|core| {
            let queues = core.handler.contexts.get_mut(self.key());
            queues.map(|queues| queues.connected = peers.map(Box::new))
        });
    }
}

impl Runtime {
    /// A process's name on the wire, which is the same whoever gives it.
    pub(crate) fn identity(&self, process: Process) -> u64 {
        let stranger = || self.driver.with(|core| Some(core.handler.as_stranger(process)?.0));
        let stranger = if process.0 < self.size { None } else { stranger() };
        stranger.unwrap_or(self.job_identity + u64::from(process.0))
    }

    /// The rank of this job that has the identity, if any does.
    pub(crate) fn own_process(&self, identity: u64) -> Option<Process> {
        let rank = identity.wrapping_sub(self.job_identity);
        (rank < self.size.into()).then_some(Process(rank as u32))
    }

    pub(crate) fn own_card(&self) -> Result<Card> {
        self.card(Process(self.rank))
    }

    pub(crate) fn card(&self, process: Process) -> Result<Card> {
        let (own_address, stranger) = self
            .driver
            .with(|core| (core.messenger.address(), core.handler.card_of_stranger(process)));
        let address = match stranger {
            Some(card) => return Ok(card),
            None if process.0 == self.rank => own_address,
            None => joining::address_of(self.bootstrap().as_mut(), process.0)?,
        };
        Ok(Card { key: self.key.clone(), rank: process.0, address })
    }

    /// The process on a card, which can be called from now on.
    pub(crate) fn meet(&self, card: Card) -> Process {
        let identity = first_identity(&card.key) + u64::from(card.rank);
        self.own_process(identity).unwrap_or_else(|| {
            self.driver.with(|core| {
                let process = core.handler.stranger(identity);
                core.handler.strangers.known[(process.0 - self.size) as usize].1 = Some(card);
                process
            })
        })
    }
}

impl Card {
    /// Gives up ways to reach the process, until it has at most `room` characters, if it can.
    pub fn shorten(&mut self, room: usize) {
        let rest = self.to_string().len() - self.address.to_string().len();
        self.address.shorten(room.saturating_sub(rest));
    }
}

/// Printable, and without spaces.
impl fmt::Display for Card {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}:{}", self.key.to_hex(), self.rank, self.address)
    }
}

impl FromStr for Card {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let (key, rest) = text.split_once(':').ok_or(())?;
        let (rank, address) = rest.split_once(':').ok_or(())?;
        let address = address.parse().ok().filter(|address: &Address| address.id.is_some());
        Ok(Self {
            key: Key::from_hex(key).ok_or(())?,
            rank: rank.parse().map_err(drop)?,
            address: address.ok_or(())?,
        })
    }
}
