//! The part of libpsm2's interface that Weft uses. `hw-ci/psm2` checks it against the headers.

use std::ffi::{c_char, c_int, c_void};

pub type Code = c_int;
/// A `psm2_ep_t`, `psm2_mq_t`, `psm2_epaddr_t` or `psm2_mq_req_t`.
pub type Handle = *mut c_void;

pub const VERNO_MAJOR: c_int = 2;
pub const VERNO_MINOR: c_int = 2;
pub const OK: Code = 0;
pub const TIMEOUT: Code = 11;
pub const ERRHANDLER_NO_HANDLER: isize = -2;
pub const EP_OPEN_AFFINITY_SKIP: c_int = 0;
pub const AM_FLAG_NOREPLY: c_int = 2;
pub const MQ_FLAG_SENDSYNC: u32 = 1;
pub const MQ_ORDERMASK_NONE: u64 = 0;

#[derive(Default)]
#[repr(C)]
pub struct OpenOptions {
    pub timeout: i64,
    pub unit: c_int,
    pub affinity: c_int,
    /// Left as the library's defaults.
    pub rest: [u64; 6],
}

#[derive(Default)]
#[repr(C)]
pub struct AmParameters {
    pub max_handlers: u32,
    pub max_nargs: u32,
    pub max_request_short: u32,
    pub max_reply_short: u32,
}

#[derive(Default)]
#[repr(C)]
pub struct MqStatus {
    pub msg_tag: u64,
    pub msg_length: u32,
    pub nbytes: u32,
    pub error_code: Code,
    pub context: usize,
}

pub type Handler = unsafe extern "C" fn(Handle, *const u64, c_int, *const u8, u32) -> c_int;
pub type Completion = extern "C" fn(usize);

macro_rules! functions {
    ($($name:ident($($argument:ty),*) -> $result:ty;)+) => {
        pub struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument),*) -> $result,)+
        }

        impl Functions {
            /// Loads the library for good, since it registers a function to run at exit.
            pub fn load() -> Result<Self, libloading::Error> {
                // SAFETY: its initialisers only read the environment and the clock's rate.
                let library = unsafe { libloading::Library::new("libpsm2.so.2") }?;
                let library = std::mem::ManuallyDrop::new(library);
                // SAFETY: the types are those in the headers, and the library is never unloaded.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(concat!("psm2_", stringify!($name)).as_bytes())?,)+
                    })
                }
            }
        }
    };
}

functions! {
    init(*mut c_int, *mut c_int) -> Code;
    error_register_handler(Handle, isize) -> Code;
    error_get_string(Code) -> *const c_char;
    ep_open_opts_get_defaults(*mut OpenOptions) -> Code;
    ep_open(*const u8, *const OpenOptions, *mut Handle, *mut u64) -> Code;
    ep_connect(Handle, c_int, *const u64, *const c_int, *mut Code, *mut Handle, i64) -> Code;
    poll(Handle) -> Code;
    am_get_parameters(Handle, *mut AmParameters, usize, *mut usize) -> Code;
    am_register_handlers(Handle, *const Handler, c_int, *mut c_int) -> Code;
    am_request_short(
        Handle, u32, *const u64, c_int, *const u8, usize, c_int, Option<Completion>, usize
    ) -> Code;
    mq_init(Handle, u64, *const c_void, c_int, *mut Handle) -> Code;
    mq_isend(Handle, Handle, u32, u64, *const u8, u32, usize, *mut Handle) -> Code;
    mq_irecv(Handle, u64, u64, u32, *mut u8, u32, usize, *mut Handle) -> Code;
    mq_ipeek(Handle, *mut Handle, *mut MqStatus) -> Code;
    mq_test(*mut Handle, *mut MqStatus) -> Code;
}
