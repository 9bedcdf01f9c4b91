//! Reads the pages of this host's ranks.

use std::collections::{HashMap, VecDeque};

use weft::status::reader::{self, Task};
use weft::status::record::Phase;
use weft::status::{Sighting, why_not_stuck};

use super::NAME;
use super::rank::Rank;
use crate::run::hosts;

#[derive(Default)]
pub struct Surveyor {
    /// By rank, the process that was last found to be it.
    found: HashMap<u32, reader::Rank>,
    /// By parent. It is read at most once in a survey, and only for a rank that is a wrapper.
    children: Option<HashMap<u32, Vec<u32>>>,
}

impl Surveyor {
    /// With `only_if_stuck`, it stops at the first rank that may go on, and gives nothing.
    pub fn survey(&mut self, ranks: &[Rank], only_if_stuck: bool) -> Vec<Sighting> {
        let sight = |rank| {
            Some(self.sight(rank)).filter(|it| !only_if_stuck || why_not_stuck(it).is_none())
        };
        let sightings: Option<_> = ranks.iter().map(sight).collect();
        self.children = None;
        sightings.unwrap_or_default()
    }

    fn sight(&mut self, rank: &Rank) -> Sighting {
        let known = self.found.get(&rank.number).and_then(reader::Rank::sight);
        let pid = rank.pid.map(|pid| pid.as_raw_pid() as u32);
        known.or_else(|| self.search(rank.number, pid?)).unwrap_or_else(|| {
            let phase = if rank.is_gone() { Phase::Exited } else { Phase::Outside };
            let unseen = Sighting::without_page(rank.number, &hosts::own_name(), phase);
            Sighting { pid: pid.unwrap_or(0), ..unseen }
        })
    }

    /// Looks at the process that was started, and then at its descendants.
    fn search(&mut self, number: u32, started: u32) -> Option<Sighting> {
        let mut queue = VecDeque::from([started]);
        while let Some(pid) = queue.pop_front() {
            if let Some(process) = reader::Rank::of(pid) {
                let Some(seen) = process.sight().filter(|it| it.identity.rank == number) else {
                    continue;
                };
                self.found.insert(number, process);
                return Some(seen);
            }
            queue.extend(
                self.children.get_or_insert_with(children).remove(&pid).unwrap_or_default(),
            );
        }
        None
    }
}

/// Another agent's descendants are another job.
fn children() -> HashMap<u32, Vec<u32>> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    for pid in reader::processes() {
        if let Some(task) = Task::of(pid).filter(|task| task.name != NAME) {
            children.entry(task.parent).or_default().push(pid);
        }
    }
    children
}
