//! Raw descriptions of user memory, which is addressed by packed offset.

use std::mem::MaybeUninit;
use std::ptr;

use super::{Datatype, Error, copy};

/// The stack space that a copy between two scattered buffers passes through.
const SCRATCH: usize = 8192;

/// Memory to be read: a run of bytes, or items of a datatype. It has no lifetime, so whoever
/// makes one vouches for the memory.
#[derive(Clone, Debug)]
pub struct Source(Region);

/// Memory to be written: a run of bytes, or items of a datatype. It has no lifetime, so whoever
/// makes one vouches for the memory.
#[derive(Clone, Debug)]
pub struct Sink(Region);

#[derive(Clone, Debug)]
struct Region {
    address: *mut u8,
    len: u64,
    /// `None` if the data is one run, which starts at `address`.
    datatype: Option<Datatype>,
}

const _: () = assert!(size_of::<Source>() <= 24 && size_of::<Sink>() <= 24);

// SAFETY: a region is only an address, and its maker has promised that no access races.
unsafe impl Send for Region {}
// SAFETY: as for `Send`.
unsafe impl Sync for Region {}

impl Source {
    /// Describes `len` bytes.
    ///
    /// # Safety
    /// Whenever this source or a clone is read, the bytes must be valid and nothing may be
    /// writing them. Bytes that are read into a slice must be initialised.
    #[inline]
    pub const unsafe fn bytes(start: *const u8, len: usize) -> Self {
        Self(Region::run(start.cast_mut(), len as u64))
    }

    /// Describes `count` items. If `base` is null (`MPI_BOTTOM`), displacements are addresses.
    /// Fails if the size or the span of the items overflows.
    ///
    /// # Safety
    /// As for [`Source::bytes`], for each byte of the items' data. The gaps are never touched.
    #[inline]
    pub unsafe fn typed(base: *const u8, count: u64, datatype: &Datatype) -> Result<Self, Error> {
        Region::typed(base.cast_mut(), count, datatype).map(Self)
    }

    /// Describes no bytes.
    #[inline]
    pub const fn empty() -> Self {
        Self(Region::run(ptr::dangling_mut(), 0))
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> u64 {
        self.0.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The address of the data, if it is one run. That of an empty run may be null.
    #[inline]
    pub fn contiguous(&self) -> Option<*const u8> {
        self.0.contiguous().map(<*mut u8>::cast_const)
    }

    /// One of `shares` equal parts, each of which is a whole number of items.
    pub(crate) fn share(&self, index: u64, shares: u64) -> Self {
        assert!(index < shares);
        let len = self.0.len / shares;
        let step = self.0.datatype.as_ref().map_or(len as i64, |datatype| {
            (len.checked_div(datatype.size()).unwrap_or(0) as i64).wrapping_mul(datatype.extent())
        });
        let address = copy::displaced(self.0.address, step.wrapping_mul(index as i64));
        Self(Region { address, len, datatype: self.0.datatype.clone() })
    }

    /// Fills `into` with the packed bytes from `offset` on.
    ///
    /// # Panics
    /// If the range reaches past [`len`](Self::len).
    #[inline(always)]
    pub fn read(&self, offset: u64, into: &mut [u8]) {
        // SAFETY: the slice is writable and exclusive, so it is apart from memory that may be read.
        unsafe { self.0.copy::<true>(offset, into.as_mut_ptr(), into.len()) }
    }

    /// The data, if it is one run and not empty. Like a read, this needs the maker's promise.
    pub(crate) fn as_slice(&self) -> Option<&[u8]> {
        let start = self.0.contiguous().filter(|_| self.0.len > 0)?;
        // SAFETY: the maker vouched that these bytes are readable and unchanged while it is read.
        Some(unsafe { std::slice::from_raw_parts(start, self.0.len as usize) })
    }

    /// `len` bytes from `at` on, if the data is one run. Panics if they reach past its end.
    pub(crate) fn run_at(&self, at: u64, len: u64) -> Option<Self> {
        self.0.run_at(at, len).map(Self)
    }

    /// A copy of a contiguous source, which plainly owns nothing.
    #[inline(always)]
    pub(crate) fn as_run(&self) -> Option<Self> {
        Some(Self(Region::run(self.0.contiguous()?, self.0.len)))
    }
}

impl Sink {
    /// A copy of a contiguous sink, which plainly owns nothing.
    #[inline(always)]
    pub(crate) fn as_run(&self) -> Option<Self> {
        Some(Self(Region::run(self.0.contiguous()?, self.0.len)))
    }

    /// Describes `len` bytes.
    ///
    /// # Safety
    /// Whenever this sink or a clone is written, the bytes must be valid for writing, and nothing
    /// else may be accessing them or hold a reference to them. For the result of
    /// [`as_source`](Self::as_source), the terms of [`Source::bytes`] apply.
    #[inline]
    pub const unsafe fn bytes(start: *mut u8, len: usize) -> Self {
        Self(Region::run(start, len as u64))
    }

    /// Describes `count` items. If `base` is null (`MPI_BOTTOM`), displacements are addresses.
    /// Fails if the size or the span of the items overflows. A byte that the items name more than
    /// once gets any one of its values.
    ///
    /// # Safety
    /// As for [`Sink::bytes`], for each byte of the items' data. The gaps are never touched.
    #[inline]
    pub unsafe fn typed(base: *mut u8, count: u64, datatype: &Datatype) -> Result<Self, Error> {
        Region::typed(base, count, datatype).map(Self)
    }

    /// Describes no bytes.
    #[inline]
    pub const fn empty() -> Self {
        Self(Region::run(ptr::dangling_mut(), 0))
    }

    /// The number of packed bytes.
    #[inline]
    pub fn len(&self) -> u64 {
        self.0.len
    }

    /// Whether there are no bytes.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.len == 0
    }

    /// The address of the data, if it is one run. That of an empty run may be null.
    #[inline]
    pub fn contiguous(&self) -> Option<*mut u8> {
        self.0.contiguous()
    }

    /// The addresses of its runs, in packed order.
    pub(crate) fn runs(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let Region { address, len, datatype } = &self.0;
        let whole = (datatype.is_none() && *len > 0).then_some((0, *len));
        let parts = datatype.iter().flat_map(|datatype| datatype.runs(0..*len)).flatten();
        whole.into_iter().chain(parts).map(|(at, len)| {
            let start = address.addr().wrapping_add_signed(at as isize);
            start..start.saturating_add(len as usize)
        })
    }

    /// The same memory, to be read.
    #[inline]
    pub fn as_source(&self) -> Source {
        Source(self.0.clone())
    }

    /// Stores `from` as the packed bytes from `offset` on.
    ///
    /// # Panics
    /// If the range reaches past [`len`](Self::len).
    #[inline(always)]
    pub fn write(&self, offset: u64, from: &[u8]) {
        // SAFETY: the slice is only read, and as a reference it is apart from the sink's memory.
        unsafe { self.0.copy::<false>(offset, from.as_ptr().cast_mut(), from.len()) }
    }

    /// Copies as many packed bytes as both sides have, without allocating. The two must not share
    /// bytes, unless both are contiguous.
    pub fn copy_from(&self, source: &Source) {
        self.copy_part(0, source, 0, self.len().min(source.len()));
    }

    /// Like [`copy_from`](Self::copy_from), for `len` packed bytes from `offset` in `source` to
    /// `at` here. Panics if either range reaches past its end.
    #[inline]
    pub(crate) fn copy_part(&self, at: u64, source: &Source, offset: u64, len: u64) {
        let (from, to, len) = (&source.0, &self.0, len as usize);
        from.check_range(offset, len);
        to.check_range(at, len);
        // SAFETY: both makers vouched for these bytes, and that no other access meets this one.
        // The scratch space is read only as far as it was written.
        unsafe {
            let run = |region: &Region, at: u64| Some(region.contiguous()?.add(at as usize));
            match (run(from, offset), run(to, at)) {
                _ if len == 0 => {}
                (Some(from), Some(to)) => ptr::copy(from, to, len),
                (Some(packed), None) => to.copy::<false>(at, packed, len),
                (None, Some(packed)) => from.copy::<true>(offset, packed, len),
                (None, None) => {
                    let mut scratch = MaybeUninit::<[u8; SCRATCH]>::uninit();
                    for done in (0..len).step_by(SCRATCH) {
                        let (part, done) = (SCRATCH.min(len - done), done as u64);
                        from.copy::<true>(offset + done, scratch.as_mut_ptr().cast(), part);
                        to.copy::<false>(at + done, scratch.as_mut_ptr().cast(), part);
                    }
                }
            }
        }
    }

    /// `len` bytes from `at` on, if the data is one run. Panics if they reach past its end.
    pub(crate) fn run_at(&self, at: u64, len: u64) -> Option<Self> {
        self.0.run_at(at, len).map(Self)
    }
}

impl Region {
    #[inline]
    const fn run(address: *mut u8, len: u64) -> Self {
        Self { address, len, datatype: None }
    }

    #[inline]
    fn typed(base: *mut u8, count: u64, datatype: &Datatype) -> Result<Self, Error> {
        // With a null base, the displacements are addresses that their owner has exposed.
        let base = ptr::with_exposed_provenance_mut(base.expose_provenance());
        if datatype.is_contiguous(count) {
            let start = copy::displaced(base, datatype.true_lower_bound());
            return Ok(Self::run(start, count * datatype.size()));
        }
        datatype.span(count)?;
        Ok(Self { address: base, len: count * datatype.size(), datatype: Some(datatype.clone()) })
    }

    #[inline]
    fn contiguous(&self) -> Option<*mut u8> {
        self.datatype.is_none().then_some(self.address)
    }

    #[inline]
    fn run_at(&self, at: u64, len: u64) -> Option<Self> {
        self.check_range(at, len as usize);
        Some(Self::run(self.contiguous()?.wrapping_add(at as usize), len))
    }

    #[inline(always)]
    fn check_range(&self, offset: u64, len: usize) {
        if offset > self.len || len as u64 > self.len - offset {
            out_of_range(offset, len, self.len);
        }
    }

    /// # Safety
    /// `packed` must be valid for `len` bytes, apart from the region, and writable if `PACK`.
    /// Otherwise the region must be writable.
    #[inline(always)]
    unsafe fn copy<const PACK: bool>(&self, offset: u64, packed: *mut u8, len: usize) {
        self.check_range(offset, len);
        let run = self.address.wrapping_add(offset as usize);
        // SAFETY: the range lies within the region, whose maker vouched for it.
        unsafe {
            match &self.datatype {
                None if PACK => copy::bytes(run, packed, len),
                None => copy::bytes(packed, run, len),
                Some(datatype) => copy::range::<PACK>(datatype, self.address, offset, packed, len),
            }
        }
    }
}

#[cold]
#[inline(never)]
fn out_of_range(offset: u64, len: usize, whole: u64) -> ! {
    panic!("{len} bytes at offset {offset} reach past the end of a buffer of {whole}")
}

impl Datatype {
    /// Packs `count` items into the start of `packed`, and returns the number of bytes.
    /// Displacement 0 is `memory[origin]`. Fails if either slice is too short.
    pub fn pack(
        &self,
        count: u64,
        memory: &[u8],
        origin: usize,
        packed: &mut [u8],
    ) -> Result<usize, Error> {
        let len = self.fit(count, memory.len(), origin, packed.len())?;
        // SAFETY: the items lie within `memory`, which stays borrowed while the source exists.
        unsafe { Source::typed(memory.as_ptr().wrapping_add(origin), count, self) }?
            .read(0, &mut packed[..len]);
        Ok(len)
    }

    /// Unpacks `count` items from the start of `packed`, and returns the number of bytes.
    /// Displacement 0 is `memory[origin]`. Fails, writing nothing, if either slice is too short.
    pub fn unpack(
        &self,
        count: u64,
        memory: &mut [u8],
        origin: usize,
        packed: &[u8],
    ) -> Result<usize, Error> {
        let len = self.fit(count, memory.len(), origin, packed.len())?;
        // SAFETY: the items lie within `memory`, which stays borrowed while the sink exists.
        unsafe { Sink::typed(memory.as_mut_ptr().wrapping_add(origin), count, self) }?
            .write(0, &packed[..len]);
        Ok(len)
    }

    /// The packed size of `count` items, if slices of these lengths hold both their forms.
    fn fit(&self, count: u64, memory: usize, origin: usize, packed: usize) -> Result<usize, Error> {
        let (needed, span) = (self.packed_size(count)?, self.span(count)?);
        let [start, end] = [span.start, span.end].map(|at| i128::from(at) + origin as i128);
        if needed > 0 && (start < 0 || end > memory as i128) {
            return Err(Error::OutOfBounds { start, end, len: memory });
        }
        if needed > packed as u64 {
            return Err(Error::PackedTooShort { needed, len: packed });
        }
        Ok(needed as usize)
    }
}

/// Copies `from` to the start of `to`, without a call if it is short.
#[inline(always)]
pub(crate) fn copy_bytes(from: &[u8], to: &mut [u8]) {
    // SAFETY: both slices have that length, and cannot overlap.
    unsafe { copy::bytes(from.as_ptr(), to[..from.len()].as_mut_ptr(), from.len()) }
}
