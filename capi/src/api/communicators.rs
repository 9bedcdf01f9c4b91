//! Communicators.

use std::ffi::c_int;

use crate::abi;
use crate::args::{Out, TextOut};
use crate::fault::Result;
pub use crate::objects::Comm;
use crate::objects::Name;

pub fn comm_rank(comm: &Comm, rank: Out<c_int>) -> Result {
    rank.set(comm.rank() as c_int);
    Ok(())
}

pub fn comm_size(comm: &Comm, size: Out<c_int>) -> Result {
    size.set(comm.size() as c_int);
    Ok(())
}

pub fn comm_set_name(comm: &Comm, name: &[u8]) -> Result {
    comm.set_name(String::from_utf8_lossy(name).trim_end());
    comm.name.set(name)
}

pub fn comm_get_name(comm: abi::Comm, name: TextOut, length: Out<c_int>) -> Result {
    Name::get(comm, |comm: &Comm| &comm.name, name, length)
}
