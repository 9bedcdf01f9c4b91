//! The name that a user may give an object.

use std::ffi::c_int;
use std::sync::Mutex;

use super::Cached;
use crate::abi::{Handle, MPI_MAX_OBJECT_NAME};
use crate::args::{Out, TextOut};
use crate::fault::Result;
use crate::state::lock;

#[derive(Default)]
pub struct Name(Mutex<Vec<u8>>);

impl Name {
    pub fn new(name: &str) -> Self {
        Self(Mutex::new(name.into()))
    }

    /// Trailing blanks do not count.
    pub fn set(&self, name: &[u8]) -> Result {
        *lock(&self.0) = name.trim_ascii_end().into();
        Ok(())
    }

    /// Stores the name that an object keeps in `field`. A null handle has that of its constant.
    pub fn get<O: Cached>(
        handle: O::Handle,
        field: fn(&O) -> &Self,
        name: TextOut,
        length: Out<c_int>,
    ) -> Result {
        let text = match handle.name() {
            Some(constant) if handle == Handle::NULL => constant.into(),
            _ => lock(&field(O::find(handle, O::ARGUMENT)?).0).clone(),
        };
        length.set(name.set(text, MPI_MAX_OBJECT_NAME));
        Ok(())
    }
}
