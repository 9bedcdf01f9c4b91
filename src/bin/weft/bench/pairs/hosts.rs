//! Picks the rank that stands for each host, and a name that no other host has.

use std::collections::{BTreeMap, BTreeSet};

use crate::bench::site::Site;

/// The first rank of each host, or with `each_rank` all of them, and their names.
pub fn choose(mut sites: Vec<Site>, each_rank: bool) -> (Vec<Site>, Vec<String>) {
    let mut seen = BTreeSet::new();
    sites.retain(|site| each_rank || seen.insert(site.host_identity()));
    let name = |site: &Site| match each_rank {
        true => format!("{}/{}", site.placement.host, site.placement.rank),
        false => site.placement.host.clone(),
    };
    let names = tell_apart(sites.iter().map(name));
    (sites, names)
}

/// Containers and cloned machines may share a name.
fn tell_apart(names: impl Iterator<Item = String>) -> Vec<String> {
    let (mut taken, mut counts) = (BTreeSet::new(), BTreeMap::<String, usize>::new());
    let unique = |name: String| {
        let name = name.replace(char::is_control, "?");
        let mut candidate = name.clone();
        while !taken.insert(candidate.clone()) {
            let count = counts.entry(name.clone()).or_insert(1);
            *count += 1;
            candidate = format!("{name}#{count}");
        }
        candidate
    };
    names.map(unique).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_rank_stands_for_its_host() {
        let site = |(host, rank): (&str, u32)| {
            let mut site = Site::here(rank);
            site.placement.host = host.to_owned();
            site
        };
        let sites = ["b", "b", "a", "b", "c", "a"].into_iter().zip(0..).map(site).collect();
        let (sites, names) = choose(sites, false);
        assert_eq!(names, ["b", "a", "c"]);
        assert_eq!(Vec::from_iter(sites.iter().map(|site| site.placement.rank)), [0, 2, 4]);
    }

    #[test]
    fn names_are_distinct_and_printable() {
        let names = tell_apart(["a", "a#2", "a", "a", "b\n"].map(String::from).into_iter());
        assert_eq!(names, ["a", "a#2", "a#3", "a#4", "b?"]);
    }
}
