//! Ranks, tags, and the status of a message.

use std::fmt;

/// A process's place in a communicator. Any integer converts to one, and is checked when used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(i64);

/// A number that a receive can choose messages by. Any integer converts to one, and is checked
/// when used.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(i64);

impl Rank {
    /// Receives from whoever sends: `MPI_ANY_SOURCE`.
    pub const ANY: Self = Self(i64::MIN);
    /// Sends to and receives from nobody, at once: `MPI_PROC_NULL`.
    pub const NULL: Self = Self(i64::MIN + 1);
    /// What the root of a collective on an intercommunicator gives as the root: `MPI_ROOT`. The
    /// rest of its group give [`NULL`](Self::NULL).
    pub const ROOT: Self = Self(i64::MIN + 2);
}

impl Tag {
    /// Receives whatever the tag: `MPI_ANY_TAG`.
    pub const ANY: Self = Self(i64::MIN);
    /// The largest tag: `MPI_TAG_UB`.
    pub const MAX: Self = Self(i32::MAX as i64);
}

macro_rules! checked_number {
    ($name:ident: $($special:ident),+) => {
        impl $name {
            /// The number, unless this is a special value or out of range.
            #[inline]
            pub fn get(self) -> Option<u32> {
                (self.0 as u64 <= i32::MAX as u64).then_some(self.0 as u32)
            }
        }

        impl From<i32> for $name {
            #[inline]
            fn from(number: i32) -> Self {
                Self(number.into())
            }
        }

        impl From<u32> for $name {
            #[inline]
            fn from(number: u32) -> Self {
                Self(number.into())
            }
        }

        impl From<usize> for $name {
            #[inline]
            fn from(number: usize) -> Self {
                Self(number.try_into().unwrap_or(i64::MAX))
            }
        }

        impl PartialEq<u32> for $name {
            #[inline]
            fn eq(&self, number: &u32) -> bool {
                self.0 == i64::from(*number)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                match *self {
                    $(Self::$special => formatter.pad(stringify!($special)),)+
                    Self(number) => number.fmt(formatter),
                }
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{}({self})", stringify!($name))
            }
        }
    };
}

checked_number!(Rank: ANY, NULL, ROOT);
checked_number!(Tag: ANY);

/// What was received, or found by a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The sender.
    pub source: Rank,
    /// The tag that it gave.
    pub tag: Tag,
    /// The length of the message, or of the part of it that fitted the buffer.
    pub bytes: u64,
    /// The operation was withdrawn, and moved no data.
    pub cancelled: bool,
}

impl Status {
    /// The status of an operation that received nothing.
    pub const EMPTY: Self = Self { source: Rank::ANY, tag: Tag::ANY, bytes: 0, cancelled: false };
    /// The status of a receive from [`Rank::NULL`].
    pub const NULL: Self = Self { source: Rank::NULL, ..Self::EMPTY };

    /// How many whole values of type `T` the message held.
    pub fn count<T>(&self) -> usize {
        (self.bytes as usize).checked_div(size_of::<T>()).unwrap_or(0)
    }
}
