//! What Weft uses of PMIx's C interface. `hw-ci/slurm` compiles this file alone, and checks its
//! constants and layouts against `pmix.h`.

use std::ffi::{CStr, c_char, c_int};

pub const SUCCESS: c_int = 0;
pub const MAX_NSLEN: usize = 255;
pub const MAX_KEYLEN: usize = 511;
pub const RANK_WILDCARD: u32 = u32::MAX - 1;
pub const GLOBAL: u8 = 3;

pub const BOOL: u16 = 1;
pub const STRING: u16 = 3;
pub const UINT32: u16 = 14;

pub const APPNUM: &CStr = c"pmix.appnum";
pub const COLLECT_DATA: &CStr = c"pmix.collect";
pub const JOB_SIZE: &CStr = c"pmix.job.size";
pub const LOCAL_SIZE: &CStr = c"pmix.local.size";
pub const OPTIONAL: &CStr = c"pmix.optional";

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Proc {
    pub nspace: [u8; MAX_NSLEN + 1],
    pub rank: u32,
}

#[repr(C)]
pub struct Value {
    pub r#type: u16,
    pub data: Data,
}

#[repr(C)]
pub union Data {
    pub flag: bool,
    pub string: *mut c_char,
    pub uint32: u32,
    /// As large as the largest of the members that are left out.
    pub whole: [usize; 3],
}

#[repr(C)]
pub struct Info {
    pub key: [u8; MAX_KEYLEN + 1],
    pub flags: u32,
    pub value: Value,
}

pub type Init = unsafe extern "C" fn(*mut Proc, *mut Info, usize) -> c_int;
pub type Finalize = unsafe extern "C" fn(*const Info, usize) -> c_int;
pub type Abort = unsafe extern "C" fn(c_int, *const c_char, *mut Proc, usize) -> c_int;
pub type Put = unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int;
pub type Commit = unsafe extern "C" fn() -> c_int;
pub type Fence = unsafe extern "C" fn(*const Proc, usize, *const Info, usize) -> c_int;
pub type Get =
    unsafe extern "C" fn(*const Proc, *const c_char, *const Info, usize, *mut *mut Value) -> c_int;
pub type ErrorString = unsafe extern "C" fn(c_int) -> *const c_char;
