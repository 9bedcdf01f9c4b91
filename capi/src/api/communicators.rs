//! Communicators.

use std::ffi::{c_int, c_void};

use crate::args::{Out, TextOut};
use crate::fault::{Result, fault};
pub use crate::objects::Comm;
use crate::{abi, state};

pub fn comm_rank(comm: &Comm, rank: Out<c_int>) -> Result {
    rank.set(comm.rank() as c_int);
    Ok(())
}

pub fn comm_size(comm: &Comm, size: Out<c_int>) -> Result {
    size.set(comm.size() as c_int);
    Ok(())
}

pub fn comm_set_name(comm: &Comm, name: &[u8]) -> Result {
    comm.name.set(name)
}

pub fn comm_get_name(comm: &Comm, name: TextOut, length: Out<c_int>) -> Result {
    comm.name.get(name, length)
}

/// Every communicator has the predefined attributes.
pub fn comm_get_attr(_: &Comm, key: c_int, value: Out<*mut c_void>, flag: Out<c_int>) -> Result {
    let process = state::process()?;
    let found: Option<&'static c_int> = match key {
        abi::MPI_TAG_UB => Some(&process.tag_limit),
        abi::MPI_APPNUM => Some(&process.app_number),
        abi::MPI_HOST => Some(&abi::MPI_PROC_NULL),
        abi::MPI_IO => Some(&abi::MPI_ANY_SOURCE),
        abi::MPI_WTIME_IS_GLOBAL => Some(&0),
        abi::MPI_LASTUSEDCODE => Some(&abi::MPI_ERR_LASTCODE),
        abi::MPI_UNIVERSE_SIZE => None,
        _ => {
            return Err(fault!(MPI_ERR_KEYVAL, "{key} is not a key for communicators' attributes"));
        }
    };
    found.inspect(|&found| value.set(std::ptr::from_ref(found).cast_mut().cast()));
    flag.set(found.is_some().into());
    Ok(())
}
