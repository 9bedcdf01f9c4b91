//! String arguments.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

use super::{CountedArray, Out, from_c, null};
use crate::fault::{Result, fault};

from_c!(|raw: *const c_char, name| -> &[u8] {
    if raw.is_null() {
        return Err(null(name));
    }
    // SAFETY: it points to a C string.
    Ok(unsafe { CStr::from_ptr(raw) }.to_bytes())
});

// Programs pass `argv` as null when they have none, whatever the count.
from_c!(|raw: CountedArray<*mut *mut c_char>, name| -> Vec<&[u8]> {
    let count = if raw.0.is_null() { 0 } else { raw.1.max(0) as usize };
    // SAFETY: it points to that many C strings.
    (0..count)
        .map(|index| unsafe { <&[u8]>::from_c(raw.0.add(index).read().cast_const(), name) })
        .collect()
});

from_c!(|raw: *mut c_char, _| -> Option<TextOut> {
    Ok((!raw.is_null()).then(|| TextOut(raw.cast())))
});

// The tool interface passes strings in buffers of no type.
from_c!(|raw: *const c_void, name| -> &[u8] {
    // SAFETY: the same terms.
    unsafe { Self::from_c(raw.cast::<c_char>(), name) }
});
from_c!(|raw: *mut c_void, name| -> TextOut {
    // SAFETY: the same terms.
    unsafe { Self::from_c(raw.cast::<c_char>(), name) }
});

/// A place for a string.
pub struct TextOut(*mut u8);

from_c!(|raw: *mut c_char, name| -> TextOut {
    if raw.is_null() { Err(null(name)) } else { Ok(Self(raw.cast())) }
});

impl TextOut {
    /// For the calls whose `length` gives the room and returns what the whole text needs, both with
    /// the terminator. With no room, the place may be null.
    pub fn set_measured(place: Option<Self>, text: &[u8], length: Out<c_int>) -> Result {
        match (length.get(), place) {
            (0, _) => {}
            (room @ ..0, _) => {
                return Err(fault!(MPI_ERR_ARG, "the length must not be negative, but is {room}"));
            }
            (room, place) => {
                _ = place.ok_or_else(|| null("the place for the text"))?.set(text, room)
            }
        }
        length.set(text.len() as c_int + 1);
        Ok(())
    }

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
