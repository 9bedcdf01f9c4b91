//! How much of this thread's stack is left.

use std::cell::OnceCell;
use std::ops::Range;

/// What is never counted as plenty, however small the stack.
const RESERVE: usize = 512 << 10;

thread_local! {
    static BOUNDS: OnceCell<Range<usize>> = const { OnceCell::new() };
}

/// Whether over half is. False on a stack that the thread library does not know, as a coroutine's.
pub fn has_plenty() -> bool {
    let local = 0u8;
    let here = std::ptr::from_ref(std::hint::black_box(&local)).addr();
    let bounds = BOUNDS.with(|known| known.get_or_init(bounds).clone());
    bounds.contains(&here) && here - bounds.start > RESERVE.max(bounds.len() / 2)
}

fn bounds() -> Range<usize> {
    let (mut lowest, mut len) = (std::ptr::null_mut(), 0);
    let mut attributes = std::mem::MaybeUninit::uninit();
    // SAFETY: the attributes are read and destroyed only if the first call has filled them in.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut lowest, &mut len);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    lowest.addr()..lowest.addr() + len
}
