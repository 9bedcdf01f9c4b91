//! The buffers of buffered sends: the process's, a session's and a communicator's.
//!
//! A buffer only limits how much may wait. The copies are on the heap, so it cannot fragment.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::request::RequestId;
use super::runtime::Runtime;
use crate::mpi::{Communicator, Error, ErrorClass, Result};
use crate::support::lock;

/// The place for one attached buffer. A clone is the same place.
#[derive(Clone, Debug, Default)]
pub struct SendBuffer(Arc<Mutex<Ledger>>);

/// What the program attached.
#[derive(Clone, Copy, Debug)]
pub struct Attachment {
    /// Only kept, to be given back.
    pub address: usize,
    /// `None` for no limit.
    pub size: Option<u64>,
}

/// Its lock is taken under the engine's, never the other way.
#[derive(Debug, Default)]
struct Ledger {
    attached: Option<Attachment>,
    /// The bytes and the numbers of the sends that have not left.
    held: u64,
    waiting: BTreeSet<u64>,
    sends: u64,
}

/// One send's part of a buffer, which it gives back when dropped.
pub(super) struct Share {
    buffer: SendBuffer,
    number: u64,
    len: u64,
}

impl SendBuffer {
    /// Fails if something is attached already.
    pub fn attach(&self, attachment: Attachment) -> Result<()> {
        let attached = &mut lock(&self.0).attached;
        if attached.is_some() {
            let message = "a buffer is attached already; detach it first";
            return Err(Error::new(ErrorClass::Buffer, message));
        }
        *attached = Some(attachment);
        Ok(())
    }

    /// Flushes, and returns what was attached, if anything was.
    pub fn detach(&self, runtime: &Runtime) -> Option<Attachment> {
        self.flush(runtime);
        lock(&self.0).attached.take()
    }

    /// Waits until the sends that were buffered so far have left.
    pub fn flush(&self, runtime: &Runtime) {
        let is_flushed = self.flushed();
        runtime.driver.wait(|_| is_flushed().then_some(()));
    }

    /// A request that completes when [`flush`](Self::flush) would return.
    pub fn start_flush(&self, runtime: &Arc<Runtime>) -> Result<RequestId> {
        let (own, is_flushed) = (Arc::clone(runtime), self.flushed());
        runtime.spawn_local(0, async move { own.until(None, is_flushed).await.into() })
    }

    fn flushed(&self) -> impl Fn() -> bool + Send + Sync + use<> {
        let (buffer, sends) = (self.clone(), lock(&self.0).sends);
        move || lock(&buffer.0).waiting.first().is_none_or(|&oldest| oldest >= sends)
    }

    fn take(&self, len: u64, is_checked: bool) -> Result<Share> {
        let refuse = |message: &str| Err(Error::new(ErrorClass::Buffer, message));
        let mut ledger = lock(&self.0);
        let (held, number) = (ledger.held, ledger.sends);
        match ledger.attached {
            None => refuse("a buffered send needs a buffer; attach one first"),
            Some(Attachment { size: Some(size), .. }) if len > size.saturating_sub(held) => {
                let why = if is_checked { "; --check keeps each until it is received" } else { "" };
                refuse(&format!(
                    "a buffered send of {len} bytes does not fit: the attached buffer has {size}, \
                     of which earlier sends hold {held}{why}"
                ))
            }
            Some(_) => {
                ledger.held = held.wrapping_add(len);
                ledger.sends += 1;
                ledger.waiting.insert(number);
                Ok(Share { buffer: self.clone(), number, len })
            }
        }
    }
}

impl Share {
    /// Takes `len` bytes of the communicator's buffer, or else its session's, or else the process's.
    pub fn take(comm: &Communicator, len: u64) -> Result<Self> {
        let runtime = comm.runtime();
        let mut nearer = comm.own_send_buffer().get().into_iter().chain(comm.group().session());
        let buffer = nearer.find(|buffer| lock(&buffer.0).attached.is_some());
        let buffer = buffer.unwrap_or(&runtime.send_buffer);
        loop {
            // Earlier sends may have been received meanwhile.
            let share = buffer.take(len, runtime.is_checked());
            if share.is_ok() || !runtime.driver.with(|core| core.progress()) {
                return share.or_else(|_| buffer.take(len, runtime.is_checked()));
            }
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = lock(&self.buffer.0);
        ledger.held = ledger.held.wrapping_sub(self.len);
        ledger.waiting.remove(&self.number);
    }
}

/// The place for a buffer that serves only this communicator.
pub fn send_buffer_of(comm: &Communicator) -> &SendBuffer {
    comm.own_send_buffer().get_or_init(SendBuffer::default)
}
