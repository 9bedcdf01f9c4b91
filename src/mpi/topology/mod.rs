//! Virtual topologies: which ranks of a communicator are each other's neighbours.

mod cartesian;
mod dims;
mod distributed;
mod graph;

use std::sync::Arc;

use super::{Communicator, Error, ErrorClass, Rank, Result};
pub use cartesian::{Cartesian, cart_map};
pub use distributed::DistributedGraph;
pub use graph::{Graph, graph_map};

/// How a communicator's ranks are arranged. They keep the order that they had before.
#[derive(Clone, Debug)]
pub enum Topology {
    /// See [`Communicator::create_cartesian`].
    Cartesian(Cartesian),
    /// See [`Communicator::create_graph`].
    Graph(Graph),
    /// See [`Communicator::create_distributed_graph`].
    Distributed(DistributedGraph),
}

/// What a communicator with a topology keeps. Its duplicates share it.
pub(crate) struct Layout {
    topology: Topology,
    neighbors: Neighbors,
}

/// The ranks that one rank hears from and talks to, in the order of a neighbourhood collective's
/// blocks.
///
/// On a grid both lists hold, for each dimension, the rank before and the rank after, with
/// [`Rank::NULL`] past an edge. In a graph a rank may appear several times.
#[derive(Clone, Debug)]
pub struct Neighbors {
    sources: Vec<Rank>,
    destinations: Vec<Rank>,
    cartesian: bool,
}

impl Neighbors {
    /// The ranks that this one receives from.
    pub fn sources(&self) -> &[Rank] {
        &self.sources
    }

    /// The ranks that this one sends to.
    pub fn destinations(&self) -> &[Rank] {
        &self.destinations
    }

    /// Whether they lie on a grid, where what is sent as block `i` arrives as block `i ^ 1`.
    pub fn is_cartesian(&self) -> bool {
        self.cartesian
    }
}

impl Communicator {
    /// Its topology, if it has one.
    pub fn topology(&self) -> Option<&Topology> {
        self.layout().map(|layout| &layout.topology)
    }

    /// This rank's neighbours in the communicator's topology. Fails if it has none.
    pub fn neighbors(&self) -> Result<&Neighbors> {
        self.layout().map(|layout| &layout.neighbors).ok_or_else(|| lacking("a topology"))
    }

    /// A new communicator, given its topology.
    fn arranged(self, topology: Topology, sources: Vec<Rank>, destinations: Vec<Rank>) -> Self {
        let cartesian = matches!(topology, Topology::Cartesian(_));
        let neighbors = Neighbors { sources, destinations, cartesian };
        self.set_layout(Arc::new(Layout { topology, neighbors }));
        self
    }

    /// This process's rank in a topology of `nodes` ranks, which are the first of this one's.
    fn place_among(&self, nodes: u64) -> Result<Option<u32>> {
        self.require_intra("a topology")?;
        if nodes > self.size().into() {
            let size = self.size();
            let message =
                format_args!("the topology needs {nodes} ranks, but the communicator has {size}");
            return Err(Error::new(ErrorClass::Arg, message));
        }
        Ok(Some(self.rank()).filter(|&rank| u64::from(rank) < nodes))
    }
}

fn lacking(what: &str) -> Error {
    Error::new(ErrorClass::Topology, format_args!("the communicator was not made with {what}"))
}

/// The number of `rank`, if that is below `size`.
fn node(rank: Rank, size: u32) -> Result<u32> {
    rank.get().filter(|&rank| rank < size).ok_or_else(|| {
        Error::new(
            ErrorClass::Rank,
            format_args!("there is no rank {rank} in a topology of {size}"),
        )
    })
}

/// Checks that a list has one item for each of `wanted` things.
fn one_each(given: usize, items: &str, wanted: usize, things: &str) -> Result<()> {
    if given != wanted {
        let message = format_args!("there are {given} {items} for {wanted} {things}");
        return Err(Error::new(ErrorClass::Arg, message));
    }
    Ok(())
}
