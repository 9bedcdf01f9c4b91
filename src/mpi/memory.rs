//! `MPI_Alloc_mem`.

use super::{Error, ErrorClass, Info, Result};
use crate::memory::Allocation;

/// `len` zeroed bytes that peers can map, at a multiple of `align`, which is a power of two.
pub fn allocate(len: usize, align: usize) -> Result<Allocation> {
    assert!(align.is_power_of_two());
    Allocation::new(len, align).map_err(|why| {
        Error::new(ErrorClass::NoMem, format_args!("cannot allocate {len} bytes: {why}"))
    })
}

/// The alignment that `info` asks for. A hint that is no power of two is ignored.
pub fn alignment_hint(info: &Info) -> usize {
    let hint = info.get("mpi_minimum_memory_alignment").and_then(|text| text.trim().parse().ok());
    hint.filter(|align: &usize| align.is_power_of_two()).unwrap_or(1)
}
