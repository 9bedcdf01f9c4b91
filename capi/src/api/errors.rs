//! Error handlers, classes and strings.

use std::ffi::c_int;

use crate::abi::{self, Handle};
use crate::args::{self, Out, TextOut};
use crate::classes::Class;
pub use crate::codes::{remove, set_text};
use crate::fault::{Fault, Result, fault};
pub use crate::objects::Handled;
use crate::objects::{Errhandler, HandlerFunction, Holder};
use crate::{codes, entry};

pub fn create_errhandler<H: Handle>(
    function: Option<HandlerFunction<H>>,
    errhandler: Out<abi::Errhandler>,
) -> Result {
    errhandler.set(Errhandler::create(function.ok_or_else(|| args::null("the function"))?)?);
    Ok(())
}

pub fn get_errhandler<H: Handled>(object: H, errhandler: Out<abi::Errhandler>) -> Result {
    errhandler.set(object.handler()?.hand_to(Holder::User)?);
    Ok(())
}

pub fn call_errhandler<H: Handled>(object: H, code: c_int) -> Result {
    object.handler()?;
    let text = codes::text_of(code).filter(|text| !text.is_empty());
    let text = text.map(|text| format!(": {}", String::from_utf8_lossy(&text))).unwrap_or_default();
    Err(Fault::new(code, format_args!("the program raised error code {code}{text}"))
        .returning(abi::MPI_SUCCESS))
}

pub fn errhandler_free(errhandler: Out<abi::Errhandler>) -> Result {
    Errhandler::release(errhandler.get(), Holder::User)?;
    errhandler.set(abi::MPI_ERRHANDLER_NULL);
    Ok(())
}

pub fn error_class(code: c_int, class: Out<c_int>) -> Result {
    class.set(codes::class_of(code).ok_or_else(|| unknown(code))?);
    Ok(())
}

pub fn error_string(code: c_int, string: TextOut, length: Out<c_int>) -> Result {
    let text = match (Class::of(code), entry::recall(code)) {
        (Some(Class { name, meaning, .. }), Some(detail)) => {
            format!("{name}: {meaning}, most recently in {detail}").into()
        }
        (Some(Class { name, meaning, .. }), None) => format!("{name}: {meaning}").into(),
        (None, _) => codes::text_of(code).ok_or_else(|| unknown(code))?,
    };
    length.set(string.set(text, abi::MPI_MAX_ERROR_STRING));
    Ok(())
}

pub fn add_code(class: Option<c_int>, code: Out<c_int>) -> Result {
    code.set(codes::add(class)?);
    Ok(())
}

fn unknown(code: c_int) -> Fault {
    fault!(MPI_ERR_ARG, "{code} is not an error code")
}
