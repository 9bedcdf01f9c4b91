//! Collective operations.

use crate::fault::Result;
use crate::objects::Comm;

pub fn barrier(comm: &Comm) -> Result {
    Ok(comm.barrier()?)
}
