//! Whether a job can never go on. It does no I/O.
//!
//! Sightings are not taken at one instant, and a rank that was woken may not have run yet. So one
//! roll of them proves nothing. Proof is that after every rank has been seen stuck, each has looked
//! again at all that could end its wait, and that none has done anything in the meantime.

use super::record::{Hope, Link, Phase, Sighting};

/// Goes on from "rank 3", with why that rank may go on by itself. `None` if it cannot.
pub fn why_not_stuck(rank: &Sighting) -> Option<&'static str> {
    let Sighting { account, threads, .. } = rank;
    Some(match (rank.identity.phase, account.hope) {
        (Phase::Exited, _) => return None,
        (Phase::Unknown, _) => "was not seen",
        _ if threads.is_stopped => "is stopped",
        (Phase::Outside | Phase::Starting, _) => "is still starting",
        (Phase::Finalized, _) => "has finalized, and is still running",
        _ if account.waits.is_empty() => "is not blocked",
        _ if rank.pulse.epoch != account.epoch => "has only just begun to wait",
        (_, Some(Hope::Transfer)) => "has a transfer under way",
        (_, Some(Hope::Timer)) => "waits for a limited time",
        (_, Some(Hope::Task)) => "is working on a nonblocking operation",
        (_, Some(Hope::Futures)) => "has futures that wait",
        (_, Some(Hope::OpenPort)) => "has an open port",
        (_, Some(Hope::OtherJob)) => "is connected to another job",
        (_, Some(Hope::GeneralisedRequest)) => "has a generalised request that is not complete",
        (_, Some(Hope::Untold)) => "has more to say than its page holds",
        _ if threads.lively as usize > account.waits.len() => "has other threads that may call MPI",
        _ if threads.for_progress > account.has_progress_thread.into() => "has an endpoint besides",
        _ => return None,
    })
}

/// Why the job may go on, as far as one roll of its ranks can tell.
pub(super) fn hope(roll: &[Sighting]) -> Option<String> {
    let of_rank =
        |rank: &Sighting| Some(format!("rank {} {}", rank.identity.rank, why_not_stuck(rank)?));
    let in_flight = |rank: &Sighting| {
        let own = rank.identity.rank;
        let link = rank.account.links.iter().find(|link| !is_settled(roll, own, link))?;
        Some(format!("something is in flight between ranks {own} and {}", link.rank))
    };
    let is_over = roll.iter().all(|rank| rank.identity.phase == Phase::Exited);
    let over = is_over.then(|| "every rank has exited".to_owned());
    roll.iter().find_map(of_rank).or_else(|| roll.iter().find_map(in_flight)).or(over)
}

/// A link to a rank that has exited is about to report that.
fn is_settled(roll: &[Sighting], own: u32, link: &Link) -> bool {
    let peer = roll.get(link.rank as usize).filter(|peer| peer.identity.phase != Phase::Exited);
    peer.is_some_and(|peer| {
        let links = &peer.account.links;
        let back = links.binary_search_by_key(&own, |back| back.rank).map(|index| &links[index]);
        back.map_or((0, 0), |back| (back.received, back.sent)) == (link.sent, link.received)
    })
}

fn living(roll: &[Sighting]) -> impl Iterator<Item = &Sighting> {
    roll.iter().filter(|rank| rank.identity.phase != Phase::Exited)
}

/// For how many milliseconds no rank has done anything, if all are stuck.
fn stillness(roll: &[Sighting]) -> u64 {
    living(roll).map(|rank| rank.age(rank.account.at)).min().unwrap_or(0)
}

/// Whether every rank has looked around since the last one came to a halt. It trusts that the
/// sightings are of about one moment, which is enough for a report and not for ending a job.
pub(super) fn has_settled(roll: &[Sighting]) -> bool {
    let stillness = stillness(roll);
    living(roll).all(|rank| rank.age(rank.pulse.at) <= stillness)
}

/// What successive rolls have shown. Each must be begun after the one before it is complete.
#[derive(Default)]
pub struct Standstill {
    /// Of the living ranks, when all were first seen stuck.
    epochs: Vec<(u32, u64, u64)>,
    /// In the roll after that.
    looks: Option<Vec<u64>>,
}

impl Standstill {
    /// Takes the next roll. If the job is proved stuck, gives the milliseconds for which it has been.
    pub fn observe(&mut self, roll: &[Sighting]) -> Option<u64> {
        if hope(roll).is_some() {
            *self = Self::default();
            return None;
        }
        let epochs: Vec<_> =
            living(roll).map(|rank| (rank.pid, rank.account.epoch, rank.threads.parked)).collect();
        if epochs != self.epochs {
            *self = Self { epochs, looks: None };
            return None;
        }
        let looks = || living(roll).map(|rank| rank.pulse.looks);
        let earlier = self.looks.get_or_insert_with(|| looks().collect());
        // The first look that is counted may have begun too early.
        let have_looked = looks().zip(&*earlier).all(|(now, &then)| now.saturating_sub(then) >= 2);
        have_looked.then(|| stillness(roll))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::record::Wait;

    /// Two ranks that have exchanged something, and have each looked so many times.
    fn stuck(looks: [u64; 2]) -> Vec<Sighting> {
        let rank = |rank: u32| {
            let mut seen = Sighting::without_page(rank, "", Phase::Running);
            let (sent, received) = (u64::from(rank) + 5, 6 - u64::from(rank));
            seen.account.links = vec![Link { rank: 1 - rank, sent, received }];
            seen.account.waits = vec![Wait::default()];
            (seen.threads.lively, seen.pulse.looks) = (1, looks[rank as usize]);
            seen
        };
        vec![rank(0), rank(1)]
    }

    fn is_proved(rolls: impl IntoIterator<Item = Vec<Sighting>>) -> bool {
        let mut standstill = Standstill::default();
        rolls.into_iter().any(|roll| standstill.observe(&roll).is_some())
    }

    #[test]
    fn proof_needs_a_fresh_look_by_every_rank_after_all_were_seen_stuck() {
        assert!(is_proved([[0, 0], [0, 0], [2, 2]].map(stuck)));
        assert!(!is_proved([[0, 0], [9, 9]].map(stuck)));
        assert!(!is_proved([[0, 0], [9, 9], [10, 10]].map(stuck)));
        assert!(!is_proved((0..100).map(|looks| stuck([looks, 7]))), "a rank that does not run");
    }

    #[test]
    fn any_sign_of_life_spoils_the_proof() {
        let signs: [fn(&mut Sighting); 9] = [
            |rank| rank.account.links[0].sent += 1,
            |rank| rank.account.links.clear(),
            |rank| (rank.account.epoch, rank.pulse.epoch) = (rank.pulse.looks, rank.pulse.looks),
            |rank| rank.account.hope = Some(Hope::OpenPort),
            |rank| rank.threads.lively = 2,
            |rank| rank.threads.parked = rank.pulse.looks,
            |rank| rank.threads.for_progress = 1,
            |rank| rank.threads.is_stopped = true,
            |rank| rank.identity.phase = Phase::Exited,
        ];
        for (index, sign) in signs.into_iter().enumerate() {
            let mut rolls: Vec<_> = (0..10).map(|looks| stuck([2 * looks; 2])).collect();
            assert!(is_proved(rolls.clone()));
            rolls.iter_mut().for_each(|roll| sign(&mut roll[1]));
            assert!(!is_proved(rolls), "sign {index}");
        }
    }
}
