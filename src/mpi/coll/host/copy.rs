//! Copies into and out of a bank.

use std::sync::atomic::{Ordering, compiler_fence};

use crate::datatype::{Sink, Source};
use crate::support::vectors::{Vectors, strings_beat_vectors, vectorised};

const LINE: usize = 64;
/// From this length on, the C library's copy is a string instruction.
const LOOP_FROM: u64 = 2048;

/// Fills `space` from `offset` of the user's buffer.
#[inline]
pub fn stage(space: &Sink, buffer: &Source, offset: u64) {
    copy(space, 0, buffer, offset, space.len());
}

/// Empties `space` into the user's buffer at `offset`.
#[inline]
pub fn unstage(space: &Sink, buffer: &Sink, offset: u64) {
    copy(buffer, offset, &space.as_source(), 0, space.len());
}

#[inline]
fn copy(sink: &Sink, at: u64, source: &Source, offset: u64, len: u64) {
    let by_loop = len >= LOOP_FROM && !strings_beat_vectors();
    let (Some(to), Some(from), true) = (sink.contiguous(), source.contiguous(), by_loop) else {
        return sink.copy_part(at, source, offset, len);
    };
    assert!(at + len <= sink.len() && offset + len <= source.len());
    let lines = vectorised!(Vectors::widest(), fn(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's terms are the same.
        unsafe { by_lines(from, to, len) }
    });
    // SAFETY: both makers vouched for these bytes, and banks, scratch and the user's memory are
    // all apart.
    unsafe { lines(from.add(offset as usize), to.add(at as usize), len as usize) }
}

/// # Safety
/// Both must be valid for `len` bytes, which is at least a line, and must not overlap.
#[inline(always)]
unsafe fn by_lines(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: every line that is copied lies within `len`.
    let line = |at: usize| unsafe { from.add(at).copy_to_nonoverlapping(to.add(at), LINE) };
    line(0);
    let mut at = LINE - to.addr() % LINE;
    while at + LINE < len {
        line(at);
        // Keeps the compiler from turning the loop back into a call.
        compiler_fence(Ordering::SeqCst);
        at += LINE;
    }
    line(len - LINE);
}
