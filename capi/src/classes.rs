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

macro_rules! classes {
    ($($name:ident $(= $class:ident)?: $meaning:literal,)*) => {
        static CLASSES: &[Class] = &[$(Class { code: abi::$name, name: stringify!($name), meaning: $meaning }),*];

        /// The C value of one of `weft`'s classes.
        pub fn code(class: ErrorClass) -> c_int {
            match class {
                $($(ErrorClass::$class => abi::$name,)?)*
                _ => abi::MPI_ERR_OTHER,
            }
        }
    };
}

classes! {
    MPI_SUCCESS: "no error",
    MPI_ERR_BUFFER = Buffer: "invalid buffer",
    MPI_ERR_COUNT = Count: "invalid count",
    MPI_ERR_TYPE = Type: "invalid datatype",
    MPI_ERR_TAG = Tag: "invalid tag",
    MPI_ERR_COMM = Comm: "invalid communicator",
    MPI_ERR_RANK = Rank: "invalid rank",
    MPI_ERR_REQUEST = Request: "invalid request",
    MPI_ERR_ROOT = Root: "invalid root",
    MPI_ERR_GROUP = Group: "invalid group",
    MPI_ERR_OP = Op: "invalid reduction operation",
    MPI_ERR_TOPOLOGY = Topology: "invalid topology",
    MPI_ERR_DIMS = Dims: "invalid dimensions",
    MPI_ERR_ARG = Arg: "invalid argument",
    MPI_ERR_UNKNOWN = Unknown: "an error of unknown cause",
    MPI_ERR_TRUNCATE = Truncate: "the data is longer than the buffer for it",
    MPI_ERR_OTHER = Other: "an error of no other class",
    MPI_ERR_INTERN = Intern: "a fault inside Weft",
    MPI_ERR_PENDING = Pending: "the request has not completed",
    MPI_ERR_IN_STATUS = InStatus: "the errors are in the statuses",
    MPI_ERR_ACCESS = Access: "permission denied",
    MPI_ERR_AMODE = Amode: "invalid file access mode",
    MPI_ERR_ASSERT = Assert: "invalid assertion",
    MPI_ERR_BAD_FILE = BadFile: "invalid file name",
    MPI_ERR_BASE = Base: "invalid base address",
    MPI_ERR_CONVERSION = Conversion: "a data conversion function failed",
    MPI_ERR_DISP = Disp: "invalid displacement",
    MPI_ERR_DUP_DATAREP = DupDatarep: "the data representation is already registered",
    MPI_ERR_FILE_EXISTS = FileExists: "the file exists",
    MPI_ERR_FILE_IN_USE = FileInUse: "the file is open in some process",
    MPI_ERR_FILE = File: "invalid file handle",
    MPI_ERR_INFO_KEY = InfoKey: "invalid info key",
    MPI_ERR_INFO_NOKEY = InfoNokey: "no such info key",
    MPI_ERR_INFO_VALUE = InfoValue: "invalid info value",
    MPI_ERR_INFO = Info: "invalid info object",
    MPI_ERR_IO = Io: "input or output failed",
    MPI_ERR_KEYVAL = Keyval: "invalid attribute key",
    MPI_ERR_LOCKTYPE = Locktype: "invalid lock type",
    MPI_ERR_NAME = Name: "no service has this name",
    MPI_ERR_NO_MEM = NoMem: "out of memory",
    MPI_ERR_NOT_SAME = NotSame: "the processes disagree on a collective call",
    MPI_ERR_NO_SPACE = NoSpace: "no space left on the device",
    MPI_ERR_NO_SUCH_FILE = NoSuchFile: "no such file",
    MPI_ERR_PORT = Port: "invalid port name",
    MPI_ERR_QUOTA = Quota: "quota exceeded",
    MPI_ERR_READ_ONLY = ReadOnly: "the file or file system is read-only",
    MPI_ERR_RMA_ATTACH = RmaAttach: "the memory cannot be attached",
    MPI_ERR_RMA_CONFLICT = RmaConflict: "conflicting accesses to a window",
    MPI_ERR_RMA_RANGE = RmaRange: "the access lies outside the window",
    MPI_ERR_RMA_SHARED = RmaShared: "the memory cannot be shared",
    MPI_ERR_RMA_SYNC = RmaSync: "one-sided calls are wrongly synchronised",
    MPI_ERR_SERVICE = Service: "invalid service name",
    MPI_ERR_SIZE = Size: "invalid size",
    MPI_ERR_SPAWN = Spawn: "the processes could not be started",
    MPI_ERR_UNSUPPORTED_DATAREP = UnsupportedDatarep: "unsupported data representation",
    MPI_ERR_UNSUPPORTED_OPERATION = UnsupportedOperation: "unsupported operation",
    MPI_ERR_WIN = Win: "invalid window",
    MPI_ERR_RMA_FLAVOR = RmaFlavor: "the window is of the wrong flavour",
    MPI_ERR_PROC_ABORTED = ProcAborted: "a peer process has ended",
    MPI_ERR_VALUE_TOO_LARGE = ValueTooLarge: "the value does not fit its argument",
    MPI_ERR_SESSION = Session: "invalid session",
    MPI_ERR_ERRHANDLER = Errhandler: "invalid error handler",
    MPI_ERR_ABI = Abi: "invalid use of the ABI",
    MPI_T_ERR_CANNOT_INIT: "the tool interface cannot be initialised",
    MPI_T_ERR_NOT_ACCESSIBLE: "the variable cannot be reached now",
    MPI_T_ERR_NOT_INITIALIZED: "the tool interface is not initialised",
    MPI_T_ERR_NOT_SUPPORTED: "the tool interface lacks this function",
    MPI_T_ERR_MEMORY: "out of memory in the tool interface",
    MPI_T_ERR_INVALID: "invalid argument to the tool interface",
    MPI_T_ERR_INVALID_INDEX: "no variable, category or event has this index",
    MPI_T_ERR_INVALID_ITEM: "no item has this index",
    MPI_T_ERR_INVALID_SESSION: "invalid session of performance variables",
    MPI_T_ERR_INVALID_HANDLE: "invalid handle of the tool interface",
    MPI_T_ERR_INVALID_NAME: "no variable, category or event has this name",
    MPI_T_ERR_OUT_OF_HANDLES: "the tool interface has no more handles",
    MPI_T_ERR_OUT_OF_SESSIONS: "the tool interface has no more sessions",
    MPI_T_ERR_CVAR_SET_NOT_NOW: "the control variable cannot be set now",
    MPI_T_ERR_CVAR_SET_NEVER: "the control variable can no longer be set",
    MPI_T_ERR_PVAR_NO_WRITE: "the performance variable cannot be written",
    MPI_T_ERR_PVAR_NO_STARTSTOP: "the performance variable cannot be started or stopped",
    MPI_T_ERR_PVAR_NO_ATOMIC: "the performance variable cannot be read and reset at once",
    MPI_ERR_LASTCODE: "the last predefined error code",
}
