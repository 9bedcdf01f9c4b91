//! MPI's errors: a class for programs, and a sentence for people.

use std::fmt;

use crate::{boot, datatype, endpoint};

/// The result of an MPI call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The kind of an [`Error`]. Each is the `MPI_ERR_` class of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorClass {
    /// A buffer is missing or too small.
    Buffer,
    /// A count is negative or overflows.
    Count,
    /// A datatype cannot be used.
    Type,
    /// A tag is out of range.
    Tag,
    /// A communicator cannot be used.
    Comm,
    /// A rank is out of range.
    Rank,
    /// A request or a matched message cannot be used.
    Request,
    /// A root is out of range.
    Root,
    /// A group cannot be used.
    Group,
    /// A reduction does not apply.
    Op,
    /// A communicator lacks the topology, or a topology is malformed.
    Topology,
    /// The dimensions of a grid are wrong.
    Dims,
    /// Some other argument is wrong.
    Arg,
    /// A message was longer than the buffer.
    Truncate,
    /// Anything else.
    Other,
    /// A fault in Weft.
    Intern,
    /// Memory or handles ran out.
    NoMem,
    /// Another rank died, or cannot be reached.
    ProcAborted,
    /// An error of unknown cause.
    Unknown,
    /// The request has not completed.
    Pending,
    /// The errors are in the statuses.
    InStatus,
    /// Permission denied.
    Access,
    /// Invalid file access mode.
    Amode,
    /// Invalid assertion.
    Assert,
    /// Invalid file name.
    BadFile,
    /// Invalid base address.
    Base,
    /// A data conversion function failed.
    Conversion,
    /// Invalid displacement.
    Disp,
    /// The data representation is already registered.
    DupDatarep,
    /// The file exists.
    FileExists,
    /// The file is open in some process.
    FileInUse,
    /// Invalid file handle.
    File,
    /// Invalid info key.
    InfoKey,
    /// No such info key.
    InfoNokey,
    /// Invalid info value.
    InfoValue,
    /// Invalid info object.
    Info,
    /// Input or output failed.
    Io,
    /// Invalid attribute key.
    Keyval,
    /// Invalid lock type.
    Locktype,
    /// No service has this name.
    Name,
    /// The processes disagree on a collective call.
    NotSame,
    /// No space left on the device.
    NoSpace,
    /// No such file.
    NoSuchFile,
    /// Invalid port name.
    Port,
    /// Quota exceeded.
    Quota,
    /// The file or file system is read-only.
    ReadOnly,
    /// The memory cannot be attached.
    RmaAttach,
    /// Conflicting accesses to a window.
    RmaConflict,
    /// The access lies outside the window.
    RmaRange,
    /// The memory cannot be shared.
    RmaShared,
    /// One-sided calls are wrongly synchronised.
    RmaSync,
    /// Invalid service name.
    Service,
    /// Invalid size.
    Size,
    /// The processes could not be started.
    Spawn,
    /// Unsupported data representation.
    UnsupportedDatarep,
    /// Unsupported operation.
    UnsupportedOperation,
    /// Invalid window.
    Win,
    /// The window is of the wrong flavour.
    RmaFlavor,
    /// The value does not fit its argument.
    ValueTooLarge,
    /// Invalid session.
    Session,
    /// Invalid error handler.
    Errhandler,
    /// Invalid use of the ABI.
    Abi,
}

/// Why an MPI call failed.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    class: ErrorClass,
    message: String,
    label: u32,
}

impl Error {
    /// An error whose `message` says what went wrong, and what to do about it.
    #[cold]
    pub fn new(class: ErrorClass, message: impl fmt::Display) -> Self {
        Self(Box::new(Details { class, message: message.to_string(), label: 0 }))
    }

    /// What kind of error this is.
    pub fn class(&self) -> ErrorClass {
        self.0.class
    }

    /// For the error of a request or a matched message: its communicator's label, or 0.
    #[doc(hidden)]
    pub fn label(&self) -> u32 {
        self.0.label
    }

    pub(crate) fn labelled(mut self, label: u32) -> Self {
        self.0.label = label;
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

/// A sentence too, since this is what `main` and `unwrap` print.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self} (MPI error class {:?})", self.class())
    }
}

impl std::error::Error for Error {}

impl From<datatype::Error> for Error {
    #[cold]
    fn from(error: datatype::Error) -> Self {
        let class = match error.class() {
            datatype::ErrorClass::Count => ErrorClass::Count,
            datatype::ErrorClass::Type => ErrorClass::Type,
            datatype::ErrorClass::Arg => ErrorClass::Arg,
        };
        Self::new(class, error)
    }
}

impl From<boot::Error> for Error {
    fn from(error: boot::Error) -> Self {
        Self::new(ErrorClass::Other, error)
    }
}

impl From<endpoint::Error> for Error {
    fn from(error: endpoint::Error) -> Self {
        Self::new(ErrorClass::Other, error)
    }
}
