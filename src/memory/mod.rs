//! Memory whose lifetime Weft knows, so that peers may map it and adapters keep it registered.

mod shared;

pub use shared::{MemoryKey, SharedMemory};
pub(crate) use shared::{Witness, endings, map_sealed, sealed_file};
