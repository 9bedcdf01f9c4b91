//! Virtual topologies.

use std::cell::Cell;
use std::ffi::c_int;

use weft::mpi::{Cartesian, Info, Rank, Topology, raw};

use super::constructors::{New, hand_over, with_hints};
use super::groups::or_undefined;
use crate::abi;
use crate::args::{Out, Unmeasured};
use crate::fault::{Result, fault};
use crate::objects::Comm;

type Ints = Unmeasured<c_int>;
type IntsOut = Unmeasured<Cell<c_int>>;

pub fn topo_test(comm: &Comm, status: Out<c_int>) -> Result {
    status.set(match comm.topology() {
        Some(Topology::Cartesian(_)) => abi::MPI_CART,
        Some(Topology::Graph(_)) => abi::MPI_GRAPH,
        Some(Topology::Distributed(_)) => abi::MPI_DIST_GRAPH,
        None => abi::MPI_UNDEFINED,
    });
    Ok(())
}

pub fn dims_create(nodes: u64, count: c_int, dims: IntsOut) -> Result {
    let places = dims.take(dimensions(count)?)?;
    let mut lengths = lengths(places.iter().map(Cell::get))?;
    Cartesian::balance(nodes as u32, &mut lengths)?;
    fill(&dims, places.len() as u64, numbers(&lengths))
}

pub fn cart_create(comm: &Comm, count: c_int, dims: Ints, periods: Ints, new: New) -> Result {
    let count = dimensions(count)?;
    let dims = lengths(dims.take(count)?.iter().copied())?;
    hand_over(comm, comm.create_cartesian(&dims, &flags(&periods, count)?)?, new)
}

pub fn cart_map(comm: &Comm, count: c_int, dims: Ints, rank: Out<c_int>) -> Result {
    let dims = lengths(dims.take(dimensions(count)?)?.iter().copied())?;
    rank.set(or_undefined(raw::cart_map(comm, &dims)?));
    Ok(())
}

pub fn cart_sub(comm: &Comm, keep: Ints, new: New) -> Result {
    let keep = flags(&keep, comm.cartesian()?.dims().len())?;
    hand_over(comm, Some(comm.cartesian_sub(&keep)?), new)
}

pub fn cartdim_get(comm: &Comm, count: Out<c_int>) -> Result {
    count.set(comm.cartesian()?.dims().len() as c_int);
    Ok(())
}

pub fn cart_get(comm: &Comm, room: u64, dims: IntsOut, periods: IntsOut, own: IntsOut) -> Result {
    cart_coords(comm, comm.rank().into(), room, own)?;
    let grid = comm.cartesian()?;
    fill(&dims, room, numbers(grid.dims()))?;
    fill(&periods, room, grid.periodic().iter().map(|&periodic| periodic.into()))
}

pub fn cart_rank(comm: &Comm, coordinates: Ints, rank: Out<c_int>) -> Result {
    let grid = comm.cartesian()?;
    rank.set(grid.rank_at(coordinates.take(grid.dims().len())?)? as c_int);
    Ok(())
}

pub fn cart_coords(comm: &Comm, rank: Rank, room: u64, place: IntsOut) -> Result {
    let coordinates = comm.cartesian()?.coordinates(rank)?;
    let count = coordinates.len() as u64;
    if room < count {
        return Err(fault!(MPI_ERR_ARG, "maxdims is {room}, but the grid has {count} dimensions"));
    }
    fill(&place, room, numbers(&coordinates))
}

pub fn cart_shift(comm: &Comm, along: u64, by: c_int, from: Out<c_int>, to: Out<c_int>) -> Result {
    let (source, destination) = comm.cartesian()?.shift(along as usize, by)?;
    from.set(rank_to_c(&source));
    to.set(rank_to_c(&destination));
    Ok(())
}

pub fn graph_create(comm: &Comm, ends: &[c_int], edges: Ints, new: New) -> Result {
    hand_over(comm, comm.create_graph(&lists(ends, &edges)?)?, new)
}

pub fn graph_map(comm: &Comm, ends: &[c_int], edges: Ints, rank: Out<c_int>) -> Result {
    rank.set(or_undefined(raw::graph_map(comm, &lists(ends, &edges)?)?));
    Ok(())
}

pub fn graphdims_get(comm: &Comm, nodes: Out<c_int>, edges: Out<c_int>) -> Result {
    let lists = comm.graph()?.lists();
    nodes.set(lists.len() as c_int);
    edges.set(lists.iter().map(Vec::len).sum::<usize>() as c_int);
    Ok(())
}

pub fn graph_get(
    comm: &Comm,
    max_ends: u64,
    max_edges: u64,
    ends: IntsOut,
    edges: IntsOut,
) -> Result {
    let (lists, mut total) = (comm.graph()?.lists(), 0);
    let totals = lists.iter().map(|list| {
        total += list.len() as c_int;
        total
    });
    fill(&ends, max_ends, totals)?;
    fill(&edges, max_edges, numbers(&lists.concat()))
}

pub fn graph_neighbors_count(comm: &Comm, rank: Rank, count: Out<c_int>) -> Result {
    count.set(comm.graph()?.neighbors_of(rank)?.len() as c_int);
    Ok(())
}

pub fn graph_neighbors(comm: &Comm, rank: Rank, room: u64, neighbors: IntsOut) -> Result {
    fill(&neighbors, room, numbers(comm.graph()?.neighbors_of(rank)?))
}

pub fn dist_graph_create_adjacent(
    comm: &Comm,
    sources: &[c_int],
    inward: Ints,
    destinations: &[c_int],
    outward: Ints,
    hints: Info,
    new: New,
) -> Result {
    let ranks = |ranks: &[c_int]| ranks.iter().map(rank_from_c).collect::<Vec<_>>();
    let sides = [weights(&inward, sources.len())?, weights(&outward, destinations.len())?];
    // Where only one side is unweighted, it passes if it has no edges.
    let both = sides
        .iter()
        .any(Option::is_some)
        .then(|| sides.each_ref().map(|side| side.as_deref().unwrap_or_default()).into());
    let made = comm.create_adjacent_graph(&ranks(sources), &ranks(destinations), both)?;
    hand_over(comm, Some(with_hints(made, &hints)), new)
}

pub fn dist_graph_create(
    comm: &Comm,
    sources: &[c_int],
    degrees: Vec<u64>,
    destinations: Ints,
    given: Ints,
    hints: Info,
    new: New,
) -> Result {
    let destinations = destinations.take(degrees.iter().sum::<u64>() as usize)?;
    let sources = sources.iter().zip(degrees);
    let sources = sources.flat_map(|(&source, degree)| (0..degree).map(move |_| source));
    let edges: Vec<_> = sources.zip(destinations.iter().copied()).collect();
    let made = comm.create_distributed_graph(&edges, weights(&given, edges.len())?.as_deref())?;
    hand_over(comm, Some(with_hints(made, &hints)), new)
}

pub fn dist_graph_neighbors_count(
    comm: &Comm,
    sources: Out<c_int>,
    destinations: Out<c_int>,
    weighted: Out<c_int>,
) -> Result {
    weighted.set(comm.distributed_graph()?.weights().is_some().into());
    sources.set(comm.neighbors()?.sources().len() as c_int);
    destinations.set(comm.neighbors()?.destinations().len() as c_int);
    Ok(())
}

pub fn dist_graph_neighbors(
    comm: &Comm,
    max_sources: u64,
    sources: IntsOut,
    inward: IntsOut,
    max_destinations: u64,
    destinations: IntsOut,
    outward: IntsOut,
) -> Result {
    let (weights, neighbors) = (comm.distributed_graph()?.weights().unzip(), comm.neighbors()?);
    let side = |room, ranks: &[Rank], place, weights: Option<&[u32]>, weights_place: &IntsOut| {
        fill(place, room, ranks.iter().map(rank_to_c))?;
        let wanted =
            !weights_place.is(abi::MPI_UNWEIGHTED) && !weights_place.is(abi::MPI_WEIGHTS_EMPTY);
        fill(weights_place, room, numbers(weights.filter(|_| wanted).unwrap_or_default()))
    };
    side(max_sources, neighbors.sources(), &sources, weights.0, &inward)?;
    side(max_destinations, neighbors.destinations(), &destinations, weights.1, &outward)
}

fn dimensions(count: c_int) -> Result<usize> {
    count.try_into().map_err(|_| fault!(MPI_ERR_DIMS, "ndims must not be negative, but is {count}"))
}

fn lengths(dims: impl Iterator<Item = c_int>) -> Result<Vec<u32>> {
    let negative = |len| fault!(MPI_ERR_DIMS, "dims holds the negative length {len}");
    dims.map(|len| len.try_into().map_err(|_| negative(len))).collect()
}

fn flags(array: &Ints, count: usize) -> Result<Vec<bool>> {
    Ok(array.take(count)?.iter().map(|&flag| flag != 0).collect())
}

/// Cuts `edges` into the nodes' lists, each of which ends where `ends` says.
fn lists<'a>(ends: &[c_int], edges: &'a Ints) -> Result<Vec<&'a [c_int]>> {
    let bounds = [&[0], ends].concat();
    if !bounds.is_sorted() {
        return Err(fault!(MPI_ERR_ARG, "indx must hold running totals, which never fall"));
    }
    let edges = edges.take(bounds[ends.len()] as usize)?;
    Ok(bounds.windows(2).map(|pair| &edges[pair[0] as usize..pair[1] as usize]).collect())
}

/// A negative weight becomes one that `weft` refuses.
fn weights(array: &Ints, count: usize) -> Result<Option<Vec<u32>>> {
    if array.is(abi::MPI_UNWEIGHTED) {
        return Ok(None);
    }
    let given = if array.is(abi::MPI_WEIGHTS_EMPTY) { &[] } else { array.take(count)? };
    Ok(Some(given.iter().map(|&weight| weight as u32).collect()))
}

/// Stores as many of `values` as there is room for.
fn fill(array: &IntsOut, room: u64, values: impl ExactSizeIterator<Item = c_int>) -> Result {
    let places = array.take(values.len().min(room as usize))?;
    places.iter().zip(values).for_each(|(place, value)| place.set(value));
    Ok(())
}

fn numbers(values: &[u32]) -> impl ExactSizeIterator<Item = c_int> {
    values.iter().map(|&value| value as c_int)
}

fn rank_from_c(&rank: &c_int) -> Rank {
    if rank == abi::MPI_PROC_NULL { Rank::NULL } else { rank.into() }
}

fn rank_to_c(rank: &Rank) -> c_int {
    rank.get().map_or(abi::MPI_PROC_NULL, |rank| rank as c_int)
}
