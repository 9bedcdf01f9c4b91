//! The names and meanings of the error classes.

use std::ffi::c_int;

use weft::mpi::ErrorClass;

use crate::abi;

/// An error class of the standard.
pub struct Class {
    code: c_int,
    pub name: &'static str,
    pub meaning: &'static str,
}

impl Class {
    pub fn of(code: c_int) -> Option<&'static Self> {
        CLASSES.iter().find(|class| class.code == code)
    }
}

/// The C value of one of `weft`'s classes.
pub fn code(class: ErrorClass) -> c_int {
    match class {
        ErrorClass::Buffer => abi::MPI_ERR_BUFFER,
        ErrorClass::Count => abi::MPI_ERR_COUNT,
        ErrorClass::Type => abi::MPI_ERR_TYPE,
        ErrorClass::Tag => abi::MPI_ERR_TAG,
        ErrorClass::Comm => abi::MPI_ERR_COMM,
        ErrorClass::Rank => abi::MPI_ERR_RANK,
        ErrorClass::Request => abi::MPI_ERR_REQUEST,
        ErrorClass::Root => abi::MPI_ERR_ROOT,
        ErrorClass::Group => abi::MPI_ERR_GROUP,
        ErrorClass::Op => abi::MPI_ERR_OP,
        ErrorClass::Topology => abi::MPI_ERR_TOPOLOGY,
        ErrorClass::Dims => abi::MPI_ERR_DIMS,
        ErrorClass::Arg => abi::MPI_ERR_ARG,
        ErrorClass::Truncate => abi::MPI_ERR_TRUNCATE,
        ErrorClass::Intern => abi::MPI_ERR_INTERN,
        ErrorClass::NoMem => abi::MPI_ERR_NO_MEM,
        ErrorClass::ProcAborted => abi::MPI_ERR_PROC_ABORTED,
        _ => abi::MPI_ERR_OTHER,
    }
}

macro_rules! classes {
    ($($name:ident: $meaning:literal,)*) => {
        static CLASSES: &[Class] = &[$(Class { code: abi::$name, name: stringify!($name), meaning: $meaning }),*];
    };
}

classes! {
    MPI_SUCCESS: "no error",
    MPI_ERR_BUFFER: "invalid buffer",
    MPI_ERR_COUNT: "invalid count",
    MPI_ERR_TYPE: "invalid datatype",
    MPI_ERR_TAG: "invalid tag",
    MPI_ERR_COMM: "invalid communicator",
    MPI_ERR_RANK: "invalid rank",
    MPI_ERR_REQUEST: "invalid request",
    MPI_ERR_ROOT: "invalid root",
    MPI_ERR_GROUP: "invalid group",
    MPI_ERR_OP: "invalid reduction operation",
    MPI_ERR_TOPOLOGY: "invalid topology",
    MPI_ERR_DIMS: "invalid dimensions",
    MPI_ERR_ARG: "invalid argument",
    MPI_ERR_UNKNOWN: "an error of unknown cause",
    MPI_ERR_TRUNCATE: "the data is longer than the buffer for it",
    MPI_ERR_OTHER: "an error of no other class",
    MPI_ERR_INTERN: "a fault inside Weft",
    MPI_ERR_PENDING: "the request has not completed",
    MPI_ERR_IN_STATUS: "the errors are in the statuses",
    MPI_ERR_ACCESS: "permission denied",
    MPI_ERR_AMODE: "invalid file access mode",
    MPI_ERR_ASSERT: "invalid assertion",
    MPI_ERR_BAD_FILE: "invalid file name",
    MPI_ERR_BASE: "invalid base address",
    MPI_ERR_CONVERSION: "a data conversion function failed",
    MPI_ERR_DISP: "invalid displacement",
    MPI_ERR_DUP_DATAREP: "the data representation is already registered",
    MPI_ERR_FILE_EXISTS: "the file exists",
    MPI_ERR_FILE_IN_USE: "the file is open in some process",
    MPI_ERR_FILE: "invalid file handle",
    MPI_ERR_INFO_KEY: "invalid info key",
    MPI_ERR_INFO_NOKEY: "no such info key",
    MPI_ERR_INFO_VALUE: "invalid info value",
    MPI_ERR_INFO: "invalid info object",
    MPI_ERR_IO: "input or output failed",
    MPI_ERR_KEYVAL: "invalid attribute key",
    MPI_ERR_LOCKTYPE: "invalid lock type",
    MPI_ERR_NAME: "no service has this name",
    MPI_ERR_NO_MEM: "out of memory",
    MPI_ERR_NOT_SAME: "the processes disagree on a collective call",
    MPI_ERR_NO_SPACE: "no space left on the device",
    MPI_ERR_NO_SUCH_FILE: "no such file",
    MPI_ERR_PORT: "invalid port name",
    MPI_ERR_QUOTA: "quota exceeded",
    MPI_ERR_READ_ONLY: "the file or file system is read-only",
    MPI_ERR_RMA_ATTACH: "the memory cannot be attached",
    MPI_ERR_RMA_CONFLICT: "conflicting accesses to a window",
    MPI_ERR_RMA_RANGE: "the access lies outside the window",
    MPI_ERR_RMA_SHARED: "the memory cannot be shared",
    MPI_ERR_RMA_SYNC: "one-sided calls are wrongly synchronised",
    MPI_ERR_SERVICE: "invalid service name",
    MPI_ERR_SIZE: "invalid size",
    MPI_ERR_SPAWN: "the processes could not be started",
    MPI_ERR_UNSUPPORTED_DATAREP: "unsupported data representation",
    MPI_ERR_UNSUPPORTED_OPERATION: "unsupported operation",
    MPI_ERR_WIN: "invalid window",
    MPI_ERR_RMA_FLAVOR: "the window is of the wrong flavour",
    MPI_ERR_PROC_ABORTED: "a peer process has ended",
    MPI_ERR_VALUE_TOO_LARGE: "the value does not fit its argument",
    MPI_ERR_SESSION: "invalid session",
    MPI_ERR_ERRHANDLER: "invalid error handler",
    MPI_ERR_ABI: "invalid use of the ABI",
    MPI_ERR_LASTCODE: "the last predefined error code",
}
