//! Groups.

use std::cell::Cell;
use std::ffi::c_int;

use weft::mpi::raw::ranks_in_ranges;
use weft::mpi::{Communicator, Similarity};

use crate::abi;
use crate::args::Out;
use crate::fault::{Result, fault};
use crate::objects::Comm;
pub use crate::objects::Group;

type New<'a> = Out<'a, abi::Group>;

pub fn comm_group(comm: &Comm, group: New) -> Result {
    Group::store(group, comm.group().clone())
}

pub fn comm_remote_group(comm: &Comm, group: New) -> Result {
    Group::store(group, remote(comm)?.clone())
}

pub fn comm_remote_size(comm: &Comm, size: Out<c_int>) -> Result {
    size.set(remote(comm)?.size() as c_int);
    Ok(())
}

fn remote(comm: &Communicator) -> Result<&weft::mpi::Group> {
    comm.remote_group().ok_or_else(|| {
        fault!(MPI_ERR_COMM, "comm is no intercommunicator, so it has no remote group")
    })
}

pub fn comm_test_inter(comm: &Comm, flag: Out<c_int>) -> Result {
    flag.set(comm.is_inter().into());
    Ok(())
}

pub fn comm_compare(first: &Comm, second: &Comm, result: Out<c_int>) -> Result {
    result.set(code(first.compare(second)));
    Ok(())
}

pub fn group_compare(first: &Group, second: &Group, result: Out<c_int>) -> Result {
    result.set(code(first.compare(second)));
    Ok(())
}

fn code(similarity: Similarity) -> c_int {
    match similarity {
        Similarity::Identical => abi::MPI_IDENT,
        Similarity::Congruent => abi::MPI_CONGRUENT,
        Similarity::Similar => abi::MPI_SIMILAR,
        Similarity::Unequal => abi::MPI_UNEQUAL,
    }
}

pub fn group_size(group: &Group, size: Out<c_int>) -> Result {
    size.set(group.size() as c_int);
    Ok(())
}

pub fn group_rank(group: &Group, rank: Out<c_int>) -> Result {
    rank.set(or_undefined(group.rank()));
    Ok(())
}

pub fn or_undefined(rank: Option<u32>) -> c_int {
    rank.map_or(abi::MPI_UNDEFINED, |rank| rank as c_int)
}

pub fn group_translate_ranks(
    from: &Group,
    ranks: Vec<i64>,
    to: &Group,
    translated: &[Cell<c_int>],
) -> Result {
    for (rank, place) in ranks.into_iter().zip(translated) {
        place.set(match rank as c_int {
            abi::MPI_PROC_NULL => abi::MPI_PROC_NULL,
            rank => or_undefined(from.translate(rank, to)?),
        });
    }
    Ok(())
}

pub fn group_union(first: &Group, second: &Group, new: New) -> Result {
    Group::store(new, first.union(second))
}

pub fn group_intersection(first: &Group, second: &Group, new: New) -> Result {
    Group::store(new, first.intersection(second))
}

pub fn group_difference(first: &Group, second: &Group, new: New) -> Result {
    Group::store(new, first.difference(second))
}

pub fn group_incl(group: &Group, ranks: &[c_int], new: New) -> Result {
    Group::store(new, group.include(ranks.iter().copied())?)
}

pub fn group_excl(group: &Group, ranks: &[c_int], new: New) -> Result {
    Group::store(new, group.exclude(ranks.iter().copied())?)
}

pub fn group_range_incl(group: &Group, ranges: &[[c_int; 3]], new: New) -> Result {
    Group::store(new, group.include(ranks_in_ranges(ranges)?)?)
}

pub fn group_range_excl(group: &Group, ranges: &[[c_int; 3]], new: New) -> Result {
    Group::store(new, group.exclude(ranks_in_ranges(ranges)?)?)
}
