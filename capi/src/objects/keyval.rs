//! Attribute keys and their callbacks.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use weft::mpi::raw::{self, Callbacks};

use super::{Attribute, Object, Value};
use crate::abi::{self, Handle};
use crate::args::Out;
use crate::codes;
use crate::fault::{Fault, Result, fault};
use crate::state::lock;

pub type Attributes<H> = raw::Attributes<Keyval<H>>;

pub type CopyFunction<H> = unsafe extern "C-unwind" fn(
    H,
    c_int,
    *mut c_void,
    *mut c_void,
    *mut *mut c_void,
    *mut c_int,
) -> c_int;
pub type DeleteFunction<H> =
    unsafe extern "C-unwind" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

/// A key's callbacks.
pub struct Functions<H> {
    pub copy: Option<CopyFunction<H>>,
    pub delete: Option<DeleteFunction<H>>,
    pub extra: Value,
}

/// What calls a key's callbacks, if their language is not C.
#[derive(Clone, Copy)]
pub struct Proxies {
    pub copy: abi::Copy_proxy_function,
    pub delete: abi::Delete_proxy_function,
}

/// A key for the objects whose handles are `H`.
pub struct Keyval<H> {
    number: c_int,
    functions: Functions<H>,
    proxies: OnceLock<Proxies>,
}

/// A key that the program has freed can still be used while some object has an attribute under it.
struct Known {
    key: Weak<dyn Any + Send + Sync>,
    held_by_user: Option<Arc<dyn Any + Send + Sync>>,
}

static KEYS: Mutex<BTreeMap<c_int, Known>> = Mutex::new(BTreeMap::new());
/// Above every predefined key. No number is used twice.
static NEXT: AtomicI32 = AtomicI32::new(1 << 12);

impl<H: Handle> Keyval<H> {
    pub fn create(functions: Functions<H>) -> Result<c_int> {
        let number = NEXT
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |number| number.checked_add(1))
            .map_err(|_| fault!(MPI_ERR_NO_MEM, "the process has made all the keys that it can"))?;
        let key: Arc<dyn Any + Send + Sync> =
            Arc::new(Self { number, functions, proxies: OnceLock::new() });
        lock(&KEYS).insert(number, Known { key: Arc::downgrade(&key), held_by_user: Some(key) });
        Ok(number)
    }

    pub fn find(number: c_int) -> Result<Arc<Self>> {
        let key = lock(&KEYS).get(&number).and_then(|known| known.key.upgrade());
        let why = match key.map(Arc::downcast) {
            Some(Ok(key)) => return Ok(key),
            Some(Err(_)) => "was made for another kind of object",
            None if number == abi::MPI_KEYVAL_INVALID => "is MPI_KEYVAL_INVALID",
            None => "is predefined, has been freed, or was never made",
        };
        Err(fault!(MPI_ERR_KEYVAL, "the key {number} for an {} {why}", H::TYPE))
    }

    /// Libraries free a key in its own delete callback, so once for each attribute under it.
    pub fn free(number: c_int) -> Result {
        let _key = Self::find(number)?;
        lock(&KEYS).entry(number).and_modify(|known| known.held_by_user = None);
        Ok(())
    }

    pub fn set_proxies(number: c_int, proxies: Proxies) -> Result {
        let set = Self::find(number)?.proxies.set(proxies);
        set.map_err(|_| fault!(MPI_ERR_KEYVAL, "the key {number} has proxies already"))
    }

    /// The call fails with the callback's code, if that is an error code.
    fn check(&self, callback: &str, code: c_int) -> Result {
        if code == abi::MPI_SUCCESS {
            return Ok(());
        }
        Err(Fault::new(
            codes::class_of(code).map_or(abi::MPI_ERR_OTHER, |_| code),
            format_args!("the {callback} callback of key {} returned {code}", self.number),
        ))
    }
}

impl<H> Drop for Keyval<H> {
    fn drop(&mut self) {
        lock(&KEYS).remove(&self.number);
    }
}

impl<H: Handle> Callbacks for Keyval<H> {
    type Owner = H;
    type Value = Attribute;
    type Error = Fault;

    fn copy(&self, &owner: &H, value: &Attribute) -> Result<Option<Attribute>> {
        let Some(copy) = self.functions.copy else { return Ok(None) };
        // The same for every kind of object.
        if copy as usize == abi::MPI_COMM_DUP_FN {
            return Ok(Some(value.clone()));
        }
        let (key, extra) = (self.number, self.functions.extra.to_c());
        let (mut new, mut flag) = (ptr::null_mut(), 0);
        let (code, copied) = if let Some(proxies) = self.proxies.get() {
            let (copy, owner) = (copy as *mut c_void, owner.bits() as c_int);
            let (language, old) = (value.language(), value.for_fortran());
            // SAFETY: a binding registered the proxy for this callback.
            let code = unsafe {
                (proxies.copy)(copy, owner, key, extra, language as c_int, old, &mut new, &mut flag)
            };
            (code, Attribute::new(language, new))
        } else {
            // SAFETY: the user registered it as a copy callback for this kind of object.
            let code = unsafe { copy(owner, key, extra, value.for_c(), &mut new, &mut flag) };
            (code, value.copied_by_c(new))
        };
        self.check("copy", code).map(|()| (flag != 0).then_some(copied))
    }

    fn delete(&self, &owner: &H, value: &Attribute) -> Result {
        let Some(delete) = self.functions.delete else { return Ok(()) };
        let (key, extra) = (self.number, self.functions.extra.to_c());
        let code = if let Some(proxies) = self.proxies.get() {
            let (delete, owner) = (delete as *mut c_void, owner.bits() as c_int);
            let (language, old) = (value.language() as c_int, value.for_fortran());
            // SAFETY: a binding registered the proxy for this callback.
            unsafe { (proxies.delete)(delete, owner, key, language, old, extra) }
        } else {
            // SAFETY: the user registered it as a delete callback for this kind of object.
            unsafe { delete(owner, key, value.for_c(), extra) }
        };
        self.check("delete", code)
    }
}

/// A kind of object that has attributes.
pub trait Cached: Object {
    /// What the standard calls its argument.
    const ARGUMENT: &str;

    fn attributes(&self) -> &Attributes<Self::Handle>;

    /// For a predefined key, its value if it has one.
    fn predefined_attribute(&self, _key: c_int) -> Option<Option<Value>> {
        None
    }

    /// Runs the copy callbacks for the duplicate in `place`. If one fails, the duplicate is freed.
    fn copy_attributes(original: Self::Handle, place: Out<Self::Handle>) -> Result {
        // A callback may write to the caller's variable.
        let new = place.get();
        let copies = Self::find(new, Self::ARGUMENT)?.attributes();
        let copied = Self::find(original, Self::ARGUMENT)?.attributes().copy_to(&original, copies);
        copied.inspect_err(|_| {
            // The first failure is the one to report.
            let _ = copies.discard(&new);
            place.set(new);
            let _ = Self::unregister(place, Self::ARGUMENT);
        })
    }

    /// Runs the delete callbacks, and unless one fails takes the object as `unregister` does.
    fn retire(place: Out<Self::Handle>) -> Result<Self> {
        let (handle, name) = (place.get(), Self::ARGUMENT);
        if handle.name().is_none() {
            let attributes = Self::find(handle, name)?.attributes();
            if attributes.is_deleting() {
                let text = format_args!("{name} cannot be freed by its own delete callback");
                return Err(Fault::new(Self::CLASS, text));
            }
            attributes.clear(&handle)?;
            place.set(handle);
        }
        Self::unregister(place, name)
    }
}
