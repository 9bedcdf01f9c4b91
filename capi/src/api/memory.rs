//! Memory that peers can map.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use weft::mpi::Info;
use weft::mpi::raw::{self, Allocation};

use crate::args::Out;
use crate::fault::{Result, fault};
use crate::state::lock;

/// By address.
static ALLOCATED: Mutex<BTreeMap<usize, Allocation>> = Mutex::new(BTreeMap::new());

pub fn alloc_mem(size: u64, info: Info, base: Out<*mut c_void>) -> Result {
    let allocation = raw::allocate(size as usize, raw::alignment_hint(&info))?;
    let start = allocation.as_ptr();
    lock(&ALLOCATED).insert(start.addr(), allocation);
    base.set(start.cast());
    Ok(())
}

pub fn free_mem(base: *mut c_void) -> Result {
    let allocation = lock(&ALLOCATED).remove(&base.addr());
    if base.is_null() || allocation.is_some() {
        return Ok(());
    }
    Err(fault!(MPI_ERR_BASE, "{base:p} did not come from MPI_Alloc_mem, or has been freed"))
}
