//! Divides the CPUs that the launcher may use among the ranks, along NUMA and core boundaries.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity};

use super::link::Level;

/// The hardware threads of one core.
type Core = Vec<usize>;
/// The cores of one NUMA node.
type Node = Vec<Core>;

/// The allowed CPUs. No node and no core is empty.
#[derive(Debug, PartialEq)]
pub struct Topology(Vec<Node>);

impl Topology {
    pub fn allowed_here() -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        let allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu));
        Self::read(allowed.collect(), |path| {
            fs::read_to_string(format!("/sys/devices/system/{path}")).unwrap_or_default()
        })
    }

    /// Where `sysfs` says nothing, there is one node and each CPU is a core.
    fn read(mut unplaced: BTreeSet<usize>, sysfs: impl Fn(&str) -> String) -> Self {
        let list = |path: &str| parse_list(&sysfs(path));
        let numbers = list("node/online").into_iter();
        let mut node_cpus: Vec<_> =
            numbers.map(|node| list(&format!("node/node{node}/cpulist"))).collect();
        node_cpus.push(unplaced.iter().copied().collect());
        let mut nodes = Vec::new();
        for cpus in node_cpus {
            let mut node = Node::new();
            for cpu in cpus {
                if unplaced.remove(&cpu) {
                    let mut core = list(&format!("cpu/cpu{cpu}/topology/thread_siblings_list"));
                    core.retain(|sibling| unplaced.remove(sibling));
                    core.insert(0, cpu);
                    node.push(core);
                }
            }
            nodes.push(node);
        }
        nodes.retain(|node| !node.is_empty());
        Self(nodes)
    }

    pub fn core_count(&self) -> usize {
        self.0.iter().map(Vec::len).sum()
    }

    /// The allowed CPUs of each thread, core, node or socket.
    pub fn groups(&self, level: Level) -> Vec<Vec<usize>> {
        let cores = self.0.concat();
        match level {
            Level::Thread => cores.concat().into_iter().map(|cpu| vec![cpu]).collect(),
            Level::Core => cores,
            Level::Numa => self.0.iter().map(|node| node.concat()).collect(),
            Level::Socket => {
                let mut sockets = BTreeMap::<String, Vec<usize>>::new();
                for core in cores {
                    let cpu = format!("/sys/devices/system/cpu/cpu{}", core[0]);
                    let id = fs::read_to_string(cpu + "/topology/physical_package_id");
                    sockets.entry(id.unwrap_or_default()).or_default().extend(core);
                }
                sockets.into_values().collect()
            }
            Level::Host => vec![cores.concat()],
        }
    }

    /// The CPUs of each rank, or `None` if there are more ranks than CPUs.
    ///
    /// Every CPU goes to exactly one rank. A rank has whole nodes or part of one node, and whole
    /// cores or part of one core. Cores are split only when ranks outnumber them.
    pub fn divide(&self, ranks: usize) -> Option<Vec<Vec<usize>>> {
        let nodes = &self.0;
        let threads = |node: &Node| node.iter().map(Vec::len).sum::<usize>();
        if ranks > nodes.iter().map(threads).sum() {
            return None;
        }
        let mut shares: Vec<Vec<usize>> = if ranks <= nodes.len() {
            let runs = split_evenly(nodes, ranks);
            runs.map(|run| run.concat().concat()).collect()
        } else if ranks <= self.core_count() {
            share_out(nodes, ranks).map(|run| run.concat()).collect()
        } else {
            let cores = nodes.concat();
            share_out(&cores, ranks).map(<[usize]>::to_vec).collect()
        };
        shares.iter_mut().for_each(|cpus| cpus.sort_unstable());
        Some(shares)
    }
}

/// Cuts `groups` into `parts` runs, at least one from each group, keeping the smallest run large.
fn share_out<T>(groups: &[Vec<T>], parts: usize) -> impl Iterator<Item = &[T]> {
    let mut counts = vec![1; groups.len()];
    for _ in groups.len()..parts {
        // Compares the items for each run after one more cut, without dividing.
        let roomier = |&a: &usize, &b: &usize| {
            (groups[b].len() * (counts[a] + 1)).cmp(&(groups[a].len() * (counts[b] + 1)))
        };
        if let Some(roomiest) = (0..groups.len()).min_by(roomier) {
            counts[roomiest] += 1;
        }
    }
    let groups = groups.iter().zip(counts);
    groups.flat_map(|(group, count)| split_evenly(group, count))
}

fn split_evenly<T>(items: &[T], parts: usize) -> impl Iterator<Item = &[T]> {
    let start = move |part: usize| (part * items.len()).div_ceil(parts);
    (0..parts).map(move |part| &items[start(part)..start(part + 1)])
}

/// Reads the kernel's notation, such as `0-3,8`.
fn parse_list(text: &str) -> Vec<usize> {
    let range = |item: &str| {
        let (first, last) = item.split_once('-').unwrap_or((item, item));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

/// Writes ascending numbers in the kernel's notation.
pub fn format_list(cpus: &[usize]) -> String {
    let runs = cpus.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    /// Two nodes of four cores, where CPU n and CPU n + 8 share a core.
    fn two_sockets(mask: &str) -> Topology {
        Topology::read(parse_list(mask).into_iter().collect(), |path| match path {
            "node/online" => "0-2\n".into(),
            "node/node0/cpulist" => "0-3,8-11\n".into(),
            "node/node1/cpulist" => "4-7,12-15\n".into(),
            "node/node2/cpulist" => "\n".into(),
            _ => {
                let cpu: usize = path[7..].split('/').next().unwrap().parse().unwrap();
                format!("{},{}\n", cpu % 8, cpu % 8 + 8)
            }
        })
    }

    fn shares(topology: &Topology, ranks: usize) -> String {
        let shares = topology.divide(ranks).unwrap();
        let lists: Vec<_> = shares.iter().map(|cpus| format_list(cpus)).collect();
        lists.join(" ")
    }

    #[test]
    fn nodes_then_cores_then_threads_are_divided() {
        let machine = two_sockets("0-15");
        assert_eq!(machine.core_count(), 8);
        assert_eq!(shares(&machine, 1), "0-15");
        assert_eq!(shares(&machine, 2), "0-3,8-11 4-7,12-15");
        assert_eq!(shares(&machine, 3), "0-1,8-9 2-3,10-11 4-7,12-15");
        assert_eq!(shares(&machine, 8), "0,8 1,9 2,10 3,11 4,12 5,13 6,14 7,15");
        assert_eq!(shares(&machine, 9), "0 8 1,9 2,10 3,11 4,12 5,13 6,14 7,15");
        assert_eq!(machine.divide(17), None);
    }

    #[test]
    fn only_the_inherited_mask_is_divided() {
        assert_eq!(shares(&two_sockets("3-7,12"), 3), "3 4-5,12 6-7");
        assert_eq!(shares(&two_sockets("1,9"), 2), "1 9");
    }

    #[test]
    fn without_sysfs_each_cpu_is_a_core() {
        let machine = Topology::read([2, 3, 5].into(), |_| String::new());
        assert_eq!(machine, Topology(vec![vec![vec![2], vec![3], vec![5]]]));
    }

    proptest! {
        #![proptest_config(crate::seeded::cases(256))]

        #[test]
        fn shares_cover_the_mask_and_respect_boundaries(
            shape in vec(vec(1..5usize, 1..7), 1..5),
            pick: prop::sample::Index,
        ) {
            let mut numbers = 0..;
            let nodes: Vec<Node> = shape
                .iter()
                .map(|node| node.iter().map(|&n| numbers.by_ref().take(n).collect()).collect())
                .collect();
            let cores = nodes.concat();
            let cpus = cores.concat();
            let ranks = 1 + pick.index(cpus.len());
            let shares = Topology(nodes.clone()).divide(ranks).unwrap();

            prop_assert_eq!(shares.len(), ranks);
            prop_assert_eq!(shares.concat(), cpus);
            let within = |a: &[usize], b: &[usize]| a.iter().all(|cpu| b.contains(cpu));
            for share in &shares {
                prop_assert!(!share.is_empty());
                let touched = |group: &Vec<usize>| group.iter().any(|cpu| share.contains(cpu));
                for node in nodes.iter().map(|node| node.concat()).filter(touched) {
                    prop_assert!(within(&node, share) || within(share, &node));
                }
                for core in cores.iter().filter(|core| touched(core)) {
                    prop_assert!(within(core, share) || ranks > cores.len() && within(share, core));
                }
            }
        }
    }
}
