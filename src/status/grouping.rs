//! Puts ranks that do the same thing on one line, also where each does it to its own neighbour.

use std::collections::{BTreeMap, HashMap};

use super::lists::span;

/// Fewer ranks than this are clearer with their peers' own numbers.
const FEWEST_RELATIVE: usize = 3;
/// Ranks whose lines differ only in their values get at most this many, as do the parts of a grid.
const MOST_VARIANTS: usize = 9;

/// A piece of one rank's line.
#[derive(Clone)]
pub enum Part {
    Text(String),
    /// Ranks that differ in this may still share a line.
    Value {
        exact: String,
        /// The same in terms of the rank's own number.
        relative: Option<String>,
        /// For a line on which it differs.
        vague: &'static str,
    },
    /// In milliseconds.
    Time(u64),
}

/// Ranks, and what they do.
pub struct Group {
    pub ranks: Vec<u32>,
    pub text: String,
}

/// A rank and its line.
type Member<'a> = (u32, &'a [Part]);

impl Part {
    fn forms(&self) -> Option<(&str, Option<&str>)> {
        let Self::Value { exact, relative, .. } = self else { return None };
        Some((exact, relative.as_deref()))
    }
}

/// In order of their first ranks. A rank has a line for each of its threads that waits.
pub fn group(lines: &[(u32, Vec<Part>)]) -> Vec<Group> {
    let mut shapes: BTreeMap<Vec<&str>, Vec<Member>> = BTreeMap::new();
    for (rank, parts) in lines {
        let shape = parts.iter().map(|part| match part {
            Part::Text(text) => text.as_str(),
            Part::Value { vague, .. } => vague,
            Part::Time(_) => "\0",
        });
        shapes.entry(shape.collect()).or_default().push((*rank, parts));
    }
    let variants = shapes.into_values().flat_map(variants);
    let mut groups: Vec<Group> = variants.map(|members| describe(&members)).collect();
    groups.sort_by_key(|group| group.ranks[0]);
    groups
}

/// Divides lines of one shape by their values, each taken in whichever form more ranks share.
fn variants(members: Vec<Member<'_>>) -> Vec<Vec<Member<'_>>> {
    fn values(parts: &[Part]) -> impl Iterator<Item = (usize, (&str, Option<&str>))> {
        // A value that is left out when it differs divides nothing.
        let divides = |part: &&Part| !matches!(part, Part::Value { vague: "", .. });
        parts.iter().filter(divides).filter_map(Part::forms).enumerate()
    }
    let mut counts: HashMap<(usize, &str), usize> = HashMap::new();
    for (place, (exact, relative)) in members.iter().flat_map(|(_, parts)| values(parts)) {
        relative
            .into_iter()
            .chain([exact])
            .for_each(|it| *counts.entry((place, it)).or_default() += 1);
    }
    let are_few = members.chunk_by(|one, other| one.0 == other.0).count() < FEWEST_RELATIVE;
    let mut variants: BTreeMap<Vec<&str>, Vec<Member>> = BTreeMap::new();
    for member in members {
        let key = values(member.1).map(|(place, (exact, relative))| {
            let to_beat = counts[&(place, exact)].max(FEWEST_RELATIVE - 1);
            relative
                .filter(|&relative| !are_few && counts[&(place, relative)] > to_beat)
                .unwrap_or(exact)
        });
        variants.entry(key.collect()).or_default().push(member);
    }
    let mut variants: Vec<_> = variants.into_values().collect();
    if variants.len() > MOST_VARIANTS {
        // Those that stand out keep their lines.
        variants.sort_by_key(|members| std::cmp::Reverse(members.len()));
        let usual = variants[MOST_VARIANTS - 1].len();
        let kept = variants.partition_point(|members| members.len() > usual);
        let mut rest = variants.split_off(kept).concat();
        rest.sort_by_key(|&(rank, _)| rank);
        variants.push(rest);
    }
    variants
}

fn describe(members: &[Member<'_>]) -> Group {
    let say = |(place, part): (usize, &Part)| {
        let all = || members.iter().map(|(_, parts)| &parts[place]);
        match part {
            Part::Text(text) => text.clone(),
            Part::Value { exact, relative, vague } => {
                let forms = || all().filter_map(Part::forms);
                let exact = forms().all(|it| it.0 == exact).then_some(exact.as_str());
                let relative =
                    relative.as_deref().filter(|&own| forms().all(|it| it.1 == Some(own)));
                exact.or(relative).unwrap_or(vague).to_owned()
            }
            &Part::Time(own) => {
                let times = || all().map(|part| if let &Part::Time(it) = part { it } else { own });
                span(times().fold(own, u64::min), times().fold(own, u64::max))
            }
        }
    };
    let mut ranks: Vec<u32> = members.iter().map(|&(rank, _)| rank).collect();
    ranks.dedup();
    Group { ranks, text: members[0].1.iter().enumerate().map(say).collect() }
}
