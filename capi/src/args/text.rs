//! String arguments.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use super::{from_c, null};

from_c!(|raw: *const c_char, name| -> &[u8] {
    if raw.is_null() {
        return Err(null(name));
    }
    // SAFETY: it points to a C string.
    Ok(unsafe { CStr::from_ptr(raw) }.to_bytes())
});

/// A place for a string.
pub struct TextOut(*mut u8);

from_c!(|raw: *mut c_char, name| -> TextOut {
    if raw.is_null() { Err(null(name)) } else { Ok(Self(raw.cast())) }
});

impl TextOut {
    /// Stores as much of `text` as fits, with a terminator, in the `room` that the standard
    /// requires of this argument. Returns the length stored.
    pub fn set(&self, text: impl AsRef<[u8]>, room: c_int) -> c_int {
        let text = text.as_ref();
        let Ok(most) = usize::try_from(room.saturating_sub(1)) else { return 0 };
        let mut len = text.len().min(most);
        if let Ok(text) = str::from_utf8(text) {
            len = (0..=len).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
        }
        // SAFETY: the C caller vouches for `room` bytes, and `len` is less.
        unsafe {
            ptr::copy(text.as_ptr(), self.0, len);
            self.0.add(len).write(0);
        }
        len as c_int
    }
}
