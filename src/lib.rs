//! Weft moves messages of any size between processes, and is an MPI on top of that.
#![deny(unsafe_code)]

pub mod boot;
pub mod datatype;
