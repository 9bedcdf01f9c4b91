//! A graph that every rank knows in full.

use super::{Topology, lacking, node};
use crate::mpi::{Communicator, Rank, Result};

/// Every rank's neighbours. See [`Communicator::create_graph`].
#[derive(Clone, Debug)]
pub struct Graph(Vec<Vec<u32>>);

impl Graph {
    /// Each rank's list of neighbours.
    pub fn lists(&self) -> &[Vec<u32>] {
        &self.0
    }

    /// One rank's.
    pub fn neighbors_of(&self, rank: impl Into<Rank>) -> Result<&[u32]> {
        Ok(&self.0[node(rank.into(), self.0.len() as u32)? as usize])
    }

    fn new<R: Into<Rank> + Copy>(lists: &[impl AsRef<[R]>]) -> Result<Self> {
        let check = |&rank: &R| node(rank.into(), lists.len() as u32);
        let lists = lists.iter().map(|list| list.as_ref().iter().map(check).collect());
        lists.collect::<Result<_>>().map(Self)
    }
}

impl Communicator {
    /// A communicator in which each rank has the neighbours in its list. Every rank must call it
    /// with the same lists; those beyond the last list get none.
    pub fn create_graph<R: Into<Rank> + Copy>(
        &self,
        lists: &[impl AsRef<[R]>],
    ) -> Result<Option<Self>> {
        let _call = self.enter(&"MPI_Graph_create");
        let place = self.report(self.place_among(lists.len() as u64))?;
        let graph = self.report(Graph::new(lists))?;
        let made = self.report(self.partition(place.and(Some(0)), 0))?;
        Ok(made.map(|made| {
            let own: Vec<_> = graph.0[self.rank() as usize].iter().map(|&r| r.into()).collect();
            made.arranged(Topology::Graph(graph), own.clone(), own)
        }))
    }

    /// Its graph. Fails unless [`create_graph`](Self::create_graph) made it.
    pub fn graph(&self) -> Result<&Graph> {
        match self.topology() {
            Some(Topology::Graph(graph)) => Ok(graph),
            _ => self.report(Err(lacking("a graph topology"))),
        }
    }
}

/// `MPI_Graph_map`: the rank that this process would have in such a graph.
pub fn graph_map(comm: &Communicator, lists: &[&[i32]]) -> Result<Option<u32>> {
    let place = comm.place_among(lists.len() as u64)?;
    Graph::new(lists).and(Ok(place))
}
