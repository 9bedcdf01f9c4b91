//! A directed graph of which each rank knows only its own edges.

use super::{Topology, lacking, node, one_each};
use crate::mpi::construct::Team;
use crate::mpi::{Communicator, Error, ErrorClass, Rank, Result};

/// What a rank of a distributed graph knows besides its [neighbours](Communicator::neighbors).
#[derive(Clone, Debug)]
pub struct DistributedGraph {
    weights: Option<(Vec<u32>, Vec<u32>)>,
}

impl DistributedGraph {
    /// The weights of the edges from its sources, and to its destinations, if edges have any.
    pub fn weights(&self) -> Option<(&[u32], &[u32])> {
        self.weights.as_ref().map(|(sources, destinations)| (&sources[..], &destinations[..]))
    }
}

impl Communicator {
    /// A communicator in which this rank has these sources and destinations, and perhaps a weight
    /// for each. Every rank must call it, and both ends must name each edge.
    ///
    /// ```
    /// weft::mpi::Mpi::threads(3, |world| {
    ///     let (before, after) = ((world.rank() + 2) % 3, (world.rank() + 1) % 3);
    ///     let ring = world.create_adjacent_graph(&[before], &[after], None)?;
    ///     assert_eq!(ring.neighbors()?.destinations(), [after]);
    ///     Ok(())
    /// })?;
    /// # Ok::<(), weft::mpi::Error>(())
    /// ```
    pub fn create_adjacent_graph<R: Into<Rank> + Copy>(
        &self,
        sources: &[R],
        destinations: &[R],
        weights: Option<(&[u32], &[u32])>,
    ) -> Result<Self> {
        let _call = self.enter(&"MPI_Dist_graph_create_adjacent");
        let side = |ranks: &[R], weights| {
            check_weights(weights, ranks.len())?;
            let check = |rank| match rank {
                Rank::NULL => Ok(rank),
                _ => node(rank, self.size()).and(Ok(rank)),
            };
            ranks.iter().map(|&rank| check(rank.into())).collect::<Result<Vec<_>>>()
        };
        let (inward, outward) = weights.unzip();
        let sides = side(sources, inward).and_then(|s| Ok((s, side(destinations, outward)?)));
        let (made, (sources, destinations)) = self.report(self.copy_unless_failed(sides))?;
        let weights = weights.map(|(inward, outward)| (inward.into(), outward.into()));
        Ok(made.arranged(
            Topology::Distributed(DistributedGraph { weights }),
            sources,
            destinations,
        ))
    }

    /// A communicator with the edges, from source to destination, that all its ranks name together.
    /// Every rank must call it, and any may name any edge. All or none give `weights`.
    ///
    /// A rank's neighbours are in order of the rank that named the edge, and then as it named them.
    pub fn create_distributed_graph<R: Into<Rank> + Copy>(
        &self,
        edges: &[(R, R)],
        weights: Option<&[u32]>,
    ) -> Result<Self> {
        let _call = self.enter(&"MPI_Dist_graph_create");
        let (made, notices) = self.report(self.copy_unless_failed(self.notices(edges, weights)))?;
        let team = Team::collective(&made, made.next_collective());
        let mut notices = self.report(self.runtime().block_on(team.route(notices)))?;
        notices.sort_unstable();
        let side = |wanted: u64| -> (Vec<Rank>, Vec<u32>) {
            let ends = notices.iter().filter(|[_, side, ..]| *side == wanted);
            ends.map(|&[.., other, weight]| (Rank::from(other as u32), weight as u32)).unzip()
        };
        let ((sources, inward), (destinations, outward)) = (side(0), side(1));
        let graph = DistributedGraph { weights: weights.and(Some((inward, outward))) };
        Ok(made.arranged(Topology::Distributed(graph), sources, destinations))
    }

    /// Its distributed graph. Fails if it has none.
    pub fn distributed_graph(&self) -> Result<&DistributedGraph> {
        match self.topology() {
            Some(Topology::Distributed(graph)) => Ok(graph),
            _ => self.report(Err(lacking("a distributed graph topology"))),
        }
    }

    /// Two for each edge: the rank to tell, whether it is the source, the edge's place in the order
    /// of all, the other end, and the weight.
    fn notices<R: Into<Rank> + Copy>(
        &self,
        edges: &[(R, R)],
        weights: Option<&[u32]>,
    ) -> Result<Vec<[u64; 5]>> {
        check_weights(weights, edges.len())?;
        let end = |rank: R| node(rank.into(), self.size()).map(u64::from);
        let mut notices = Vec::new();
        for (index, &(source, destination)) in edges.iter().enumerate() {
            let (source, destination) = (end(source)?, end(destination)?);
            let order = u64::from(self.rank()) << 33 | index as u64;
            let weight = weights.map_or(0, |weights| weights[index].into());
            notices.push([destination, 0, order, source, weight]);
            notices.push([source, 1, order, destination, weight]);
        }
        Ok(notices)
    }

    /// A communicator of all the ranks. One whose `own` arguments are bad still takes part, so that
    /// all fail and none waits.
    fn copy_unless_failed<T>(&self, own: Result<T>) -> Result<(Self, T)> {
        self.require_intra("a topology")?;
        let (made, own) = (self.partition(own.is_ok().then_some(0), 0)?, own?);
        let message = "another rank described its part of the graph wrongly; see the error it got";
        let made = made.filter(|made| made.size() == self.size());
        Ok((made.ok_or_else(|| Error::new(ErrorClass::Topology, message))?, own))
    }
}

fn check_weights(weights: Option<&[u32]>, edges: usize) -> Result<()> {
    let Some(weights) = weights else { return Ok(()) };
    if let Some(index) = weights.iter().position(|&weight| i32::try_from(weight).is_err()) {
        let message = format_args!("weight {index} is not from 0 to {}", i32::MAX);
        return Err(Error::new(ErrorClass::Arg, message));
    }
    one_each(weights.len(), "weights", edges, "edges")
}
