//! The ranks that measure, one for each host. Rank 0 gives the orders, and takes its own too.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use weft::mpi::Communicator;

use super::figures::Key;
use super::options::Sizes;
use super::schedule::Task;
use crate::bench::buffers::Buffers;
use crate::bench::link::Link;
use crate::bench::measure;
use crate::bench::report::{Benchmark, Row};

/// Rank 0's side.
pub struct Crew<'a> {
    own: Member<'a>,
    ranks: Vec<u32>,
    names: &'a [String],
    sizes: Sizes,
    time: Duration,
}

#[derive(Serialize, Deserialize)]
struct Order {
    peer: u32,
    leads: bool,
    benchmark: Benchmark,
    size: u64,
    time: Duration,
    /// The two hosts, for an error to name.
    route: String,
}

struct Member<'a> {
    world: &'a Communicator,
    /// Kept for each size, so that no measurement waits for new pages.
    buffers: BTreeMap<u64, Buffers>,
}

impl<'a> Crew<'a> {
    pub fn new(
        world: &'a Communicator,
        ranks: Vec<u32>,
        names: &'a [String],
        sizes: Sizes,
        time: Duration,
    ) -> Self {
        Self { own: Member { world, buffers: BTreeMap::new() }, ranks, names, sizes, time }
    }

    /// Runs tasks at the same time, and returns the results of those not in the background.
    pub fn run(&mut self, tasks: &[Task]) -> Result<Vec<(Key, Row)>> {
        let world = self.own.world;
        let mut own_order = None;
        for Task { key, .. } in tasks {
            for (host, peer) in [(key.to, key.from), (key.from, key.to)] {
                let order = Order {
                    peer: self.ranks[peer],
                    leads: host == key.from,
                    benchmark: key.metric.benchmark(),
                    size: self.sizes.of(key.metric),
                    time: self.time,
                    route: key.route(self.names),
                };
                match self.ranks[host] {
                    0 => own_order = Some(order),
                    rank => Link::new(world, rank).tell(&Some(order))?,
                }
            }
        }
        let mut own_row = own_order.map(|order| self.own.obey(&order)).transpose()?.flatten();
        let mut rows = Vec::new();
        for &Task { key, background } in tasks {
            let row = match own_row.take_if(|_| self.ranks[key.from] == 0) {
                Some(row) => row,
                None => Link::new(world, self.ranks[key.from]).hear()?,
            };
            if !background {
                rows.push((key, Row { load: Some(key.load), ..row }));
            }
        }
        Ok(rows)
    }

    pub fn dismiss(self) -> Result<()> {
        let mut others = self.ranks.iter().filter(|&&rank| rank != 0);
        others.try_for_each(|&rank| Link::new(self.own.world, rank).tell(&None::<Order>))
    }
}

/// The side of the other ranks. Between orders they sleep, and nothing is sent to them.
pub fn serve(world: &Communicator) -> Result<()> {
    let chief = Link::new(world, 0);
    let mut member = Member { world, buffers: BTreeMap::new() };
    while let Some(order) = chief.hear()? {
        member.obey(&order)?.map(|row| chief.tell(&row)).transpose()?;
    }
    Ok(())
}

impl Member<'_> {
    /// The leader of the pair gets the result.
    fn obey(&mut self, order: &Order) -> Result<Option<Row>> {
        self.measure(order).with_context(|| format!("measuring {}", order.route))
    }

    fn measure(&mut self, order: &Order) -> Result<Option<Row>> {
        let &Order { peer, leads, benchmark, size, time, .. } = order;
        let link = Link::new(self.world, peer);
        let buffers = match self.buffers.entry(size) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(Buffers::new(size, leads)?),
        };
        buffers.leads = leads;
        if benchmark == Benchmark::Bandwidth {
            measure::fit_window(&link, buffers, time)?;
        }
        if leads {
            measure::lead(&link, buffers, benchmark, time).map(Some)
        } else {
            measure::follow(&link, buffers, benchmark).map(|()| None)
        }
    }
}
