//! Why a type cannot be built or used.

use super::MAX_DEPTH;

/// Why a datatype cannot be built or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The size or a bound of the new type overflows.
    #[error(
        "the datatype's size or bounds do not fit in 63 bits; check its counts, strides and displacements"
    )]
    TypeTooLarge,
    /// The size or the span of so many items overflows.
    #[error("{count} items of this datatype take more than 2^63 bytes; check the count")]
    CountTooLarge {
        /// The number of items asked for.
        count: u64,
    },
    /// The new type would be nested deeper than [`MAX_DEPTH`].
    #[error(
        "the datatype is nested more than {MAX_DEPTH} deep; list its parts in one struct or indexed type"
    )]
    TooDeep,
    /// Bytes were asked of a type that has none.
    #[error("the datatype has size 0, so no number of its items holds any bytes")]
    NoData,
    /// Lists that go together differ in length, or the description of an array is inconsistent.
    #[error("{0}")]
    Argument(String),
    /// The items reach outside the slice that should hold them.
    #[error("the items cover bytes {start}..{end} of a buffer of {len} bytes; check the count")]
    OutOfBounds {
        /// The lowest byte of the items, from the start of the slice.
        start: i128,
        /// Just past their highest byte.
        end: i128,
        /// The length of the slice.
        len: usize,
    },
    /// The slice for the packed form is too short.
    #[error("the packed items take {needed} bytes, but the buffer for them has only {len}")]
    PackedTooShort {
        /// The packed size of the items.
        needed: u64,
        /// The length of the slice.
        len: usize,
    },
}

/// The MPI error class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorClass {
    /// `MPI_ERR_COUNT`
    Count,
    /// `MPI_ERR_TYPE`
    Type,
    /// `MPI_ERR_ARG`
    Arg,
}

impl Error {
    /// The class that MPI reports this error under.
    #[doc(hidden)]
    pub fn class(&self) -> ErrorClass {
        match self {
            Self::TypeTooLarge | Self::CountTooLarge { .. } | Self::OutOfBounds { .. } => {
                ErrorClass::Count
            }
            Self::TooDeep | Self::NoData => ErrorClass::Type,
            Self::Argument(_) | Self::PackedTooShort { .. } => ErrorClass::Arg,
        }
    }
}
