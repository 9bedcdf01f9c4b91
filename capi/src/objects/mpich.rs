//! The error handlers of MPICH's libraries for other languages.

use std::ffi::{c_int, c_void};

use super::{Errhandler, Value};
use crate::abi::{self, Handle};
use crate::fault::Result;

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
            unsafe { function(H::from_bits(bits), *code, state.value.to_c()) }
        })
    }
}
