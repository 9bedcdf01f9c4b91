//! Who waits for whom. All ranks here are the job's own numbers.

use std::collections::HashMap;
use std::rc::Rc;

use super::record::{Comm, Kind, Need, Sighting, Tally, Wait};

/// The search for a cycle follows this many of the ranks that one waits for.
const MOST_FOLLOWED: usize = 64;

/// In ascending order. Thousands may wait for the same thousands, so it is shared.
pub type Ranks = Rc<[u32]>;

pub struct Waits<'a> {
    roll: &'a [Sighting],
    /// By communicator, tag and call.
    collectives: HashMap<(u64, u32, &'a str), Strays>,
}

/// The members that hold up a collective.
#[derive(Clone)]
struct Strays {
    /// They have not begun it, or have begun another in its place.
    missing: Ranks,
    /// They have begun it and nothing later, and are not waiting in it.
    silent: Ranks,
}

impl<'a> Waits<'a> {
    pub fn new(roll: &'a [Sighting]) -> Self {
        Self { roll, collectives: HashMap::new() }
    }

    /// The ranks that a call waits for. A wildcard names none.
    pub fn awaited(&mut self, own: u32, wait: &'a Wait) -> Ranks {
        let mut each: Vec<Ranks> =
            wait.needs.iter().map(|need| self.needed(own, &wait.call.call, need)).collect();
        match each.len() {
            1 => each.remove(0),
            _ => sorted(each.iter().flat_map(|ranks| ranks.iter().copied())),
        }
    }

    fn needed(&mut self, own: u32, call: &'a str, need: &'a Need) -> Ranks {
        let size = self.roll.len() as u32;
        let peers = need.peers.iter().filter_map(|&peer| need.comm.member(peer));
        let direct = sorted(peers.filter(|&rank| rank < size));
        let choices = match (need.kind, need.tag) {
            (Kind::Collective, Some(tag)) if need.comm.identity != 0 => {
                let Strays { missing, silent } = self.strays(&need.comm, tag, call);
                [missing, direct, silent]
            }
            (Kind::SharedLock | Kind::ExclusiveLock, _) => {
                let (holders, claimants) = self.rivals(own, need);
                [holders, claimants, direct]
            }
            _ => return direct,
        };
        choices.into_iter().find(|ranks| !ranks.is_empty()).unwrap_or_default()
    }

    fn members(&self, comm: &'a Comm) -> impl Iterator<Item = &'a Sighting> + use<'a> {
        let roll = self.roll;
        comm.members_below(roll.len() as u32).map(move |rank| &roll[rank as usize])
    }

    fn strays(&mut self, comm: &'a Comm, tag: u32, call: &'a str) -> Strays {
        let members = self.members(comm);
        let find = || {
            let (mut missing, mut silent) = (Vec::new(), Vec::new());
            let is_it = |need: &Need| {
                (need.kind, need.comm.identity, need.tag)
                    == (Kind::Collective, comm.identity, Some(tag))
            };
            for member in members {
                let rank = member.identity.rank;
                let its_wait = member.waits().iter().find(|wait| wait.needs.iter().any(is_it));
                // Only a blocking collective, whose tag is its number, goes by the call's name.
                let is_other = |wait: &Wait| tag >> 29 == 0 && wait.call.call != call;
                match (member.tally(comm).and_then(|tally| tally.begun_since(tag)), its_wait) {
                    (_, Some(wait)) if is_other(wait) => missing.push(rank),
                    (_, Some(_)) | (Some(2..), _) => {}
                    // No rank leaves the check that precedes a collective until all are in it.
                    (None, None) if tag >> 29 == 3 => missing.push(rank),
                    (Some(0), _) => missing.push(rank),
                    (Some(1) | None, None) => silent.push(rank),
                }
            }
            Strays { missing: sorted(missing), silent: sorted(silent) }
        };
        self.collectives.entry((comm.identity, tag, call)).or_insert_with(find).clone()
    }

    /// Those who hold a lock that conflicts, and those whose claim to one goes first.
    fn rivals(&self, own: u32, need: &'a Need) -> (Ranks, Ranks) {
        let (target, is_shared) =
            (need.peers.first().copied().unwrap_or(0), need.kind == Kind::SharedLock);
        let conflicts = |&lock: &u32| {
            lock == Tally::lock(target, true)
                || !is_shared && [Tally::lock(target, false), Tally::ALL_LOCKS].contains(&lock)
        };
        let goes_first = |other: &Need| {
            (other.kind, other.comm.identity, &other.peers)
                == (Kind::ExclusiveLock, need.comm.identity, &need.peers)
        };
        let select = |is_rival: &dyn Fn(&Sighting) -> bool| {
            let rivals = self.members(&need.comm).filter(|member| is_rival(member));
            sorted(rivals.map(|member| member.identity.rank).filter(|&rank| rank != own))
        };
        (
            select(&|it| it.tally(&need.comm).is_some_and(|it| it.locks.iter().any(conflicts))),
            select(&|it| is_shared && it.waits().iter().flat_map(|it| &it.needs).any(goes_first)),
        )
    }
}

fn sorted(ranks: impl IntoIterator<Item = u32>) -> Ranks {
    let mut ranks: Vec<u32> = ranks.into_iter().collect();
    ranks.sort_unstable();
    ranks.dedup();
    ranks.into()
}

/// Ranks of which each waits for the next, and the last for the first, which is the lowest.
/// `awaited` is by rank.
pub fn cycle(awaited: &[Ranks]) -> Vec<u32> {
    let next = |rank: u32| &awaited[rank as usize];
    // Each rank's place on the path, for as long as it is on it.
    let mut places: Vec<Option<usize>> = vec![None; awaited.len()];
    let mut followed = vec![0; awaited.len()];
    for start in 0..awaited.len() as u32 {
        let mut path = vec![start];
        while let Some(&rank) = path.last() {
            places[rank as usize] = Some(path.len() - 1);
            let candidates = &next(rank)[..next(rank).len().min(MOST_FOLLOWED)];
            // Closing the circle as late on the path as possible keeps it short.
            if let Some(place) = candidates.iter().filter_map(|&it| places[it as usize]).max() {
                let mut cycle = path.split_off(place);
                let lowest = (0..cycle.len()).min_by_key(|&index| cycle[index]).unwrap_or(0);
                cycle.rotate_left(lowest);
                return cycle;
            }
            match candidates.get(followed[rank as usize]) {
                Some(&onward) => {
                    followed[rank as usize] += 1;
                    path.push(onward);
                }
                None => {
                    places[rank as usize] = None;
                    path.pop();
                }
            }
        }
    }
    Vec::new()
}
