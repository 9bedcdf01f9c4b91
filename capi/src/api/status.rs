//! Reading and writing statuses.

use std::ffi::c_int;

use weft::datatype::Datatype;

use crate::abi::Status;
use crate::args::{CountOut, Out, StatusOut};
use crate::fault::{Result, fault};

pub fn get_count(status: Status, datatype: &Datatype, count: CountOut) -> Result {
    count.set_or_undefined(datatype.count_in(status.bytes()));
    Ok(())
}

pub fn get_elements(status: Status, datatype: &Datatype, count: CountOut) -> Result {
    count.set_or_undefined(datatype.elements_in(status.bytes()));
    Ok(())
}

pub fn status_set_elements(status: StatusOut, datatype: &Datatype, count: u64) -> Result {
    let bytes = datatype.bytes_of_elements(count);
    let bytes = bytes.ok_or_else(|| {
        fault!(MPI_ERR_COUNT, "no message holds {count} elements of this datatype")
    })?;
    set(status, bytes, Status::set_bytes)
}

pub fn get(status: Status, value: Out<c_int>, field: fn(Status) -> c_int) -> Result {
    value.set(field(status));
    Ok(())
}

pub fn set<T>(status: StatusOut, value: T, store: fn(&mut Status, T)) -> Result {
    status.required()?.update(|mut status| {
        store(&mut status, value);
        status
    });
    Ok(())
}
