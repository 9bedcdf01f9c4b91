//! The name that a user may give an object.

use std::ffi::c_int;
use std::sync::Mutex;

use crate::abi::MPI_MAX_OBJECT_NAME;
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

    pub fn get(&self, name: TextOut, length: Out<c_int>) -> Result {
        length.set(name.set(&*lock(&self.0), MPI_MAX_OBJECT_NAME));
        Ok(())
    }
}
