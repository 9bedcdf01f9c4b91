//! The functions' implementations: a module for each file of `table/`.
#![allow(clippy::too_many_arguments, reason = "the standard fixes the parameters")]

pub mod attributes;
pub mod bindings;
pub mod buffers;
pub mod collectives;
pub mod communicators;
pub mod constructors;
pub mod contents;
pub mod datatypes;
pub mod dynamic;
pub mod environment;
pub mod errors;
pub mod file_access;
pub mod files;
pub mod groups;
pub mod handles;
pub mod info;
pub mod interop;
pub mod matching_types;
pub mod memory;
#[cfg(mpich_abi)]
pub mod mpich;
pub mod one_sided;
pub mod packing;
pub mod partitioned;
pub mod point_to_point;
pub mod reductions;
pub mod requests;
pub mod sessions;
pub mod status;
pub mod tools;
pub mod topologies;
#[allow(unsafe_code)]
pub mod windows;
