//! How groups are told to each other. A [`Process`](crate::mpi::group::Process) means something only
//! to its holder. Within a job its identity is enough, and between jobs its card goes too.

use zerocopy::IntoBytes;

use super::team::{out_of_step, words_of};
use crate::mpi::engine::runtime::Runtime;
use crate::mpi::{Group, Result};

impl Runtime {
    /// The cards of a group, as words.
    pub(super) fn introduce(&self, group: &Group) -> Result<Vec<u64>> {
        let cards = group.processes().map(|process| Ok(format!("{} ", self.card(process)?)));
        let text: String = cards.collect::<Result<_>>()?;
        Ok(words_of(&text))
    }

    /// The group with these cards or, if there are none, these identities. This process is not in it.
    pub(super) fn recognise(&self, identities: &[u64], cards: &[u64]) -> Result<Group> {
        let members: Option<Vec<_>> = if cards.is_empty() {
            identities.iter().map(|&identity| self.own_process(identity)).collect()
        } else {
            let cards = str::from_utf8(cards.as_bytes()).unwrap_or_default().split_whitespace();
            cards.map(|card| Some(self.meet(card.parse().ok()?))).collect()
        };
        let members = members.filter(|members| members.len() == identities.len());
        members.map(Group::listed).ok_or_else(out_of_step)
    }
}
