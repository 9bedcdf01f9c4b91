//! One mapping that allocations are carved from. All its free bytes are zero.

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::ptr;

use memmap2::{MmapOptions, MmapRaw};
use rustix::param::page_size;

use super::SharedMemory;
use super::free_space::FreeSpace;

/// Less than this is cleared by hand, since a loop would otherwise fault its pages in again.
const RETURNED_AT_ONCE: usize = 256 << 10;
/// The most bytes of freed pages that wait to be returned to the kernel.
const MAX_UNRETURNED: usize = 4 << 20;

pub struct Arena {
    backing: Backing,
    range: Range<usize>,
    free: FreeSpace,
    /// The numbers of pages on which something was freed, and that the kernel has not got back.
    unreturned: BTreeSet<usize>,
}

enum Backing {
    Shared(SharedMemory),
    /// For a process that is denied memfd, or has no descriptor left.
    Private(#[allow(dead_code)] MmapRaw),
}

impl Arena {
    pub fn new(len: usize) -> io::Result<Self> {
        let len = len.next_multiple_of(page_size());
        let (start, backing) = match SharedMemory::create(len) {
            Ok(memory) => (memory.as_ptr(), Backing::Shared(memory)),
            Err(_) => {
                let mapping = MmapRaw::from(MmapOptions::new().len(len).map_anon()?);
                (mapping.as_mut_ptr(), Backing::Private(mapping))
            }
        };
        let range = start.expose_provenance()..start.addr() + len;
        let mut free = FreeSpace::default();
        free.give(range.clone());
        Ok(Self { backing, range, free, unreturned: BTreeSet::new() })
    }

    pub fn range(&self) -> &Range<usize> {
        &self.range
    }

    pub fn shared(&self) -> Option<&SharedMemory> {
        match &self.backing {
            Backing::Shared(memory) => Some(memory),
            Backing::Private(_) => None,
        }
    }

    pub fn is_unused(&self) -> bool {
        self.free.covers(&self.range)
    }

    /// `len` zeroed bytes, which are the caller's until it drops or frees the result.
    pub fn take(&mut self, len: usize, align: usize) -> Option<Block> {
        self.free.take(len, align).map(|start| Block(start..start + len))
    }

    pub fn free(&mut self, Block(range): Block) {
        assert!(self.range.start <= range.start && range.end <= self.range.end);
        let page = page_size();
        let mut whole = range.start.next_multiple_of(page)..range.end / page * page;
        if whole.len() < RETURNED_AT_ONCE || !self.discard(&whole) {
            whole = range.end..range.end;
        }
        for edge in [range.start..whole.start, whole.end..range.end] {
            if !edge.is_empty() {
                let start: *mut u8 = ptr::with_exposed_provenance_mut(edge.start);
                // SAFETY: it lies in the block, whose owner has given it up.
                unsafe { start.write_bytes(0, edge.len()) };
                self.unreturned.extend(edge.start / page..edge.end.div_ceil(page));
            }
        }
        self.free.give(range);
        if self.unreturned.len() * page > MAX_UNRETURNED {
            self.return_pages();
        }
    }

    fn return_pages(&mut self) {
        let (page, numbers) = (page_size(), std::mem::take(&mut self.unreturned));
        let pages = numbers.into_iter().map(|number| number * page..(number + 1) * page);
        let unused: Vec<_> = pages.filter(|page| self.free.covers(page)).collect();
        for run in unused.chunk_by(|one, next| one.end == next.start) {
            self.discard(&(run[0].start..run[run.len() - 1].end));
        }
    }

    /// Returns whole pages that nobody uses to the kernel. It refuses if they are locked.
    fn discard(&self, pages: &Range<usize>) -> bool {
        let advice = if self.shared().is_some() { libc::MADV_REMOVE } else { libc::MADV_DONTNEED };
        let start = ptr::with_exposed_provenance_mut(pages.start);
        // SAFETY: they are this arena's, and in no block.
        unsafe { libc::madvise(start, pages.len(), advice) == 0 }
    }
}

/// Bytes of an arena that have one owner.
#[derive(Debug, Default)]
pub struct Block(Range<usize>);

impl Block {
    pub fn start(&self) -> usize {
        self.0.start
    }
}
