//! Dynamic windows: attaching memory, and learning what other ranks have attached.
//!
//! An origin asks about an address that it does not know to be attached, so that its call can fail
//! at once. The target checks every message too, since it may have detached that memory since.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::MutexGuard;

use rustc_hash::FxHashMap;

use super::Awaited;
use super::access::Spot;
use super::agent::{Agent, Destination, Exposed};
use super::regions::{Regions, unattached};
use super::wire::{Action, CHUNK, Location, STRIDES};
use super::{Flavor, Window};
use crate::datatype::Sink;
use crate::memory::KnownRange;
use crate::mpi::engine::service::Step;
use crate::mpi::{Error, ErrorClass, Result};
use crate::support::lock;

/// The regions of one rank that an origin remembers.
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Default)]
pub struct Attachments {
    /// By address and length. Empty ones may be attached many times.
    own: BTreeMap<(usize, usize), Vec<KnownRange>>,
    /// By rank.
    learnt: FxHashMap<u32, Regions>,
}

impl Window {
    /// `MPI_Win_attach`
    ///
    /// # Safety
    /// The bytes stay valid, with no reference to them, until they are detached or the window freed.
    pub unsafe fn attach(&self, address: usize, len: usize) -> Result<()> {
        self.check_dynamic()?;
        let refusal = |why: String| {
            let message = format_args!("cannot attach {len} bytes at {address:#x}: {why}");
            Error::new(ErrorClass::RmaAttach, message)
        };
        let end = address.checked_add(len).filter(|_| address != 0 || len == 0);
        let end = end.ok_or_else(|| refusal("no memory is there".to_owned()))?;
        let range = address as u64..end as u64;
        let clash = self.with_state(|state| match &mut state.memory {
            Exposed::Attached(regions) if len > 0 => {
                let clash = regions.overlapping(&range);
                if clash.is_none() {
                    regions.insert(range);
                }
                clash
            }
            _ => None,
        });
        if let Some(Range { start, end }) = clash {
            return Err(refusal(format!(
                "{} bytes at {start:#x} are attached already",
                end - start
            )));
        }
        // SAFETY: the caller keeps the bytes until this is dropped.
        let known = unsafe { KnownRange::declare(address, len) };
        self.attachments().own.entry((address, len)).or_default().push(known);
        Ok(())
    }

    /// `MPI_Win_detach`. On return, nothing uses the memory.
    pub fn detach(&self, address: usize) -> Result<()> {
        self.check_dynamic()?;
        let mut attachments = self.attachments();
        let found = attachments.own.range_mut((address, 0)..=(address, usize::MAX)).next();
        let Some((&key, known)) = found else {
            let message = format_args!("no memory is attached at {address:#x}");
            return Err(Error::new(ErrorClass::RmaAttach, message));
        };
        let _known = known.pop();
        if known.is_empty() {
            attachments.own.remove(&key);
        }
        drop(attachments);
        if key.1 > 0 {
            let range = address as u64..(address + key.1) as u64;
            self.with_state(|state| {
                if let Exposed::Attached(regions) = &mut state.memory {
                    regions.remove(range.start);
                }
            });
            let unused =
                |step: Step<Agent>| (!step.service.is_lending(self.id, &range)).then_some(());
            self.runtime().await_service(self.subject(Awaited::Answer, None), unused);
        }
        Ok(())
    }

    /// Checks a spot whose data lies within `width` bytes from `start` on.
    #[inline(never)]
    pub(super) fn check_attached(&self, spot: &Spot<'_>, start: u64, width: u64) -> Result<()> {
        // The target refuses a single message as a whole. Anything more needs today's facts.
        let single = spot.len <= if spot.run().is_some() { CHUNK } else { STRIDES as u64 };
        let mut fresh = (!single || spot.rank == self.rank()).then(Regions::default);
        let mut first_gap = |start: u64, len: u64| -> Result<Option<(u64, u64)>> {
            let Some(end) = start.checked_add(len) else { return Ok(Some((start, 0))) };
            loop {
                let gap =
                    self.consult(spot.rank, &mut fresh, |known| known.first_gap(&(start..end)));
                let Some(gap) = gap else { return Ok(None) };
                let location = self.locate(spot.rank, gap)?;
                let Some(region) = location.region().filter(|region| region.contains(&gap)) else {
                    return Ok(Some((gap, location.elsewhere)));
                };
                self.consult(spot.rank, &mut fresh, |known| known.insert(region));
            }
        };
        let refuse = |(gap, elsewhere)| Err(unattached(spot.rank, gap, elsewhere));
        if spot.run().is_some() {
            return first_gap(start, width)?.map_or(Ok(()), refuse);
        }
        // The gaps of a datatype need not be attached.
        for (displacement, len) in spot.datatype.runs(0..spot.len)? {
            first_gap(spot.origin.wrapping_add_signed(displacement), len)?
                .map_or(Ok(()), refuse)?;
        }
        Ok(())
    }

    /// Uses the `fresh` regions if there are any, and otherwise what is remembered of `rank`.
    fn consult<R>(
        &self,
        rank: u32,
        fresh: &mut Option<Regions>,
        work: impl FnOnce(&mut Regions) -> R,
    ) -> R {
        if let Some(fresh) = fresh {
            return work(fresh);
        }
        let mut attachments = self.attachments();
        let known = attachments.learnt.entry(rank).or_default();
        if known.len() > MOST_REMEMBERED {
            *known = Regions::default();
        }
        work(known)
    }

    fn locate(&self, rank: u32, address: u64) -> Result<Location> {
        if rank == self.rank() {
            return Ok(self.with_state(|state| state.memory.locate(address)));
        }
        let (mut location, len) = (Location::default(), size_of::<Location>());
        // SAFETY: any bytes make a location, and the wait ends its use whatever fails.
        let sink = unsafe { Sink::bytes((&raw mut location).cast(), len) };
        let reply = Destination { sink, at: 0, len: len as u64 };
        let sent = self.send_command(rank, Action::Locate, (address, &[], 0), None, Some(reply));
        // An earlier access's refusal is left for the flush that covers it.
        let mut begun = None;
        let subject = self.subject(Awaited::Answer, Some(rank));
        let answered =
            self.runtime().await_service(subject, |Step::<Agent> { service, failure, .. }| {
                let contact = service.state(self.id).contact(rank);
                let ended = contact.settled() >= *begun.get_or_insert(contact.begun);
                ended.then(|| failure.cloned().map_or(Ok(()), Err))
            });
        sent.and(answered).map(|()| location)
    }

    fn check_dynamic(&self) -> Result<()> {
        if self.flavor == Flavor::Dynamic {
            return Ok(());
        }
        Err(Error::new(ErrorClass::RmaFlavor, "only a dynamic window has memory attached"))
    }

    fn attachments(&self) -> MutexGuard<'_, Attachments> {
        lock(&self.attachments)
    }
}
