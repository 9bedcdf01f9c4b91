//! What MPICH's library has beyond the standard ABI.

use std::ffi::{c_int, c_void};

pub use super::datatypes::*;
pub use super::errors::*;
use crate::abi::{self, Handle};
use crate::args::{self, CountOut, Out};
use crate::fault::Result;
use crate::objects::{Errhandler, Function, HandlerWithState, Object, Op, Type, Value};

pub fn type_extent(datatype: &Type, extent: CountOut) -> Result {
    extent.set(datatype.extent())
}

pub fn type_lb(datatype: &Type, bound: CountOut) -> Result {
    bound.set(datatype.lower_bound())
}

pub fn type_ub(datatype: &Type, bound: CountOut) -> Result {
    bound.set(i128::from(datatype.lower_bound()) + i128::from(datatype.extent()))
}

pub fn no_gpu() -> c_int {
    0
}

pub fn gpu_query_support(is_supported: Out<c_int>) -> Result {
    is_supported.set(no_gpu());
    Ok(())
}

/// The state is never destroyed, since a request may use it after the operation has been freed.
pub fn create_op(
    function: Option<abi::User_function_x>,
    commutes: bool,
    state: *mut c_void,
    op: Out<abi::Op>,
) -> Result {
    let function = function.ok_or_else(|| args::null("the function"))?;
    let function = Function::WithState(function, Value::from_c(state));
    op.set(Op::User { function, commutes }.register()?);
    Ok(())
}

pub fn create_errhandler_with_state<H: Handle>(
    function: Option<HandlerWithState<H>>,
    destructor: Option<abi::Destructor_function>,
    state: *mut c_void,
    errhandler: Out<abi::Errhandler>,
) -> Result {
    let function = function.ok_or_else(|| args::null("the function"))?;
    errhandler.set(Errhandler::with_state(function, destructor, Value::from_c(state))?);
    Ok(())
}

pub fn duplicate(value: *mut c_void, copy: Out<*mut c_void>, flag: Out<c_int>) -> Result {
    copy.set(value);
    flag.set(1);
    Ok(())
}
