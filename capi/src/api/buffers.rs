//! The buffers of buffered sends.

use std::ffi::c_void;
use std::ptr;

use weft::mpi::raw::{self, Attachment, SendBuffer};

use crate::abi::{self, Request};
use crate::args::{CountOut, Out};
use crate::fault::{Result, fault};
use crate::objects::{Comm, Session};
use crate::state::{process, runtime};

pub fn of_process() -> Result<&'static SendBuffer> {
    Ok(&runtime()?.send_buffer)
}

pub fn of_comm(comm: &Comm) -> &SendBuffer {
    raw::send_buffer_of(comm)
}

pub fn of_session(session: &Session) -> &SendBuffer {
    session.send_buffer()
}

pub fn attach(place: &SendBuffer, buffer: *mut c_void, size: i64) -> Result {
    let size = match u64::try_from(size) {
        _ if buffer.addr() == abi::MPI_BUFFER_AUTOMATIC => None,
        Ok(1..) if buffer.is_null() => {
            return Err(fault!(MPI_ERR_BUFFER, "buffer is a null pointer"));
        }
        Ok(size) => Some(size),
        Err(_) => return Err(fault!(MPI_ERR_ARG, "size must not be negative, but is {size}")),
    };
    Ok(place.attach(Attachment { address: buffer.expose_provenance(), size })?)
}

/// With none attached it gives a null pointer, so that a library can swap in its own and back.
pub fn detach(place: &SendBuffer, address: Out<*mut c_void>, size: CountOut) -> Result {
    let attached = place.detach(runtime()?).unwrap_or(Attachment { address: 0, size: None });
    address.set(ptr::with_exposed_provenance_mut(attached.address));
    size.set_or_undefined(attached.size.or(Some(0)));
    Ok(())
}

pub fn flush(place: &SendBuffer) -> Result {
    place.flush(runtime()?);
    Ok(())
}

pub fn iflush(place: &SendBuffer, request: Out<Request>) -> Result {
    Request::store(request, place.start_flush(&process()?.runtime))
}
