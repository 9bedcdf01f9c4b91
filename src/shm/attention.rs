//! The handshake that lets one side of a link stop polling without missing anything.
//!
//! The listener sets its flag and then looks at the link. The notifier changes the link and then
//! looks at the flag. With a fence in the middle of both, at least one sees the other. Where both
//! processes can use `membarrier`, the listener pays for the notifier's fence too.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::compiler_fence;

use super::sync::{AtomicU32, fence};

const RING: u32 = 1;
/// The listener follows each request with a barrier that reaches the notifier.
const PAYS_FOR_FENCE: u32 = 2;

/// One side's flag. All zeros is a valid start.
#[derive(Default)]
#[repr(transparent)]
pub struct Attention(AtomicU32);

/// The value of the flag for which a notifier has nothing to do.
#[derive(Clone, Copy)]
pub struct Calm(u32);

impl Calm {
    pub fn new(reached_by_barriers: bool) -> Self {
        Self(if reached_by_barriers { PAYS_FOR_FENCE } else { u32::MAX })
    }
}

impl Attention {
    /// Listener: promises a host-wide barrier after every [`request`](Self::request) that is new.
    pub fn promise_barriers(&self) {
        self.0.fetch_or(PAYS_FOR_FENCE, Relaxed);
    }

    /// Listener: asks to be rung at the next change. Returns false if it had asked already.
    pub fn request(&self) -> bool {
        let new = self.0.fetch_or(RING, Relaxed) & RING == 0;
        // Pairs with the fence in `take_request`.
        fence(SeqCst);
        new
    }

    /// Notifier: call after every change. Returns whether to ring, once for each request.
    #[inline(always)]
    pub fn wants_ringing(&self, calm: Calm) -> bool {
        compiler_fence(SeqCst);
        self.0.load(Relaxed) != calm.0 && self.take_request()
    }

    #[inline(never)]
    fn take_request(&self) -> bool {
        fence(SeqCst);
        self.0.load(Relaxed) & RING != 0 && self.0.fetch_and(!RING, Relaxed) & RING != 0
    }
}
