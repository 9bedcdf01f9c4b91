//! Memory whose lifetime Weft knows, so that peers may map it and adapters keep it registered.

#[allow(unsafe_code)]
mod arena;
mod free_space;
mod heap;
#[allow(unsafe_code)]
mod known;
mod shared;

pub use heap::Allocation;
pub(crate) use known::{Keeper, Known};
pub use known::{KnownRange, Place};
pub use shared::{MemoryKey, SharedMemory};
pub(crate) use shared::{Witness, endings, map_sealed, sealed_file};
