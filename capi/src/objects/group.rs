//! What an `MPI_Group` names.

use std::ops::Deref;

use weft::mpi;

use super::Object;
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::fault::Result;

pub struct Group(mpi::Group);

impl Group {
    pub fn define_all() {
        Self(mpi::Group::EMPTY).define(abi::MPI_GROUP_EMPTY);
    }

    /// Hands the caller a group. An empty one is always `MPI_GROUP_EMPTY`.
    pub fn store(place: Out<abi::Group>, group: mpi::Group) -> Result {
        place.set(if group.size() == 0 { abi::MPI_GROUP_EMPTY } else { Self(group).register()? });
        Ok(())
    }

    /// Accepts `MPI_GROUP_EMPTY`, since any constructor may have returned it.
    pub fn free(place: Out<abi::Group>) -> Result {
        if place.get() == abi::MPI_GROUP_EMPTY {
            place.set(Handle::NULL);
            return Ok(());
        }
        Self::unregister(place, "group").map(drop)
    }
}

impl Deref for Group {
    type Target = mpi::Group;

    fn deref(&self) -> &mpi::Group {
        &self.0
    }
}
