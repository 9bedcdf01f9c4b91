//! The process's arenas. Each new one is as large as all others together, so there are few.

use std::io;
use std::sync::{Mutex, MutexGuard};

use rustix::param::page_size;

use super::arena::{Arena, Block};
use super::{KnownRange, Place};
use crate::support::lock;

/// One arena of this size is kept when it is unused.
const SMALLEST_ARENA: usize = 64 << 20;
/// No two allocations share a cache line.
const GRAIN: usize = 64;

static HEAP: Mutex<Heap> = Mutex::new(Heap { process: 0, arenas: Vec::new() });

struct Heap {
    process: u32,
    arenas: Vec<Arena>,
}

/// Bytes that peers can map and that adapters may keep registered, until this is dropped.
#[derive(Debug)]
pub struct Allocation {
    block: Block,
    len: usize,
    known: Option<KnownRange>,
}

impl Allocation {
    /// `len` zeroed bytes. They start at a multiple of `align`, which is a power of two, and of a
    /// cache line. A page or more starts at a page.
    pub(crate) fn new(len: usize, align: usize) -> io::Result<Self> {
        let align = align.max(if len < page_size() { GRAIN } else { page_size() });
        if len.saturating_add(align) > SMALLEST_ARENA {
            check_against_machine(len.saturating_add(align))?;
        }
        let (block, known) = Heap::lock().take(len.max(1).next_multiple_of(GRAIN), align)?;
        Ok(Self { block, len, known: Some(known) })
    }

    /// Its first byte, which no other allocation has, even if the length is zero.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.block.start())
    }

    /// Its length in bytes.
    #[inline]
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Where a peer finds it. `None` if this process could make no shareable memory.
    pub fn place(&self) -> Option<Place> {
        Place::of(self.block.start(), self.len)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // Adapters let go of the pages before the kernel gets them back.
        self.known = None;
        Heap::lock().free(std::mem::take(&mut self.block));
    }
}

/// The kernel grants shared memory of any size, and kills a process that then touches too much.
fn check_against_machine(len: usize) -> io::Result<()> {
    let machine = rustix::system::sysinfo();
    let total = (machine.totalram + machine.totalswap) as usize * machine.mem_unit as usize;
    if len > total {
        return Err(io::Error::other(format!("the host has {total} in memory and swap together")));
    }
    Ok(())
}

impl Heap {
    fn lock() -> MutexGuard<'static, Self> {
        let mut heap = lock(&HEAP);
        let process = std::process::id();
        if std::mem::replace(&mut heap.process, process) != process {
            // A forked child shares these with its parent, who alone may carve and clear them.
            std::mem::forget(std::mem::take(&mut heap.arenas));
        }
        heap
    }

    fn take(&mut self, len: usize, align: usize) -> io::Result<(Block, KnownRange)> {
        loop {
            for arena in &mut self.arenas {
                if let Some(block) = arena.take(len, align) {
                    let known = KnownRange::of_arena(block.start(), len, arena.shared());
                    return Ok((block, known));
                }
            }
            let needed = len + align;
            let total: usize = self.arenas.iter().map(|arena| arena.range().len()).sum();
            let generous = Arena::new(needed.max(total).max(SMALLEST_ARENA));
            self.arenas.push(generous.or_else(|_| Arena::new(needed))?);
        }
    }

    fn free(&mut self, block: Block) {
        let holds = |arena: &Arena| arena.range().contains(&block.start());
        let Some(index) = self.arenas.iter().position(holds) else { return };
        let arena = &mut self.arenas[index];
        arena.free(block);
        if arena.is_unused() && (index > 0 || arena.range().len() > SMALLEST_ARENA) {
            self.arenas.remove(index);
        }
    }
}
