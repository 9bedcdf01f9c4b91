//! What a rank finds out about the place where it runs.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::{Deserialize, Serialize};
use weft::mpi::Communicator;

use super::buffers::footprint;
use super::memory::Room;
use super::report::Placement;
use crate::run::topology::Topology;

#[derive(Serialize, Deserialize)]
pub struct Site {
    pub placement: Placement,
    /// Tells machines apart, which host names do not in containers.
    boot_id: String,
    /// Ranks in different network namespaces reach each other as hosts do.
    network: u64,
    /// Each core that the rank may run on, named by its hardware threads.
    cores: BTreeSet<String>,
    room: Room,
}

impl Site {
    pub fn here(rank: u32) -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        let cpus: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect();
        let core = |cpu: &usize| {
            let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
            fs::read_to_string(path).unwrap_or_else(|_| cpu.to_string())
        };
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self {
            boot_id: fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or(host.clone()),
            network: fs::metadata("/proc/self/ns/net").map_or(0, |namespace| namespace.ino()),
            cores: cpus.iter().map(core).collect(),
            room: Room::here(),
            placement: Placement { rank, host, cpu_model: cpu_model(), cpus },
        }
    }

    /// Gives rank 0 every rank's site, and the others `None`.
    pub fn gather(world: &Communicator) -> Result<Option<Vec<Self>>> {
        let own = serde_json::to_vec(&Self::here(world.rank()))?;
        let Some((all, _)) = world.gatherv(&own, 0)? else { return Ok(None) };
        let sites =
            serde_json::Deserializer::from_slice(&all).into_iter().collect::<Result<_, _>>();
        sites.map(Some).context("not every rank is running the same `weft bench`")
    }

    /// The same for the ranks of one host. Machines cloned while running differ only in name.
    pub fn host_identity(&self) -> (String, String, u64) {
        (self.placement.host.clone(), self.boot_id.clone(), self.network)
    }

    pub fn may_share_a_core_with(&self, other: &Self) -> bool {
        self.boot_id == other.boot_id && !self.cores.is_disjoint(&other.cores)
    }

    /// Fails unless this rank has memory for messages of `size`, as one of `all` that hold them.
    pub fn check_room<'a>(&self, size: u64, all: impl IntoIterator<Item = &'a Self>) -> Result<()> {
        self.check_bytes(size, footprint(size), all)
    }

    /// Like [`check_room`](Self::check_room), where messages of `size` take `bytes` on each rank.
    pub fn check_bytes<'a>(
        &self,
        size: u64,
        bytes: u64,
        all: impl IntoIterator<Item = &'a Self>,
    ) -> Result<()> {
        let ranks = all.into_iter().filter(|other| other.boot_id == self.boot_id).count();
        self.room.check(size, bytes, ranks as u64, &self.placement.host)
    }
}

/// Measures how much of the time this thread was ready to run while another had its core.
pub struct Contention {
    began: Instant,
    queued_before: u64,
}

impl Contention {
    pub fn watch() -> Self {
        Self { began: Instant::now(), queued_before: nanoseconds_queued() }
    }

    pub fn percent(&self) -> u32 {
        let queued = Duration::from_nanos(nanoseconds_queued().saturating_sub(self.queued_before));
        (100.0 * queued.div_duration_f64(self.began.elapsed())) as u32
    }
}

fn nanoseconds_queued() -> u64 {
    let text = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    text.split(' ').nth(1).and_then(|field| field.parse().ok()).unwrap_or(0)
}

/// Narrows this process to the first two cores that it may use, for the launcher to divide. It
/// would otherwise give each rank half the machine: a socket each, and many cores to wander over.
pub fn keep_to_two_cores() {
    let topology = Topology::allowed_here();
    if topology.core_count() > 2
        && let Some(cores) = topology.divide(topology.core_count())
    {
        let mut mask = CpuSet::new();
        cores[..2].iter().flatten().for_each(|&cpu| mask.set(cpu));
        // The header shows the binding that the ranks really got.
        let _ = sched_setaffinity(None, &mask);
    }
}

/// The kernel gives no model on ARM, so the architecture stands in.
fn cpu_model() -> String {
    let text = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let model = fields.find(|(name, _)| matches!(name.trim(), "model name" | "cpu"));
    model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()).to_owned()
}
