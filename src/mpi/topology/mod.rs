//! Virtual topologies: which ranks of a communicator are each other's neighbours.

use super::{Communicator, Error, ErrorClass, Rank, Result};

/// What a communicator with a topology keeps. Its duplicates share it.
pub(crate) struct Layout {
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
    /// This rank's neighbours in the communicator's topology. Fails if it has none.
    pub fn neighbors(&self) -> Result<&Neighbors> {
        self.layout().map(|layout| &layout.neighbors).ok_or_else(|| {
            let message =
                "the communicator has no topology; make a Cartesian or a graph one from it";
            Error::new(ErrorClass::Topology, message)
        })
    }
}
