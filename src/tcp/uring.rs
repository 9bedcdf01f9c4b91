//! The io_uring driver: multishot receives into shared buffers, and many links' writes in one call.
//!
//! The kernel never keeps a user's buffer past a call. Writes are told not to wait, and a link with
//! a bulk read due leaves the ring, to be read straight into place.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU16, Ordering};

use io_uring::types::{BufRingEntry, Fd};
use io_uring::{IoUring, Probe, cqueue, opcode, squeue};
use memmap2::MmapRaw;
use socket2::Socket;

use super::outbox::Slices;

/// Writes in one submission.
pub const BATCH: usize = 64;
const BUFFERS: u16 = 64;
const BUFFER: usize = 16 << 10;

/// User data: one of these, or a receive's tag.
const WRITE: u64 = 1 << 63;
const CANCEL: u64 = 1 << 62;

pub struct Ring {
    ring: IoUring,
    /// The list of free buffers that the kernel takes from, and the buffers.
    free: MmapRaw,
    buffers: MmapRaw,
    tail: u16,
    /// Receives' completions that were met while waiting for writes.
    early: std::collections::VecDeque<cqueue::Entry>,
}

/// One result of a receive. Give it back with [`Ring::recycle`].
pub struct Receipt {
    pub tag: u64,
    pub result: io::Result<usize>,
    /// Whether the receive is over.
    pub last: bool,
    buffer: Option<u16>,
}

impl Ring {
    pub fn new() -> io::Result<Self> {
        let ring = IoUring::builder().setup_cqsize(1024).setup_submit_all().build(BATCH as u32)?;
        // Multishot receives have no opcode to probe for, but came with this one, in Linux 6.0.
        let mut probe = Probe::new();
        ring.submitter().register_probe(&mut probe)?;
        if !probe.is_supported(opcode::SendZc::CODE) {
            return Err(io::Error::other("it needs Linux 6.0"));
        }
        // A sandbox may allow a ring and forbid its use, which `submit` would wait out for ever.
        ring.submit()?;
        let map = |len| memmap2::MmapMut::map_anon(usize::from(BUFFERS) * len).map(MmapRaw::from);
        let (free, buffers) = (map(size_of::<BufRingEntry>())?, map(BUFFER)?);
        let list = free.as_mut_ptr().expose_provenance() as u64;
        // SAFETY: the list has that many entries, and `drop` unregisters it before it is unmapped.
        unsafe { ring.submitter().register_buf_ring_with_flags(list, BUFFERS, 0, 0) }?;
        let mut ring = Self { ring, free, buffers, tail: 0, early: Default::default() };
        (0..BUFFERS).for_each(|buffer| ring.provide(buffer));
        Ok(ring)
    }

    /// Readable while completions wait.
    pub fn descriptor(&self) -> BorrowedFd<'_> {
        // SAFETY: the ring owns the descriptor, and outlives the borrow.
        unsafe { BorrowedFd::borrow_raw(self.ring.as_raw_fd()) }
    }

    /// Receives from `socket` until a [`Receipt`] is the last. `tag` is below 2^62.
    pub fn receive(&mut self, socket: &Socket, tag: u64) {
        let entry = opcode::RecvMulti::new(Fd(socket.as_raw_fd()), 0).build().user_data(tag);
        // SAFETY: it writes only to the ring's own buffers.
        unsafe { self.submit(&[entry]) };
    }

    /// Hastens the last receipt of a receive.
    pub fn cancel(&mut self, tag: u64) {
        // SAFETY: it refers to no memory.
        unsafe { self.submit(&[opcode::AsyncCancel::new(tag).build().user_data(CANCEL)]) };
    }

    /// Makes up to [`BATCH`] nonblocking writes with one system call.
    pub fn write(&mut self, writes: &[(&Socket, Slices<'_>)]) -> Vec<io::Result<usize>> {
        let describe = |(_, slices): &(_, Slices<'_>)| {
            // SAFETY: all zeros is an empty message.
            let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
            message.msg_iov = slices.as_ptr().cast_mut().cast();
            message.msg_iovlen = slices.len() as _;
            message
        };
        let messages: Vec<_> = writes.iter().map(describe).collect();
        let entry = |index: usize| {
            opcode::SendMsg::new(Fd(writes[index].0.as_raw_fd()), &messages[index])
                .flags((libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL) as u32)
                .build()
                .user_data(WRITE | index as u64)
        };
        // SAFETY: this function does not return before every write has completed.
        unsafe { self.submit(&(0..writes.len()).map(entry).collect::<Vec<_>>()) };
        let (mut results, mut pending) = (vec![0; writes.len()], writes.len());
        while pending > 0 {
            let next = self.ring.completion().next();
            match next {
                Some(done) if done.user_data() & WRITE != 0 => {
                    results[(done.user_data() - WRITE) as usize] = done.result();
                    pending -= 1;
                }
                Some(other) => self.early.push_back(other),
                None => drop(self.ring.submit_and_wait(1)),
            }
        }
        results.into_iter().map(outcome).collect()
    }

    /// # Safety
    ///
    /// What the entries refer to stays valid until they complete.
    unsafe fn submit(&mut self, entries: &[squeue::Entry]) {
        // SAFETY: the caller promises it.
        unsafe { self.ring.submission().push_multiple(entries) }.expect("the queue is left empty");
        // The kernel refuses only for a while: for a signal, or for want of memory or of room.
        while !self.ring.submission().is_empty() {
            if self.ring.submit().is_err() {
                self.early.extend(self.ring.completion());
            }
        }
    }

    pub fn has_early_receipts(&self) -> bool {
        !self.early.is_empty()
    }

    /// Makes no system call, unless completions have overflowed.
    pub fn next_receipt(&mut self) -> Option<Receipt> {
        if self.ring.submission().cq_overflow() {
            let _ = self.ring.submit();
        }
        let mut all = std::iter::from_fn(|| self.early.pop_front()).chain(self.ring.completion());
        let done = all.find(|done| done.user_data() != CANCEL)?;
        Some(Receipt {
            tag: done.user_data(),
            result: outcome(done.result()),
            last: !cqueue::more(done.flags()),
            buffer: cqueue::buffer_select(done.flags()),
        })
    }

    pub fn bytes<'a>(&'a self, receipt: &'a Receipt) -> &'a [u8] {
        let (Some(buffer), &Ok(len)) = (receipt.buffer, &receipt.result) else { return &[] };
        // SAFETY: the kernel filled that much of the buffer, and leaves it alone until `recycle`.
        unsafe { std::slice::from_raw_parts(self.start_of(buffer), len) }
    }

    pub fn recycle(&mut self, receipt: Receipt) {
        if let Some(buffer) = receipt.buffer {
            self.provide(buffer);
        }
    }

    fn start_of(&self, buffer: u16) -> *const u8 {
        self.buffers.as_ptr().wrapping_add(usize::from(buffer) * BUFFER)
    }

    fn provide(&mut self, buffer: u16) {
        let list = self.free.as_mut_ptr().cast::<BufRingEntry>();
        // SAFETY: the index is within the list, and the kernel reads no entry at or past the tail.
        let entry = unsafe { &mut *list.add(usize::from(self.tail % BUFFERS)) };
        entry.set_addr(self.start_of(buffer).expose_provenance() as u64);
        entry.set_len(BUFFER as u32);
        entry.set_bid(buffer);
        self.tail = self.tail.wrapping_add(1);
        // SAFETY: the tail is an aligned field of the list, which the kernel loads with acquire.
        let tail = unsafe { AtomicU16::from_ptr(BufRingEntry::tail(list).cast_mut()) };
        tail.store(self.tail, Ordering::Release);
    }
}

impl Drop for Ring {
    /// A ring is torn down in the background, so first take away the memory that it could write.
    fn drop(&mut self) {
        let _ = self.ring.submitter().unregister_buf_ring(0);
    }
}

fn outcome(result: i32) -> io::Result<usize> {
    usize::try_from(result).map_err(|_| io::Error::from_raw_os_error(-result))
}
