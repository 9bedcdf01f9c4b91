//! The CPUs of each rank of one host, under `--bind-to` and `--map-by`.

use std::collections::BTreeSet;

use super::link::{Binding, Level};
use super::topology::Topology;

/// The CPUs of each rank, or `None` if they are not bound.
pub fn shares(binding: Binding, ranks: usize, topology: &Topology) -> Option<Vec<Vec<usize>>> {
    let mut shares = match (binding.level, binding.cores_each) {
        (Some(Level::Host), _) => return None,
        (None, None) => topology.divide(ranks)?,
        (Some(level @ (Level::Numa | Level::Socket)), _) => {
            let domains = topology.groups(level);
            let widen = |share: Vec<usize>| {
                let first = domains.iter().find(|domain| domain.contains(&share[0]));
                first.cloned().unwrap_or(share)
            };
            let narrow = topology.divide(ranks).unwrap_or_else(|| in_turn(&domains, ranks, 1));
            narrow.into_iter().map(widen).collect()
        }
        (level, each) => {
            let mut units = topology.groups(level.unwrap_or(Level::Core));
            let each = each.unwrap_or(1) as usize;
            if let Some(level) = binding.spread_over.filter(|_| each <= units.len()) {
                let runs = units.chunks_exact(each).map(<[_]>::concat).collect();
                units = interleave(runs, &topology.groups(level));
                return Some(in_turn(&units, ranks, 1)).filter(|shares| !shares.is_empty());
            }
            in_turn(&units, ranks, each)
        }
    };
    if let Some(level) = binding.spread_over {
        shares = interleave(shares, &topology.groups(level));
    }
    Some(shares).filter(|shares| !shares.is_empty())
}

/// Gives each rank the next `each` units, starting over when they run out.
fn in_turn(units: &[Vec<usize>], ranks: usize, each: usize) -> Vec<Vec<usize>> {
    let mut supply = units.iter().cycle();
    let share = |_| {
        let cpus: BTreeSet<usize> =
            supply.by_ref().take(each.min(units.len())).flatten().copied().collect();
        cpus.into_iter().collect()
    };
    (0..if units.is_empty() { 0 } else { ranks }).map(share).collect()
}

/// Reorders shares so that neighbours are in different domains.
fn interleave(mut shares: Vec<Vec<usize>>, domains: &[Vec<usize>]) -> Vec<Vec<usize>> {
    let mut seen = vec![0; domains.len().max(1)];
    shares.sort_by_cached_key(|share| {
        let domain = domains.iter().position(|cpus| cpus.contains(&share[0])).unwrap_or(0);
        seen[domain] += 1;
        (seen[domain], domain)
    });
    shares
}
