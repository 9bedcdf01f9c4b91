//! The callbacks of generalised requests.

use std::ffi::c_int;
use std::sync::LazyLock;

use weft::mpi::raw::{Generalised, GeneralisedRequests};

use super::Value;
use crate::abi;
use crate::fault::{Fault, Result};

pub static GENERALISED: LazyLock<GeneralisedRequests<RequestFunctions>> =
    LazyLock::new(GeneralisedRequests::default);

/// A function that is null does nothing.
#[derive(Clone)]
pub struct RequestFunctions {
    pub query: Option<abi::Grequest_query_function>,
    pub free: Option<abi::Grequest_free_function>,
    pub cancel: Option<abi::Grequest_cancel_function>,
    pub extra: Value,
}

impl Generalised for RequestFunctions {
    type Status = abi::Status;
    type Error = Fault;

    fn query(&self, status: &mut abi::Status) -> Result {
        // SAFETY: the user registered it as such a callback, with this argument.
        check("query", self.query.map(|query| unsafe { query(self.extra.to_c(), status) }))
    }

    fn free(&self) -> Result {
        // SAFETY: as for `query`.
        check("free", self.free.map(|free| unsafe { free(self.extra.to_c()) }))
    }

    fn cancel(&self, is_complete: bool) -> Result {
        // SAFETY: as for `query`.
        let call = |cancel: abi::Grequest_cancel_function| unsafe {
            cancel(self.extra.to_c(), is_complete.into())
        };
        check("cancel", self.cancel.map(call))
    }
}

fn check(which: &str, code: Option<c_int>) -> Result {
    let Some(code) = code.filter(|&code| code != abi::MPI_SUCCESS) else { return Ok(()) };
    let class = crate::codes::class_of(code).map_or(abi::MPI_ERR_OTHER, |_| code);
    Err(Fault::new(
        class,
        format_args!("the {which} function of a generalised request returned {code}"),
    ))
}
