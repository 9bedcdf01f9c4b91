//! Finds out which ranks have data in which of the next windows.

use std::ops::Range;

use super::pattern::Pattern;
use crate::mpi::Result;
use crate::mpi::io::access::Pass;
use crate::mpi::io::team::Team;

/// An aggregator's windows in one round: a bit for each.
const WINDOWS: u64 = u64::BITS as u64;

pub struct Round<'a> {
    pub pass: &'a Pass<'a>,
    pub team: Team<'a>,
    /// The bytes of a window.
    pub width: u64,
    /// This rank's data, in order.
    pub shares: Vec<Share>,
    /// The windows that this rank aggregates, in order, each with the ranks that have data in it.
    pub duties: Vec<(u64, Vec<u32>)>,
    /// The first later window that any rank has data in, and this rank's first position left.
    pub next: Option<(u64, u64)>,
}

/// A rank's data in one window.
pub struct Share {
    pub window: u64,
    pub aggregator: u32,
    positions: Range<u64>,
    /// Where it is in the buffer.
    pub bytes: Range<u64>,
}

impl<'a> Round<'a> {
    /// Collective. The round includes `window`, and this rank's data from `position` on.
    pub async fn plan(
        pass: &'a Pass<'a>,
        team: Team<'a>,
        window: u64,
        mut position: u64,
    ) -> Result<Self> {
        let (width, count, Range { start, end }) =
            (pass.hints.window(), pass.hints.aggregators, pass.positions.clone());
        let aggregators = &pass.file.hosts.candidates[..count as usize];
        // The windows of one stripe have one aggregator. Their number divides `WINDOWS`.
        let group = (pass.hints.stripe / width).max(1);
        let first = window - window % (count * group);
        let (mut shares, mut masks) = (Vec::new(), vec![0_u64; team.comm.size() as usize]);
        let later = loop {
            let Some(offset) = pass.view.offset(position).filter(|_| position < end) else {
                break u64::MAX;
            };
            let window = offset / width;
            if window - first >= count * WINDOWS {
                break window;
            }
            let most = end.min(position + width);
            let positions = position..pass.view.first_from((window + 1) * width, position..most);
            let aggregator = aggregators[(window / group % count) as usize];
            masks[aggregator as usize] |=
                1 << ((window - first) / (count * group) * group + window % group);
            position = positions.end;
            let bytes = positions.start - start..positions.end - start;
            shares.push(Share { window, aggregator, positions, bytes });
        };

        let heard = team.trade(masks.into_iter().map(|mask| [mask, later]).collect()).await?;
        let later = heard.iter().map(|[_, later]| *later).min().filter(|&later| later != u64::MAX);
        let duty = |index: u64, bit: u64| {
            let has_data = |rank: &u32| heard[*rank as usize][0] >> bit & 1 != 0;
            let ranks: Vec<u32> = (0..team.comm.size()).filter(has_data).collect();
            (!ranks.is_empty())
                .then_some((first + (bit / group * count + index) * group + bit % group, ranks))
        };
        let duties = match aggregators.iter().position(|&rank| rank == team.comm.rank()) {
            Some(index) => (0..WINDOWS).filter_map(|bit| duty(index as u64, bit)).collect(),
            None => Vec::new(),
        };
        Ok(Self { pass, team, width, shares, duties, next: later.map(|later| (later, position)) })
    }

    pub fn rank(&self) -> u32 {
        self.team.comm.rank()
    }

    /// The shares that other ranks aggregate.
    pub fn foreign_shares(&self) -> impl Iterator<Item = &Share> {
        self.shares.iter().filter(|share| share.aggregator != self.rank())
    }

    /// This rank's share of a window that it has data in.
    pub fn share_of(&self, window: u64) -> &Share {
        &self.shares[self.shares.partition_point(|share| share.window < window)]
    }

    pub fn pattern(&self, share: &Share) -> Pattern {
        let start = share.window * self.width;
        let extents = self.pass.view.extents(share.positions.clone());
        extents.map(|extent| (extent.offset - start, extent.len)).collect()
    }

    /// The bytes that a rank may have under way in one role.
    pub fn allowance(&self) -> u64 {
        (self.pass.hints.buffer / 4).max(1)
    }
}
