//! A queue of frames with one writer and one reader, in memory that both map.
//!
//! Each frame takes one slot, a cache line that holds its stamp, its header and a short payload.
//! The reader polls that line alone. A longer payload goes in a circular data area, at a place that
//! both sides work out alike, so neither trusts an offset from the other.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Release};

use crossbeam_utils::CachePadded;

use super::sync::{AtomicU32, AtomicU64, DATA, MAX_PAYLOAD, SLOTS, Shadow};
use crate::transport::Header;

const LINE: usize = 64;
const SHORT_PAYLOAD: usize = 32;
/// Slots go back to the writer this many at a time. It never waits for the last few: by the time
/// it runs out, the reader has a whole batch still to read.
const BATCH: u32 = SLOTS.div_ceil(16) as u32;
/// The writer takes a slot back from the reader's cache this many frames before it needs it, or a
/// burst would wait for each in turn. Between distant cores, 4 beat 2 and 8 in `stream-8`.
const AHEAD: usize = 4;

/// The shared part. All zeros is an empty ring.
#[repr(C)]
pub struct Ring {
    /// The reader's [`Position`].
    consumed: CachePadded<AtomicU64>,
    slots: [Slot; SLOTS],
    data: UnsafeCell<[u8; DATA]>,
    slot_shadow: Shadow<SLOTS>,
    data_shadow: Shadow<{ DATA / LINE }>,
}

#[derive(Default)]
#[repr(C, align(64))]
struct Slot {
    /// One more than the number of the frame that it holds.
    stamp: AtomicU32,
    header: UnsafeCell<Header>,
    payload: UnsafeCell<[u8; SHORT_PAYLOAD]>,
}

const _: () = assert!(size_of::<Slot>() == LINE || size_of::<AtomicU32>() != 4);
const _: () = assert!(SLOTS.is_power_of_two() && DATA.is_power_of_two() && 2 * MAX_PAYLOAD <= DATA);

/// Frames and data bytes since the ring was made. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    frames: u32,
    data: u32,
}

impl Position {
    #[inline(always)]
    fn slot(self) -> usize {
        self.frames as usize % SLOTS
    }

    /// Where a long payload goes, and the data position after it. It never straddles the end.
    #[inline(always)]
    fn place(self, len: usize) -> (Range<usize>, u32) {
        let (start, lines) = (self.data as usize % DATA, len.next_multiple_of(LINE));
        let skipped = if start + lines > DATA { DATA - start } else { 0 };
        let start = (start + skipped) % DATA;
        (start..start + len, self.data.wrapping_add((skipped + lines) as u32))
    }
}

impl Default for Ring {
    fn default() -> Self {
        Self {
            consumed: CachePadded::default(),
            slots: std::array::from_fn(|_| Slot::default()),
            data: UnsafeCell::new([0; DATA]),
            slot_shadow: Shadow::default(),
            data_shadow: Shadow::default(),
        }
    }
}

impl Ring {
    #[inline(always)]
    fn data(&self, range: &Range<usize>) -> *mut [u8] {
        let start = self.data.get().cast::<u8>().wrapping_add(range.start);
        std::ptr::slice_from_raw_parts_mut(start, range.len())
    }
}

fn lines(range: &Range<usize>) -> Range<usize> {
    range.start / LINE..range.end.div_ceil(LINE)
}

/// The sending end.
pub struct Writer {
    ring: NonNull<Ring>,
    next: Position,
    /// The data position after the payload on loan.
    lent_until: u32,
    /// The reader's position when last looked at.
    consumed: Position,
    /// Data positions that the next long payload will probably take, and that are not yet fetched.
    cold: Range<u32>,
}

// SAFETY: the ring is made to be written from one thread while it is read from another.
unsafe impl Send for Writer {}

impl Writer {
    /// # Safety
    ///
    /// The ring is new, outlives the writer, and gets no other writer.
    pub unsafe fn new(ring: NonNull<Ring>) -> Self {
        Self {
            ring,
            next: Position::default(),
            lent_until: 0,
            consumed: Position::default(),
            cold: 0..0,
        }
    }

    /// Room for the next frame's payload, or `None` if the ring is full.
    #[inline(always)]
    pub fn lend(&mut self, len: usize) -> Option<&mut [u8]> {
        // SAFETY: `new` was promised that the ring outlives this writer.
        let ring = unsafe { self.ring.as_ref() };
        let payload = if len <= SHORT_PAYLOAD {
            self.lent_until = self.next.data;
            self.make_room(ring)?;
            std::ptr::slice_from_raw_parts_mut(
                ring.slots[self.next.slot()].payload.get().cast(),
                len,
            )
        } else {
            assert!(len <= MAX_PAYLOAD, "a frame is longer than the ring allows");
            let range;
            (range, self.lent_until) = self.next.place(len);
            self.make_room(ring)?;
            self.cold =
                self.lent_until..self.lent_until.wrapping_add(len.next_multiple_of(LINE) as u32);
            ring.data_shadow.write(lines(&range));
            ring.data(&range)
        };
        // SAFETY: it lies in the ring, and the reader is done with it until the next commit.
        Some(unsafe { &mut *payload })
    }

    /// Whether the next `frames` loans of up to `len` bytes will succeed.
    pub fn takes(&mut self, frames: u32, len: u32) -> bool {
        // One of them may skip the end of the data area.
        self.has_room_for(frames, self.next.data.wrapping_add((frames + 1) * len))
    }

    /// Whether a loan of `len` bytes will succeed, and leave room for a ringful of short frames.
    pub fn takes_with_ease(&mut self, len: usize) -> bool {
        let spare = (2 * SLOTS * LINE) as u32;
        self.has_room_for(1, self.next.place(len).1.wrapping_add(spare))
    }

    /// Whether there are slots for `frames` more, and the data area is free up to position `until`.
    fn has_room_for(&mut self, frames: u32, until: u32) -> bool {
        let fits = |Self { next, consumed, .. }: &Self| {
            next.frames.wrapping_sub(consumed.frames) + frames <= SLOTS as u32
                && until.wrapping_sub(consumed.data) <= DATA as u32
        };
        if !fits(self) {
            // SAFETY: as in `lend`.
            self.look_at_reader(unsafe { self.ring.as_ref() });
        }
        fits(self)
    }

    #[inline(always)]
    fn look_at_reader(&mut self, ring: &Ring) {
        // Pairs with the release in `Reader::publish`.
        let bits = ring.consumed.load(Acquire);
        self.consumed = Position { frames: bits as u32, data: (bits >> 32) as u32 };
    }

    #[inline(always)]
    fn make_room(&mut self, ring: &Ring) -> Option<()> {
        if !self.has_room() {
            self.look_at_reader(ring);
        }
        self.has_room().then_some(())
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.next.frames.wrapping_sub(self.consumed.frames) < SLOTS as u32
            && self.lent_until.wrapping_sub(self.consumed.data) <= DATA as u32
    }

    /// Publishes a frame. Call it only after a loan of the header's padded length.
    #[inline(always)]
    pub fn commit(&mut self, header: &Header) {
        // SAFETY: as in `lend`.
        let ring = unsafe { self.ring.as_ref() };
        let index = self.next.slot();
        ring.slot_shadow.write(index..index + 1);
        // SAFETY: the loan showed that the reader is done with this slot.
        unsafe { ring.slots[index].header.get().write(*header) };
        self.next = Position { frames: self.next.frames.wrapping_add(1), data: self.lent_until };
        // Pairs with the acquire in `Reader::has_frame`.
        ring.slots[index].stamp.store(self.next.frames, Release);
        prefetch_to_write(&raw const ring.slots[(index + AHEAD) % SLOTS]);
    }

    /// Uses an idle moment to take a few lines of the data area back from the reader's cache, so
    /// that the next payload is written without waiting for them. It saves a fifth at 4 to 16 KiB.
    #[inline(always)]
    pub fn warm_up(&mut self) {
        // SAFETY: as in `lend`.
        let ring = unsafe { self.ring.as_ref() };
        for _ in 0..4 {
            let unread = self.cold.start.wrapping_sub(self.consumed.data) >= DATA as u32;
            if self.cold.start == self.cold.end || unread {
                return;
            }
            let start = self.cold.start as usize % DATA;
            prefetch_to_write(ring.data(&(start..start + 1)).cast::<u8>());
            self.cold.start = self.cold.start.wrapping_add(LINE as u32);
        }
    }
}

#[inline(always)]
fn prefetch_to_write<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and never faults. Old processors take this for a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _address, options(nostack, readonly, preserves_flags));
    }
}

/// The receiving end.
pub struct Reader {
    ring: NonNull<Ring>,
    next: Position,
}

// SAFETY: as for `Writer`.
unsafe impl Send for Reader {}

impl Reader {
    /// # Safety
    ///
    /// The ring is new, outlives the reader, and gets no other reader.
    pub unsafe fn new(ring: NonNull<Ring>) -> Self {
        Self { ring, next: Position::default() }
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        // SAFETY: `new` was promised that the ring outlives this reader.
        let ring = unsafe { self.ring.as_ref() };
        ring.slots[self.next.slot()].stamp.load(Acquire) == self.next.frames.wrapping_add(1)
    }

    /// Shows `take` the next frame, if there is one, and removes it unless the answer is `None`.
    /// With the answer comes whether room was given back, which the writer may be waiting for.
    #[inline(always)]
    pub fn next<R>(&mut self, take: impl FnOnce(&Header, &[u8]) -> Option<R>) -> Option<(R, bool)> {
        if !self.has_frame() {
            return None;
        }
        // SAFETY: as in `has_frame`.
        let ring = unsafe { self.ring.as_ref() };
        let index = self.next.slot();
        let slot = &ring.slots[index];
        ring.slot_shadow.read(index..index + 1);
        // SAFETY: the stamp says that the writer is done with this slot.
        let Header { len, kind, channel, words: [first, second] } = unsafe { *slot.header.get() };
        // Rebuilt from its fields, it stays in registers. Moved whole, it stalls on the stack.
        let mut header = Header { len, kind, channel, words: [first, second] };
        let mut after = Position { frames: self.next.frames.wrapping_add(1), ..self.next };
        let long = header.len as usize > SHORT_PAYLOAD;
        let payload = if long {
            // Only a stray write in the peer could make it longer.
            header.len = header.len.min(MAX_PAYLOAD as u32);
            let range;
            (range, after.data) = self.next.place(header.len as usize);
            ring.data_shadow.read(lines(&range));
            ring.data(&range)
        } else {
            std::ptr::slice_from_raw_parts_mut(slot.payload.get().cast(), header.len as usize)
        };
        // SAFETY: it lies in the ring, and the writer leaves it alone until `publish`.
        let taken = take(&header, unsafe { &*payload })?;
        self.next = after;
        let publishing = long || after.frames.is_multiple_of(BATCH);
        if publishing {
            self.publish(ring);
        }
        Some((taken, publishing))
    }

    /// Gives `deliver` every frame that was there on entry, and at most one ringful in all, for as
    /// long as it answers true.
    #[inline(always)]
    pub fn drain(&mut self, mut deliver: impl FnMut(&Header, &[u8]) -> bool) {
        for _ in 0..SLOTS {
            let taken = self.next(
                #[inline(always)]
                |header, payload| Some(deliver(header, payload)),
            );
            if !matches!(taken, Some((true, _))) {
                break;
            }
        }
    }

    #[inline(always)]
    fn publish(&self, ring: &Ring) {
        ring.consumed.store(u64::from(self.next.data) << 32 | u64::from(self.next.frames), Release);
    }
}
