//! A copy for data that will have left the caches before anyone reads it.

/// Copies with stores that neither fetch the destination nor keep it.
///
/// # Safety
///
/// `to` is valid for writing as many bytes as `from` has, and is apart from it.
pub unsafe fn copy_past_caches(from: &[u8], to: *mut u8) {
    let head = to.align_offset(64).min(from.len());
    let (head, rest) = from.split_at(head);
    let (lines, tail) = rest.as_chunks::<64>();
    // SAFETY: the three parts make up the caller's range, and the second begins on a line.
    unsafe {
        to.copy_from_nonoverlapping(head.as_ptr(), head.len());
        store_lines(lines, to.add(head.len()));
        to.add(from.len() - tail.len()).copy_from_nonoverlapping(tail.as_ptr(), tail.len());
    }
}

#[cfg(target_arch = "x86_64")]
unsafe fn store_lines(lines: &[[u8; 64]], to: *mut u8) {
    use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    let (from, to) = (lines.as_ptr().cast::<__m128i>(), to.cast::<__m128i>());
    // SAFETY: `to` is aligned, and has room for the lines. The fence orders these stores like any
    // others before this thread touches the memory again.
    unsafe {
        for line in 0..lines.len() {
            for at in 4 * line..4 * line + 4 {
                _mm_stream_si128(to.add(at), _mm_loadu_si128(from.add(at)));
            }
        }
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn store_lines(lines: &[[u8; 64]], to: *mut u8) {
    // SAFETY: `to` has room for the lines.
    unsafe { to.copy_from_nonoverlapping(lines.as_ptr().cast(), size_of_val(lines)) }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_alignment_and_length_is_copied_exactly() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, len) in (0..64).flat_map(|start| (0..=255).map(move |len| (start, len))) {
            let (mut copied, mut expected) = ([0; 384], [0; 384]);
            expected[start..][..len].copy_from_slice(&source[..len]);
            // SAFETY: the array has room.
            unsafe { super::copy_past_caches(&source[..len], copied[start..].as_mut_ptr()) };
            assert_eq!(copied, expected, "{len} bytes at {start}");
        }
    }
}
