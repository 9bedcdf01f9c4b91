//! Put, get and the accumulates: their checks, and the choice of a path.
//!
//! The buffers of each stay in use until a flush, the end of the epoch, or a later
//! [request](Window::request) completes.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::formula::{Formula, Rule, Update, WIDEST};
use super::regions::outside;
use super::wire::Action;
use super::{Flavor, Segment, Way, Window};
use crate::datatype::{Datatype, Sink, Source};
use crate::mpi::{Error, ErrorClass, Rank, Result};

/// Items in some rank's window.
#[derive(Clone, Copy, Debug)]
pub struct Target<'a> {
    /// Whose window.
    pub rank: Rank,
    /// In that rank's units. In a dynamic window it is an address.
    pub displacement: i64,
    /// How many items.
    pub count: u64,
    /// Their layout.
    pub datatype: &'a Datatype,
}

/// A target that holds some data, and lies within its window.
pub(super) struct Spot<'a> {
    pub rank: u32,
    /// The offset of the datatype's displacement 0, which may have wrapped.
    pub origin: u64,
    pub count: u64,
    pub datatype: &'a Datatype,
    /// Its packed bytes.
    pub len: u64,
    /// The address of the window, if it is mapped here.
    window: Option<usize>,
}

impl Spot<'_> {
    /// The offset of the data, if it is one run.
    #[inline(always)]
    pub fn run(&self) -> Option<u64> {
        let start = self.origin.wrapping_add_signed(self.datatype.true_lower_bound());
        self.datatype.is_contiguous(self.count).then_some(start)
    }

    /// The address of the datatype's displacement 0, if the window is mapped here.
    #[inline(always)]
    pub fn address(&self) -> Option<*mut u8> {
        Some(ptr::with_exposed_provenance_mut(self.window?.wrapping_add(self.origin as usize)))
    }

    /// The items, which are at [`address`](Self::address).
    #[inline(always)]
    pub fn items(&self, address: *mut u8) -> Result<Sink> {
        // SAFETY: they lie within the window, which is mapped and which nothing refers to. Accesses
        // that conflict do race, as with any memory that other processes write. They only copy
        // bytes of which every value is valid, and no length or address is ever taken from those.
        Ok(unsafe { Sink::typed(address, self.count, self.datatype) }?)
    }
}

impl Window {
    /// `MPI_Put`
    #[inline(always)]
    pub fn put(&self, origin: &Source, target: Target<'_>) -> Result<()> {
        let Some(spot) = self.spot(target, origin.len(), u64::MAX)? else { return Ok(()) };
        match (spot.address(), spot.run()) {
            _ if origin.is_empty() => {}
            (Some(address), _) => {
                self.note_plain_access();
                spot.items(address)?.copy_from(origin);
            }
            (None, Some(offset)) => self.send_put(spot.rank, offset, origin)?,
            _ => self.send_commands(&spot, Action::Put, 0..origin.len(), Some(origin), None)?,
        }
        Ok(())
    }

    /// `MPI_Get`
    #[inline(always)]
    pub fn get(&self, origin: &Sink, target: Target<'_>) -> Result<()> {
        let Some(spot) = self.spot(target, 0, origin.len())? else { return Ok(()) };
        let Some(address) = spot.address() else {
            return self.send_commands(&spot, Action::Get, 0..spot.len, None, Some(origin));
        };
        self.note_plain_access();
        origin.copy_from(&spot.items(address)?.as_source());
        Ok(())
    }

    /// `MPI_Accumulate`, or with a `result` `MPI_Get_accumulate`. Each buffer comes with its
    /// datatype. [`Update::Keep`] ignores the origin.
    pub fn accumulate(
        &self,
        origin: (&Source, &Datatype),
        result: Option<(&Sink, &Datatype)>,
        target: Target<'_>,
        update: Update,
    ) -> Result<()> {
        if update == Update::Keep && result.is_none() {
            return Err(Error::new(ErrorClass::Op, "MPI_NO_OP is only for the calls that fetch"));
        }
        let changed = if update == Update::Keep { 0 } else { origin.0.len() };
        let room = result.map_or(u64::MAX, |(sink, _)| sink.len());
        let Some(spot) = self.spot(target, changed, room)? else { return Ok(()) };
        let formula = Formula::new(update, target.datatype)?;
        let others = [(changed > 0).then_some(origin.1), result.map(|(_, datatype)| datatype)];
        others.into_iter().flatten().try_for_each(|other| check_elements(other, &formula))?;
        let result = result.map(|(sink, _)| sink);
        self.update(&spot, formula, 0..changed, origin.0, result)?;
        if result.is_some() && changed < spot.len {
            let keep = Formula { rule: Rule::Keep, ..formula };
            self.update(&spot, keep, changed..spot.len, origin.0, result)?;
        }
        Ok(())
    }

    /// `MPI_Fetch_and_op`: all three are one item of the target's datatype.
    #[inline(always)]
    pub fn fetch_and_op(
        &self,
        origin: &Source,
        result: &Sink,
        target: Target<'_>,
        update: Update,
    ) -> Result<()> {
        if self.fetch_at_once(origin, result, target, update).is_some() {
            return Ok(());
        }
        let datatype = target.datatype;
        self.accumulate((origin, datatype), Some((result, datatype)), target, update)
    }

    /// `MPI_Compare_and_swap`: all four are one item of the target's datatype.
    pub fn compare_and_swap(
        &self,
        origin: &Source,
        compare: &Source,
        result: &Sink,
        target: Target<'_>,
    ) -> Result<()> {
        let element = Formula::swappable(target.datatype)?;
        let Some(spot) = self.spot(target, origin.len(), result.len())? else { return Ok(()) };
        let mut expected = [0; WIDEST];
        compare.read(0, &mut expected[..element.size() as usize]);
        let formula = Formula { rule: Rule::SwapIf(expected), element };
        self.update(&spot, formula, 0..element.size(), origin, Some(result))
    }

    fn update(
        &self,
        spot: &Spot<'_>,
        formula: Formula,
        range: Range<u64>,
        origin: &Source,
        result: Option<&Sink>,
    ) -> Result<()> {
        let operand = formula.has_operand().then_some(origin);
        match spot.address().filter(|_| self.way != Way::Target || spot.rank == self.rank()) {
            _ if range.is_empty() => Ok(()),
            Some(address) => self.update_directly(spot, address, formula, range, operand, result),
            None => self.send_commands(spot, Action::Accumulate(formula), range, operand, result),
        }
    }

    /// Checks an access that brings `incoming` bytes to the target, and has `room` for what it
    /// takes from there. `None` if there is nothing to do.
    #[inline(always)]
    fn spot<'a>(&self, target: Target<'a>, incoming: u64, room: u64) -> Result<Option<Spot<'a>>> {
        let Target { rank, displacement, count, datatype } = target;
        let Some(rank) = self.member(rank)? else { return Ok(None) };
        self.check_epoch(target, rank)?;
        let len = datatype.packed_size(count)?;
        if incoming > len || len > room {
            return Err(mismatch(incoming, len, room));
        }
        if len == 0 {
            return Ok(None);
        }
        let Segment { address, size, unit } = self.parts[rank as usize].segment;
        let origin = i128::from(displacement) * i128::from(unit as i64);
        let spot = Spot { rank, origin: origin as u64, count, datatype, len, window: address };
        let (lowest, width) = if datatype.is_contiguous(count) {
            (datatype.true_lower_bound(), len)
        } else {
            datatype.span(count).map(|span| (span.start, span.end.abs_diff(span.start)))?
        };
        let start = origin + i128::from(lowest);
        if self.flavor == Flavor::Dynamic {
            self.check_attached(&spot, start as u64, width)?;
        } else if start < 0 || start + i128::from(width) > i128::from(size) {
            return Err(outside(rank, start, width, size));
        }
        self.epochs.note_access();
        Ok(Some(spot))
    }

    /// Runs `work` on `len` bytes of this rank's own memory, which needs no epoch.
    pub(crate) fn locally(
        &self,
        displacement: u64,
        len: u64,
        work: impl FnOnce(&Sink),
    ) -> Result<()> {
        let offset = displacement.saturating_mul(self.own_segment().unit);
        let bytes = self.with_state(|state| state.memory.find(state.rank, offset, len))?;
        self.sync();
        work(&bytes);
        fence(SeqCst);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn note_plain_access(&self) {
        if !self.needs_fence.load(Relaxed) {
            self.needs_fence.store(true, Relaxed);
        }
    }
}

/// Refuses a buffer whose elements are not the target's.
fn check_elements(datatype: &Datatype, formula: &Formula) -> Result<()> {
    let (own, wanted) = (datatype.uniform_primitive(), formula.element);
    let alike = match formula.rule {
        Rule::Combine(..) => own.is_some_and(|own| own.representation() == wanted.representation()),
        _ => datatype.size().is_multiple_of(wanted.size()),
    };
    if alike {
        return Ok(());
    }
    let (own, wanted) = (own.map_or("several types", |own| own.name()), wanted.name());
    let message = format_args!("the target is made of {wanted}, but a buffer of {own}");
    Err(Error::new(ErrorClass::Type, message))
}

#[cold]
fn mismatch(incoming: u64, len: u64, room: u64) -> Error {
    let message = if incoming > len {
        format!("the origin has {incoming} bytes, but the target's count and datatype hold {len}")
    } else {
        format!("the target's count and datatype give {len} bytes, but the buffer holds {room}")
    };
    Error::new(ErrorClass::Truncate, message)
}
