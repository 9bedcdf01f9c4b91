//! Registrations that are kept between transfers, for memory whose end Weft will hear of.
//!
//! A transfer has its registration to itself, and gives it back only if it ends well. So dropping
//! one still takes the memory away from the device at once, and disturbs no other transfer.

use std::collections::BTreeMap;
use std::io;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use super::budget::Budget;
use super::device::{Device, Registration};
use crate::memory::{Keeper, Known};
use crate::support::lock;
use crate::transport::Region;

/// Far below what an adapter can hold.
const MAX_KEPT: usize = 16 << 10;

pub struct Cache {
    device: Arc<Device>,
    /// A known range is registered in whole windows of this size, so that most transfers in it
    /// find a registration, and what is never sent is never pinned.
    window: usize,
    max_bytes: usize,
    idle: Mutex<Idle>,
}

#[derive(Default)]
struct Idle {
    /// By span and remote key.
    registrations: BTreeMap<(Span, u32), Registration>,
    bytes: usize,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    /// Of the known range.
    serial: u64,
    address: usize,
    len: usize,
    access: u32,
}

/// A registration that one transfer is using.
pub struct Loan {
    registration: Registration,
    origin: Option<(Arc<Known>, Span)>,
}

impl Cache {
    pub fn new(device: &Arc<Device>, budget: &Budget) -> Arc<Self> {
        let (device, idle) = (Arc::clone(device), Mutex::default());
        Arc::new(Self { device, window: budget.piece, max_bytes: budget.kept, idle })
    }

    /// # Safety
    ///
    /// The region allows `access` until the loan is dropped or given back.
    pub unsafe fn lend(&self, region: Region, access: u32) -> io::Result<Loan> {
        if let Some(known) = Known::around(region.address, region.len) {
            let span = self.span(&known, region, access);
            let kept = self.idle().remove_first(span, |other| other == span);
            let wider = Region { address: span.address, len: span.len };
            // SAFETY: it lies in the known range, and the kernel checks that it allows `access`.
            // Only the caller's own request makes the device write, and then within `region`.
            let register = || unsafe { Registration::new(&self.device, wider, access) }.ok();
            if let Some(registration) = kept.or_else(register) {
                return Ok(Loan { registration, origin: Some((known, span)) });
            }
        }
        // SAFETY: the caller makes the same promise.
        let register = || unsafe { Registration::new(&self.device, region, access) };
        let registration = register().or_else(|error| {
            // What is kept may be what uses up the limit.
            let had_some = std::mem::take(&mut *self.idle()).bytes > 0;
            if had_some { register() } else { Err(error) }
        })?;
        Ok(Loan { registration, origin: None })
    }

    /// Ends a loan whose transfer the device has finished with.
    pub fn give_back(self: &Arc<Self>, Loan { registration, origin }: Loan) {
        let Some((known, span)) = origin.filter(|(_, span)| span.len <= self.max_bytes) else {
            return;
        };
        // Under this lock, the range has either ended or will call `let_go` after the insertion.
        let mut idle = self.idle();
        if known.add_keeper(Arc::downgrade(self) as Weak<Self>) {
            while idle.bytes + span.len > self.max_bytes || idle.registrations.len() >= MAX_KEPT {
                idle.remove_first(Span::default(), |_| true);
            }
            idle.bytes += span.len;
            idle.registrations.insert((span, registration.remote_key), registration);
        }
    }

    fn span(&self, known: &Known, region: Region, access: u32) -> Span {
        let offset = region.address - known.range.start;
        let start = offset / self.window * self.window;
        let end = (offset + region.len).next_multiple_of(self.window).min(known.range.len());
        Span { serial: known.serial, address: known.range.start + start, len: end - start, access }
    }

    fn idle(&self) -> MutexGuard<'_, Idle> {
        lock(&self.idle)
    }
}

impl Keeper for Cache {
    fn let_go(&self, serial: u64) {
        let (mut idle, first) = (self.idle(), Span { serial, ..Span::default() });
        while idle.remove_first(first, |span| span.serial == serial).is_some() {}
    }
}

impl Idle {
    /// The first registration at or after `from`, if it is `wanted`.
    fn remove_first(&mut self, from: Span, wanted: impl Fn(Span) -> bool) -> Option<Registration> {
        let (&key, _) =
            self.registrations.range((from, 0)..).next().filter(|(key, _)| wanted(key.0))?;
        self.bytes -= key.0.len;
        self.registrations.remove(&key)
    }
}

impl Deref for Loan {
    type Target = Registration;

    fn deref(&self) -> &Registration {
        &self.registration
    }
}
