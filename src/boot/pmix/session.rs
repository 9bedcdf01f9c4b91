//! Safe calls into libpmix, which is loaded at run time.

use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::{null, null_mut};

use libloading::Library;
use rustix::thread;

use super::abi::{self, Data, Info, Proc, Value};
use crate::boot::Error;
use crate::support::signals::with_all_blocked;

/// The library's entry points. It is never unloaded, because it runs a thread.
pub struct Functions {
    init: abi::Init,
    finalize: abi::Finalize,
    abort: abi::Abort,
    put: abi::Put,
    commit: abi::Commit,
    fence: abi::Fence,
    get: abi::Get,
    error_string: abi::ErrorString,
}

impl Functions {
    pub fn load(path: &Path) -> Result<Self, libloading::Error> {
        // SAFETY: libpmix's constructors ask nothing of their caller, and these are the types
        // that the PMIx standard gives its functions.
        unsafe {
            let library = ManuallyDrop::new(Library::new(path)?);
            Ok(Self {
                init: *library.get(b"PMIx_Init")?,
                finalize: *library.get(b"PMIx_Finalize")?,
                abort: *library.get(b"PMIx_Abort")?,
                put: *library.get(b"PMIx_Put")?,
                commit: *library.get(b"PMIx_Commit")?,
                fence: *library.get(b"PMIx_Fence")?,
                get: *library.get(b"PMIx_Get")?,
                error_string: *library.get(b"PMIx_Error_string")?,
            })
        }
    }

    fn check(&self, request: &str, status: c_int) -> Result<(), Error> {
        if status == abi::SUCCESS {
            return Ok(());
        }
        // SAFETY: every status, known or not, has a static string.
        let reply = unsafe { CStr::from_ptr((self.error_string)(status)) };
        Err(Error::Refused { request: request.to_owned(), reply: reply.to_string_lossy().into() })
    }
}

/// A connection to the launcher. After `finalize`, the library fails every call.
pub struct Session {
    functions: Functions,
    own: Proc,
}

pub enum Found {
    Number(u32),
    Text(String),
    Other,
}

impl Session {
    pub fn open(functions: Functions) -> Result<Self, Error> {
        let mut own = Proc { nspace: [0; abi::MAX_NSLEN + 1], rank: 0 };
        // The library's thread inherits this name, by which reports tell it from the program's.
        let name = thread::name().ok().filter(|_| thread::set_name(c"weft-pmix").is_ok());
        // SAFETY: `own` is writable, and the list of directives is empty.
        let status = with_all_blocked(|| unsafe { (functions.init)(&mut own, null_mut(), 0) });
        let _ = name.map(|name| thread::set_name(&name));
        functions.check("PMIx_Init", status)?;
        Ok(Self { functions, own })
    }

    pub fn rank(&self) -> u32 {
        self.own.rank
    }

    /// Publishes a value, and waits until every rank's has arrived here.
    pub fn share(&self, key: &CStr, text: &CStr) -> Result<(), Error> {
        let Self { functions, own } = self;
        let mut value = blank(abi::STRING);
        value.data.string = text.as_ptr().cast_mut();
        let (everyone, collect) =
            (Proc { rank: abi::RANK_WILDCARD, ..*own }, flag(abi::COLLECT_DATA));
        // SAFETY: the library only reads the arguments, and copies what it keeps.
        unsafe {
            functions.check("PMIx_Put", (functions.put)(abi::GLOBAL, key.as_ptr(), &mut value))?;
            functions.check("PMIx_Commit", (functions.commit)())?;
            functions.check("PMIx_Fence", (functions.fence)(&everyone, 1, &collect, 1))
        }
    }

    /// Looks up a value. One that is `optional` is not asked of the launcher, which might wait.
    pub fn get(&self, rank: u32, key: &CStr, optional: bool) -> Result<Found, Error> {
        let (owner, local_only) = (Proc { rank, ..self.own }, flag(abi::OPTIONAL));
        let (directives, count) = if optional { (&raw const local_only, 1) } else { (null(), 0) };
        let mut value = null_mut();
        // SAFETY: the arguments outlive the call, and `count` is the length of `directives`.
        let status =
            unsafe { (self.functions.get)(&owner, key.as_ptr(), directives, count, &mut value) };
        self.functions.check(&format!("PMIx_Get {}", key.to_string_lossy()), status)?;
        if value.is_null() {
            return Ok(Found::Other);
        }
        // SAFETY: the type names the member that is set. The value and its string come from
        // `malloc`, and belong to the caller.
        unsafe {
            let found = match (*value).r#type {
                abi::UINT32 => Found::Number((*value).data.uint32),
                abi::STRING if !(*value).data.string.is_null() => {
                    let text = CStr::from_ptr((*value).data.string).to_string_lossy().into_owned();
                    libc::free((*value).data.string.cast());
                    Found::Text(text)
                }
                _ => Found::Other,
            };
            libc::free(value.cast());
            Ok(found)
        }
    }

    pub fn finalize(&self) -> Result<(), Error> {
        // SAFETY: the list of directives is empty.
        self.functions.check("PMIx_Finalize", unsafe { (self.functions.finalize)(null(), 0) })
    }

    pub fn abort(&self, status: c_int, reason: &CStr) {
        // SAFETY: `reason` outlives the call, and an empty list means the whole job.
        unsafe { (self.functions.abort)(status, reason.as_ptr(), null_mut(), 0) };
    }
}

fn blank(r#type: u16) -> Value {
    Value { r#type, data: Data { whole: [0; 3] } }
}

/// The directive that turns `name` on.
fn flag(name: &CStr) -> Info {
    let mut info = Info { key: [0; abi::MAX_KEYLEN + 1], flags: 0, value: blank(abi::BOOL) };
    info.key[..name.count_bytes()].copy_from_slice(name.to_bytes());
    info.value.data.flag = true;
    info
}
