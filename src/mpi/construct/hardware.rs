//! The parts of a machine that ranks can share, and which of them this rank uses.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::mpi::{Communicator, Error, ErrorClass, Info, Result};

const HARDWARE_KEY: &str = "mpi_hw_resource_type";
const SET_KEY: &str = "mpi_pset_name";
/// Programs name hardware as hwloc does.
const PREFIX: &str = "hwloc://";

/// Something that ranks can share. See [`Communicator::split_type`].
///
/// A rank uses a part of its host if the calling thread may run on that part's CPUs and no others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// Memory that the ranks can map from each other. A rank that can share none is alone.
    SharedMemory,
    /// The processes that were launched together.
    Job,
    /// One machine.
    Host,
    /// A processor socket.
    Package,
    /// The CPUs that are nearest to one part of the memory.
    NumaNode,
    /// A level 3 cache.
    L3Cache,
    /// A level 2 cache.
    L2Cache,
    /// A level 1 data cache.
    L1Cache,
    /// A core, with all its hardware threads.
    Core,
    /// One hardware thread.
    HardwareThread,
    /// Each rank is alone.
    Process,
}

use Resource::*;

impl Resource {
    /// From the largest to the smallest.
    pub(super) const HARDWARE: [Self; 8] =
        [Host, Package, NumaNode, L3Cache, L2Cache, L1Cache, Core, HardwareThread];

    /// The usual name comes first.
    fn names(self) -> &'static [&'static str] {
        match self {
            SharedMemory => &["mpi_shared_memory"],
            Job => &["mpi://WORLD"],
            Host => &["Machine", "host", "node"],
            Package => &["Package", "socket"],
            NumaNode => &["NUMANode", "numa"],
            L3Cache => &["L3Cache"],
            L2Cache => &["L2Cache"],
            L1Cache => &["L1Cache", "L1dCache"],
            Core => &["Core"],
            HardwareThread => &["PU", "hwthread"],
            Process => &["mpi://SELF"],
        }
    }

    fn uri(self) -> String {
        format!("{PREFIX}{}", self.names()[0])
    }

    /// A number that is the same for the ranks that use the same instance.
    pub(crate) fn instance(self, comm: &Communicator) -> Option<u64> {
        let runtime = comm.runtime();
        let name = match self {
            Job => runtime.job_identity.to_string(),
            Process => runtime.identity(comm.group().process(comm.rank())).to_string(),
            SharedMemory => match runtime.memory_domain() {
                Some(domain) => domain.to_string(),
                None => return Process.instance(comm),
            },
            _ => {
                let boot = read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
                let system = rustix::system::uname();
                format!("{:?} {boot} {}", system.nodename(), self.part_of_host()?)
            }
        };
        let hash = blake3::hash(format!("{self:?} {name}").as_bytes());
        Some(u64::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index])))
    }

    /// The instance that holds every CPU on which this thread may run.
    fn part_of_host(self) -> Option<String> {
        if self == Host {
            return Some(String::new());
        }
        let allowed = sched_getaffinity(None).ok()?;
        let cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        let mut parts = cpus.map(|cpu| self.part_with(cpu));
        let first = parts.next()??;
        parts.all(|part| part.as_ref() == Some(&first)).then_some(first)
    }

    fn part_with(self, cpu: usize) -> Option<String> {
        let directory = format!("/sys/devices/system/cpu/cpu{cpu}");
        let cache = |level: &str| {
            let file = |index: u32, name| read(&format!("{directory}/cache/index{index}/{name}"));
            let mut levels = (0..).map_while(|index| Some((index, file(index, "level")?)));
            let holds_data = |index| file(index, "type").is_some_and(|kind| kind != "Instruction");
            let (index, _) = levels.find(|(index, found)| found == level && holds_data(*index))?;
            file(index, "shared_cpu_list")
        };
        match self {
            Package => read(&format!("{directory}/topology/physical_package_id")),
            NumaNode => {
                let entries = fs::read_dir(&directory).ok()?.flatten();
                let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
                // A kernel without NUMA has one node, and no link to it.
                Some(names.find(|name| name.starts_with("node")).unwrap_or_default())
            }
            L3Cache => cache("3"),
            L2Cache => cache("2"),
            L1Cache => cache("1"),
            Core => read(&format!("{directory}/topology/thread_siblings_list")),
            _ => Some(cpu.to_string()),
        }
    }
}

fn read(path: &str) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().into())
}

/// The resource that the hints of a guided split name, if it is known. With `sets` they may name a
/// process set instead, as for `MPI_COMM_TYPE_RESOURCE_GUIDED`.
pub fn guiding_resource(hints: &Info, sets: bool) -> Result<Option<Resource>> {
    let find = |known: &[Resource], name: &str| {
        let is_it = |other: &&str| other.eq_ignore_ascii_case(name);
        known.iter().copied().find(|resource| resource.names().iter().any(is_it))
    };
    match (hints.get(HARDWARE_KEY), hints.get(SET_KEY).filter(|_| sets)) {
        (None, None) => Ok(None),
        (None, Some(set)) => Ok(find(&[Job, Process], set)),
        (Some(name), None) => {
            let name = name.strip_prefix(PREFIX).unwrap_or(name);
            Ok(find(&[SharedMemory], name).or(find(&Resource::HARDWARE, name)))
        }
        (Some(_), Some(_)) => {
            let message =
                format_args!("the hints have {HARDWARE_KEY} and {SET_KEY}; give only one");
            Err(Error::new(ErrorClass::Arg, message))
        }
    }
}

/// Records what an unguided split went by.
pub fn name_resource(hints: &mut Info, resource: Resource) {
    hints.set(HARDWARE_KEY, resource.uri());
}

/// `MPI_Get_hw_resource_info`: for each kind of hardware, whether this thread uses just one.
pub fn hardware_info() -> Info {
    Resource::HARDWARE.map(|kind| (kind.uri(), kind.part_of_host().is_some())).into_iter().collect()
}
