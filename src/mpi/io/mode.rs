//! How a file is opened.

use std::ops::BitOr;

use crate::mpi::{Error, ErrorClass, Result};

/// How a [`File`](crate::mpi::File) is opened: one of the first three, joined by `|` to any others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mode(pub(super) u16);

impl Mode {
    /// For reading.
    pub const READ_ONLY: Self = Self(1);
    /// For writing.
    pub const WRITE_ONLY: Self = Self(1 << 1);
    /// For both.
    pub const READ_WRITE: Self = Self(1 << 2);
    /// Creates the file if it is missing. One that exists keeps its contents.
    pub const CREATE: Self = Self(1 << 3);
    /// With [`CREATE`](Self::CREATE), fails if the file exists.
    pub const EXCLUSIVE: Self = Self(1 << 4);
    /// Deletes the file when it is closed.
    pub const DELETE_ON_CLOSE: Self = Self(1 << 5);
    /// Promises that nobody else has the file open.
    pub const UNIQUE_OPEN: Self = Self(1 << 6);
    /// Allows only access at the shared pointer.
    pub const SEQUENTIAL: Self = Self(1 << 7);
    /// Starts both pointers at the end of the file.
    pub const APPEND: Self = Self(1 << 8);

    /// No flag at all, with which no file opens.
    #[doc(hidden)]
    pub const NONE: Self = Self(0);

    /// Whether it has all of `flags`.
    pub fn contains(self, flags: Self) -> bool {
        self.0 & flags.0 == flags.0
    }

    pub(super) fn check(self) -> Result<()> {
        let among = |flags: Self| (self.0 & flags.0).count_ones();
        let why = if among(Self::READ_ONLY | Self::WRITE_ONLY | Self::READ_WRITE) != 1 {
            "must have exactly one of read-only, write-only and read-write"
        } else if self.contains(Self::READ_ONLY) && among(Self::CREATE | Self::EXCLUSIVE) > 0 {
            "is read-only, so it cannot create the file or be exclusive"
        } else if self.contains(Self::READ_WRITE | Self::SEQUENTIAL) {
            "is sequential, so it must be read-only or write-only"
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorClass::Amode, format_args!("the access mode {why}")))
    }
}

impl BitOr for Mode {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
