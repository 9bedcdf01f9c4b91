//! Making and freeing windows. What fails on one rank fails on all, and none is left waiting.

use std::mem::ManuallyDrop;
use std::sync::Mutex;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::Awaited;
use super::agent::{Agent, Exposed};
use super::control::Control;
use super::regions::Regions;
use super::{Flavor, Part, Segment, Way, Window, hints};
use crate::memory::{Allocation, KnownRange, MemoryKey, Place, SharedMemory};
use crate::mpi::engine::service::Step;
use crate::mpi::memory::{alignment_hint, allocate};
use crate::mpi::{Communicator, Error, ErrorClass, Info, Result, ops};

/// Windows whose segments are all this small hold counters and flags, for which atomics are best.
/// Larger ones may get long accumulates, which vector instructions do many times faster.
const MOST_FOR_ATOMICS: u64 = 4 << 10;

const WAYS: [Way; 3] = [Way::Atomics, Way::Latch, Way::Target];

/// Where a rank's memory in a new window comes from. Sizes are in bytes, and are checked.
#[derive(Clone, Copy, Debug)]
pub enum Backing {
    /// The caller's own, with its address and size.
    Own(usize, i64),
    /// Allocated for it.
    Allocated(i64),
    /// Allocated for it, beside that of the other ranks.
    Shared(i64),
    /// Attached later.
    Dynamic,
}

/// What must last until every rank has finished with the window.
#[derive(Default)]
pub struct Holdings {
    known: Option<KnownRange>,
    allocations: Vec<Allocation>,
    mappings: Vec<SharedMemory>,
}

/// What each rank first tells the others.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Card {
    /// Zero for a rank that can map nothing.
    domain: [u64; 2],
    size: u64,
    unit: u64,
    alignment: u64,
    id: u32,
    flavor: u16,
    /// An index into `WAYS`, or past its end.
    way: u8,
    spread: u8,
}

/// Where other ranks find some memory.
#[derive(Clone, Copy, FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Pointer {
    key: MemoryKey,
    offset: u64,
}

const NOWHERE: Pointer = Pointer { key: MemoryKey::NONE, offset: 0 };

/// What a rank has got, and so what all have if the bits are joined by "and".
const MAPPED_ALL: u8 = 1;
const MAPPED_CONTROL: u8 = 2;
const SUCCEEDED: u8 = 4;

/// A window in the making.
struct Draft<'a> {
    comm: &'a Communicator,
    cards: Vec<Card>,
    holdings: Holdings,
    /// This rank's first failure. It still takes part, so that the others hear of it.
    failure: Option<Error>,
}

impl Window {
    /// Makes a window of any flavor. Every rank of `parent` must call it.
    ///
    /// # Safety
    /// [The caller's own](Backing::Own) memory stays valid, with no reference to it, until the
    /// window has been freed.
    pub unsafe fn new(
        parent: &Communicator,
        backing: Backing,
        unit: i64,
        info: &Info,
    ) -> Result<Self> {
        if parent.is_inter() {
            let message = "a window needs an intracommunicator; merge the two groups first";
            return Err(Error::new(ErrorClass::Comm, message));
        }
        let (flavor, size) = match backing {
            Backing::Own(_, size) => (Flavor::Create, size),
            Backing::Allocated(size) => (Flavor::Allocate, size),
            Backing::Shared(size) => (Flavor::Shared, size),
            Backing::Dynamic => (Flavor::Dynamic, 0),
        };
        let comm = parent.duplicate_bare()?;
        comm.describe(super::Role::Window, "");
        comm.clear_error_handler();
        let (runtime, failure) = (comm.runtime(), check(backing, size, unit).err());
        let id = runtime.with_service(|step: Step<Agent>| step.service.open());
        let domain = runtime.memory_domain().unwrap_or(0);
        let wish = WAYS.iter().position(|way| info.get(hints::WAY) == Some(way.name()));
        let card = Card {
            domain: [domain as u64, (domain >> 64) as u64],
            size: if failure.is_none() { size as u64 } else { 0 },
            unit: unit as u64,
            alignment: alignment_hint(info) as u64,
            id,
            flavor: flavor as u16,
            way: wish.unwrap_or(WAYS.len()) as u8,
            spread: info.flag(hints::SPREAD).unwrap_or(false).into(),
        };
        let cards = comm.allgather(&[card])?;
        // If the ranks lose touch from here on, some may be using this memory, which must stay.
        let holdings = Holdings::default();
        let mut draft = ManuallyDrop::new(Draft { comm: &comm, cards, holdings, failure });
        let (addresses, control) = draft.share(backing)?;

        let address = addresses[comm.rank() as usize].unwrap_or(0);
        runtime.with_service(|step: Step<Agent>| {
            let state = step.service.state(id);
            (state.rank, state.ids) = (comm.rank(), draft.cards.iter().map(|c| c.id).collect());
            state.contacts.resize_with(draft.cards.len(), || None);
            state.memory = match flavor {
                Flavor::Dynamic => Exposed::Attached(Regions::default()),
                _ if draft.failure.is_some() => Exposed::default(),
                _ => Exposed::Fixed { address, size: card.size },
            };
        });
        let in_reach = |(card, address): (&Card, &Option<_>)| card.size == 0 || address.is_some();
        let mapped = flavor != Flavor::Dynamic && draft.cards.iter().zip(&addresses).all(in_reach);
        let own = (u8::from(mapped) * MAPPED_ALL)
            | (u8::from(control.is_some()) * MAPPED_CONTROL)
            | (u8::from(draft.failure.is_none()) * SUCCEEDED);
        let agreed = comm.allreduce_value(own, ops::BitAnd)?;

        let draft = ManuallyDrop::into_inner(draft);
        if agreed & SUCCEEDED == 0 {
            runtime.with_service(|step: Step<Agent>| step.service.close(id));
            return Err(draft.spread_failure());
        }
        let control = control.filter(|_| agreed & MAPPED_CONTROL != 0);
        let way = draft.way(agreed & MAPPED_ALL != 0 && control.is_some());
        runtime.count_client((way == Way::Target).into());
        let Draft { cards, holdings, .. } = draft;
        let part = |(card, address): (&Card, _)| Part {
            segment: Segment { address, size: card.size, unit: card.unit },
            access: Default::default(),
        };
        let window = Self {
            id,
            flavor,
            parts: cards.iter().zip(addresses).map(part).collect(),
            way,
            // SAFETY: rank 0 has allocated the blocks, and the holdings keep them mapped.
            control: control.map(|address| unsafe { Control::at(address, comm.size()) }),
            epochs: Default::default(),
            needs_fence: Default::default(),
            attachments: Default::default(),
            hints: Mutex::new(hints::initial(info, flavor, way)),
            holdings: ManuallyDrop::new(holdings),
            comm,
        };
        window.set_info(info);
        Ok(window)
    }

    /// `MPI_Win_free`. Every rank must call it. Only if it succeeds is the memory out of use.
    pub fn free(self) -> Result<()> {
        // It ends a fence's epoch as a fence would. Any other is an error, which all must hear of.
        self.epochs.end_fence();
        let closed = self.check_closed();
        // A refusal that no call has reported is too late now, and a lost rank shows below.
        let _ = self.settle_all(true);
        // Not a barrier, which another rank's fence would match.
        if self.comm.allreduce_value(u32::from(closed.is_ok()), ops::Sum)? != self.comm.size() {
            let message = "another rank has an epoch open, or is not freeing the window";
            return closed.and(Err(Error::new(ErrorClass::RmaSync, message)));
        }
        self.wait_for(Awaited::Answer, None, |state| (state.serving == 0).then_some(()))?;
        self.runtime().with_service(|step: Step<Agent>| step.service.close(self.id));
        self.runtime().count_client(-i32::from(self.way == Way::Target));
        drop(ManuallyDrop::into_inner(self.holdings));
        Ok(())
    }
}

fn check(backing: Backing, size: i64, unit: i64) -> Result<()> {
    let (class, message) = if size < 0 {
        (ErrorClass::Size, format!("a window's size must not be negative, but is {size}"))
    } else if unit <= 0 {
        (ErrorClass::Disp, format!("a displacement unit must be positive, but is {unit}"))
    } else if matches!(backing, Backing::Own(0, 1..)) {
        (ErrorClass::Base, format!("the base of a window of {size} bytes is a null pointer"))
    } else {
        return Ok(());
    };
    Err(Error::new(class, message))
}

impl Draft<'_> {
    /// Provides this rank's memory and maps the others'. Gives the address of each rank's, and of
    /// the control blocks, where they are in reach.
    fn share(&mut self, backing: Backing) -> Result<(Vec<Option<usize>>, Option<usize>)> {
        let (rank, ranks) = (self.comm.rank() as usize, self.cards.len());
        let own = self.cards[rank];
        let together = (0..ranks).all(|other| self.is_near(other));
        if self.cards.iter().any(|card| card.flavor != own.flavor) {
            self.fail(ErrorClass::RmaFlavor, "the ranks are making different kinds of window");
        }
        let shared = matches!(backing, Backing::Shared(_));
        let (starts, total, alignment) = self.lay_out();
        let (address, len) = match backing {
            Backing::Own(address, _) => {
                // SAFETY: the window's maker keeps the bytes for as long as the holdings last.
                let known = unsafe { KnownRange::declare(address, own.size as usize) };
                self.holdings.known = Some(known);
                (Some(address), own.size)
            }
            Backing::Allocated(_) => (self.allocate(own.size, own.alignment), own.size),
            Backing::Shared(_) if rank == 0 && together => {
                (self.allocate(total, alignment), total.max(1))
            }
            Backing::Shared(_) => (None, 0),
            Backing::Dynamic => (Some(0), 0),
        };
        let blocks = (ranks * Control::BYTES_PER_RANK) as u64;
        let control = if rank == 0 && together { self.allocate(blocks, 128) } else { None };
        let granted = [self.grant(address, len), self.grant(control, blocks)];
        let pointers = self.comm.allgather(&[granted])?;

        let control = control.or_else(|| self.map(0, pointers[0][1], blocks));
        if !shared {
            let find = |other: usize| {
                let size = self.cards[other].size;
                if other == rank { address } else { self.map(other, pointers[other][0], size) }
            };
            return Ok(((0..ranks).map(find).collect(), control));
        }
        let first = address.or_else(|| self.map(0, pointers[0][0], total));
        // If rank 0 has nothing to give, it reports why.
        if !together || (first.is_none() && pointers[0][0].key != MemoryKey::NONE) {
            let why = "the ranks cannot share memory; make the communicator with \
                       MPI_Comm_split_type and MPI_COMM_TYPE_SHARED";
            self.fail(ErrorClass::RmaShared, why);
        } else if rank == 0 && ranks > 1 && granted[0].key == MemoryKey::NONE {
            self.fail(ErrorClass::RmaShared, "this process can make no memory that others map");
        }
        // Apart from its neighbours, an empty segment has no place of its own.
        let spread = self.is_spread();
        let place = |(&start, card): (&u64, &Card)| {
            Some(first? + start as usize).filter(|_| card.size > 0 || !spread)
        };
        Ok((starts.iter().zip(&self.cards).map(place).collect(), control))
    }

    fn is_spread(&self) -> bool {
        self.cards.iter().all(|card| card.spread != 0)
    }

    /// For a shared window: where each rank's segment starts, the size of all, and their alignment.
    fn lay_out(&self) -> (Vec<u64>, u64, u64) {
        let spread = self.is_spread();
        let page = if spread { rustix::param::page_size() as u64 } else { 1 };
        let alignment = self.cards.iter().fold(page, |most, card| most.max(card.alignment));
        let mut end = 0u64;
        let place = |card: &Card| {
            let start = end.checked_next_multiple_of(if spread { alignment } else { 1 });
            let start = start.unwrap_or(u64::MAX);
            end = start.saturating_add(card.size);
            start
        };
        (self.cards.iter().map(place).collect(), end, alignment)
    }

    fn is_near(&self, other: usize) -> bool {
        let rank = self.comm.rank() as usize;
        let domain = self.cards[rank].domain;
        other == rank || (domain != [0; 2] && domain == self.cards[other].domain)
    }

    fn fail(&mut self, class: ErrorClass, why: &str) {
        self.failure.get_or_insert_with(|| Error::new(class, why));
    }

    fn allocate(&mut self, len: u64, alignment: u64) -> Option<usize> {
        let allocation = allocate(len as usize, alignment as usize);
        let allocation = allocation.map_err(|error| self.failure.get_or_insert(error)).ok()?;
        let address = allocation.as_ptr().expose_provenance();
        self.holdings.allocations.push(allocation);
        Some(address)
    }

    /// Lets the ranks of this host map some bytes, if they lie in memory that can be.
    fn grant(&self, address: Option<usize>, len: u64) -> Pointer {
        let place = address.filter(|_| len > 0).and_then(|at| Place::of(at, len as usize));
        let Some(Place { memory, offset }) = place else { return NOWHERE };
        for other in (0..self.cards.len()).filter(|&other| self.is_near(other)) {
            // A rank that cannot be granted it will fail to map it, and send messages instead.
            let _ = self.comm.runtime().grant_memory(self.comm, other as u32, &memory);
        }
        Pointer { key: memory.key(), offset: offset as u64 }
    }

    fn map(&mut self, owner: usize, Pointer { key, offset }: Pointer, len: u64) -> Option<usize> {
        if key == MemoryKey::NONE || !self.is_near(owner) {
            return None;
        }
        let memory = self.comm.runtime().map_memory(key).ok()?;
        offset.checked_add(len).filter(|&end| end <= memory.len() as u64)?;
        let address = memory.as_ptr().expose_provenance() + offset as usize;
        self.holdings.mappings.push(memory);
        Some(address)
    }

    /// The same on every rank. `mapped` says that each reaches all the memory.
    fn way(&self, mapped: bool) -> Way {
        let wish = self.cards[0].way;
        let unanimous = self.cards.iter().all(|card| card.way == wish);
        match WAYS.get(usize::from(wish)).filter(|_| unanimous) {
            _ if !mapped => Way::Target,
            Some(&way) => way,
            None if self.cards.iter().all(|card| card.size <= MOST_FOR_ATOMICS) => Way::Atomics,
            None => Way::Latch,
        }
    }

    /// Once all know that some rank has failed: its own error, or else that of the first to fail.
    fn spread_failure(self) -> Error {
        const CLASSES: [ErrorClass; 6] = {
            use ErrorClass::*;
            [Size, Disp, Base, NoMem, RmaShared, RmaFlavor]
        };
        let own = self.failure.as_ref().map(Error::class);
        let tell = || {
            let index = CLASSES.iter().position(|&class| Some(class) == own);
            let indices = self.comm.allgather(&[index.unwrap_or(CLASSES.len())])?;
            let rank = indices.iter().position(|&index| index < CLASSES.len()).unwrap_or(0);
            let text = self.failure.as_ref().map(Error::to_string).unwrap_or_default();
            let mut text = text.into_bytes();
            self.comm.broadcast_vec(&mut text, rank)?;
            let why = String::from_utf8_lossy(&text);
            let class = CLASSES.get(indices[rank]).copied().unwrap_or(ErrorClass::Other);
            Ok(Error::new(class, format_args!("rank {rank} cannot make the window: {why}")))
        };
        let theirs = tell().unwrap_or_else(|error: Error| error);
        self.failure.unwrap_or(theirs)
    }
}
