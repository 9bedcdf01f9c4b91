//! The loops that move bytes between memory and the packed form.
//!
//! Each is written once for both directions: `PACK` reads `memory` and writes `packed`, and its
//! opposite does the reverse. They share one safety contract: every run that the arguments describe
//! is valid for that access, `packed` is valid for the sum of their lengths, and the two are apart.

use std::mem::MaybeUninit;
use std::ptr;

use super::Datatype;
use super::program::{FEW_RUNS, Program};
use super::walk::{Pattern, Piece, Pieces, advance};

/// Small items are copied field by field, this many at a time, so that the choice of loop is made
/// once for many runs while the items stay in the first-level cache.
const TILE: u64 = 32;

const CACHE_LINE: u64 = 64;

/// How far a long strided loop prefetches: this many runs, and at least this many cache lines.
/// Distances from 32 to 128 runs measured alike, and prefetching the packed side gained nothing.
const LOOKAHEAD: u64 = 32;

/// Copies `len` bytes, starting at packed offset `offset`, of the items at `base`.
///
/// # Safety
/// The module's contract.
#[inline(never)]
pub(super) unsafe fn range<const PACK: bool>(
    datatype: &Datatype,
    base: *mut u8,
    offset: u64,
    mut packed: *mut u8,
    len: usize,
) {
    let Program { item, items } = datatype.program();
    if let (0, true, Some(pattern)) = (offset, len as u64 == item.size, Pattern::of(item)) {
        // SAFETY: the range is the first item. Most small messages are, and need no seeking.
        return unsafe { one_copy::<PACK>(&pattern, displaced(base, item.at), packed) };
    }
    for piece in Pieces::new(items, offset..offset + len as u64) {
        // SAFETY: the pieces are the runs of the range, in packed order.
        unsafe { copies::<PACK>(&piece, displaced(base, piece.at), packed) };
        packed = packed.wrapping_add((piece.count * piece.pattern.size()) as usize);
    }
}

#[inline(always)]
pub(super) fn displaced(base: *mut u8, bytes: i64) -> *mut u8 {
    base.wrapping_offset(bytes as isize)
}

/// Calls `$function::<PACK, M>` with the [`Move`] that suits runs of `$len` bytes.
macro_rules! by_length {
    ($len:expr, $function:ident($($argument:expr),*)) => {
        match $len {
            1 => $function::<PACK, Exactly<1>>($($argument),*),
            2 => $function::<PACK, Exactly<2>>($($argument),*),
            3 => $function::<PACK, Exactly<3>>($($argument),*),
            4 => $function::<PACK, Exactly<4>>($($argument),*),
            5..8 => $function::<PACK, BothEnds<4>>($($argument),*),
            8 => $function::<PACK, Exactly<8>>($($argument),*),
            9..16 => $function::<PACK, BothEnds<8>>($($argument),*),
            16 => $function::<PACK, Exactly<16>>($($argument),*),
            17..=32 => $function::<PACK, BothEnds<16>>($($argument),*),
            33..=64 => $function::<PACK, BothEnds<32>>($($argument),*),
            65..=128 => $function::<PACK, BothEnds<64>>($($argument),*),
            _ => $function::<PACK, Any>($($argument),*),
        }
    };
}

#[inline(always)]
unsafe fn copies<const PACK: bool>(piece: &Piece<'_>, memory: *mut u8, packed: *mut u8) {
    let Piece { count, stride, ref pattern, .. } = *piece;
    let size = pattern.size() as usize;
    let item = |index: u64| {
        (displaced(memory, advance(0, index, stride)), packed.wrapping_add(index as usize * size))
    };
    let Some(tile) = tile(piece) else {
        for (memory, packed) in (0..count).map(item) {
            // SAFETY: this is one of the piece's copies.
            unsafe { one_copy::<PACK>(pattern, memory, packed) };
        }
        return;
    };
    for first in (0..count).step_by(tile as usize) {
        let (memory, mut packed) = item(first);
        let count = tile.min(count - first);
        for run in 0..pattern.runs() {
            let (at, len) = pattern.nth(run);
            let (memory, len) = (displaced(memory, at), len as usize);
            // SAFETY: this is the same run in each of `count` copies.
            unsafe { by_length!(len, column(memory, stride, packed, size, count, len)) };
            packed = packed.wrapping_add(len);
        }
    }
}

/// How many copies to take at a time, if it is faster to go through them run by run.
#[inline(always)]
fn tile(piece: &Piece<'_>) -> Option<u64> {
    let (runs, step) = (piece.pattern.runs(), piece.stride.unsigned_abs());
    match piece.pattern {
        _ if runs <= FEW_RUNS => (piece.count > runs).then_some(TILE),
        // Neighbouring columns of a matrix share cache lines, which are then fetched only once.
        Pattern::Strided { stride, .. }
            if piece.count > 2 && step <= CACHE_LINE / 4 && stride.unsigned_abs() > CACHE_LINE =>
        {
            Some(8)
        }
        _ => None,
    }
}

#[inline(always)]
unsafe fn one_copy<const PACK: bool>(pattern: &Pattern<'_>, memory: *mut u8, packed: *mut u8) {
    // SAFETY: each loop visits just the pattern's runs, with a move that suits their length.
    unsafe {
        match *pattern {
            Pattern::Strided { runs, len, stride } => {
                by_length!(len, strided(memory, stride, packed, runs, len as usize))
            }
            Pattern::Indexed { len, displacements } => {
                by_length!(len, indexed(memory, displacements, packed, len as usize))
            }
            Pattern::Ragged { displacements, offsets } => {
                ragged::<PACK>(memory, displacements, offsets, packed)
            }
        }
    }
}

/// Equal runs, `stride` apart in memory and adjacent when packed.
unsafe fn strided<const PACK: bool, M: Move>(
    mut memory: *mut u8,
    stride: i64,
    mut packed: *mut u8,
    mut count: u64,
    len: usize,
) {
    const GROUP: u64 = 8;
    let len = M::length(len);
    if count > LOOKAHEAD {
        let step = stride.unsigned_abs().clamp(1, CACHE_LINE);
        let ahead = advance(0, LOOKAHEAD * CACHE_LINE / step, stride);
        while count >= GROUP {
            // About one prefetch for each cache line that a group touches.
            let fetch = |run: u64| prefetch(displaced(memory, advance(ahead, run, stride)));
            fetch(0);
            if step > CACHE_LINE / 8 {
                fetch(4);
            }
            if step > CACHE_LINE / 4 {
                [2, 6].into_iter().for_each(fetch);
            }
            if step > CACHE_LINE / 2 {
                [1, 3, 5, 7].into_iter().for_each(fetch);
            }
            // SAFETY: these are the next runs.
            unsafe { column::<PACK, M>(memory, stride, packed, len, GROUP, len) };
            memory = displaced(memory, advance(0, GROUP, stride));
            packed = packed.wrapping_add(GROUP as usize * len);
            count -= GROUP;
        }
    }
    // SAFETY: these are the last runs.
    unsafe { column::<PACK, M>(memory, stride, packed, len, count, len) }
}

#[inline(always)]
fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which accesses nothing and cannot fault.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Equal runs, `stride` apart in memory and `spacing` apart when packed.
#[inline(always)]
unsafe fn column<const PACK: bool, M: Move>(
    mut memory: *mut u8,
    stride: i64,
    mut packed: *mut u8,
    spacing: usize,
    count: u64,
    len: usize,
) {
    for _ in 0..count {
        // SAFETY: this is one of the runs.
        unsafe { M::between::<PACK>(memory, packed, len) };
        memory = displaced(memory, stride);
        packed = packed.wrapping_add(spacing);
    }
}

/// Equal runs at the given displacements.
unsafe fn indexed<const PACK: bool, M: Move>(
    memory: *mut u8,
    displacements: &[i64],
    mut packed: *mut u8,
    len: usize,
) {
    for &at in displacements {
        // SAFETY: this is one of the runs.
        unsafe { M::between::<PACK>(displaced(memory, at), packed, len) };
        packed = packed.wrapping_add(M::length(len));
    }
}

/// Runs of differing lengths.
unsafe fn ragged<const PACK: bool>(
    memory: *mut u8,
    displacements: &[i64],
    offsets: &[u64],
    mut packed: *mut u8,
) {
    for (&at, ends) in displacements.iter().zip(offsets.windows(2)) {
        let len = (ends[1] - ends[0]) as usize;
        // SAFETY: this is one of the runs.
        unsafe { Any::between::<PACK>(displaced(memory, at), packed, len) };
        packed = packed.wrapping_add(len);
    }
}

/// A way to copy one run, for some range of lengths.
trait Move {
    /// Both pointers must be valid for `len` bytes and apart, and `len` must be in the range.
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize);

    /// `len`, as a constant where it is one.
    #[inline(always)]
    fn length(len: usize) -> usize {
        len
    }

    #[inline(always)]
    unsafe fn between<const PACK: bool>(memory: *mut u8, packed: *mut u8, len: usize) {
        let (from, to) = if PACK { (memory, packed) } else { (packed, memory) };
        // SAFETY: the caller's.
        unsafe { Self::copy(from, to, len) }
    }
}

/// For `N` bytes.
struct Exactly<const N: usize>;

impl<const N: usize> Move for Exactly<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, _: usize) {
        // SAFETY: both hold `N` bytes, and an array of bytes needs no alignment.
        unsafe {
            to.cast::<MaybeUninit<[u8; N]>>().write(from.cast::<MaybeUninit<[u8; N]>>().read())
        }
    }

    #[inline(always)]
    fn length(_: usize) -> usize {
        N
    }
}

/// For `N` to `2 * N` bytes: the first `N` and the last `N`, which may overlap.
struct BothEnds<const N: usize>;

impl<const N: usize> Move for BothEnds<N> {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: `len` is at least `N`, so both moves stay within it.
        unsafe {
            Exactly::<N>::copy(from, to, N);
            Exactly::<N>::copy(from.add(len - N), to.add(len - N), N);
        }
    }
}

/// For any length.
struct Any;

impl Move for Any {
    #[inline(always)]
    unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
        // SAFETY: the caller's.
        unsafe { bytes(from, to, len) }
    }
}

/// Copies one run, without a call if it has 32 bytes or fewer.
///
/// # Safety
/// Unless `len` is 0, both pointers must be valid for `len` bytes that do not overlap.
#[inline(always)]
pub(super) unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: each move gets a length in its range.
    unsafe {
        if len > 16 {
            if len > 32 {
                ptr::copy_nonoverlapping(from, to, len);
            } else {
                BothEnds::<16>::copy(from, to, len);
            }
        } else if len >= 8 {
            BothEnds::<8>::copy(from, to, len);
        } else if len >= 4 {
            BothEnds::<4>::copy(from, to, len);
        } else if len >= 2 {
            BothEnds::<2>::copy(from, to, len);
        } else if len == 1 {
            Exactly::<1>::copy(from, to, len);
        }
    }
}
