//! The callbacks and attribute values of MPICH's libraries for other languages.

use std::ffi::{c_int, c_void};

use super::{Cached, CopyFunction, DeleteFunction, Errhandler, Keyval, Value};
use crate::abi::{self, Handle};
use crate::fault::{Result, fault};

pub type HandlerWithState<H> = unsafe extern "C-unwind" fn(H, c_int, *mut c_void);

/// What a binding keeps for one callback.
struct State {
    value: Value,
    destructor: Option<abi::Destructor_function>,
}

impl Drop for State {
    fn drop(&mut self) {
        if let Some(destructor) = self.destructor {
            // SAFETY: the binding registered it for this state, which nothing uses any more.
            unsafe { destructor(self.value.to_c()) };
        }
    }
}

impl Errhandler {
    pub fn with_state<H: Handle>(
        function: HandlerWithState<H>,
        destructor: Option<abi::Destructor_function>,
        value: Value,
    ) -> Result<abi::Errhandler> {
        let state = State { value, destructor };
        Self::calling::<H>(move |bits, code| {
            // The closure must own all of it, to destroy it.
            let state = &state;
            // SAFETY: the binding registered it as a handler for this kind of object.
            unsafe { function(H::from_bits(bits), code, state.value.to_c()) }
        })
    }
}

/// For a predefined key as Fortran numbers it, one above C's, its integer if it has one.
pub fn fortran_attribute(object: &impl Cached, key: c_int) -> Option<Option<Value>> {
    let key = key.wrapping_sub(1);
    let read = |value: Value| {
        // SAFETY: each other predefined value points to an integer of the size that the standard gives.
        let integer = unsafe {
            match key {
                abi::MPI_WIN_BASE => return value,
                abi::MPI_WIN_SIZE => value.to_c().cast::<isize>().read(),
                _ => value.to_c().cast::<c_int>().read() as isize,
            }
        };
        Value::Address(integer as usize)
    };
    Some(object.predefined_attribute(key)?.map(read))
}

/// Functions that call a key's callbacks in their own language.
#[derive(Clone, Copy)]
pub struct Proxies {
    pub copy: abi::Copy_proxy_function,
    pub delete: abi::Delete_proxy_function,
}

/// Tells a proxy that a value is a pointer, as C sets it.
const POINTER: c_int = 0;

type Pointer = *mut c_void;

impl<H: Handle> Keyval<H> {
    pub fn set_proxies(number: c_int, proxies: Proxies) -> Result {
        let set = Self::find(number)?.proxies.set(proxies);
        set.map_err(|_| fault!(MPI_ERR_KEYVAL, "the key {number} has proxies already"))
    }

    /// `copy` must be this key's callback, and the result is called on its terms.
    pub(super) fn copy_through_proxy(
        &self,
        copy: CopyFunction<H>,
    ) -> impl Fn(H, c_int, Pointer, Pointer, *mut Pointer, *mut c_int) -> c_int {
        let proxy = self.proxies.get().map(|proxies| proxies.copy);
        // SAFETY: the binding registered the proxy for this callback.
        move |owner, key, extra, value, new, flag| unsafe {
            let Some(proxy) = proxy else { return copy(owner, key, extra, value, new, flag) };
            proxy(copy as Pointer, owner.bits() as c_int, key, extra, POINTER, value, new, flag)
        }
    }

    /// As [`Self::copy_through_proxy`].
    pub(super) fn delete_through_proxy(
        &self,
        delete: DeleteFunction<H>,
    ) -> impl Fn(H, c_int, Pointer, Pointer) -> c_int {
        let proxy = self.proxies.get().map(|proxies| proxies.delete);
        // SAFETY: the binding registered the proxy for this callback.
        move |owner, key, value, extra| unsafe {
            let Some(proxy) = proxy else { return delete(owner, key, value, extra) };
            proxy(delete as Pointer, owner.bits() as c_int, key, POINTER, value, extra)
        }
    }
}
