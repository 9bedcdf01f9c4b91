//! Weft's C API. It converts and checks arguments and reports errors; the work is `weft`'s.
//!
//! The exports are generated from `table/`. Each one converts its C arguments to the types that
//! its implementation in `api` asks for (`args`, `objects`), calls it, and hands a failure
//! to an error handler (`entry`). `docs/c-api.md` shows how to add a function.
#![deny(unsafe_code)]

mod abi;
mod api;
#[allow(unsafe_code)]
mod args;
mod classes;
mod codes;
#[allow(unsafe_code)]
mod entry;
mod fault;
#[allow(unsafe_code)]
mod objects;
mod state;
#[allow(unsafe_code)]
mod system;

#[allow(
    unsafe_code,
    non_snake_case,
    unused,
    clippy::all,
    clippy::undocumented_unsafe_blocks,
    reason = "generated"
)]
mod exports {
    use std::ffi::{c_char, c_int, c_void};

    use weft::mpi::raw;

    use crate::args::{CountedArray, FromC, OpenArray};
    use crate::{abi, entry, state};

    include!(concat!(env!("OUT_DIR"), "/exports.rs"));
    #[cfg(mpich_abi)]
    include!(concat!(env!("OUT_DIR"), "/missing.rs"));
}
