//! The lock of a rank's memory, for origins that claim it by message. It is granted in order.

use std::collections::VecDeque;

use super::Route;
use crate::mpi::rma::wire::Claim;

#[derive(Default)]
pub struct Lock {
    holders: u32,
    exclusive: bool,
    waiting: VecDeque<(Route, Claim)>,
}

impl Lock {
    /// Returns false if the claim is refused. Otherwise it waits for [`next`](Self::next).
    pub fn claim(&mut self, route: Route, claim: Claim) -> bool {
        let taken = claim != Claim::SharedAtOnce || (self.waiting.is_empty() && self.admits(claim));
        self.waiting.extend(taken.then_some((route, claim)));
        taken
    }

    pub fn release(&mut self) {
        self.holders = self.holders.saturating_sub(1);
    }

    /// Grants the oldest claim, if it can be.
    pub fn next(&mut self) -> Option<Route> {
        let &(route, claim) = self.waiting.front().filter(|(_, claim)| self.admits(*claim))?;
        self.waiting.pop_front();
        (self.holders, self.exclusive) = (self.holders + 1, claim == Claim::Exclusive);
        Some(route)
    }

    fn admits(&self, claim: Claim) -> bool {
        self.holders == 0 || !(self.exclusive || claim == Claim::Exclusive)
    }
}
