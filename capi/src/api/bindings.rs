//! What the libraries of other languages need beyond the standard.

use std::ffi::{c_int, c_void};

use super::attributes::get_attr;
use crate::abi::{self, Handle};
use crate::args::{self, Out};
use crate::entry;
use crate::fault::{Fault, Result};
use crate::objects::{Attribute, Cached, Keyval, Language, Proxies};
pub use crate::objects::{Comm, Type, Win};

pub fn set_proxy(
    key: c_int,
    copy: Option<abi::Copy_proxy_function>,
    delete: Option<abi::Delete_proxy_function>,
) -> Result {
    let (copy, delete) = copy.zip(delete).ok_or_else(|| args::null("a proxy"))?;
    let proxies = Proxies { copy, delete };
    Keyval::<abi::Win>::set_proxies(key, proxies)
        .or_else(|_| Keyval::<abi::Datatype>::set_proxies(key, proxies))
        .or_else(|_| Keyval::<abi::Comm>::set_proxies(key, proxies))
}

pub fn set<O: Cached>(
    handle: O::Handle,
    key: c_int,
    value: *mut c_void,
    language: c_int,
) -> Result {
    let value = Attribute::new(Language::of(language), value);
    O::find(handle, O::ARGUMENT)?.attributes().set(&handle, &Keyval::find(key)?, value)
}

pub fn get<O: Cached>(
    handle: O::Handle,
    key: c_int,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
    language: c_int,
) -> Result {
    if Language::of(language) == Language::C {
        return get_attr::<O>(handle, key, value, flag);
    }
    let object = O::find(handle, O::ARGUMENT)?;
    let found = match Attribute::predefined_for_fortran(object, key) {
        Some(predefined) => predefined,
        None => object.attributes().get(&Keyval::find(key)?),
    };
    flag.set(found.inspect(|found| value.set(found.for_fortran())).is_some().into());
    Ok(())
}

pub fn raise(function: &[u8], owner: c_int, class: c_int, text: &[u8]) -> Result {
    let mut fault = Fault::new(class, format_args!("{}", String::from_utf8_lossy(text)));
    // As with a request's label, a window or a file may stand here too.
    fault.0.comm = Some(Handle::from_bits(owner as u32));
    Err(Fault::reported(entry::raise(&&*String::from_utf8_lossy(function), (), fault)))
}
