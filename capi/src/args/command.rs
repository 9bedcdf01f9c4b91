//! Strings and lists of them that only a root passes, and that are therefore read when used.

use std::ffi::c_char;

use super::{FromC, from_c, null};
use crate::fault::Result;

pub struct Text(*const c_char, &'static str);

/// An array of strings.
pub struct Words(*mut *mut c_char, &'static str);

/// An array of [`Words`], or null if all are empty.
pub struct WordLists(*mut *mut *mut c_char, &'static str);

from_c!(|raw: *const c_char, name| -> Text { Ok(Self(raw, name)) });
from_c!(|raw: *mut *mut c_char, name| -> Words { Ok(Self(raw, name)) });
from_c!(|raw: *mut *mut *mut c_char, name| -> WordLists { Ok(Self(raw, name)) });

impl Text {
    pub fn get<'call>(&self) -> Result<&'call [u8]> {
        // SAFETY: the C caller vouches for a string.
        unsafe { <&[u8]>::from_c(self.0, self.1) }
    }
}

impl Words {
    /// The string at an index below the length that the standard requires.
    pub fn at(&self, index: usize) -> Result<Text> {
        if self.0.is_null() {
            return Err(null(self.1));
        }
        // SAFETY: the C caller vouches for that length.
        Ok(Text(unsafe { self.0.add(index).read() }, self.1))
    }

    /// The strings of an array that is null, or ends with a null pointer.
    pub fn until_null(&self) -> impl Iterator<Item = &[u8]> {
        (0..).map_while(|index| self.at(index).ok()?.get().ok())
    }
}

impl WordLists {
    /// The list at an index below the length that the standard requires.
    pub fn at(&self, index: usize) -> Words {
        // SAFETY: the C caller vouches for that length.
        let list = (!self.0.is_null()).then(|| unsafe { self.0.add(index).read() });
        Words(list.unwrap_or(std::ptr::null_mut()), self.1)
    }
}
