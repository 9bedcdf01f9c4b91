//! How much memory is left, and which sizes fit in it.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde::{Deserialize, Serialize};

use crate::output;

/// What a rank needs beside its messages: samples, rings and the program.
const OVERHEAD: u64 = 32 << 20;

/// Memory that can be had without swapping or being killed.
#[derive(Debug, PartialEq, PartialOrd, Eq, Ord, Serialize, Deserialize)]
pub struct Room {
    bytes: u64,
    limited_by_cgroup: bool,
}

/// Where one version of cgroups keeps a group's limits, its use, and how much of that is cache.
struct Hierarchy {
    controller: &'static str,
    mount: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    cache: [&'static str; 2],
}

const HIERARCHIES: [Hierarchy; 2] = [
    Hierarchy {
        controller: "",
        mount: "/sys/fs/cgroup",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cache: ["active_file", "inactive_file"],
    },
    Hierarchy {
        controller: "memory",
        mount: "/sys/fs/cgroup/memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cache: ["total_active_file", "total_inactive_file"],
    },
];

impl Room {
    pub fn here() -> Self {
        Self::read(&|path| fs::read_to_string(path).unwrap_or_default())
    }

    fn read(file: &dyn Fn(&Path) -> String) -> Self {
        let host = field(&file(Path::new("/proc/meminfo")), "MemAvailable:");
        let host = host.map_or(u64::MAX, |kibibytes| kibibytes << 10);
        let membership = file(Path::new("/proc/self/cgroup"));
        let cgroup = HIERARCHIES.iter().filter_map(|one| one.room(&membership, file)).min();
        let bytes = host.min(cgroup.unwrap_or(u64::MAX));
        Self { bytes, limited_by_cgroup: bytes < host }
    }

    /// Fails unless `ranks` that share this room can each hold the `bytes` that `size` takes.
    pub fn check(&self, size: u64, bytes: u64, ranks: u64, host: &str) -> Result<()> {
        let needed = bytes.saturating_add(OVERHEAD).saturating_mul(ranks);
        ensure!(
            needed <= self.bytes,
            "size {} needs {} of memory on {host}, which has {} available{}",
            output::size(size),
            HumanBytes(needed),
            HumanBytes(self.bytes),
            if self.limited_by_cgroup { " under its cgroup's limit" } else { "" },
        );
        Ok(())
    }
}

impl Hierarchy {
    /// The least room in this process's group and those above it. In a container, only the last
    /// of those paths may exist.
    fn room(&self, membership: &str, file: &dyn Fn(&Path) -> String) -> Option<u64> {
        let own = membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == self.controller).then_some(path)
        })?;
        let room_in = |group: &Path| {
            let read = |name: &str| file(&Path::new(self.mount).join(group).join(name));
            let number = |name: &str| read(name).trim().parse::<u64>().ok();
            let limit = self.limits.iter().filter_map(|name| number(name)).min()?;
            let statistics = read("memory.stat");
            let cache: u64 = self.cache.iter().filter_map(|name| field(&statistics, name)).sum();
            Some(limit.saturating_sub(number(self.usage).unwrap_or(0).saturating_sub(cache)))
        };
        Path::new(own).ancestors().filter_map(room_in).min()
    }
}

/// The number after `name`, in a file with one such pair on each line.
fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn room(files: &[(&str, &str)]) -> Room {
        let meminfo = [("/proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:   8000 kB\n")];
        Room::read(&|path| {
            let found = files.iter().chain(&meminfo).find(|(name, _)| Path::new(name) == path);
            found.map_or("", |(_, text)| text).to_owned()
        })
    }

    #[test]
    fn the_tightest_group_above_counts_and_its_cache_does_not() {
        let room = room(&[
            ("/proc/self/cgroup", "0::/job/step\n"),
            ("/sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("/sys/fs/cgroup/job/memory.max", "5000\n"),
            ("/sys/fs/cgroup/job/memory.current", "3000\n"),
            ("/sys/fs/cgroup/job/memory.stat", "anon 2300\ninactive_file 500\nactive_file 200\n"),
        ]);
        assert_eq!(room, Room { bytes: 2700, limited_by_cgroup: true });
        assert!(room.check(8, 8192, 2, "a").unwrap_err().to_string().ends_with("cgroup's limit"));
    }

    #[test]
    fn a_container_sees_its_version_1_group_at_the_root() {
        let limited_to = |limit| {
            room(&[
                ("/proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/1f\n0::/\n"),
                ("/sys/fs/cgroup/memory/memory.limit_in_bytes", limit),
                ("/sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n"),
            ])
        };
        assert_eq!(limited_to("5000\n"), Room { bytes: 4000, limited_by_cgroup: true });
        let unlimited = limited_to("9223372036854771712\n");
        assert_eq!(unlimited, Room { bytes: 8000 << 10, limited_by_cgroup: false });
    }
}
