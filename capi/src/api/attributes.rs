//! Attributes of any kind of object, and communicators' hints.

use std::ffi::{c_int, c_void};

use weft::mpi::Info;

use crate::abi;
use crate::args::Out;
use crate::fault::Result;
use crate::objects::{
    Attribute, Cached, CopyFunction, DeleteFunction, Functions, InfoObject, Keyval, Value,
};
pub use crate::objects::{Comm, Type, Win};

pub fn create_keyval<O: Cached>(
    copy: Option<CopyFunction<O::Handle>>,
    delete: Option<DeleteFunction<O::Handle>>,
    key: Out<c_int>,
    extra: *mut c_void,
) -> Result {
    key.set(Keyval::create(Functions { copy, delete, extra: Value::from_c(extra) })?);
    Ok(())
}

pub fn free_keyval<O: Cached>(key: Out<c_int>) -> Result {
    Keyval::<O::Handle>::free(key.get())?;
    key.set(abi::MPI_KEYVAL_INVALID);
    Ok(())
}

pub fn set_attr<O: Cached>(handle: O::Handle, key: c_int, value: *mut c_void) -> Result {
    let object = O::find(handle, O::ARGUMENT)?;
    object.attributes().set(&handle, &Keyval::find(key)?, Attribute::Address(Value::from_c(value)))
}

pub fn get_attr<O: Cached>(
    handle: O::Handle,
    key: c_int,
    value: Out<*mut c_void>,
    flag: Out<c_int>,
) -> Result {
    let object = O::find(handle, O::ARGUMENT)?;
    let found = match object.predefined_attribute(key) {
        Some(predefined) => predefined.map(Attribute::Address),
        None => object.attributes().get(&Keyval::find(key)?),
    };
    flag.set(found.inspect(|found| value.set(found.for_c())).is_some().into());
    Ok(())
}

pub fn delete_attr<O: Cached>(handle: O::Handle, key: c_int) -> Result {
    O::find(handle, O::ARGUMENT)?.attributes().delete(&handle, &Keyval::find(key)?)
}

pub fn comm_set_info(comm: &Comm, info: Info) -> Result {
    comm.set_info(&info);
    Ok(())
}

pub fn comm_get_info(comm: &Comm, info: Out<abi::Info>) -> Result {
    InfoObject::store(info, comm.info())
}
