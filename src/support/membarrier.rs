//! Fences that the rare side of a handshake pays for on behalf of the frequent side.
//!
//! After `membarrier(2)` returns, every thread in scope has passed a full fence. A thread that
//! stores and then loads can therefore get by with a compiler fence.

use std::sync::OnceLock;
use std::time::Duration;

use rustix::thread::{MembarrierCommand, membarrier};

/// Whose threads a barrier reaches.
#[derive(Clone, Copy)]
pub enum Scope {
    /// This process.
    Process,
    /// Every process of the host for which [`Scope::available`] was true.
    Host,
}

impl Scope {
    /// Whether this process can issue such barriers and be reached by them.
    pub fn available(self) -> bool {
        static REGISTERED: [OnceLock<bool>; 2] = [const { OnceLock::new() }; 2];
        let register = match self {
            Self::Process => MembarrierCommand::RegisterPrivateExpedited,
            Self::Host => MembarrierCommand::RegisterGlobalExpedited,
        };
        *REGISTERED[self as usize].get_or_init(|| membarrier(register).is_ok())
    }

    /// Makes every thread in scope pass a fence. Only for a scope that is available.
    pub fn barrier(self) {
        let command = match self {
            Self::Process => MembarrierCommand::PrivateExpedited,
            Self::Host => MembarrierCommand::GlobalExpedited,
        };
        if membarrier(command).is_err() {
            // A seccomp filter arrived after registration. Every core takes a timer interrupt,
            // which drains its stores, in this time.
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
