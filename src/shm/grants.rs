//! The memory that the two sides of a link let each other map.
//!
//! A descriptor crosses the link's socket, which needs neither `/proc` nor leave to trace. It is
//! mapped and closed on arrival, and stays mapped until its creator lets go of it.

use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::OwnedFd;

use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::Shm;
use super::bulk::Granted;
use super::reach::View;
use super::socket::{self, Socket};
use crate::memory::{self, MemoryKey, SharedMemory, Witness};
use crate::transport::preamble::Preamble;
use crate::transport::{Error, LinkId, Sharing};

#[derive(Default)]
pub struct Grants {
    given: FxHashMap<MemoryKey, Witness>,
    taken: FxHashMap<MemoryKey, Result<SharedMemory, Error>>,
}

impl Grants {
    /// Returns false if it must be tried again.
    pub fn give(&mut self, socket: &Socket, memory: &SharedMemory) -> Result<bool, Error> {
        if let Entry::Vacant(entry) = self.given.entry(memory.key()) {
            let foreign = || Error::Failed("only its creator can grant memory".to_owned());
            if !socket.grant(memory.key(), memory.file().ok_or_else(foreign)?)? {
                return Ok(false);
            }
            entry.insert(memory.witness());
        }
        Ok(true)
    }

    /// Tells the peer of the memory that has ended. Returns false if some is left to tell.
    pub fn retire(&mut self, socket: &Socket) -> bool {
        self.given.retain(|&key, witness| !(witness.has_ended() && socket.retire(key)));
        !self.given.values().any(Witness::has_ended)
    }

    pub fn take(&mut self, key: MemoryKey, file: io::Result<OwnedFd>) {
        let memory = file.and_then(|file| SharedMemory::open(key, &file));
        self.taken.insert(key, memory.map_err(socket::explain));
    }

    pub fn forget(&mut self, key: MemoryKey) {
        self.taken.remove(&key);
    }

    /// The mapping of what the peer says it has granted.
    pub fn view(&mut self, socket: &Socket, Granted { key, base }: Granted) -> Option<View> {
        let key = Some(MemoryKey(key)).filter(|&key| key != MemoryKey::NONE)?;
        if !self.taken.contains_key(&key) {
            // The link is being polled anyway, and a closed socket stays so for the next scan.
            socket.listen(self);
        }
        Some(View { memory: self.taken.get(&key)?.as_ref().ok()?.clone(), base })
    }

    pub fn taken(&self, key: MemoryKey) -> Option<&Result<SharedMemory, Error>> {
        self.taken.get(&key)
    }
}

impl Shm {
    /// Has peers unmap what this process no longer has, so that its pages are freed.
    pub(super) fn retire_grants(&mut self) {
        let endings = memory::endings();
        if endings != self.endings
            && self.links.iter_mut().fold(true, |all, (_, link)| link.retire_grants() && all)
        {
            self.endings = endings;
        }
    }
}

impl Sharing for Shm {
    /// What decides whether two sockets meet: the kernel, the network namespace and the user.
    fn domain(&self) -> u128 {
        let kernel = std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
            .unwrap_or_else(|_| Preamble::own().host());
        let namespace = crate::support::namespace::network().unwrap_or(0);
        let user = rustix::process::geteuid().as_raw();
        let hash =
            blake3::hash(&[namespace.as_bytes(), user.as_bytes(), kernel.as_bytes()].concat());
        u128::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    fn grant(&mut self, link: LinkId, memory: &SharedMemory) -> Result<bool, Error> {
        self.announce();
        self.links.get_mut(link.0 as usize).ok_or(Error::Closed)?.grant(memory)
    }

    fn granted(&self, key: MemoryKey) -> Option<Result<SharedMemory, Error>> {
        self.links.iter().find_map(|(_, link)| link.grants().taken(key)).cloned()
    }

    #[inline]
    fn wake(&self, link: LinkId) {
        if let Some(link) = self.links.get(link.0 as usize) {
            link.notify();
        }
    }
}
