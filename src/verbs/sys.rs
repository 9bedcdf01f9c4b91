//! libibverbs, loaded at run time, and ownership of what it creates.

use std::ffi::{CStr, c_char, c_void};
use std::io;
use std::ptr::NonNull;
use std::sync::OnceLock;

use crate::transport::Error;

const LIBRARY: &str = "libibverbs.so.1";

type Post<Queue, Request> =
    unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> i32;

macro_rules! structs {
    ($($extent:ident $name:ident = $c:ident {
        $($field:ident: $type:ty $(= $($path:ident).+)?,)+
    })+) => {$(
        #[derive(Clone, Copy)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type,)+ }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: every field is made of integers, raw pointers and optional functions.
                unsafe { std::mem::zeroed() }
            }
        }
    )+};
}

macro_rules! constants {
    ($($group:ident { $($name:ident = $value:expr,)+ })+) => {
        $($(pub const $name: u32 = $value;)+)+
    };
}

include!("abi.rs");

macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {
        /// The library's functions, without their `ibv_`.
        pub struct Library {
            $(pub $name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
            _code: libloading::Library,
        }

        impl Library {
            fn load() -> Result<Self, libloading::Error> {
                // SAFETY: the library is the system's, and the types are those of its header.
                unsafe {
                    let code = libloading::Library::new(LIBRARY)?;
                    Ok(Self {
                        $($name: *code.get(concat!("ibv_", stringify!($name)).as_bytes())?,)+
                        _code: code,
                    })
                }
            }
        }
    };
}

functions! {
    get_device_list(*mut i32) -> *mut *mut c_void;
    free_device_list(*mut *mut c_void);
    get_device_name(*mut c_void) -> *const c_char;
    open_device(*mut c_void) -> *mut Context;
    close_device(*mut Context) -> i32;
    query_device(*mut Context, *mut DeviceAttr) -> i32;
    query_port(*mut Context, u8, *mut PortAttr) -> i32;
    query_gid(*mut Context, u8, i32, *mut [u64; 2]) -> i32;
    alloc_pd(*mut Context) -> *mut Pd;
    dealloc_pd(*mut Pd) -> i32;
    reg_mr(*mut Pd, *mut c_void, usize, u32) -> *mut Mr;
    dereg_mr(*mut Mr) -> i32;
    create_comp_channel(*mut Context) -> *mut Channel;
    destroy_comp_channel(*mut Channel) -> i32;
    create_cq(*mut Context, i32, usize, *mut Channel, i32) -> *mut Cq;
    destroy_cq(*mut Cq) -> i32;
    get_cq_event(*mut Channel, *mut *mut Cq, *mut usize) -> i32;
    ack_cq_events(*mut Cq, u32);
    create_srq(*mut Pd, *mut SrqInitAttr) -> *mut Srq;
    destroy_srq(*mut Srq) -> i32;
    create_qp(*mut Pd, *mut QpInitAttr) -> *mut Qp;
    modify_qp(*mut Qp, *mut QpAttr, u32) -> i32;
    destroy_qp(*mut Qp) -> i32;
    create_ah(*mut Pd, *mut AhAttr) -> *mut Ah;
    destroy_ah(*mut Ah) -> i32;
    wc_status_str(u32) -> *const c_char;
}

impl Library {
    pub fn get() -> Result<&'static Self, Error> {
        static LOADED: OnceLock<Result<Library, libloading::Error>> = OnceLock::new();
        LOADED.get_or_init(Self::load).as_ref().map_err(|error| {
            Error::Unavailable(format!(
                "{LIBRARY} cannot be loaded ({error}). Install libibverbs1 and ibverbs-providers \
                 on Debian or Ubuntu, or libibverbs on Red Hat or SUSE"
            ))
        })
    }

    /// A completion's status in words.
    pub fn explain(&self, status: u32) -> String {
        // SAFETY: it gives a static string for any number.
        unsafe { CStr::from_ptr((self.wc_status_str)(status)) }.to_string_lossy().into_owned()
    }
}

/// An object of the library's, destroyed with this value.
pub struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T) -> i32,
}

// SAFETY: libibverbs lets any thread use any object, and locks where it must.
unsafe impl<T> Send for Owned<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Owned<T> {}

impl<T> Owned<T> {
    /// Takes what a call has just returned, which is null if it failed.
    ///
    /// # Safety
    ///
    /// `destroy` is the object's destructor, and what the object was made from outlives it.
    pub unsafe fn new(
        object: *mut T,
        destroy: unsafe extern "C" fn(*mut T) -> i32,
    ) -> io::Result<Self> {
        let object = NonNull::new(object).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { object, destroy })
    }

    #[inline]
    pub fn raw(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: promised to `new`.
        unsafe { (self.destroy)(self.raw()) };
    }
}

/// For calls that return an error number, which some drivers negate.
#[inline]
pub fn check(code: i32) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.abs())) }
}
