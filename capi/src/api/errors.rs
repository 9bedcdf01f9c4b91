//! Error handlers, classes and strings.

use std::ffi::c_int;

use crate::args::{self, Out, TextOut};
use crate::classes::Class;
use crate::fault::{Fault, Result, fault};
pub use crate::objects::Comm;
use crate::objects::{Errhandler, Holder, Reaction};
use crate::{abi, entry};

pub fn comm_create_errhandler(
    function: Option<abi::Comm_errhandler_function>,
    errhandler: Out<abi::Errhandler>,
) -> Result {
    let function = function.ok_or_else(|| args::null("comm_errhandler_fn"))?;
    errhandler.set(Errhandler::create(Reaction::Call(function))?);
    Ok(())
}

pub fn comm_get_errhandler(comm: &Comm, errhandler: Out<abi::Errhandler>) -> Result {
    errhandler.set(comm.errhandler());
    Errhandler::hold(errhandler.get(), Holder::User)
}

pub fn comm_call_errhandler(_: &Comm, code: c_int) -> Result {
    Err(Fault::new(code, format_args!("the program raised error code {code}"))
        .returning(abi::MPI_SUCCESS))
}

pub fn errhandler_free(errhandler: Out<abi::Errhandler>) -> Result {
    Errhandler::release(errhandler.get(), Holder::User)?;
    errhandler.set(abi::MPI_ERRHANDLER_NULL);
    Ok(())
}

pub fn error_class(code: c_int, class: Out<c_int>) -> Result {
    class_of(code).map(|_| class.set(code))
}

pub fn error_string(code: c_int, string: TextOut, length: Out<c_int>) -> Result {
    let Class { name, meaning, .. } = class_of(code)?;
    let text = match entry::recall(code) {
        Some(detail) => format!("{name}: {meaning}, most recently in {detail}"),
        None => format!("{name}: {meaning}"),
    };
    length.set(string.set(text, abi::MPI_MAX_ERROR_STRING));
    Ok(())
}

fn class_of(code: c_int) -> Result<&'static Class> {
    Class::of(code).ok_or_else(|| fault!(MPI_ERR_ARG, "{code} is not an error code"))
}
