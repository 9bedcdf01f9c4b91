//! A file's hints, and the choice of aggregators.

use std::collections::HashMap;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::disk::Disk;
use super::team::Team;
use crate::mpi::{Info, Result};

/// On a local file system, a window that stays in the processor's cache is faster than a larger one.
const LOCAL_WINDOW: u64 = 512 << 10;
/// A local file takes one write at a time, so more aggregators than this only wait.
const LOCAL_AGGREGATORS: u64 = 4;
/// An aggregator holds one window, and up to about three each of what it receives and sends.
const WINDOWS_IN_BUFFER: u64 = 8;
/// Larger hints for sizes are cut to this.
const LARGEST: u64 = 1 << 30;

/// ROMIO's words for whether collective access is two-phase, in the order of the values below.
const CHOICES: [&str; 3] = ["automatic", "enable", "disable"];
const AUTOMATIC: u64 = 0;
const ALWAYS: u64 = 1;
const NEVER: u64 = 2;

/// The same on every rank.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
pub struct Hints {
    pub buffer: u64,
    pub aggregators: u64,
    /// No two aggregators write to the same block of this size.
    pub stripe: u64,
    pub sieve: u64,
    /// For reading, and for writing.
    two_phase: [u64; 2],
    is_local: u64,
}

impl Hints {
    pub fn new(disk: &Disk, hosts: &Hosts) -> Self {
        Self {
            buffer: 32 << 20,
            aggregators: if hosts.are_many() { hosts.count } else { LOCAL_AGGREGATORS },
            stripe: disk.block.min(LARGEST),
            sieve: 1 << 20,
            two_phase: [AUTOMATIC; 2],
            is_local: disk.is_local.into(),
        }
    }

    /// Collective. Rank 0's hints count, and those with senseless values are ignored.
    pub async fn updated(mut self, team: &Team<'_>, info: &Info) -> Result<Self> {
        for (key, value) in self.numbers() {
            let given = info.get(key).and_then(|text| text.trim().parse::<u64>().ok());
            *value = given.filter(|&given| given > 0).map_or(*value, |given| given.min(LARGEST));
        }
        self.aggregators = self.aggregators.min(team.comm.size().into());
        if let Some(allowed) = info.flag("collective_buffering") {
            self.two_phase = [if allowed { AUTOMATIC } else { NEVER }; 2];
        }
        for (key, value) in ["romio_cb_read", "romio_cb_write"].iter().zip(&mut self.two_phase) {
            let given = CHOICES.iter().position(|&word| info.get(key) == Some(word));
            *value = given.map_or(*value, |choice| choice as u64);
        }
        Ok(team.share(self).await?[0])
    }

    pub fn to_info(mut self) -> Info {
        let mut info = Info::from_iter(self.numbers());
        info.set("collective_buffering", self.two_phase != [NEVER; 2]);
        info.set("romio_cb_read", CHOICES[self.two_phase[0] as usize]);
        info.set("romio_cb_write", CHOICES[self.two_phase[1] as usize]);
        info
    }

    fn numbers(&mut self) -> [(&'static str, &mut u64); 4] {
        [
            ("cb_buffer_size", &mut self.buffer),
            ("cb_nodes", &mut self.aggregators),
            ("striping_unit", &mut self.stripe),
            ("ind_rd_buffer_size", &mut self.sieve),
        ]
    }

    /// Whether the program has said that access is to be two-phase, or that it is not.
    pub fn two_phase(&self, writing: bool) -> Option<bool> {
        let choice = self.two_phase[usize::from(writing)];
        (choice != AUTOMATIC).then_some(choice == ALWAYS)
    }

    /// The bytes of the file that an aggregator deals with at a time: whole stripes, or a stripe
    /// halved up to six times.
    pub fn window(&self) -> u64 {
        let room = self.buffer / WINDOWS_IN_BUFFER;
        let most = if self.is_local != 0 { room.min(LOCAL_WINDOW) } else { room };
        let mut window = (most / self.stripe).max(1) * self.stripe;
        while window > room && window.is_multiple_of(2) && self.stripe / window < u64::BITS.into() {
            window /= 2;
        }
        window
    }
}

/// Where a file's ranks run.
pub struct Hosts {
    count: u64,
    /// The ranks, in the order in which they become aggregators: each host's first, then each
    /// host's second, and so on.
    pub candidates: Vec<u32>,
}

impl Hosts {
    /// Collective.
    pub async fn find(team: &Team<'_>) -> Result<Self> {
        let mut own = blake3::Hasher::new();
        own.update(rustix::system::uname().nodename().to_bytes());
        own.update(&std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());
        let mut name = [0_u8; 8];
        own.finalize_xof().fill(&mut name);
        let mut seen = HashMap::new();
        let mut place = |host| *seen.entry(host).and_modify(|ranks| *ranks += 1).or_insert(0_u32);
        let places: Vec<u32> = team.share(name).await?.into_iter().map(&mut place).collect();
        let mut candidates: Vec<u32> = (0..team.comm.size()).collect();
        candidates.sort_by_key(|&rank| places[rank as usize]);
        Ok(Self { count: seen.len() as u64, candidates })
    }

    /// Then each has a cache of its own, which may be stale.
    pub fn are_many(&self) -> bool {
        self.count > 1
    }
}
