//! The buffers of a reduction, and the arithmetic on them.

use std::ops::Range;

use super::scratch::Scratch;
use crate::datatype::{Datatype, Primitive, Sink, Source};
use crate::mpi::op::{Kernel, Op, UserFunction};
use crate::mpi::{Error, ErrorClass, Result};

/// The send and receive buffers of a reduction.
#[derive(Clone, Copy, Debug)]
pub struct Operands<'a> {
    send: Option<Vector>,
    receive: Vector,
    count: u64,
    datatype: &'a Datatype,
}

impl<'a> Operands<'a> {
    /// Two buffers of `count` items. A `send` of `None` is `MPI_IN_PLACE`.
    ///
    /// # Safety
    /// `send` must meet the terms of [`Source::typed`], and `receive`, on a rank that uses it, those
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

    pub(super) fn is_in_place(&self) -> bool {
        self.send.is_none()
    }

    /// Operands with no data, for a rank whose own cannot be used.
    pub(super) fn emptied(self) -> Self {
        Self { count: 0, ..self }
    }

    #[inline]
    fn items(&self, vector: Vector) -> Result<Sink> {
        // SAFETY: the maker vouched for both buffers, and the send buffer is only read.
        Ok(unsafe { Sink::typed(vector.0, self.count, self.datatype) }?)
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
    /// On packed values of this size.
    Packed(Kernel, u64),
    /// On items that are laid out as the datatype says.
    User(&'a UserFunction<'a>),
}

/// An operation with its operands. It takes only vectors that it gave out, and parts within
/// `0..units`.
pub(super) struct Reduction<'a> {
    operands: Operands<'a>,
    arithmetic: Arithmetic<'a>,
    /// How many values or items there are. A vector can be cut between any two.
    pub units: u64,
    /// This rank's contribution, which is not written unless it is also the output.
    pub input: Vector,
    /// Where the result is built: the receive buffer if it has the right form.
    output: Option<Vector>,
    spare: Option<Vector>,
    /// The output must be unpacked into the receive buffer.
    staged: bool,
    memory: [Option<Scratch>; 2],
}

const OUTPUT: usize = 0;
const SPARE: usize = 1;

impl<'a> Reduction<'a> {
    /// With `receives` false, the receive buffer is not written.
    #[inline]
    pub fn new(operands: Operands<'a>, op: Op<'a>, receives: bool) -> Result<Self> {
        let Operands { send, receive, count, datatype } = operands;
        let bytes = datatype.packed_size(count)?;
        let (arithmetic, units, offset) = match op {
            Op::Predefined(operation) => {
                let (kernel, primitive) = operation.kernel(datatype)?;
                let size = primitive.size();
                let units = if size == datatype.size() { count } else { bytes / size };
                (Arithmetic::Packed(kernel, size), units, datatype.true_lower_bound())
            }
            Op::User(function) => {
                datatype.span(count)?;
                (Arithmetic::User(function), count, 0)
            }
        };
        let staged = matches!(op, Op::Predefined(_)) && !datatype.is_contiguous(count);
        let data = |vector: Vector| Vector(displaced(vector.0, offset));
        let (input, output) =
            (data(send.unwrap_or(receive)), (receives && !staged).then(|| data(receive)));
        let memory = [None, None];
        let mut this =
            Self { operands, arithmetic, units, input, output, spare: None, staged, memory };
        if staged {
            this.input = this.output()?;
            let send = operands.items(send.unwrap_or(receive))?;
            this.sink(this.input, &this.all())?.copy_from(&send.as_source());
        }
        Ok(this)
    }

    /// Sets the receive buffer to `send ∘ receive`.
    pub fn local(operands: Operands<'a>, op: Op<'a>) -> Result<()> {
        if operands.is_in_place() {
            return Err(Error::new(
                ErrorClass::Buffer,
                "a local reduction cannot use MPI_IN_PLACE",
            ));
        }
        let left = Self::new(operands, op, false)?;
        let right = Self::new(Operands { send: None, ..operands }, op, true)?;
        right.combine(left.input, right.input, right.input, &right.all())?;
        right.deliver(right.input)
    }

    #[inline]
    pub fn all(&self) -> Range<u64> {
        0..self.units
    }

    #[inline]
    pub fn bytes(&self) -> u64 {
        self.operands.count * self.operands.datatype.size()
    }

    #[inline]
    pub fn output(&mut self) -> Result<Vector> {
        let output = self.output.map_or_else(|| self.allocate(OUTPUT), Ok)?;
        Ok(*self.output.insert(output))
    }

    /// A vector that is neither the input nor the output.
    #[inline]
    pub fn spare(&mut self) -> Result<Vector> {
        let spare = self.spare.map_or_else(|| self.allocate(SPARE), Ok)?;
        Ok(*self.spare.insert(spare))
    }

    /// Where to receive an operand that is to be combined with `own` into the output. A user's
    /// function overwrites its right operand, so the left one cannot be in the output.
    #[inline]
    pub fn landing(&mut self, own: Vector, is_left: bool) -> Result<Vector> {
        let output = self.output()?;
        let overwritten = is_left && matches!(self.arithmetic, Arithmetic::User(_));
        if own == output || overwritten { self.spare() } else { Ok(output) }
    }

    fn allocate(&mut self, slot: usize) -> Result<Vector> {
        let span = match self.arithmetic {
            Arithmetic::Packed(..) => 0..self.bytes().into(),
            Arithmetic::User(_) => self.footprint()?,
        };
        let start = span.start - span.start.rem_euclid(Scratch::ALIGNMENT as i128);
        let scratch = Scratch::new((span.end - start).try_into().unwrap_or(u64::MAX))?;
        let base = scratch.start().wrapping_offset((start as isize).wrapping_neg());
        self.memory[slot] = Some(scratch);
        Ok(Vector(base))
    }

    /// The displacements that a user's function may touch, which include the items' padding.
    fn footprint(&self) -> Result<Range<i128>> {
        let Operands { count, datatype, .. } = self.operands;
        let data = datatype.span(count)?;
        if data.is_empty() {
            return Ok(0..0);
        }
        let first = i128::from(datatype.lower_bound());
        let last = first + i128::from(count) * i128::from(datatype.extent());
        Ok(first.min(last).min(data.start.into())..first.max(last).max(data.end.into()))
    }

    #[inline]
    fn address(&self, vector: Vector, unit: u64) -> *mut u8 {
        let stride = match self.arithmetic {
            Arithmetic::Packed(_, size) => size as i64,
            Arithmetic::User(_) => self.operands.datatype.extent(),
        };
        vector.0.wrapping_offset((unit as i64).wrapping_mul(stride) as isize)
    }

    #[inline]
    pub fn sink(&self, vector: Vector, part: &Range<u64>) -> Result<Sink> {
        let (start, count) = (self.address(vector, part.start), part.end - part.start);
        // SAFETY: the part lies in a buffer that the caller vouched for, or in `self.memory`, which
        // outlives the algorithm's rounds.
        Ok(unsafe {
            match self.arithmetic {
                Arithmetic::Packed(_, size) => Sink::bytes(start, (count * size) as usize),
                Arithmetic::User(_) => Sink::typed(start, count, self.operands.datatype)?,
            }
        })
    }

    #[inline]
    pub fn source(&self, vector: Vector, part: &Range<u64>) -> Result<Source> {
        Ok(self.sink(vector, part)?.as_source())
    }

    #[inline]
    pub fn copy(&self, from: Vector, to: Vector, part: &Range<u64>) -> Result<()> {
        if from != to {
            self.sink(to, part)?.copy_from(&self.source(from, part)?);
        }
        Ok(())
    }

    /// Sets a part of `out` to `left ∘ right`. If `out` is `left`, `right` may be overwritten.
    #[inline]
    pub fn combine(
        &self,
        left: Vector,
        right: Vector,
        out: Vector,
        part: &Range<u64>,
    ) -> Result<()> {
        let (at, count) = (|vector| self.address(vector, part.start), part.end - part.start);
        match self.arithmetic {
            _ if count == 0 || self.bytes() == 0 => {}
            // SAFETY: all three hold this part, and two vectors are either the same or apart.
            Arithmetic::Packed(kernel, _) => unsafe {
                kernel(at(left), at(right), at(out), count as usize);
            },
            Arithmetic::User(function) if out == left => {
                function(at(left), at(right), count);
                self.copy(right, out, part)?;
            }
            Arithmetic::User(function) => {
                self.copy(right, out, part)?;
                function(at(left), at(out), count);
            }
        }
        Ok(())
    }

    /// Puts the result in the receive buffer, unless it is there.
    #[inline]
    pub fn deliver(&self, result: Vector) -> Result<()> {
        if self.staged || Some(result) != self.output {
            let result = self.source(result, &self.all())?;
            self.operands.items(self.operands.receive)?.copy_from(&result);
        }
        Ok(())
    }
}

/// With a null base (`MPI_BOTTOM`), the displacement is an address that its owner has exposed.
#[inline]
fn displaced(base: *mut u8, offset: i64) -> *mut u8 {
    std::ptr::with_exposed_provenance_mut(
        base.expose_provenance().wrapping_add_signed(offset as isize),
    )
}

/// A few bytes of the library's own, to be reduced in place.
pub(super) struct Ballot<const N: usize>(Scratch);

impl<const N: usize> Ballot<N> {
    pub fn new(bytes: [u8; N]) -> Result<Self> {
        let scratch = Scratch::new(N as u64)?;
        scratch.whole().write(0, &bytes);
        Ok(Self(scratch))
    }

    pub fn operands(&self) -> Operands<'_> {
        // SAFETY: the scratch space holds `N` initialised bytes, and stays borrowed.
        unsafe { Operands::new(None, self.0.start(), N as u64, Primitive::Byte.datatype()) }
    }

    pub fn bytes(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.0.whole().as_source().read(0, &mut bytes);
        bytes
    }
}
