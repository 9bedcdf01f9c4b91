//! The buffers of a reduction, and the operation that applies to them.

mod reduction;

use std::ops::Range;

use super::kept::Keeper;
use super::scratch::{Scratch, segments};
use crate::datatype::{Datatype, Sink, Source};
use crate::mpi::op::{Kernel, Op, UserFunction};
use crate::mpi::{Error, ErrorClass, Result};
pub(super) use reduction::Reduction;

/// The send and receive buffers of a reduction.
#[derive(Clone, Copy, Debug)]
pub struct Operands<'a> {
    send: Option<Vector>,
    receive: Vector,
    count: u64,
    datatype: &'a Datatype,
}

impl<'a> Operands<'a> {
    /// Two buffers of `count` items. A `send` of `None` is `MPI_IN_PLACE`. Unless it is that, the
    /// receive buffer of a reduce-scatter holds only this rank's share.
    ///
    /// # Safety
    /// On a rank that uses it, `send` must meet the terms of [`Source::typed`], and `receive` those
    /// of [`Sink::typed`]. They must not overlap.
    #[inline]
    pub unsafe fn new(
        send: Option<*const u8>,
        receive: *mut u8,
        count: u64,
        datatype: &'a Datatype,
    ) -> Self {
        let send = send.map(|send| Vector(send.cast_mut()));
        Self { send, receive: Vector(receive), count, datatype }
    }

    pub(super) fn kept<'k>(self, keeper: &mut Keeper<'k>) -> Operands<'k> {
        let Self { send, receive, count, datatype } = self;
        Operands { send, receive, count, datatype: keeper.one(datatype) }
    }

    pub(super) fn count(&self) -> u64 {
        self.count
    }

    pub(super) fn datatype(&self) -> &'a Datatype {
        self.datatype
    }

    /// The send buffer, unless it is `MPI_IN_PLACE`.
    pub(super) fn sent(&self) -> Result<Option<Source>> {
        self.send.map(|send| Ok(self.items(send, self.count)?.as_source())).transpose()
    }

    pub(super) fn is_in_place(&self) -> bool {
        self.send.is_none()
    }

    /// Operands with no data, for a rank whose own cannot be used.
    pub(super) fn emptied(self) -> Self {
        Self { count: 0, ..self }
    }

    #[inline(always)]
    fn items(&self, vector: Vector, count: u64) -> Result<Sink> {
        // SAFETY: the maker vouched for both buffers, and the send buffer is only read.
        Ok(unsafe { Sink::typed(vector.0, count, self.datatype) }?)
    }
}

/// The address of a whole operand, in the form that its [`Reduction`] computes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Vector(*mut u8);

// SAFETY: it is only an address, and the maker of the operands has promised that no access races.
unsafe impl Send for Vector {}
// SAFETY: as for `Send`.
unsafe impl Sync for Vector {}

#[derive(Clone, Copy)]
enum Arithmetic<'a> {
    /// On packed values.
    Packed(Kernel),
    /// On items that are laid out as the datatype says.
    User(&'a UserFunction<'a>),
}

/// An operation with operands that it applies to. They are a row of *units*, which can be cut
/// between any two: the values of a predefined operation, or the items of a user's.
#[derive(Clone, Copy)]
pub(super) struct Reducer<'a> {
    operands: Operands<'a>,
    arithmetic: Arithmetic<'a>,
    pub units: u64,
    pub units_per_item: u64,
    /// The packed size of a unit.
    unit: u64,
    /// The first item of the result that this rank receives, and how many.
    wanted: (u64, u64),
    /// The user's buffers are not in the form that is computed on.
    staged: bool,
}

impl<'a> Reducer<'a> {
    /// This rank is to receive the whole result.
    #[inline(always)]
    pub fn new(operands: Operands<'a>, op: Op<'a>) -> Result<Self> {
        let Operands { count, datatype, .. } = operands;
        datatype.packed_size(count)?;
        let (arithmetic, unit, staged) = match op {
            Op::Predefined(operation) => {
                let (kernel, primitive) = operation.kernel(datatype)?;
                (Arithmetic::Packed(kernel), primitive.size(), !datatype.is_contiguous(count))
            }
            Op::User(function) => (Arithmetic::User(function), datatype.size(), false),
        };
        if !datatype.is_contiguous(count) {
            datatype.span(count)?;
        }
        let units_per_item = if unit == datatype.size() { 1 } else { datatype.size() / unit };
        let (units, wanted) = (count * units_per_item, (0, count));
        Ok(Self { operands, arithmetic, units, units_per_item, unit, wanted, staged })
    }

    /// Only these items of the result go to the receive buffer, at its start.
    #[inline]
    pub fn wanting(self, items: Range<u64>) -> Self {
        assert!(items.start <= items.end && items.end <= self.operands.count);
        Self { wanted: (items.start, items.end - items.start), ..self }
    }

    /// Unless `receives`, the receive buffer is not written.
    #[inline]
    pub fn receiving(self, receives: bool) -> Self {
        if receives { self } else { self.wanting(0..0) }
    }

    /// The same reduction, of what the receive buffer holds.
    pub fn in_place(self) -> Self {
        Self { operands: Operands { send: None, ..self.operands }, ..self }
    }

    /// The same reduction, whose whole result goes to new memory. That must outlive it.
    pub fn with_own_result(self) -> Result<(Scratch, Self)> {
        let Operands { send, receive, count, datatype } = self.operands;
        let (scratch, result) = allocate(footprint(datatype, count)?)?;
        let operands = Operands { send: send.or(Some(receive)), receive: result, count, datatype };
        Ok((scratch, Self { operands, wanted: (0, count), ..self }))
    }

    /// As much of the receive buffer as gets the result.
    #[inline(always)]
    pub fn result(&self) -> Result<Sink> {
        self.operands.items(self.operands.receive, self.wanted.1)
    }

    /// This rank's operand, which is only to be read.
    #[inline(always)]
    pub fn contribution(&self) -> Result<Sink> {
        let Operands { send, receive, count, .. } = self.operands;
        self.operands.items(send.unwrap_or(receive), count)
    }

    /// Whether the operands may be taken in any order.
    pub fn commutes(&self) -> bool {
        matches!(self.arithmetic, Arithmetic::Packed(_))
    }

    /// Sets `out` to `left ∘ right`. Each is one run of so many packed units, and `out` is either
    /// one of the operands or apart from both.
    #[inline]
    pub fn combine_packed(&self, left: Sink, right: Sink, out: &Sink, units: u64) -> Result<()> {
        let Arithmetic::Packed(kernel) = self.arithmetic else {
            return self.combine_unpacked(left, right, out, units);
        };
        let run = |sink: &Sink| {
            sink.contiguous().filter(|_| sink.len() == units * self.unit).expect("a run of units")
        };
        // SAFETY: each has that many values, for which its maker vouched.
        unsafe { kernel(run(&left), run(&right), run(out), units as usize) };
        Ok(())
    }

    /// A user's function needs its items laid out and aligned, and may write to both operands.
    fn combine_unpacked(&self, left: Sink, right: Sink, out: &Sink, units: u64) -> Result<()> {
        let mut window = self.window(0..units);
        let (all, first, second) = (window.all(), window.spare()?, window.extra()?);
        window.sink(first, &all)?.copy_from(&left.as_source());
        window.sink(second, &all)?.copy_from(&right.as_source());
        window.combine(first, second, second, &all)?;
        out.copy_from(&window.source(second, &all)?);
        Ok(())
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.units * self.unit
    }

    pub fn item_size(&self) -> u64 {
        self.operands.datatype.size()
    }

    /// How many units make up to `bytes`, and at least one.
    #[inline]
    pub fn units_in(&self, bytes: u64) -> u64 {
        if bytes >= self.bytes() { self.units.max(1) } else { (bytes / self.unit).max(1) }
    }

    /// The whole work, in windows of up to `bytes`. There is always one.
    #[inline]
    pub fn windows(&self, bytes: u64) -> impl Iterator<Item = Reduction<'_>> {
        segments(self.units, self.units_in(bytes)).map(|units| self.window(units))
    }

    /// Sets the receive buffer to `send ∘ receive`.
    pub fn local(operands: Operands<'a>, op: Op<'a>) -> Result<()> {
        if operands.is_in_place() {
            let message = "a local reduction cannot use MPI_IN_PLACE";
            return Err(Error::new(ErrorClass::Buffer, message));
        }
        let both = Self::new(operands, op)?;
        let (left, right) = (both.receiving(false), both.in_place());
        let (mut left, mut right) = (left.window(0..both.units), right.window(0..both.units));
        let result = right.input()?;
        right.combine(left.input()?, result, result, &right.all())?;
        right.deliver(result)
    }

    #[inline]
    fn wanted_units(&self) -> Range<u64> {
        let (first, count) = self.wanted;
        first * self.units_per_item..(first + count) * self.units_per_item
    }

    /// The vector that begins at a unit of one of the user's buffers, which is not staged.
    #[inline]
    fn within(&self, buffer: Vector, unit: u64) -> Vector {
        let offset = match self.arithmetic {
            Arithmetic::Packed(_) => self.operands.datatype.true_lower_bound(),
            Arithmetic::User(_) => 0,
        };
        Vector(self.address(Vector(displaced(buffer.0, offset)), unit))
    }

    #[inline]
    fn address(&self, vector: Vector, unit: u64) -> *mut u8 {
        let stride = match self.arithmetic {
            Arithmetic::Packed(_) => self.unit as i64,
            Arithmetic::User(_) => self.operands.datatype.extent(),
        };
        vector.0.wrapping_offset((unit as i64).wrapping_mul(stride) as isize)
    }
}

/// Memory for these displacements, and the address of displacement 0.
fn allocate(span: Range<i128>) -> Result<(Scratch, Vector)> {
    let start = span.start - span.start.rem_euclid(Scratch::ALIGNMENT as i128);
    let scratch = Scratch::new((span.end - start).try_into().unwrap_or(u64::MAX))?;
    let base = scratch.start().wrapping_offset((start as isize).wrapping_neg());
    Ok((scratch, Vector(base)))
}

/// The displacements that a user's function may touch, which include the items' padding.
fn footprint(datatype: &Datatype, count: u64) -> Result<Range<i128>> {
    let data = datatype.span(count)?;
    if data.is_empty() {
        return Ok(0..0);
    }
    let first = i128::from(datatype.lower_bound());
    let last = first + i128::from(count) * i128::from(datatype.extent());
    Ok(first.min(last).min(data.start.into())..first.max(last).max(data.end.into()))
}

/// With a null base (`MPI_BOTTOM`), the displacement is an address that its owner has exposed.
#[inline]
fn displaced(base: *mut u8, offset: i64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(
        base.expose_provenance().wrapping_add_signed(offset as isize),
    )
}
